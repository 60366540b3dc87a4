//! eBPF, in the syntax of the kernel's verifier log and of bpftool.
//!
//! capstone is not used: it lacks the newer instructions, and misprints signed and atomic ones.

mod helpers;
mod print;

use heatline_base::{Cursor, Endian};

pub use self::print::Stage;

/// The size of an instruction. One that loads 64 bits takes two slots.
pub const SLOT: u64 = 8;

const LOAD_WIDE: u8 = 0x18;
const CALL: u8 = 0x85;
/// In a call's source register: the target is a function of the program.
const LOCAL: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: u8,
    destination: u8,
    source: u8,
    offset: i16,
    pub immediate: i32,
    /// The immediate of the second slot.
    high: u32,
}

/// Each instruction with the number of its slot, counting from `first`.
pub fn decode(code: &[u8], endian: Endian, first: u32) -> impl Iterator<Item = (u32, Instruction)> {
    let mut rest = Cursor::new(code, endian);
    std::iter::from_fn(move || {
        let slot = (code.len() - rest.rest().len()) as u64 / SLOT;
        let (opcode, registers) = (rest.u8()?, rest.u8()?);
        let (offset, immediate) = (rest.u16()? as i16, rest.i32()?);
        let registers = if endian == Endian::Big { registers.rotate_left(4) } else { registers };
        let high = if opcode == LOAD_WIDE { rest.take(SLOT)?.at(4)?.u32()? } else { 0 };
        let (destination, source) = (registers & 0xf, registers >> 4);
        let instruction = Instruction { opcode, destination, source, offset, immediate, high };
        Some((first.wrapping_add(slot as u32), instruction))
    })
}

impl Instruction {
    /// In an object file, how many slots ahead of a call its local function starts.
    pub fn call_distance(&self) -> Option<i64> {
        (self.opcode == CALL && self.source == LOCAL).then(|| i64::from(self.immediate) + 1)
    }
}
