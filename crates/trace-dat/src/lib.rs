//! Reads `trace.dat`, versions 6 and 7, and prints kernel events from their format descriptions.
//! perf.data embeds the same descriptions, so [`Kernel`] serves both.
//!
//! This crate takes bytes and does no I/O. A kernel describes thousands of events and symbols, of
//! which a trace uses few, so each is parsed when it is first needed.

mod earlier_boot;
mod file;
mod format;
mod kernel;
mod print;
mod symbols;

pub use file::{Instance, Lost, MAGIC, Packed, ReadAt, Record, Records, TraceDat};
pub use format::{Field, FieldKind, Format, Integer};
pub use kernel::{Common, Kernel, Layout};
pub use print::Style;
pub use symbols::{Symbol, Symbols};

/// Why nothing can be read from a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("not a trace.dat file (it does not start with trace-cmd's magic number)")]
    Foreign,
    #[error("trace.dat version {0} is not supported; versions 6 and 7 are")]
    Version(String),
    #[error("compression with {0} is not supported; zstd and zlib are")]
    Compression(String),
    #[error("the file is cut short or damaged in its {0}")]
    Damaged(&'static str),
    #[error("the trace has more than 256 instances, or one page of each CPU's data exceeds 64 MB")]
    TooManyBuffers,
}

/// Why part of a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("the trace is cut short; showing the events that it holds")]
    CutShort,
    #[error(
        "the trace is cut short and has lost its index; showing the events that it holds, with \
         CPU numbers inferred from their order"
    )]
    IndexLost,
    #[error("the file's {0} section is missing or damaged")]
    BadSection(&'static str),
    #[error("some data of CPU {0} is damaged, and was skipped")]
    DamagedData(u32),
    #[error("times are on the guest's own clock; the offsets to its host are not applied")]
    GuestClock,
}
