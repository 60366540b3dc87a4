//! What a JIT compiler says of the code that it made: a `perf-PID.map` or a jitdump.

mod dump;
mod lines;
mod map;

pub use dump::{DumpError, JitDump, Reuse};
pub use map::parse_map;
