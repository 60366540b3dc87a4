//! The kernel's `struct bpf_prog_info`, which perf saves as it is.

use std::sync::Arc;
use std::time::Duration;

use heatline_base::{Cursor, RuntimeAddress, text_until_nul};
use heatline_btf::ext::{FunctionInfo, LineInfo};
use heatline_btf::{Btf, TypeId};

use crate::{Function, Line, Loaded, Program, Tag, kinds};

/// The kernel registers its own BTF before any other.
const KERNEL_BTF_ID: u32 = 1;

/// The arrays that the struct points to, in the order of perf's bits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Array {
    MachineCode,
    Ebpf,
    MapIds,
    Addresses,
    Sizes,
    Functions,
    Lines,
    LineAddresses,
    Tags,
}

/// Where in the struct an array is described.
pub(crate) struct Fields {
    pub(crate) pointer: usize,
    pub(crate) count: usize,
    pub(crate) stride: Stride,
}

pub(crate) enum Stride {
    Fixed(u32),
    At(usize),
}

impl Array {
    pub(crate) const ALL: [Array; 9] = {
        use Array::*;
        [MachineCode, Ebpf, MapIds, Addresses, Sizes, Functions, Lines, LineAddresses, Tags]
    };

    pub(crate) fn fields(self) -> Fields {
        let (pointer, count, stride) = match self {
            Array::MachineCode => (24, 16, Stride::Fixed(1)),
            Array::Ebpf => (32, 20, Stride::Fixed(1)),
            Array::MapIds => (56, 52, Stride::Fixed(4)),
            Array::Addresses => (112, 104, Stride::Fixed(8)),
            Array::Sizes => (120, 108, Stride::Fixed(4)),
            Array::Functions => (136, 144, Stride::At(132)),
            Array::Lines => (152, 148, Stride::At(172)),
            Array::LineAddresses => (160, 168, Stride::At(176)),
            Array::Tags => (184, 180, Stride::Fixed(8)),
        };
        Fields { pointer, count, stride }
    }
}

/// An older kernel's struct is shorter, and what it lacks reads as zero.
pub struct ProgramInfo<'a> {
    info: Cursor<'a>,
    arrays: [Cursor<'a>; Array::ALL.len()],
}

impl<'a> ProgramInfo<'a> {
    pub(crate) const SIZE: usize = 232;

    pub(crate) fn new(info: Cursor<'a>, array: impl Fn(Array) -> Cursor<'a>) -> Self {
        ProgramInfo { info, arrays: Array::ALL.map(array) }
    }

    /// As perf saves it: each array that has its bit in `saved` is at an offset in `data`.
    pub fn saved(info: Cursor<'a>, saved: u64, data: Cursor<'a>) -> Self {
        let bare = ProgramInfo::new(info, |_| Cursor::default());
        ProgramInfo::new(info, |array| {
            let start = data.at(bare.u64(array.fields().pointer));
            let whole = start.and_then(|mut start| start.take(bare.byte_length(array)));
            whole.filter(|_| saved >> array as u32 & 1 != 0).unwrap_or_default()
        })
    }

    pub(crate) fn u32(&self, at: usize) -> u32 {
        self.info.at(at as u64).and_then(|mut it| it.u32()).unwrap_or(0)
    }

    pub(crate) fn u64(&self, at: usize) -> u64 {
        self.info.at(at as u64).and_then(|mut it| it.u64()).unwrap_or(0)
    }

