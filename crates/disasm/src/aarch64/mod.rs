//! aarch64. Control flow is read from the fixed-width encoding; capstone gives the text.

use capstone::prelude::*;
use heatline_base::FileAddress;

use crate::text::Text;
use crate::{Disassembler, Flow, Instruction, Labels};

pub(crate) struct Aarch64(Capstone);

impl Aarch64 {
    pub(crate) fn new() -> Option<Aarch64> {
        Capstone::new().arm64().mode(arch::arm64::ArchMode::Arm).build().ok().map(Aarch64)
    }
}

fn word(code: &[u8]) -> Option<u32> {
    code.first_chunk().map(|bytes| u32::from_le_bytes(*bytes))
}

/// An operand that counts words from the instruction, in `width` bits from bit `low`.
fn relative(word: u32, address: FileAddress, low: u32, width: u32) -> FileAddress {
    let count = (word << (32 - low - width)).cast_signed() >> (32 - width);
    FileAddress(address.0.wrapping_add_signed(4 * i64::from(count)))
}

/// What an `adr` or the load of a literal refers to.
fn data_operand(word: u32, address: FileAddress) -> Option<FileAddress> {
    let literal = relative(word, address, 5, 19);
    match word {
        _ if word & 0x9f00_0000 == 0x1000_0000 => Some(literal + u64::from(word >> 29 & 3)),
        _ => (word & 0x3b00_0000 == 0x1800_0000).then_some(literal),
    }
}

fn flow(word: u32, address: FileAddress) -> Flow {
    let target = |low, width| relative(word, address, low, width);
    match word >> 24 {
        0x14..=0x17 => Flow::Jump(Some(target(0, 26))),
        0x94..=0x97 => Flow::Call(Some(target(0, 26))),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
        0xd6 | 0xd7 => match word >> 21 & 7 {
            0 => Flow::Jump(None),
            1 => Flow::Call(None),
            _ => Flow::Return,
        },
        0xd4 if word >> 21 & 7 == 0 => Flow::SystemCall,
        0xd4 | 0x00 => Flow::Stop,
        _ => Flow::Next,
    }
}

impl Disassembler for Aarch64 {
    fn decode(&mut self, code: &[u8], address: FileAddress) -> Instruction {
        Instruction {
            address,
            length: 4,
            flow: word(code).map_or(Flow::Invalid, |word| flow(word, address)),
            repeats: false,
            is_nop: word(code) == Some(0xd503_201f),
        }
    }

    fn text(&mut self, code: &[u8], address: FileAddress, labels: Labels<'_>) -> String {
        let target = self.decode(code, address).target();
        let label = target.or_else(|| data_operand(word(code)?, address)).and_then(labels);
        let unknown = || Text::directive(".inst", word(code).unwrap_or(0).into(), 4).finish(None);
        Text::first(&self.0, code, address).map_or_else(unknown, |text| text.finish(label))
    }

    fn accesses_memory(&mut self, code: &[u8], _: FileAddress) -> bool {
        word(code).is_some_and(|word| {
            let is_load_or_store = word & 0x0a00_0000 == 0x0800_0000;
            let is_sve_memory = word & 0x9e00_0000 == 0x8400_0000;
            let is_prefetch =
                word & 0xfec0_0000 == 0xf880_0000 && word & 0x0120_0c00 != 0x0020_0000;
            is_load_or_store && !is_prefetch || is_sve_memory
        })
    }
}
