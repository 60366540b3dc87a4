//! Where JIT code gets a pointer from a helper, and what it points to.
//!
//! A recording holds no eBPF, and nothing that ties an address to a map. But each call has a line
//! and a column, at which the quoted source says which helper and which map it is.

use heatline_base::{Arch, FileAddress};
use heatline_bpf::Line;
use heatline_disasm::{Flow, Instruction};

pub(super) enum Fetched<'a> {
    ValueOf { map: &'a str },
    CurrentTask,
}

const VALUE_HELPERS: [&str; 7] = [
    "bpf_map_lookup_elem",
    "bpf_map_lookup_percpu_elem",
    "bpf_get_local_storage",
    "bpf_sk_storage_get",
    "bpf_task_storage_get",
    "bpf_inode_storage_get",
    "bpf_cgrp_storage_get",
];

/// What the call at a line's column returns, if it is such a call.
pub(super) fn fetched_at(line: &Line) -> Option<Fetched<'_>> {
    let (helper, arguments) =
        line.text.get(line.column.checked_sub(1)? as usize..)?.split_once('(')?;
    if helper.trim_end() == "bpf_get_current_task_btf" {
        return Some(Fetched::CurrentTask);
    }
    let map = arguments.split_once(',')?.0.trim().strip_prefix('&')?;
    VALUE_HELPERS.contains(&helper.trim_end()).then_some(Fetched::ValueOf { map })
}

/// Before which address, and in which register by its DWARF number, the result is complete.
/// `instructions` are those of the call's line entry, and `code` their bytes.
pub(super) fn result(
    fetched: &Fetched,
    arch: Arch,
    instructions: &[Instruction],
    code: &[u8],
) -> Option<(FileAddress, u16)> {
    /// `mov (%rax),%rax`, which ends the kernel's inlined read of the current task.
    const X86_LOAD_TASK: &[u8] = &[0x48, 0x8b, 0x40, 0x00];
    const C_RESULT: u16 = 0;
    let r0 = if arch == Arch::Aarch64 { 7 } else { C_RESULT };
    let (start, end) = (instructions.first()?.address, instructions.last()?.end());
    let call = instructions.iter().position(|it| matches!(it.flow, Flow::Call(_)));
    match (call, fetched) {
        // For a hash map the kernel calls an inner function, and steps from a non-null result to the value.
        (Some(call), _) => {
            let join = instructions[call..].iter().take(4).find_map(|it| match it.flow {
                Flow::Branch(target) if it.address < target && target <= end => Some((target, r0)),
                _ => None,
            });
            join.or(Some((instructions[call].end(), C_RESULT)))
        }
        // An array's lookup is inlined whole, and ends by jumping over its null result.
        (None, Fetched::ValueOf { .. }) => instructions.array_windows().find_map(|[jump, null]| {
            (jump.flow == Flow::Jump(Some(null.end()))).then_some((null.end(), r0))
        }),
        (None, Fetched::CurrentTask) => {
            let is_load = |it: &&Instruction| {
                code[(it.address - start) as usize..].starts_with(X86_LOAD_TASK)
            };
            Some((instructions.iter().find(is_load).filter(|_| arch == Arch::X86_64)?.end(), r0))
        }
    }
}
