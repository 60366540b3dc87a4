//! 32-bit Arm, in its Arm and Thumb encodings, through capstone.

use capstone::arch::arm::{ArchExtraMode, ArchMode, ArmCC, ArmInsn, ArmOperandType};
use capstone::prelude::*;
use heatline_base::FileAddress;

use crate::regions::Content;
use crate::text::Text;
use crate::{Disassembler, Flow, Instruction, Labels, Regions};

pub(crate) struct Arm {
    /// For each encoding, version 7 and then 8, which has some instructions more and some fewer.
    arm: [Capstone; 2],
    thumb: [Capstone; 2],
    regions: Regions,
    /// The last that was decoded. An `it` comes with the instructions that it makes conditional.
    recent: Vec<Decoded>,
}

struct Decoded {
    instruction: Instruction,
    bytes: Vec<u8>,
    text: Text,
    memory: bool,
}

impl Arm {
    pub(crate) fn new(regions: Regions) -> Option<Arm> {
        let build = |mode, extra: Option<ArchExtraMode>| {
            Capstone::new().arm().mode(mode).extra_mode(extra.into_iter()).detail(true).build().ok()
        };
        let versions = |mode| Some([build(mode, None)?, build(mode, Some(ArchExtraMode::V8))?]);
        let (arm, thumb) = (versions(ArchMode::Arm)?, versions(ArchMode::Thumb)?);
        Some(Arm { arm, thumb, regions, recent: Vec::new() })
    }

    fn find(&mut self, code: &[u8], address: FileAddress) -> &Decoded {
        let is_it = |it: &Decoded| it.instruction.address == address && code.starts_with(&it.bytes);
        let index = self.recent.iter().position(is_it).unwrap_or_else(|| {
            self.recent = self.decode_group(code, address);
            0
        });
        &self.recent[index]
    }

    fn decode_group(&self, code: &[u8], address: FileAddress) -> Vec<Decoded> {
        let (content, code) = self.regions.at(address, code);
        let (versions, count, size): (&[Capstone], _, _) = match (content, code) {
            (Content::Code, _) => (&self.arm, 1, 4),
            (Content::Thumb, [mask, 0xbf, ..]) if mask & 0xf != 0 => {
                (&self.thumb, 5 - mask.trailing_zeros(), 2)
            }
            (Content::Thumb, [_, 0xe8..=0xff, ..]) => (&self.thumb, 1, 4),
            (Content::Thumb, _) => (&self.thumb, 1, 2),
            // The widest unit that is aligned and fits, as objdump groups data.
            (Content::Data, _) => {
                (&[], 0, 1 << address.0.trailing_zeros().min(code.len().clamp(1, 4).ilog2()))
            }
        };
        let decode = |capstone: &Capstone| {
            let group = capstone.disasm_count(code, address.0, count as usize).ok()?;
            let group: Vec<_> = group.iter().map_while(|it| summarize(capstone, it)).collect();
            (!group.is_empty()).then_some(group)
        };
        versions.iter().find_map(decode).unwrap_or_else(|| {
            let name = match (content, size.min(code.len())) {
                (Content::Data, 4) => ".word",
                (Content::Data, 2) => ".short",
                (Content::Data, _) => ".byte",
                _ => ".inst",
            };
            vec![undecoded(&code[..size.min(code.len())], address, name)]
        })
    }
}

fn undecoded(bytes: &[u8], address: FileAddress, name: &str) -> Decoded {
    let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let length = bytes.len() as u8;
    Decoded {
        instruction: Instruction {
            address,
            length,
            flow: Flow::Invalid,
            repeats: false,
            is_nop: false,
        },
        bytes: bytes.to_vec(),
        text: Text::directive(name, value, bytes.len()),
        memory: false,
    }
}

fn summarize(capstone: &Capstone, decoded: &capstone::Insn<'_>) -> Option<Decoded> {
    use ArmInsn::*;
    let (detail, text) = (capstone.insn_detail(decoded).ok()?, Text::of(decoded));
    let detail = detail.arch_detail();
    let detail = detail.arm()?;
    let is_any = |ids: &[ArmInsn]| ids.iter().any(|&id| id as u32 == decoded.id().0);
    let is_conditional = !matches!(detail.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID);
    let target = detail.operands().last().and_then(|operand| match operand.op_type {
        ArmOperandType::Imm(target) => Some(FileAddress(target.cast_unsigned().into())),
        _ => None,
    });
    let starts_with_any = |stems: &[&str]| stems.iter().any(|stem| text.mnemonic.starts_with(stem));
    let loads_pc = starts_with_any(&["pop", "ldm"]) && text.operands.contains("pc}");
    let sets_pc = text.operands.starts_with("pc,") && !starts_with_any(&["st", "cm", "tst", "teq"]);
    let returns = loads_pc || ["lr", "pc, lr", "pc, [sp], #4"].contains(&&*text.operands);
    let flow = match target {
        _ if is_any(&[ARM_INS_BL, ARM_INS_BLX]) => Flow::Call(target),
        Some(target) if is_any(&[ARM_INS_CBZ, ARM_INS_CBNZ]) => Flow::Branch(target),
        Some(target) if is_any(&[ARM_INS_B]) && is_conditional => Flow::Branch(target),
        Some(_) if is_any(&[ARM_INS_B]) => Flow::Jump(target),
        _ if is_any(&[ARM_INS_SVC]) => Flow::SystemCall,
        // A conditional return or indirect jump may go on to the next instruction.
        _ if is_conditional => Flow::Next,
        _ if is_any(&[ARM_INS_UDF, ARM_INS_BKPT, ARM_INS_TRAP]) => Flow::Stop,
        _ if loads_pc || sets_pc || is_any(&[ARM_INS_BX, ARM_INS_TBB, ARM_INS_TBH]) => {
            if returns {
                Flow::Return
            } else {
                Flow::Jump(None)
            }
        }
        _ => Flow::Next,
    };
    Some(Decoded {
        instruction: Instruction {
            address: FileAddress(decoded.address()),
            length: decoded.len() as u8,
            flow,
            repeats: false,
            is_nop: text.mnemonic.starts_with("nop"),
        },
        bytes: decoded.bytes().to_vec(),
        memory: starts_with_any(&[
            "ld", "st", "vld", "vst", "push", "pop", "vpush", "vpop", "tbb", "tbh", "swp",
        ]),
        text,
    })
}

impl Disassembler for Arm {
    fn decode(&mut self, code: &[u8], address: FileAddress) -> Instruction {
        self.find(code, address).instruction
    }

    fn text(&mut self, code: &[u8], address: FileAddress, labels: Labels<'_>) -> String {
        let decoded = self.find(code, address);
        decoded.text.finish(decoded.instruction.target().and_then(labels))
    }

    fn accesses_memory(&mut self, code: &[u8], address: FileAddress) -> bool {
        self.find(code, address).memory
    }
}
