//! Decodes Intel Processor Trace: from the packets that the CPU wrote to the blocks that it ran.
//!
//! This crate knows neither perf.data nor the x86 encoding. The caller supplies the bytes of a
//! [`Buffer`], and the shape of each basic block through [`Program`]. A buffer divides into
//! [`Segment`]s that decode independently, since a sync point resets all state: the last address,
//! the clock and the stack of compressed returns.

mod buffer;
mod clock;
mod flow;
mod packet;

pub use buffer::{Buffer, Segment};
pub use flow::{Block, Decoder, Exit, Fault, Item, Program};

/// How the CPU was set up, which the packets do not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// A return to its caller is one taken-branch bit rather than an address.
    pub compresses_returns: bool,
    /// An MTC packet comes every 2^this ticks of the crystal clock.
    pub mtc_shift: u32,
    /// TSC ticks for each tick of the crystal clock, as a fraction. Zero if unknown.
    pub tsc_per_crystal: (u64, u64),
    /// The core-to-bus ratio at which a cycle is one TSC tick. Zero if unknown.
    pub nominal_ratio: u64,
}
