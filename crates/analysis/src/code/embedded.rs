//! The kernel symbols that a trace carries. They stand in for a build id, which it lacks.

use std::sync::Arc;

use heatline_base::{FileAddress, FileOffset};
use heatline_debug_info::Kallsyms;
use heatline_trace_dat::{Symbol, Symbols};

use super::Code;

#[derive(Debug)]
pub(crate) struct EmbeddedSymbols {
    pub(super) list: Arc<Kallsyms>,
    /// Where each traced function of the kernel proper starts.
    starts: Vec<u64>,
}

impl EmbeddedSymbols {
    /// Keeps only the functions at `addresses`, under the names that the trace itself shows.
    pub(crate) fn new(symbols: &Symbols, addresses: impl Iterator<Item = u64>) -> Option<Self> {
        let used: Vec<Symbol<'_>> = addresses.filter_map(|address| symbols.at(address)).collect();
        let line = |symbol: &Symbol<'_>| {
            let module =
                symbol.module.map(|name| [b"\t[", name, b"]"].concat()).unwrap_or_default();
            [format!("{:x} T ", symbol.address).as_bytes(), symbol.name, &module].concat()
        };
        (!used.is_empty()).then(|| EmbeddedSymbols {
            list: Arc::new(Kallsyms::parse(used.iter().map(line))),
            starts: used.iter().filter(|it| it.module.is_none()).map(|it| it.address).collect(),
        })
    }

    /// Whether `code` has a function wherever the trace has one. In another build few would be.
    pub(super) fn agree_with(&self, code: &dyn Code) -> bool {
        let starts_function = |&&start: &&u64| {
            let is_start = |address: FileAddress| {
                code.symbol_at(address).is_some_and(|it| it.start == address)
            };
            code.address_of(FileOffset(start)).is_some_and(is_start)
        };
        10 * self.starts.iter().filter(starts_function).count() >= 9 * self.starts.len()
    }
}
