//! The type and field behind each instruction, whatever describes the types.

mod dwarf;
mod no_return;
pub(crate) mod rust_source;
mod sampled;

use std::sync::Arc;

use heatline_base::FileAddress;
use heatline_debug_info::{Declared, Symbol};
use heatline_type_graph::{Global, TypeGraph, TypeId};
use heatline_type_inference::{Access, Inference, Unknown};

pub(crate) use self::dwarf::DwarfSource;
pub(crate) use self::sampled::{Meaning, Typed, TypedRecord, typed};
use crate::code::Code;

/// Those of one function, in order of address, or why nothing is known of it.
pub(crate) type Accesses = Result<Arc<[Access]>, Unknown>;

/// The types of one module, and what seeds their inference. Threads share it.
pub(crate) trait TypeSource: Send + Sync {
    fn graph(&self) -> &dyn TypeGraph;

    /// The accesses of the function that `symbol` is, or is a part of.
    fn accesses(&self, inference: &mut Inference<'_>, symbol: Symbol<'_>) -> Accesses;

    /// The variable at `address`, as the code at `user` knows it.
    fn global(&self, _user: FileAddress, _address: FileAddress) -> Option<Global> {
        None
    }

    /// Where a record is declared, and each of its members by name.
    fn declaration(&self, _record: TypeId) -> Option<(Declared, Vec<(String, Declared)>)> {
        None
    }
}

/// The accesses of one function.
pub(crate) fn accesses(code: &dyn Code, symbol: Symbol<'_>) -> Accesses {
    let source = code.types().ok_or(Unknown::NoDebugInfo)?;
    source.accesses(&mut Inference::new(source.graph()), symbol)
}

pub(crate) fn access_at(accesses: &[Access], address: FileAddress) -> Option<&Access> {
    accesses
        .binary_search_by_key(&address, |access| access.address)
        .ok()
        .map(|index| &accesses[index])
}
