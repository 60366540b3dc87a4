//! `heatline binaries`

use std::process::ExitCode;

use heatline_render::{csv, json, text};

use crate::Tool;
use crate::flags::{Samples, Search};
use crate::output::{Color, Format, print};

/// List each sampled binary, what was found for it, and what to do if nothing was
#[derive(clap::Parser)]
#[command(name = "binaries", version, after_help = EXAMPLES)]
pub struct Binaries {
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    search: Search,
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    color: Color,
}

const EXAMPLES: &str = "\
Examples:
  heatline binaries                                why some samples have no lines
  heatline binaries --search ~/releases            look there too, by build id
  heatline binaries --search app-dbgsym_1.0.deb    or inside a package or a perf archive";

impl Tool for Binaries {
    fn run(self) -> anyhow::Result<ExitCode> {
        let (terminal, mut db) = (self.color.terminal(), self.search.database());
        let selection = self.samples.selection(&mut db)?;
        let binaries = db.binaries(&selection)?;
        let is_listed = |warning: &&String| {
            let mut problems = binaries.rows.iter().filter_map(|row| row.problem.as_ref());
            problems.any(|problem| warning.ends_with(problem))
                || warning.contains("`heatline binaries`")
        };
        let others: Vec<_> =
            binaries.overview.warnings.iter().filter(|it| !is_listed(it)).cloned().collect();
        print(&others, |out| match self.format {
            Format::Text => text::binaries(out, &terminal, &binaries),
            Format::Json => json::binaries(out, &binaries),
            Format::Csv => csv::binaries(out, &binaries),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
