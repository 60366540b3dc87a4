//! One model of types, whatever described them. It knows neither DWARF nor BTF.
//!
//! A source implements [`TypeGraph`] and may lower each type when it is first asked for. Sources
//! are not trusted: every walk here is bounded, so cycles and absurd sizes give "unknown".

mod graph;
mod layout;
mod model;
mod name;
mod touch;
mod variable;

pub use graph::{TypeGraph, TypeTable, identity};
pub use layout::{Bits, CACHE_LINE, Field, Gap, Layout};
pub use model::{
    Encoding, Kind, Language, Member, Pointer, Record, RecordKind, Role, Signature, Type, TypeId,
};
pub use touch::{Leaf, Miss, Span};
pub use variable::{Arguments, Base, Callee, FrameRules, Global, Location, Variable};

/// The deepest nesting of members, aliases or declarators that is followed.
pub const MAX_DEPTH: usize = 48;
