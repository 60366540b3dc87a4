//! Decodes and prints instructions, and follows control flow within a function.
//!
//! Only this crate knows iced and capstone. iced decodes x86 because it is ten times faster and
//! knows newer extensions; capstone serves the other architectures.

mod aarch64;
mod arm;
mod body;
pub mod ebpf;
mod instruction;
pub mod lift;
mod regions;
mod s390x;
mod text;
mod x86;

use heatline_base::{Arch, FileAddress};

pub use body::Body;
pub use instruction::{Flow, Instruction};
pub use regions::Regions;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Names an address for a branch or an operand, as `symbol+0x10`.
pub type Labels<'a> = &'a dyn Fn(FileAddress) -> Option<String>;

/// One architecture's decoder and printer. Each thread needs its own.
pub trait Disassembler {
    /// Decodes the instruction at the start of `code`, which is not empty. Bytes that are no
    /// instruction give one with [`Flow::Invalid`].
    fn decode(&mut self, code: &[u8], address: FileAddress) -> Instruction;

    fn text(&mut self, code: &[u8], address: FileAddress, labels: Labels<'_>) -> String;

    fn decode_all(&mut self, code: &[u8], start: FileAddress) -> Vec<Instruction> {
        let mut instructions = Vec::new();
        let mut offset = 0;
        while offset < code.len() {
            let instruction = self.decode(&code[offset..], start + offset as u64);
            offset += usize::from(instruction.length);
            instructions.push(instruction);
        }
        instructions
    }

    /// Whether the instruction at the start of `code` reads or writes memory.
    fn accesses_memory(&mut self, code: &[u8], address: FileAddress) -> bool;

    /// Whether that instruction is a branch that may change privilege or segment, as `iret`.
    fn is_far(&mut self, _code: &[u8]) -> bool {
        false
    }

    /// Whether it loads the stack pointer from memory, as a switch between coroutines does.
    fn loads_stack_pointer(&mut self, _code: &[u8]) -> bool {
        false
    }
}

/// `None` for an architecture that cannot be decoded.
pub fn disassembler(arch: Arch, syntax: Syntax) -> Option<Box<dyn Disassembler>> {
    disassembler_for(arch, syntax, Regions::default())
}

/// Like [`disassembler`], for a binary that may mix Arm, Thumb and data.
pub fn disassembler_for(
    arch: Arch,
    syntax: Syntax,
    regions: Regions,
) -> Option<Box<dyn Disassembler>> {
    match arch {
        Arch::X86_64 => Some(Box::new(x86::X86::new(64, syntax))),
        Arch::X86 => Some(Box::new(x86::X86::new(32, syntax))),
        Arch::Aarch64 => Some(Box::new(aarch64::Aarch64::new()?)),
        Arch::Arm => Some(Box::new(arm::Arm::new(regions)?)),
        Arch::S390x => Some(Box::new(s390x::S390x::new()?)),
    }
}

#[cfg(test)]
mod listing_tests;