    fn field(&self, at: usize, length: usize) -> &'a [u8] {
        self.info.rest().get(at..at + length).unwrap_or_default()
    }

    fn stride(&self, array: Array) -> u64 {
        match array.fields().stride {
            Stride::Fixed(bytes) => bytes.into(),
            Stride::At(at) => self.u32(at).into(),
        }
    }

    pub(crate) fn byte_length(&self, array: Array) -> u64 {
        u64::from(self.u32(array.fields().count)) * self.stride(array)
    }

    pub(crate) fn elements<T>(&self, array: Array, read: fn(Cursor<'a>) -> Option<T>) -> Vec<T> {
        let mut rest = self.arrays[array as usize];
        std::iter::from_fn(|| read(rest.take(self.stride(array))?)).collect()
    }

    pub fn btf_id(&self) -> Option<u32> {
        Some(self.u32(128)).filter(|&id| id != 0)
    }

    /// The program, as yet without maps.
    pub fn program(&self, btf: Option<Arc<Btf>>) -> Program {
        let mut program = Program {
            id: Some(self.u32(4)),
            name: text_until_nul(self.field(64, 16)).into_owned(),
            kind: kinds::program(self.u32(0)),
            tag: self.field(8, 8).try_into().ok().map(Tag),
            loaded: Some(Loaded {
                since_boot: Duration::from_nanos(self.u64(40)),
                uid: self.u32(48),
                // A bit field, so at either end of its word.
                is_gpl_compatible: self.u32(84) != 0,
                btf_id: self.btf_id(),
                traced: (self.u32(220) == KERNEL_BTF_ID).then(|| TypeId(self.u32(224))),
                xlated_size: self.u32(20),
                jited_size: self.u32(16),
                locked_memory: None,
                run_time: Duration::from_nanos(self.u64(192)),
                runs: self.u64(200),
                recursion_misses: self.u64(208),
            }),
            btf,
            endian: self.info.endian(),
            ..Program::default()
        };
        program.functions = self.functions(&program);
        // The kernel keeps 15 characters of a name, and BTF all of them.
        let main = program.functions.first().and_then(|main| program.declaration(main));
        if let Some(main) = main.filter(|_| program.name.len() == 15) {
            program.name = main.name().to_owned();
        }
        program
    }

    fn functions(&self, program: &Program) -> Vec<Function> {
        let infos = self.elements(Array::Functions, FunctionInfo::parse);
        let addresses = self.elements(Array::Addresses, |mut it| it.u64());
        let sizes = self.elements(Array::Sizes, |mut it| it.u32());
        let tags = self.elements(Array::Tags, |it| it.rest().try_into().ok().map(Tag));
        let count = infos.len().max(addresses.len()).max(1);
        let mut machine_code = self.arrays[Array::MachineCode as usize];
        let mut ebpf = self.arrays[Array::Ebpf as usize].rest();
        let mut lines = self.lines(program).into_iter().peekable();
        let function = |index: usize| {
            // Without BTF nothing says where a function's eBPF ends, so the first gets all.
            let start = infos.get(index).map_or(0, |info| info.offset);
            let end = infos.get(index + 1).map_or(u32::MAX, |info| info.offset);
            let length = (end.saturating_sub(start) as usize).saturating_mul(8).min(ebpf.len());
            let size = sizes.get(index).map_or(length as u64, |&size| size.into());
            let mut function = Function {
                declaration: infos.get(index).map(|info| info.function),
                address: addresses.get(index).filter(|&&it| it != 0).map(|&it| RuntimeAddress(it)),
                size,
                machine_code: machine_code.bytes(size).unwrap_or_default().to_vec(),
                ebpf: ebpf.split_off(..length).unwrap_or_default().to_vec(),
                first_instruction: start,
                lines: std::iter::from_fn(|| lines.next_if(|it| it.instruction < end)).collect(),
                ..Function::default()
            };
            let name = match program.declaration(&function) {
                Some(declaration) => declaration.name(),
                None if count > 1 => "F",
                None => &program.name,
            };
            let tag = tags.get(index).copied().or(program.tag).unwrap_or(Tag([0; 8]));
            let separator = if name.is_empty() { "" } else { "_" };
            function.symbol = format!("bpf_prog_{tag}{separator}{name}");
            function
        };
        (0..count).map(function).collect()
    }

    fn lines(&self, program: &Program) -> Vec<Line> {
        let Some(btf) = &program.btf else { return Vec::new() };
        let addresses = self.elements(Array::LineAddresses, |mut it| it.u64().map(RuntimeAddress));
        let line = |(index, info): (usize, &LineInfo)| Line {
            address: addresses.get(index).copied(),
            ..Line::new(btf, info, info.offset)
        };
        self.elements(Array::Lines, LineInfo::parse).iter().enumerate().map(line).collect()
    }
}
