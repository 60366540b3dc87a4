//! Traces a program one instruction at a time with ptrace, and saves what it sees.
//!
//! This crate reads no ELF file and decodes no instruction. It reports addresses and mappings as
//! [`Record`]s, the same whether they come from a running program or from a saved trace.

mod record;
mod saved;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod tracer;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::process::ExitStatus;

pub use record::{Mapping, Record};
pub use saved::{MAGIC, ReadError, Writer, read};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use tracer::trace;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Run at full speed until this function is entered.
    pub start_at: Option<String>,
    /// After this many instructions the program runs on untraced.
    pub limit: Option<u64>,
    /// Give the program standard error for its standard output.
    pub diverts_output: bool,
}

/// What the tracer needs to know of a mapped file.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    pub build_id: Vec<u8>,
    /// The offsets in the file of the functions that [`Launch::start_at`] names.
    pub starts: Vec<u64>,
}

pub trait Client {
    /// `None` if the code cannot be read from this file later, so that it has to be copied.
    fn inspect(&mut self, path: &str) -> Option<Binary>;

    /// Breaking lets the program go without waiting for it.
    fn record(&mut self, record: &Record) -> ControlFlow<()>;

    /// Called several times a second and after the last record, to show what is buffered.
    fn flush(&mut self) -> ControlFlow<()>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub steps: u64,
    /// `None` if the program was left running.
    pub status: Option<ExitStatus>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {0}: {1}")]
    Run(String, std::io::Error),
    #[error(
        "ptrace is forbidden here ({0}); lower kernel.yama.ptrace_scope to 1, give a container --cap-add=SYS_PTRACE, or leave the debugger that traces this process"
    )]
    Forbidden(std::io::Error),
    #[error("cannot set a hardware breakpoint ({0}); leave out --start-at")]
    Breakpoint(std::io::Error),
    #[error("{0} functions have that name, and the CPU can wait for only 4")]
    TooManyStarts(usize),
    #[error("stepping works only on x86-64 Linux")]
    Unsupported,
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub fn trace(_: &Launch, _: &mut dyn Client) -> Result<Outcome, Error> {
    Err(Error::Unsupported)
}
