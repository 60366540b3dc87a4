//! The command-line tools: arguments in, one question to the database, print.
//!
//! They live in a library so that `heatline` can call each in-process. This is no public API.

mod annotate;
mod binaries;
mod btf_dump;
mod compare;
mod flags;
mod front_door;
mod insn_trace;
mod ls;
mod manuals;
mod output;
mod prof_report;
mod prog_info;
mod progress;
mod record;
mod time;
mod trace_report;

use std::io::ErrorKind;
use std::process::ExitCode;

pub use annotate::Annotate;
pub use binaries::Binaries;
pub use btf_dump::BtfDump;
pub use front_door::Heatline;
pub use insn_trace::InsnTrace;
pub use ls::Ls;
pub use prof_report::ProfReport;
pub use prog_info::ProgInfo;
pub use record::Record;
pub use trace_report::TraceReport;

pub trait Tool: clap::Parser {
    fn run(self) -> anyhow::Result<ExitCode>;
}

/// Exits with 0 for a result, 1 for unusable input and 2 for a wrong call.
pub fn main<T: Tool>() -> ExitCode {
    let outcome = T::try_parse().map_err(unusable_path).and_then(T::run);
    progress::clear();
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref()
            .is_some_and(|it: &std::io::Error| it.kind() == ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// A path that leads nowhere is unusable input. Any other fault of the call ends the process here.
fn unusable_path(error: clap::Error) -> anyhow::Error {
    let cause = std::error::Error::source(&error).filter(|it| it.is::<std::io::Error>());
    match error.get(clap::error::ContextKind::InvalidValue).zip(cause) {
        Some((path, cause)) => anyhow::anyhow!("{path}: {cause}"),
        None => error.exit(),
    }
}
