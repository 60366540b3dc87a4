//! The BPF Type Format: bytes in, borrowed views of types out. It does no I/O.
//!
//! A [`Btf`] that exists is sound: each id and name that it holds is in range, no type is defined
//! by itself, and no chain of types is longer than [`MAX_DEPTH`]. So reading it cannot fail.

mod error;
mod header;
mod names;
mod table;
mod types;
mod validate;

pub use error::Error;
pub use header::{is_btf, is_split};
pub use table::Btf;
pub use types::{Array, Enumerator, Int, Kind, Member, Parameter, Placement, Type, TypeId};
pub use validate::MAX_DEPTH;
