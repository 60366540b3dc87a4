//! A program and its functions. What a source does not hold is `None` or empty.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use heatline_base::{Endian, RuntimeAddress};
use heatline_btf::ext::LineInfo;
use heatline_btf::{Btf, Kind, Type, TypeId};

use crate::Map;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub id: Option<u32>,
    pub name: String,
    /// As bpftool spells it, such as `xdp`.
    pub kind: Option<&'static str>,
    pub tag: Option<Tag>,
    /// In an object file, the section that says where to attach it.
    pub section: Option<String>,
    pub loaded: Option<Loaded>,
    pub btf: Option<Arc<Btf>>,
    pub endian: Endian,
    /// The main function first.
    pub functions: Vec<Function>,
    pub maps: Vec<Map>,
}

/// What the kernel says of a program that it has accepted.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub since_boot: Duration,
    pub uid: u32,
    pub is_gpl_compatible: bool,
    pub btf_id: Option<u32>,
    /// The function or tracepoint in the kernel's own BTF that it is attached to.
    pub traced: Option<TypeId>,
    pub xlated_size: u32,
    pub jited_size: u32,
    pub locked_memory: Option<u64>,
    /// Counted only while `kernel.bpf_stats_enabled` is set.
    pub runs: u64,
    pub run_time: Duration,
    pub recursion_misses: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// `bpf_prog_TAG_name` once it is loaded.
    pub symbol: String,
    pub declaration: Option<TypeId>,
    pub address: Option<RuntimeAddress>,
    /// Of its JIT code if it has an address, else of its eBPF.
    pub size: u64,
    pub machine_code: Vec<u8>,
    pub ebpf: Vec<u8>,
    /// The number of its first instruction in the program, or in the object's section.
    pub first_instruction: u32,
    /// In order. Each holds until the next.
    pub lines: Vec<Line>,
    /// By instruction, what the loader is to fill in there.
    pub relocations: BTreeMap<u32, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub instruction: u32,
    pub address: Option<RuntimeAddress>,
    pub file: Arc<str>,
    /// Both count from one, and are 0 where the compiler did not know.
    pub number: u32,
    pub column: u32,
    pub text: Arc<str>,
}

/// The kernel's hash of a program's instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub [u8; 8]);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

/// `name` of `bpf_prog_TAG_name`.
pub fn plain_name(symbol: &str) -> Option<&str> {
    let (tag, name) = symbol.strip_prefix("bpf_prog_")?.split_once('_')?;
    (tag.len() == 16 && tag.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(name)
}

impl Program {
    pub fn declaration(&self, function: &Function) -> Option<Type<'_>> {
        self.btf.as_ref()?.get(function.declaration?).filter(|ty| ty.kind() == Kind::Function)
    }
}

impl Function {
    pub fn contains(&self, address: RuntimeAddress) -> bool {
        self.address.is_some_and(|start| address - start < self.size)
    }

    /// The lines up to the one that this address of its JIT code belongs to.
    pub fn lines_through(&self, address: RuntimeAddress) -> &[Line] {
        let is_before = |line: &Line| line.address.is_some_and(|start| start <= address);
        &self.lines[..self.lines.partition_point(is_before)]
    }
}

impl Line {
    pub(crate) fn new(btf: &Btf, info: &LineInfo, instruction: u32) -> Line {
        Line {
            instruction,
            address: None,
            file: bounded(btf, info.file).into(),
            number: info.line,
            column: info.column,
            text: bounded(btf, info.text).into(),
        }
    }
}

/// Each record gets a copy of its strings, so one huge string must not be multiplied.
fn bounded(btf: &Btf, offset: u32) -> &str {
    const LONGEST: usize = 4096;
    let text = btf.string(offset);
    &text[..text.floor_char_boundary(LONGEST)]
}
