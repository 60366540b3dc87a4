//! s390x. Lengths and control flow are read from the encoding, so they are right even for
//! instructions that are newer than capstone, which gives the text.

use capstone::prelude::*;
use heatline_base::FileAddress;

use crate::text::Text;
use crate::{Disassembler, Flow, Instruction, Labels};

pub(crate) struct S390x(Capstone);

impl S390x {
    pub(crate) fn new() -> Option<S390x> {
        Capstone::new().sysz().mode(arch::sysz::ArchMode::Default).build().ok().map(S390x)
    }
}

/// The instruction's own bytes, whose first two bits give their number.
fn encoding(code: &[u8]) -> &[u8] {
    let length = code.first().map_or(0, |first| [2, 4, 4, 6][usize::from(first >> 6)]);
    code.get(..length).unwrap_or(code)
}

/// An operand that counts halfwords from the instruction.
fn relative(encoding: &[u8], address: FileAddress) -> Option<FileAddress> {
    let halfwords: i64 = match *encoding {
        [0xc0, second, a, b, c, d] if matches!(second & 0xf, 0 | 4 | 5) => {
            i32::from_be_bytes([a, b, c, d]).into()
        }
        [0xc4 | 0xc6, _, a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        [0xcc, second, a, b, c, d] if second & 0xf == 6 => i32::from_be_bytes([a, b, c, d]).into(),
        [0xa7, second, a, b] if matches!(second & 0xf, 4..=7) => i16::from_be_bytes([a, b]).into(),
        [0x84 | 0x85, _, a, b]
        | [0xec, _, a, b, _, 0x44 | 0x45 | 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f] => {
            i16::from_be_bytes([a, b]).into()
        }
        _ => return None,
    };
    Some(FileAddress(address.0.wrapping_add_signed(2 * halfwords)))
}

fn flow(encoding: &[u8], address: FileAddress) -> Flow {
    let [first, second, ..] = *encoding else { return Flow::Invalid };
    // In a branch, the high half is the mask of conditions: none for 0, and all for 15.
    match (first, second >> 4, second & 0xf, relative(encoding, address)) {
        (0xc0, _, 0, _) | (0xc4 | 0xc6, ..) | (0xa7 | 0xc0, 0, 4, _) => Flow::Next,
        (0xa7 | 0xc0, 15, 4, target @ Some(_)) => Flow::Jump(target),
        (0xa7 | 0xc0, _, 5, target @ Some(_)) => Flow::Call(target),
        (.., Some(target)) => Flow::Branch(target),
        (0x07, 15, 14, _) => Flow::Return,
        (0x07, 15, 1.., _) | (0x47, 15, ..) => Flow::Jump(None),
        (0x05 | 0x0d, _, 1.., _) | (0x45 | 0x4d, ..) => Flow::Call(None),
        (0x0a, ..) => Flow::SystemCall,
        (0x00, ..) => Flow::Stop,
        _ => Flow::Next,
    }
}

impl S390x {
    /// Since z14 a vector load or store may state its alignment, which capstone does not know.
    fn describe(&self, encoding: &[u8], address: FileAddress) -> Option<Text> {
        match *encoding {
            [0xe7, a, b, c, hinted @ 0x10..=0xff, opcode @ (0x06 | 0x0e | 0x36 | 0x3e)] => {
                let text = Text::first(&self.0, &[0xe7, a, b, c, hinted & 0xf, opcode], address)?;
                Some(Text { operands: format!("{}, {}", text.operands, hinted >> 4), ..text })
            }
            _ => Text::first(&self.0, encoding, address),
        }
    }
}

impl Disassembler for S390x {
    fn decode(&mut self, code: &[u8], address: FileAddress) -> Instruction {
        let encoding = encoding(code);
        Instruction {
            address,
            length: encoding.len() as u8,
            flow: flow(encoding, address),
            repeats: false,
            is_nop: matches!(encoding, [0x07 | 0x47, 0x00..=0x0f, ..] | [0xc0, 0x04, ..]),
        }
    }

    fn text(&mut self, code: &[u8], address: FileAddress, labels: Labels<'_>) -> String {
        let encoding = encoding(code);
        let label = relative(encoding, address).and_then(labels);
        match self.describe(encoding, address) {
            Some(text) => text.finish(label),
            None => {
                let value = encoding.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
                Text::directive(".insn", value, encoding.len()).finish(None)
            }
        }
    }

    /// Many instructions are written with an address that they only compute.
    fn accesses_memory(&mut self, code: &[u8], _: FileAddress) -> bool {
        const ONLY_COMPUTE: [&str; 14] = [
            "la", "lay", "lae", "laey", "pfd", "pfdrl", "rll", "rllg", "tcdb", "tceb", "tcxb",
            "lcbb", "srnm", "srnmb",
        ];
        const ONLY_COMPUTING_STEMS: [&str; 12] = [
            "b", "nop", "sll", "srl", "sra", "sla", "vlgv", "vlvg", "vesl", "vesr", "verll", "cib",
        ];
        let encoding = encoding(code);
        self.describe(encoding, FileAddress(0)).is_some_and(|Text { mnemonic, operands }| {
            (operands.contains('(') || matches!(encoding, [0xc4 | 0xc6, ..]))
                && !ONLY_COMPUTE.contains(&&*mnemonic)
                && !ONLY_COMPUTING_STEMS.iter().any(|stem| mnemonic.starts_with(stem))
        })
    }
}
