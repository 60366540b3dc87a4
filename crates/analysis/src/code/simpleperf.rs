//! Names from the recording itself, which simpleperf puts there.

use std::sync::Arc;

use heatline_base::{FileAddress, FileOffset, FxHashMap};
use heatline_debug_info::{Binding, Symbol, SymbolTable, SymbolTableBuilder};
use heatline_perf_data::PerfData;
use heatline_profile::perf::Timeline;
use heatline_profile::{Module, ModuleKind};

use super::{Code, Found, Lack, Provenance};
use crate::recording::Origin;

pub(super) struct EmbeddedCode {
    table: SymbolTable,
    shift: u64,
}

pub(super) fn by_module(
    data: &PerfData,
    timeline: &Timeline,
) -> FxHashMap<Module, Arc<EmbeddedCode>> {
    let files: FxHashMap<_, _> =
        data.features.embedded_files().map(|file| (file.path.clone(), file)).collect();
    let mut all = FxHashMap::default();
    for mapping in timeline.mappings.iter().filter(|_| !files.is_empty()) {
        let module = &timeline.modules[mapping.module];
        let Some(file) = files.get(&module.path).filter(|file| !file.symbols.is_empty()) else {
            continue;
        };
        all.entry(module.clone()).or_insert_with(|| {
            let mut table = SymbolTableBuilder::default();
            for symbol in &file.symbols {
                let start = FileAddress(symbol.start);
                table.add(&symbol.name, start..start + u64::from(symbol.size), Binding::Global);
            }
            let (start, offset) = (mapping.start.0, mapping.offset);
            let to_runtime = match module.kind {
                ModuleKind::File => start.wrapping_sub(offset),
                ModuleKind::Vdso => start,
                _ => 0,
            };
            let shift = to_runtime.wrapping_add(file.shift(start, offset));
            Arc::new(EmbeddedCode { table: table.build(), shift })
        });
    }
    all
}

/// `found`, unless it has no names and the recording does.
pub(super) fn or_embedded(found: Found, module: &Module, origin: &Origin) -> Found {
    match origin.clues.embedded.get(module) {
        Some(code) if found.code.as_ref().is_none_or(|code| code.symbols().next().is_none()) => {
            Found { code: Some(code.clone()), problem: found.problem.filter(|it| it.is_refusal) }
        }
        _ => found,
    }
}

impl Code for EmbeddedCode {
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        Some(FileAddress(offset.0) + self.shift)
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.table.containing(address)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.table.iter())
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::Recording
    }

    fn remedy(&self, _: Lack) -> Option<String> {
        Some("only the names in the recording are known; pass --search with its binary_cache folder or the unstripped build".into())
    }
}
