//! Short listings on the architectures that capstone prints. The bytes are GNU as's.

use heatline_base::{Arch, FileAddress};

use crate::{Flow, Regions, Syntax, disassembler_for};

/// Each instruction as its text, its kind of flow, and a star if it touches memory.
fn list(arch: Arch, regions: &[(u64, u8)], code: &[u8]) -> Vec<String> {
    let regions =
        Regions(regions.iter().map(|&(start, letter)| (FileAddress(start), letter)).collect());
    let mut disassembler = disassembler_for(arch, Syntax::Att, regions).unwrap();
    let labels = |address: FileAddress| Some(format!("f+{}", address.0 - 0x100));
    let instructions = disassembler.decode_all(code, FileAddress(0x100));
    let row = |instruction: crate::Instruction| {
        let code = &code[instruction.address.0 as usize - 0x100..];
        let star = if disassembler.accesses_memory(code, instruction.address) { " *" } else { "" };
        let text = disassembler.text(code, instruction.address, &labels);
        let flow = match instruction.flow {
            Flow::Next | Flow::Invalid => String::new(),
            flow => format!(" ; {}", format!("{flow:?}").split('(').next().unwrap()),
        };
        text.split_whitespace().collect::<Vec<_>>().join(" ") + &flow + star
    };
    instructions.into_iter().map(row).collect()
}

#[test]
fn thumb_data_and_arm_follow_the_regions() {
    let thumb = b"\x10\xb1\x0c\xbf\x08\x68\x01\x20\x10\xbd\x00\xbf";
    let code =
        [&thumb[..], b"\x78\x56\x34\x12", b"\xfa\xff\xff\xfa\x1e\xff\x2f\x01\xfd\xff\xff\x1a"]
            .concat();
    let expected = [
        "cbz r0, f+8 ; Branch",
        "ite eq",
        "ldreq r0, [r1] *",
        "movne r0, #1",
        "pop {r4, pc} ; Return *",
        "nop",
        ".word 0x12345678",
        "blx f+0 ; Call",
        "bxeq lr",
        "bne f+20 ; Branch",
    ];
    assert_eq!(list(Arch::Arm, &[(0x100, b't'), (0x10c, b'd'), (0x110, b'a')], &code), expected);
}

#[test]
fn data_that_looks_like_a_load_touches_no_memory() {
    let listed = list(Arch::Arm, &[(0x104, b'd'), (0x108, b'a')], &b"\x00\x00\x91\xe5".repeat(3));
    assert_eq!(listed, ["ldr r0, [r1] *", ".word 0xe5910000", "ldr r0, [r1] *"]);
}

#[test]
fn aarch64_data_near_the_code_is_named() {
    let code = [0x3000_0040_u32, 0x5800_0061, 0x17ff_fffe].map(u32::to_le_bytes).concat();
    assert_eq!(list(Arch::Aarch64, &[], &code), ["adr x0, f+9", "ldr x1, f+16 *", "b f+0 ; Jump"]);
}

#[test]
fn s390x_branches_count_halfwords() {
    let code = b"\xec\x28\x00\x06\x00\x7c\xc0\xe5\xff\xff\xff\xfd\x41\x20\x30\x08\xe7\x01\x30\x00\x40\x06\x07\xfe";
    let expected = [
        "cgije %r2, 0, f+12 ; Branch",
        "brasl %r14, f+0 ; Call",
        "la %r2, 8(%r3)",
        "vl %v0, 0(%r1, %r3), 4 *",
        "br %r14 ; Return",
    ];
    assert_eq!(list(Arch::S390x, &[], code), expected);
}
