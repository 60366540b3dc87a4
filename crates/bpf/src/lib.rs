//! One model of BPF programs and maps, whether they come from a recording, an object file or the
//! running kernel. Only [`live`] does I/O.

mod info;
mod kinds;
pub mod live;
mod maps;
mod model;
pub mod object;

pub use info::{Array, ProgramInfo};
pub use maps::{Map, declared_maps};
pub use model::{Function, Line, Loaded, Program, Tag, plain_name};
