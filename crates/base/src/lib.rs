//! The vocabulary that every other crate shares. It knows no file format.

mod address;
mod arch;
mod build_id;
pub mod cache;
mod cost;
mod cursor;
pub mod digits;
mod files;
mod ids;
mod memo;
mod memory;
pub mod parallel;
mod task;

pub use address::{FileAddress, FileOffset, RuntimeAddress};
pub use arch::Arch;
pub use build_id::BuildId;
pub use bytes::Bytes;
pub use cost::Cost;
pub use cursor::{Cursor, Endian, text_until_nul};
pub use files::{map_file, map_open_file, read_file};
pub use ids::{Id, Interner};
pub use memo::Memo;
pub use memory::filled_bytes;
pub use rustc_hash::{FxHashMap, FxHashSet};
pub use task::{Cancelled, Progress, Stage, Task};

/// A hash map that iterates in order of insertion, which keeps results deterministic.
pub type FxIndexMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
