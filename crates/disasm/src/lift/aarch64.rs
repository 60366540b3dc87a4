//! Lifts aarch64's arithmetic and branches, from the encoding: capstone's lists of the registers
//! that an instruction writes are wrong too often to build on.

use super::{Memory, Op, Register, Space, Sum, aarch64_memory};
use crate::{Flow, Instruction};

pub(super) const SCRATCH: Register = 32;
const SP_OR_ZERO: Register = 31;

#[derive(Clone, Copy)]
pub(super) struct Word(pub(super) u32);

impl Word {
    pub(super) fn bits(self, low: u32, width: u32) -> u32 {
        self.0 >> low & ((1 << width) - 1)
    }

    pub(super) fn bit(self, position: u32) -> bool {
        self.bits(position, 1) == 1
    }

    pub(super) fn signed(self, low: u32, width: u32) -> i64 {
        ((self.0 << (32 - low - width)).cast_signed() >> (32 - width)).into()
    }

    /// A register field in which 31 is the stack pointer.
    pub(super) fn base(self, low: u32) -> Register {
        self.bits(low, 5) as Register
    }

    /// A register field in which 31 is the zero register.
    pub(super) fn general(self, low: u32) -> Option<Register> {
        Some(self.base(low)).filter(|&register| register != SP_OR_ZERO)
    }

    pub(super) fn value(self, low: u32) -> Sum {
        self.general(low).map_or(Sum::constant(0), Sum::register)
    }

    fn is_narrow(self) -> bool {
        !self.bit(31)
    }
}

pub(super) fn lift(code: &[u8], instruction: &Instruction, ops: &mut Vec<Op>) -> Option<Memory> {
    let word = Word(u32::from_le_bytes(*code.first_chunk()?));
    let here = instruction.address.0.cast_signed();
    match word.bits(25, 4) {
        0b1000 | 0b1001 => _ = immediate(word, here, ops),
        0b0101 | 0b1101 => _ = registers(word, ops),
        0b1010 | 0b1011 => control(word, instruction.flow, ops),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => return aarch64_memory::lift(word, here, ops),
        0b0111 | 0b1111 => {
            let converts = word.0 & 0x5f20_fc00 == 0x1e20_0000
                && !matches!(word.bits(16, 3), 2 | 3 | 7)
                || word.0 & 0x5f26_0000 == 0x1e00_0000;
            let extracts = word.0 & 0xbfe0_ec00 == 0x0e00_2c00;
            ops.extend(word.general(0).filter(|_| converts || extracts).map(Op::Clobber));
        }
        0b0010 => return aarch64_memory::lift_scalable(word, ops),
        _ => {}
    }
    None
}

fn assign(word: Word, to: Register, value: Sum) -> Op {
    Op::Assign { to, value, narrow: word.is_narrow() }
}

/// The destination of an instruction that can write the stack pointer unless it sets the flags.
fn destination(word: Word, sets_flags: bool) -> Option<Register> {
    if sets_flags { word.general(0) } else { Some(word.base(0)) }
}

fn immediate(word: Word, here: i64, ops: &mut Vec<Op>) -> Option<()> {
    let opcode = word.bits(29, 2);
    let op = match word.bits(23, 3) {
        0 | 1 => {
            let distance = word.signed(5, 19) << 2 | i64::from(opcode);
            let address = match word.bit(31) {
                true => (here & !0xfff).wrapping_add(distance << 12),
                false => here.wrapping_add(distance),
            };
            Op::set(word.general(0)?, Sum::within(Space::Static, address))
        }
        2 => {
            let amount = i64::from(word.bits(10, 12)) << (12 * word.bits(22, 1));
            let value =
                Sum::register(word.base(5)).plus(if word.bit(30) { -amount } else { amount });
            destination(word, word.bit(29))
                .map_or(Op::Compare(amount), |to| assign(word, to, value))
        }
        4 => {
            let (to, mask) = (destination(word, opcode == 3)?, bit_pattern(word));
            match (opcode, word.general(5)) {
                (0 | 3, Some(from)) => Op::Mask { to, from, mask },
                (1, None) => Op::set(to, Sum::constant(mask)),
                _ => unknown(word, to),
            }
        }
        5 => {
            let value = i64::from(word.bits(5, 16)) << (16 * word.bits(21, 2));
            match opcode {
                0 => Op::set(word.general(0)?, Sum::constant(!value)),
                2 => Op::set(word.general(0)?, Sum::constant(value)),
                _ => Op::Integer(word.general(0)?),
            }
        }
        6 if opcode != 1 => {
            let (to, from) = (word.general(0)?, word.value(5));
            let (rotation, top) = (word.bits(16, 6), word.bits(10, 6));
            let shift = (if word.is_narrow() { 32u32 } else { 64 }).saturating_sub(rotation);
            if rotation == 0 && top == 31 {
                Op::Assign { to, value: from, narrow: true }
            } else if top < rotation && shift < 31 {
                // A shift left, of the whole register or of its low bits.
                ops.push(match top >= 31 || top + 1 == rotation {
                    true => Op::set(SCRATCH, from),
                    false => Op::Integer(SCRATCH),
                });
                assign(word, to, Sum::default().indexed(SCRATCH, 1 << shift))
            } else {
                Op::Integer(to)
            }
        }
        3 => Op::Clobber(word.base(0)),
        _ => unknown(word, word.general(0)?),
    };
    ops.push(op);
    Some(())
}

