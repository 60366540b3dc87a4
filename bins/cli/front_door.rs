//! `heatline TOOL …`

use std::process::ExitCode;

use crate::Tool;

/// Cost per line, data types and inline frames from what Linux records.
#[derive(clap::Parser)]
#[command(name = "heatline", version, after_help = EXAMPLES)]
pub enum Heatline {
    Annotate(crate::Annotate),
    ProfReport(crate::ProfReport),
    InsnTrace(crate::InsnTrace),
    Ls(crate::Ls),
    TraceReport(crate::TraceReport),
    Binaries(crate::Binaries),
    Completions(crate::manuals::Completions),
    ManPages(crate::manuals::ManPages),
    BtfDump(crate::BtfDump),
}

const EXAMPLES: &str = "\
Examples:
  perf record ./app && heatline annotate    the hottest lines of your program
  heatline prof-report -g                   who calls what";

impl Tool for Heatline {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Heatline::Annotate(tool) => tool.run(),
            Heatline::ProfReport(tool) => tool.run(),
            Heatline::InsnTrace(tool) => tool.run(),
            Heatline::Ls(tool) => tool.run(),
            Heatline::TraceReport(tool) => tool.run(),
            Heatline::Binaries(tool) => tool.run(),
            Heatline::Completions(tool) => tool.run(),
            Heatline::ManPages(tool) => tool.run(),
            Heatline::BtfDump(tool) => tool.run(),
        }
    }
}
