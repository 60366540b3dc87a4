//! The BPF programs that a recording describes.

pub(crate) mod code;
mod graph;
mod lookups;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;

use heatline_base::{Arch, FxHashMap};
use heatline_bpf::{Program, ProgramInfo, declared_maps};
use heatline_perf_data::Feature;

use crate::Result;
use crate::btf::recorded_objects;
use crate::db::Db;
use crate::files::File;
use crate::recording::open_perf_data;

pub(crate) struct RecordedPrograms {
    pub(crate) by_id: BTreeMap<u32, Arc<Program>>,
    pub(crate) arch: Option<Arch>,
    pub(crate) warnings: Vec<String>,
}

/// perf asks the kernel about a program a moment after its load, so it misses those that go at once.
#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
pub(crate) fn recorded_programs(db: &dyn Db, recording: File) -> Result<RecordedPrograms> {
    let features = open_perf_data(db, recording)?.features;
    let mut warnings = Vec::new();
    let mut objects = FxHashMap::default();
    for (id, btf) in recorded_objects(&features).unwrap_or_else(|error| vec![(0, Err(error))]) {
        match btf {
            Ok(btf) => _ = objects.insert(id, (declared_maps(&btf), btf)),
            Err(error) => warnings.push(format!("BPF code may lack its lines and types: {error}")),
        }
    }
    let entries = features.bpf_programs().unwrap_or_else(|| {
        warnings.push("the recording's descriptions of BPF programs are truncated".into());
        Vec::new()
    });
    let programs = entries.into_iter().filter_map(|entry| {
        let info = ProgramInfo::saved(entry.info, entry.saved, entry.arrays);
        let (maps, btf) = info.btf_id().and_then(|id| objects.get(&id)).cloned().unzip();
        // perf does not save which maps a program uses, so these are all those of its object file.
        let program = Program { maps: maps.unwrap_or_default(), ..info.program(btf) };
        Some((program.id?, Arc::new(program)))
    });
    let arch = features.string(Feature::ARCH).and_then(|name| jit_arch(&name));
    Ok(RecordedPrograms { by_id: programs.collect(), arch, warnings })
}

/// From what `uname -m` says.
pub(crate) fn jit_arch(machine: &str) -> Option<Arch> {
    match machine {
        "x86_64" => Some(Arch::X86_64),
        "i386" | "i686" | "x86" => Some(Arch::X86),
        "aarch64" | "arm64" => Some(Arch::Aarch64),
        "s390x" => Some(Arch::S390x),
        _ => machine.starts_with("arm").then_some(Arch::Arm),
    }
}
