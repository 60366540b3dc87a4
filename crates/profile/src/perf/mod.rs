//! From perf.data to a [`crate::Profile`], in two passes that sort no samples.
//!
//! The first orders the few side-band records into a [`Timeline`], which can say what was mapped
//! at any moment. The second folds the samples in file order, on all cores.

mod address_space;
mod chain;
mod fold;
mod losses;
mod off_cpu;
mod ordered;
mod programs;
mod time;
mod timeline;

pub use fold::fold;
pub use programs::{ProgramLife, Programs};
pub use time::TimeRange;
pub use timeline::{Context, Mapped, Timeline};
