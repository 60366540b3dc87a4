//! `heatline TOOL …`

use std::process::ExitCode;

use crate::Tool;

/// Cost per line, data types and inline frames from what Linux records.
#[derive(clap::Parser)]
#[command(name = "heatline", version, after_help = EXAMPLES)]
pub enum Heatline {
    Record(crate::Record),
    Annotate(crate::Annotate),
    ProfReport(crate::ProfReport),
    Binaries(crate::Binaries),
    TraceReport(crate::TraceReport),
    InsnTrace(crate::InsnTrace),
    BtfDump(crate::BtfDump),
    ProgInfo(crate::ProgInfo),
    Ls(crate::Ls),
    Completions(crate::manuals::Completions),
    ManPages(crate::manuals::ManPages),
}

const EXAMPLES: &str = "\
Examples:
  heatline record -- ./app                  record your program, and show its hottest lines
  perf record ./app && heatline annotate    the same for a recording made with perf
  heatline prof-report -g                   who calls what";

impl Tool for Heatline {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Heatline::Record(tool) => tool.run(),
            Heatline::Annotate(tool) => tool.run(),
            Heatline::ProfReport(tool) => tool.run(),
            Heatline::Binaries(tool) => tool.run(),
            Heatline::TraceReport(tool) => tool.run(),
            Heatline::InsnTrace(tool) => tool.run(),
            Heatline::BtfDump(tool) => tool.run(),
            Heatline::ProgInfo(tool) => tool.run(),
            Heatline::Ls(tool) => tool.run(),
            Heatline::Completions(tool) => tool.run(),
            Heatline::ManPages(tool) => tool.run(),
        }
    }
}