fn unknown(word: Word, to: Register) -> Op {
    if word.is_narrow() { Op::Integer(to) } else { Op::Clobber(to) }
}

/// The constant of a logical instruction: a rotated run of ones, repeated.
fn bit_pattern(word: Word) -> i64 {
    let (rotation, length) = (word.bits(16, 6), word.bits(10, 6));
    let width = 1 << (word.bits(22, 1) << 6 | !length & 0x3f).checked_ilog2().unwrap_or(0);
    let ones = u64::MAX >> (63 - length % width);
    let repeated = (0..64).step_by(width as usize).fold(0, |all: u64, at| all | ones << at);
    let pattern = repeated.rotate_right(rotation);
    (if word.is_narrow() { pattern & 0xffff_ffff } else { pattern }).cast_signed()
}

fn registers(word: Word, ops: &mut Vec<Op>) -> Option<()> {
    let sign = if word.bit(30) { -1 } else { 1 };
    let op = match word.bits(21, 8) {
        0b0101_0000
            if word.bits(29, 2) == 1 && word.general(5).is_none() && word.bits(10, 6) == 0 =>
        {
            assign(word, word.general(0)?, word.value(16))
        }
        0b0101_1000 | 0b0101_1010 | 0b0101_1100 => {
            let (to, shift) = (word.general(0)?, word.bits(10, 6));
            let value = match word.general(16) {
                None => word.value(5),
                Some(index) if word.bits(22, 2) == 0 && shift < 31 => {
                    word.value(5).indexed(index, sign << shift)
                }
                Some(_) => {
                    ops.push(Op::Integer(SCRATCH));
                    word.value(5).indexed(SCRATCH, sign)
                }
            };
            assign(word, to, value)
        }
        0b0101_1001 => {
            let (to, base) = (destination(word, word.bit(29))?, Sum::register(word.base(5)));
            let value = word.general(16).map_or(base, |from| {
                ops.push(match word.bits(13, 2) {
                    0 | 1 => Op::Extend { to: SCRATCH, from, signed: word.bit(15) },
                    width => {
                        Op::Assign { to: SCRATCH, value: Sum::register(from), narrow: width == 2 }
                    }
                });
                base.indexed(SCRATCH, sign << word.bits(10, 3))
            });
            assign(word, to, value)
        }
        // Conditional comparisons keep flags where others have a destination.
        0b1101_0010 => return None,
        0b1101_0100 if !word.bit(30) && !word.bit(10) => {
            let to = word.general(0)?;
            ops.push(Op::set(SCRATCH, Sum::constant(0)));
            let [left, right] = [5, 16].map(|low| word.general(low).unwrap_or(SCRATCH));
            Op::Select { to, left, right }
        }
        0b1101_0100 if word.general(5).is_none() => Op::Integer(word.general(0)?),
        0b1101_1000 | 0b1101_1001 | 0b1101_1101 => {
            let to = word.general(0)?;
            let [left, right] = [5, 16].map(|low| word.general(low).unwrap_or(super::UNMODELLED));
            ops.push(Op::Multiply { to: SCRATCH, left, right });
            assign(word, to, word.value(10).indexed(SCRATCH, if word.bit(15) { -1 } else { 1 }))
        }
        0b1101_1010 | 0b1101_1110 => Op::Integer(word.general(0)?),
        0b1101_0110 if !word.bit(16) || !word.bit(30) => Op::Integer(word.general(0)?),
        _ => unknown(word, word.general(0)?),
    };
    ops.push(op);
    Some(())
}

fn control(word: Word, flow: Flow, ops: &mut Vec<Op>) {
    const THREAD_POINTER: u32 = 0xd53b_d040;
    const PER_CPU_BASES: [u32; 2] = [0xd538_d080, 0xd53c_d040];
    let reads_system_register = word.0 & 0xffe0_0000 == 0xd520_0000;
    ops.extend(match flow {
        Flow::Call(Some(target)) => {
            Some(Op::Call(Sum::within(Space::Static, target.0.cast_signed())))
        }
        Flow::Call(None) => Some(Op::Call(word.value(5))),
        Flow::Jump(None) => Some(Op::Jump(word.base(5))),
        Flow::SystemCall => Some(Op::Clobber(0)),
        _ => word.general(0).filter(|_| reads_system_register).map(|to| match word.0 & !31 {
            THREAD_POINTER => Op::set(to, Sum::within(Space::Thread, 0)),
            // As on x86, a per-CPU base counts as zero.
            source if PER_CPU_BASES.contains(&source) => Op::set(to, Sum::constant(0)),
            _ => Op::Clobber(to),
        }),
    });
}
