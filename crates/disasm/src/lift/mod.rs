//! Instructions as the few operations that matter for following pointers.
//!
//! Only general registers are modelled. An instruction without a rule clobbers whatever it may
//! write, so a missing rule loses knowledge and never leaves a stale value behind.

mod aarch64;
mod aarch64_memory;
mod convention;
mod x86;

use std::ops::Range;

use heatline_base::{Arch, FileAddress};

pub use self::convention::Convention;
use crate::{Instruction, Syntax};

/// A general register by its DWARF number, or a scratch register after those.
pub type Register = u8;

/// Stands for a value that is not modelled, such as the indices of a gather.
pub const UNMODELLED: Register = Register::MAX;

/// `space + base + index * scale + constant`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub space: Option<Space>,
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: i64,
    pub constant: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The addresses that the linker gave.
    Static,
    /// From the thread pointer.
    Thread,
    /// From the canonical frame address. No instruction names it, but stack pointers hold it.
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A narrow result has 32 bits, and so is no pointer.
    Assign {
        to: Register,
        value: Sum,
        narrow: bool,
    },
    Multiply {
        to: Register,
        left: Register,
        right: Register,
    },
    Mask {
        to: Register,
        from: Register,
        mask: i64,
    },
    /// Widens the low byte or half of a register.
    Extend {
        to: Register,
        from: Register,
        signed: bool,
    },
    Select {
        to: Register,
        left: Register,
        right: Register,
    },
    Load {
        to: Register,
        address: Sum,
        size: u16,
        signed: bool,
    },
    /// A size of zero is not known until run time.
    Store {
        value: Sum,
        address: Sum,
        size: u16,
    },
    /// The result is some integer.
    Integer(Register),
    /// The result could be anything.
    Clobber(Register),
    /// A comparison with a constant, which may be the bound of a jump table.
    Compare(i64),
    Call(Sum),
    /// An indirect jump.
    Jump(Register),
}

/// The memory that an instruction touches. Of two places, this is the one that it spells out, or
/// else the one that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// In terms of the registers before the instruction.
    pub address: Sum,
    /// Zero if it is not known until run time.
    pub size: u16,
    pub reads: bool,
    pub writes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub instruction: Instruction,
    pub memory: Option<Memory>,
    /// The instruction takes its memory for one floating-point number.
    pub is_float: bool,
    /// Indices into [`Lifted::ops`].
    pub ops: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Lifted {
    pub convention: &'static Convention,
    /// By address.
    pub steps: Vec<Step>,
    pub ops: Vec<Op>,
}

impl Lifted {
    /// Lifts the parts of one function, which must be in order. `None` for an architecture that
    /// has no lifter.
    pub fn new(arch: Arch, parts: &[(FileAddress, &[u8])]) -> Option<Lifted> {
        let convention = Convention::of(arch)?;
        let mut disassembler = crate::disassembler(arch, Syntax::default())?;
        let mut lifted = Lifted { convention, steps: Vec::new(), ops: Vec::new() };
        for &(start, code) in parts {
            let instructions = disassembler.decode_all(code, start);
            lifted.steps.reserve(instructions.len());
            lifted.ops.reserve(instructions.len());
            let mut x86 = (arch == Arch::X86_64).then(|| x86::Lifter::new(code, start));
            for instruction in instructions {
                let first = lifted.ops.len();
                let (memory, is_float) = match &mut x86 {
                    Some(x86) => x86.lift_next(&mut lifted.ops),
                    None => {
                        let code = &code[(instruction.address - start) as usize..];
                        (aarch64::lift(code, &instruction, &mut lifted.ops), false)
                    }
                };
                let ops = first..lifted.ops.len();
                lifted.steps.push(Step { instruction, memory, is_float, ops });
            }
        }
        Some(lifted)
    }

    pub fn ops_of(&self, step: usize) -> &[Op] {
        &self.ops[self.steps[step].ops.clone()]
    }

    /// The first step at or after `address`.
    pub fn first_from(&self, address: FileAddress) -> usize {
        self.steps.partition_point(|step| step.instruction.address < address)
    }

    pub fn step_at(&self, address: FileAddress) -> Option<usize> {
        let index = self.first_from(address);
        (self.steps.get(index)?.instruction.address == address).then_some(index)
    }
}

impl Sum {
    pub fn constant(constant: i64) -> Sum {
        Sum { constant, ..Sum::default() }
    }

    pub fn register(register: Register) -> Sum {
        Sum { base: Some(register), ..Sum::default() }
    }

    fn within(space: Space, constant: i64) -> Sum {
        Sum { space: Some(space), ..Sum::constant(constant) }
    }

    fn plus(self, constant: i64) -> Sum {
        Sum { constant: self.constant.wrapping_add(constant), ..self }
    }

    fn indexed(self, index: Register, scale: i64) -> Sum {
        Sum { index: Some(index), scale, ..self }
    }

    /// The register, if the sum is nothing more.
    pub fn as_register(self) -> Option<Register> {
        self.base.filter(|&base| self == Sum::register(base))
    }
}

impl Op {
    fn set(to: Register, value: Sum) -> Op {
        Op::Assign { to, value, narrow: false }
    }

    /// The register that it writes. A call writes many, which its convention lists.
    pub fn written(self) -> Option<Register> {
        match self {
            Op::Assign { to, .. }
            | Op::Multiply { to, .. }
            | Op::Mask { to, .. }
            | Op::Extend { to, .. }
            | Op::Select { to, .. }
            | Op::Load { to, .. }
            | Op::Integer(to)
            | Op::Clobber(to) => Some(to),
            Op::Store { .. } | Op::Compare(_) | Op::Call(_) | Op::Jump(_) => None,
        }
    }
}
