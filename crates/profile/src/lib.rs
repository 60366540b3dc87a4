//! The one model of cost that every source of samples becomes, and the way to it from perf.data.
//!
//! A [`Profile`] holds addresses and no names, and grows with the number of distinct stacks
//! rather than with the number of samples.

mod described;
pub mod folded;
mod label;
mod memory;
mod model;
mod module;
pub mod perf;
pub mod pprof;
mod unwind;

pub use described::{DescribedFrame, Description};
pub use label::{Label, LabelValue};
pub use memory::{CacheLevel, MemoryAccess};
pub use model::{Entry, Event, Location, Profile, Stack, StackEnd, Thread, Unit};
pub use module::{Anchor, Machine, Module, ModuleKind};
pub use unwind::{RuleSection, UnwindInfo};
