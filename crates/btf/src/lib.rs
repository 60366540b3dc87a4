//! The BPF Type Format: bytes in; borrowed views of types, and their text, out. It does no I/O.
//!
//! A [`Btf`] that exists is sound: each id and name that it holds is in range, no type is defined
//! by itself, and no chain of types is longer than [`MAX_DEPTH`]. So reading it cannot fail.

pub mod c;
mod distilled;
mod error;
pub mod ext;
mod header;
mod kind;
mod lower;
mod names;
pub mod records;
mod table;
mod text;
mod types;
mod validate;

pub use error::Error;
pub use header::{is_btf, is_split};
pub use kind::Kind;
pub use lower::Lowered;
pub use table::Btf;
pub use text::{Part, Sink};
pub use types::{Array, Enumerator, Int, Member, Parameter, Placement, Type, TypeId};
pub use validate::MAX_DEPTH;
