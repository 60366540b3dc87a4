//! Reads `perf.data`: files, pipes and `--threads` directories, compressed or not, in either byte
//! order, from perf and from simpleperf.
//!
//! This crate takes bytes and does no I/O. It copies no sample and sorts nothing: records come in
//! file order, and a caller that needs time order arranges it.

mod attr;
mod bpf;
mod features;
mod hardware;
mod header;
mod inflate;
mod names;
mod record;
mod sample;
mod simpleperf;
mod stream;

pub use attr::{Attr, Event, Events};
pub use bpf::{ProgramEntry, ProgramEvent};
pub use features::{BuildIdEntry, Feature, Features};
pub use hardware::{AuxRecord, Hardware};
pub use header::PerfData;
pub use record::{Comm, CpuMode, Fork, Ksymbol, Mmap, Origin, RawRecord, Record, kind};
pub use sample::{Branch, Branches, ChainEntry, Counter, Registers, Sample};
pub use simpleperf::{EmbeddedFile, EmbeddedSymbol};
pub use stream::{Chunk, Scan};

/// Why nothing can be read from a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("not a perf.data file (it does not start with PERFILE2)")]
    Foreign,
    #[error("the file is cut short or damaged in its {0}")]
    Damaged(&'static str),
    #[error("the recording describes no events")]
    NoEvents,
}

/// Why part of a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("the recorder was killed or is still running; showing the samples written so far")]
    Unfinished,
    #[error("the recording is cut short; showing the samples that it holds")]
    CutShort,
    #[error("the folder's data.{0} is missing; showing the samples of the other files")]
    MissingThreadFile(usize),
    #[error("the record at byte {0} is damaged; showing the samples before it")]
    DamagedRecord(u64),
    #[error("the compressed data at byte {0} is damaged; showing the samples before it")]
    DamagedCompression(u64),
    #[error(
        "the compressed data at byte {0} unpacks to over {most} times its size; showing the samples before it",
        most = inflate::MOST_EXPANSION
    )]
    Overinflated(u64),
    #[error("the samples have fields that are newer than this heatline, and may be misread")]
    UnknownFields,
}
