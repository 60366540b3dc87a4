//! Where a module's names came from, and what it can lack.

use std::path::Path;

#[derive(Clone, Copy)]
pub(crate) enum Provenance<'a> {
    Elf(&'a Path),
    Kallsyms,
    PerfMap(&'a Path),
    JitDump(&'a Path),
    Recording,
}

impl<'a> Provenance<'a> {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Provenance::Elf(_) => "elf",
            Provenance::Kallsyms => "kallsyms",
            Provenance::PerfMap(_) => "perf-map",
            Provenance::JitDump(_) => "jitdump",
            Provenance::Recording => "recording",
        }
    }

    pub(crate) fn file(self) -> Option<&'a Path> {
        match self {
            Provenance::Elf(path) | Provenance::PerfMap(path) | Provenance::JitDump(path) => {
                Some(path)
            }
            Provenance::Kallsyms | Provenance::Recording => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Lack {
    Names,
    Lines,
}
