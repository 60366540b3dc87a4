//! A BPF function's eBPF or JIT instructions, each with its source line.

use heatline_base::{FileAddress, RuntimeAddress};
use heatline_bpf::{Function, Line, Program};
use heatline_debug_info::Kallsyms;
use heatline_disasm::ebpf::{self, Stage};

use super::listing::label;
use crate::bpf::code::BpfCode;
use crate::code::Code;
use crate::{Error, Result, Syntax};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeRow {
    pub place: CodePlace,
    pub text: String,
    /// What the loader is to fill in.
    pub relocation: Option<String>,
    pub line: Option<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodePlace {
    Ebpf { index: u32, opcode: u8 },
    Jit(RuntimeAddress),
}

/// The running kernel's names for what loaded programs call.
pub(super) struct KernelNames<'a> {
    symbols: &'a Kallsyms,
    call_base: Option<FileAddress>,
}

impl<'a> KernelNames<'a> {
    pub(super) fn new(symbols: &'a Kallsyms) -> Self {
        let base = symbols.core.iter().find(|symbol| symbol.name == b"__bpf_call_base");
        KernelNames { symbols, call_base: base.map(|symbol| symbol.start) }
    }

    fn starting_at(&self, address: FileAddress) -> Option<String> {
        let tables = [&self.symbols.core].into_iter().chain(self.symbols.modules.values());
        let symbol =
            tables.filter_map(|it| it.containing(address)).find(|it| it.start == address)?;
        Some(String::from_utf8_lossy(symbol.name).into_owned())
    }
}

/// With `kernel`, the program is one that it has loaded.
pub(super) fn ebpf(
    program: &Program,
    function: &Function,
    kernel: Option<&KernelNames>,
) -> Vec<CodeRow> {
    let local = |index: i32| {
        let callee = program.functions.get(usize::try_from(index).ok()?)?;
        callee.address.map(|_| callee.symbol.clone())
    };
    let helper =
        |distance: i32| kernel?.starting_at(kernel?.call_base? + i64::from(distance) as u64);
    let stage =
        kernel.map_or(Stage::Compiled, |_| Stage::Loaded { local: &local, kernel: &helper });
    let row = |(index, instruction): (u32, ebpf::Instruction)| {
        let lines = &function.lines[..function.lines.partition_point(|it| it.instruction <= index)];
        CodeRow {
            place: CodePlace::Ebpf { index, opcode: instruction.opcode },
            text: instruction.text(stage),
            relocation: function.relocations.get(&index).cloned(),
            line: lines.last().cloned(),
        }
    };
    ebpf::decode(&function.ebpf, program.endian, function.first_instruction).map(row).collect()
}

pub(super) fn jit(
    code: &BpfCode,
    syntax: Syntax,
    kernel: Option<&KernelNames>,
) -> Result<Vec<CodeRow>> {
    let function = code.function();
    let Some(start) = function.address.filter(|_| !function.machine_code.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut disassembler = (code as &dyn Code).disassembler(syntax).ok_or_else(|| {
        Error("the JIT code is for an architecture that heatline cannot disassemble".into())
    })?;
    let labels = |address| label(code, address).or_else(|| kernel?.starting_at(address));
    let instructions = disassembler.decode_all(&function.machine_code, FileAddress(start.0));
    let row = |instruction: heatline_disasm::Instruction| {
        let address = RuntimeAddress(instruction.address.0);
        let bytes = &function.machine_code[(address - start) as usize..];
        CodeRow {
            place: CodePlace::Jit(address),
            text: disassembler.text(bytes, instruction.address, &labels),
            relocation: None,
            line: function.lines_through(address).last().cloned(),
        }
    };
    Ok(instructions.into_iter().map(row).collect())
}
