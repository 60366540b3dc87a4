//! Unwinding and disassembly of aarch64, on a stack that a program saved under emulation.

use crate::support::perf_writer::*;
use crate::support::{fixture, heatline, items, json};

/// The offset and address of the executable segment.
fn text_segment(elf: &[u8]) -> (u64, u64) {
    let word = |at: usize| u64::from_le_bytes(elf[at..at + 8].try_into().unwrap());
    let is_text = |&header: &usize| elf[header] == 1 && elf[header + 4] & 1 == 1;
    let header = (word(32) as usize..).step_by(56).find(is_text).unwrap();
    (word(header + 8), word(header + 16))
}

#[test]
fn dwarf_stacks_unwind_whichever_linker_made_the_file() {
    let folder = fixture("profiles/aarch64");
    for program in ["snapshot-bfd", "snapshot-lld"] {
        let saved = std::fs::read(folder.join(format!("{program}.stack"))).unwrap();
        let (registers, stack) = saved.split_at(32);
        let pc = u64::from_le_bytes(registers[24..].try_into().unwrap());
        let (offset, address) = text_segment(&std::fs::read(folder.join(program)).unwrap());
        let mut data = PerfWriter::new(&[Event {
            user_registers: 0xf << 29,
            ..Event::clock(REGS_USER | STACK_USER)
        }]);
        data.mmap(1, address..address + 0x1000, offset, &format!("/{program}"));
        data.sample_with(1, USER, pc, |it| {
            it.words(&[2]).raw(registers).words(&[1024]).raw(stack).words(&[1024])
        });

        let report = json("prof-report", data.save(), &["-g", "--symfs", folder.to_str().unwrap()]);
        let names: Vec<_> =
            items(&report["callees"]).iter().map(|node| node["symbol"].as_str().unwrap()).collect();
        assert_eq!(names, ["_start", "outer", "middle", "leaf"], "{program}");
        assert_eq!(
            (&report["stacks"]["complete"], &report["skid_corrected"]),
            (&1.into(), &false.into())
        );
    }
}

#[test]
fn instructions_have_named_targets() {
    let listing = heatline(
        "annotate",
        fixture("profiles/aarch64"),
        &["--binary", "snapshot-lld", "-s", "middle"],
    );
    assert!(
        listing.success().contains("bl     leaf")
            && listing.stdout.contains("room[index] = leaf();"),
        "{}",
        listing.stdout
    );
}
