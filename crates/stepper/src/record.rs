//! What the tracer reports.
//!
//! Saved traces hold these types in postcard's encoding, which goes by the order of variants and
//! fields. Any change but a new variant at the end needs a new version in `saved.rs`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// The current thread ran an instruction. Both fields count from the step before, of whichever
    /// thread; the first counts from address zero and from the zero of `CLOCK_MONOTONIC`.
    Step { distance: i64, microseconds: u64 },
    /// Makes a thread the current one.
    Switch { tid: i32 },
    /// A thread was started or renamed.
    Thread { pid: i32, tid: i32, comm: String },
    /// All the code of a process from now on, in order of address.
    Mappings { pid: i32, mappings: Vec<Mapping> },
    /// The bytes at an instruction in a mapping that is copied.
    Code { pid: i32, address: u64, bytes: Vec<u8> },
    /// A thread enters a signal handler, from which it would return to `resume`.
    Signal { tid: i32, resume: u64 },
    /// A thread starts a new program.
    Exec { tid: i32 },
    /// Tracing stopped at the limit or on request, with the program still running.
    Released,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    /// Empty for anonymous memory.
    pub path: String,
    pub build_id: Vec<u8>,
    /// Its instructions come as [`Record::Code`], since no file is sure to hold them.
    pub is_copied: bool,
}

impl Mapping {
    /// The one among these sorted mappings that holds `address`.
    pub fn find(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
        let index = mappings.partition_point(|mapping| mapping.end <= address);
        mappings.get(index).filter(|mapping| mapping.start <= address)
    }
}
