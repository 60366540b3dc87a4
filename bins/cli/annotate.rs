//! `annotate`

use std::path::PathBuf;
use std::process::ExitCode;

use heatline_analysis::{AnnotationRequest, Config, Database, ListingRequest, Syntax};
use heatline_render::{csv, json, text};

use crate::Tool;
use crate::compare::{self, Comparing};
use crate::flags::{Samples, Search};
use crate::output::{Color, Format, print};

/// Show source, or a function's instructions, with the cost of each line
#[derive(clap::Parser)]
#[command(name = "annotate", version, after_help = EXAMPLES)]
pub struct Annotate {
    /// Source files, by path or by any trailing part of it [default: the hottest parts of your own code]
    #[arg(value_name = "FILE", conflicts_with = "symbol")]
    files: Vec<PathBuf>,
    /// Show this function's instructions among their source lines
    #[arg(short, long, value_name = "NAME", conflicts_with = "baseline")]
    symbol: Option<String>,
    /// Read the function from this file, with no recording
    #[arg(long, value_name = "ELF", requires = "symbol", conflicts_with_all = ["inputs", "context"])]
    binary: Option<PathBuf>,
    /// Name the type and field that each instruction touches
    #[arg(long, requires = "symbol")]
    code_with_type: bool,
    /// Show cost by type and field, or that of one type in full
    #[arg(long, value_name = "NAME", num_args = 0..=1, conflicts_with_all = ["files", "symbol"])]
    data_type: Option<Option<String>>,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    comparing: Comparing,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show only this many lines or instructions around the hot ones [default: 2, or all of a FILE or function]
    #[arg(long, value_name = "LINES")]
    context: Option<u32>,
    /// The share from which a line or a type is hot
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0)]
    percent_limit: f64,
    /// The most hot lines or types to show, or 0 for all [default: 15, or all of a FILE]
    #[arg(long, value_name = "LINES")]
    limit: Option<usize>,
    /// Intel's syntax rather than AT&T's
    #[arg(long)]
    intel: bool,
    #[command(flatten)]
    color: Color,
}

const EXAMPLES: &str = "\
Examples:
  annotate                        the hottest parts of your own code, from ./perf.data
  annotate parser.c               one file, whole
  annotate parser.c --context 3   only its hot parts
  annotate -s parse_line          a function's instructions
  annotate -s parse_line --code-with-type
                                  and the field that each touches
  annotate --data-type            cost by type and field
  annotate --format json          every line that has a cost";

impl Tool for Annotate {
    fn run(self) -> anyhow::Result<ExitCode> {
        let mut db = self.search.database();
        if let Some(name) = &self.data_type {
            let config = Config { skips_running_kernel: true, ..db.config().clone() };
            db.set_config(config);
            self.show_types(&mut db, name.as_deref())?;
            return Ok(ExitCode::SUCCESS);
        }
        match &self.symbol {
            Some(symbol) => self.list_instructions(&mut db, symbol)?,
            None => self.show_source(&mut db)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Annotate {
    fn request(&self) -> AnnotationRequest {
        let (output, is_summary) = (&self.output, self.files.is_empty() && self.symbol.is_none());
        AnnotationRequest {
            files: self.files.clone(),
            percent_limit: output.percent_limit,
            context: output.context.or(is_summary.then_some(2)),
            limit: output.limit.or(is_summary.then_some(15)).filter(|&limit| limit > 0),
        }
    }

    fn show_source(&self, db: &mut Database) -> anyhow::Result<()> {
        let (output, terminal, request) =
            (&self.output, self.output.color.terminal(), self.request());
        let selection = self.samples.selection(db)?;
        db.download_sources(&selection)?;
        if let Some(baseline) = self.comparing.baseline(db)? {
            return compare::show_source(
                db,
                (&selection, &baseline),
                &request,
                output.format,
                &terminal,
            );
        }
        let annotation = db.annotate(&selection, &request)?;
        Ok(print(&annotation.overview.warnings, |out| match output.format {
            Format::Text => text::annotation(out, &terminal, &annotation),
            Format::Json => json::annotation(out, &annotation),
            Format::Csv => csv::annotation(out, &annotation),
        })?)
    }

    fn show_types(&self, db: &mut Database, name: Option<&str>) -> anyhow::Result<()> {
        let (output, terminal) = (&self.output, self.output.color.terminal());
        let unless_named = |most| if name.is_some() { usize::MAX } else { most };
        let detail = text::TypeDetail {
            percent_limit: if name.is_some() { 0.0 } else { output.percent_limit },
            most_types: output
                .limit
                .map_or(unless_named(15), |it| if it == 0 { usize::MAX } else { it }),
            most_lines: unless_named(3),
            most_rows: unless_named(16),
        };
        let selection = self.samples.selection(db)?;
        if let Some(baseline) = self.comparing.baseline(db)? {
            return compare::show_types(
                db,
                (&selection, &baseline),
                (name, detail),
                output.format,
                &terminal,
            );
        }
        let types = db.data_types(&selection, name)?;
        Ok(print(&types.overview.warnings, |out| match output.format {
            Format::Text => text::data_types(out, &terminal, &types, detail),
            Format::Json => json::data_types(out, &types),
            Format::Csv => csv::data_types(out, &types),
        })?)
    }

    fn list_instructions(&self, db: &mut Database, symbol: &str) -> anyhow::Result<()> {
        let terminal = self.output.color.terminal();
        let syntax = if self.output.intel { Syntax::Intel } else { Syntax::Att };
        let request =
            ListingRequest { symbol: symbol.to_owned(), syntax, with_types: self.code_with_type };
        let listing = match &self.binary {
            Some(binary) => db.binary_listing(binary, &request)?,
            None => {
                let selection = self.samples.selection(db)?;
                db.download_sources(&selection)?;
                db.listing(&selection, &request)?
            }
        };
        Ok(print(&listing.warnings, |out| match self.output.format {
            Format::Text => {
                text::listing(out, &terminal, &listing, &listing.excerpts(&self.request()))
            }
            Format::Json => json::listing(out, &listing),
            Format::Csv => csv::listing(out, &listing),
        })?)
    }
}
