//! x86-64 and x86-32, through iced.

mod print;

use heatline_base::FileAddress;
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use crate::{Disassembler, Flow, Instruction, Labels, Syntax};

pub(crate) struct X86 {
    bits: u32,
    syntax: Syntax,
    /// Made on first use: its tables take a while to build, and most runs print nothing.
    printer: Option<print::Printer>,
}

impl X86 {
    pub(crate) fn new(bits: u32, syntax: Syntax) -> X86 {
        X86 { bits, syntax, printer: None }
    }

    fn decoder<'a>(&self, code: &'a [u8], address: FileAddress) -> Decoder<'a> {
        Decoder::with_ip(self.bits, code, address.0, DecoderOptions::NONE)
    }
}

impl Disassembler for X86 {
    fn decode(&mut self, code: &[u8], address: FileAddress) -> Instruction {
        summarize(&self.decoder(code, address).decode())
    }

    fn decode_all(&mut self, code: &[u8], start: FileAddress) -> Vec<Instruction> {
        let mut instructions = Vec::with_capacity(code.len() / 4);
        let (mut decoder, mut decoded) = (self.decoder(code, start), Default::default());
        while decoder.can_decode() {
            decoder.decode_out(&mut decoded);
            instructions.push(summarize(&decoded));
        }
        instructions
    }

    fn text(&mut self, code: &[u8], address: FileAddress, labels: Labels<'_>) -> String {
        let instruction = self.decoder(code, address).decode();
        let printer = self.printer.get_or_insert_with(|| print::Printer::new(self.syntax));
        printer.text(&instruction, summarize(&instruction).target(), labels)
    }

    fn is_far(&mut self, code: &[u8]) -> bool {
        let instruction = self.decoder(code, FileAddress(0)).decode();
        match instruction.flow_control() {
            FlowControl::Return => instruction.mnemonic() != Mnemonic::Ret,
            _ => instruction.is_call_far() || instruction.is_call_far_indirect(),
        }
    }

    fn loads_stack_pointer(&mut self, code: &[u8]) -> bool {
        let instruction = self.decoder(code, FileAddress(0)).decode();
        instruction.mnemonic() == Mnemonic::Mov
            && matches!(instruction.op0_register(), Register::RSP | Register::ESP)
            && instruction.op1_kind() == OpKind::Memory
    }

    fn accesses_memory(&mut self, code: &[u8], _: FileAddress) -> bool {
        let instruction = self.decoder(code, FileAddress(0)).decode();
        let mut factory = InstructionInfoFactory::new();
        let used = factory.info(&instruction).used_memory();
        used.iter().any(|memory| !matches!(memory.access(), OpAccess::None | OpAccess::NoMemAccess))
    }
}

#[inline]
fn summarize(instruction: &iced_x86::Instruction) -> Instruction {
    let target = || {
        (instruction.is_call_near() || instruction.is_jmp_short_or_near())
            .then(|| FileAddress(instruction.near_branch_target()))
    };
    let flow = match instruction.flow_control() {
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::ConditionalBranch => {
            Flow::Branch(FileAddress(instruction.near_branch_target()))
        }
        FlowControl::UnconditionalBranch => Flow::Jump(target()),
        FlowControl::IndirectBranch => Flow::Jump(None),
        FlowControl::Call if instruction.op_count() == 0 => Flow::SystemCall,
        FlowControl::Call => Flow::Call(target()),
        FlowControl::IndirectCall => Flow::Call(None),
        FlowControl::Return => Flow::Return,
        FlowControl::Interrupt if instruction.code() != Code::Int3 => Flow::SystemCall,
        FlowControl::Exception if instruction.is_invalid() => Flow::Invalid,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
    };
    let has_rep = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    Instruction {
        address: FileAddress(instruction.ip()),
        length: instruction.len().max(1) as u8,
        flow,
        repeats: has_rep && instruction.is_string_instruction(),
        is_nop: instruction.mnemonic() == Mnemonic::Nop,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An object file's first function is there.
    #[test]
    fn address_zero_is_a_target() {
        let code = b"\xe8\xfb\xff\xff\xff\xeb\xf9";
        let listed = X86::new(64, Syntax::Att).decode_all(code, FileAddress(0));
        let start = Some(FileAddress(0));
        assert!(listed.iter().map(|it| it.flow).eq([Flow::Call(start), Flow::Jump(start)]));
    }
}
