//! `--baseline`, for the tools that take it.

use std::path::PathBuf;

use heatline_analysis::{AnnotationRequest, Baseline, Bound, Database, Selection};
use heatline_render::{Terminal, csv, json, text};

use crate::flags::spool_if_stream;
use crate::output::{Format, print};

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
pub(crate) struct Comparing {
    /// Show the change from this recording; repeat to average several runs
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["pid", "tid", "time"])]
    baseline: Vec<PathBuf>,
    /// How far two runs may differ for no reason, on top of sampling noise [default: 10, or 0 in a check]
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = percent)]
    tolerance: Option<f64>,
}

impl Comparing {
    pub(crate) fn baseline(&self, db: &mut Database) -> anyhow::Result<Option<Baseline>> {
        self.baseline_with(db, Baseline::DEFAULT_TOLERANCE)
    }

    pub(crate) fn baseline_with(
        &self,
        db: &mut Database,
        default_tolerance: f64,
    ) -> anyhow::Result<Option<Baseline>> {
        self.baseline.iter().try_for_each(|path| spool_if_stream(db, path))?;
        let tolerance = self.tolerance.unwrap_or(default_tolerance);
        Ok((!self.baseline.is_empty())
            .then(|| Baseline { recordings: self.baseline.clone(), tolerance }))
    }
}

pub(crate) fn show_source(
    db: &Database,
    (selection, baseline): (&Selection, &Baseline),
    request: &AnnotationRequest,
    format: Format,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    let compared = db.annotate_changes(selection, baseline, request)?;
    Ok(print(&compared.annotation.overview.warnings, |out| match format {
        Format::Text => text::compared_annotation(out, terminal, &compared),
        Format::Json => json::compared_annotation(out, &compared),
        Format::Csv => csv::comparison(out, &compared.comparison),
    })?)
}

pub(crate) fn show_types(
    db: &Database,
    (selection, baseline): (&Selection, &Baseline),
    (name, detail): (Option<&str>, text::TypeDetail),
    format: Format,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    let types = db.compare_types(selection, baseline, name)?;
    Ok(print(&types.overview.warnings, |out| match format {
        Format::Text => {
            text::compared_types(out, terminal, &types, detail.percent_limit, detail.most_types)
        }
        Format::Json => json::compared_types(out, &types),
        Format::Csv => csv::compared_types(out, &types),
    })?)
}

/// `PERCENT` or `FUNCTION=PERCENT`. A C++ operator's name may hold `=` itself.
pub(crate) fn bound(text: &str) -> Result<Bound, &'static str> {
    let (function, limit) =
        text.rsplit_once('=').map_or((None, text), |(name, limit)| (Some(name), limit));
    if function == Some("") {
        return Err("expected a function's name before =");
    }
    Ok(Bound { function: function.map(str::to_owned), percent: percent(limit)? })
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number
        .filter(|it| it.is_finite() && *it >= 0.0)
        .ok_or("expected a percentage from 0 up, as 5 or 2.5%")
}
