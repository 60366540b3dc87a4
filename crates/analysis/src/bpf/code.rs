//! The JIT code and source lines of one BPF function.

use std::sync::Arc;

use heatline_base::{Arch, FileAddress, RuntimeAddress};
use heatline_bpf::{Function, Program};
use heatline_debug_info::{SourceFrame, Symbol};
use heatline_profile::{Module, ModuleKind};

use super::recorded_programs;
use super::types::BpfTypes;
use crate::code::{Code, Lack, kernel_btf};
use crate::db::Db;
use crate::recording::Origin;
use crate::types::TypeSource;
use heatline_btf::Btf;

pub(crate) struct BpfCode {
    pub(crate) program: Arc<Program>,
    pub(crate) index: usize,
    /// As the kernel announced it, which for a main function may have the program's tag.
    pub(crate) name: String,
    pub(crate) arch: Option<Arch>,
    pub(crate) kernel_btf: Option<Arc<Btf>>,
}

/// `None` unless the module is a BPF function that its recording describes.
pub(crate) fn find(db: &dyn Db, module: &Module, origin: &Origin) -> Option<BpfCode> {
    let ModuleKind::KernelSymbol { start, length, program: Some(id), .. } = module.kind else {
        return None;
    };
    let recorded = recorded_programs(db, origin.recording?).ok()?;
    let program = recorded.by_id.get(&id)?.clone();
    let index =
        program.functions.iter().position(|it| (it.address, it.size) == (Some(start), length))?;
    Some(BpfCode {
        program,
        index,
        name: module.path.clone(),
        arch: recorded.arch,
        kernel_btf: kernel_btf(db, origin),
    })
}

impl BpfCode {
    pub(crate) fn function(&self) -> &Function {
        &self.program.functions[self.index]
    }

    fn symbol(&self, index: usize) -> Option<Symbol<'_>> {
        let function = &self.program.functions[index];
        let name = if index == self.index { &self.name } else { &function.symbol };
        let start = FileAddress(function.address?.0);
        Some(Symbol { name: name.as_bytes(), start, end: start + function.size })
    }
}

impl Code for BpfCode {
    /// The program's other functions too, so that calls to them have names.
    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        let holds =
            |&index: &usize| self.program.functions[index].contains(RuntimeAddress(address.0));
        self.symbol([self.index].into_iter().chain(0..self.program.functions.len()).find(holds)?)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.symbol(self.index).into_iter())
    }

    fn arch(&self) -> Option<Arch> {
        self.arch
    }

    fn bytes_from(&self, address: FileAddress) -> Option<&[u8]> {
        let offset = RuntimeAddress(address.0) - self.function().address?;
        self.function().machine_code.get(offset.try_into().ok()?..).filter(|rest| !rest.is_empty())
    }

    /// BTF does not describe inlining: inlined code has its own line, in its host's name.
    fn source_frames(&self, addresses: &[FileAddress]) -> Option<Vec<Vec<SourceFrame<'_>>>> {
        let frame = |address: &FileAddress| {
            let lines = self.function().lines_through(RuntimeAddress(address.0));
            let line = lines.iter().rfind(|line| line.number > 0)?;
            let mut frame = SourceFrame::stated(None, Some(line.file.clone()), Some(line.number));
            frame.approximate = lines.last()?.number == 0;
            Some(frame)
        };
        let frames = addresses.iter().map(|address| frame(address).into_iter().collect());
        (!self.function().lines.is_empty()).then(|| frames.collect())
    }

    fn types(&self) -> Option<Arc<dyn TypeSource + '_>> {
        Some(Arc::new(BpfTypes::new(self)?))
    }

    fn remedy(&self, lack: Lack) -> Option<String> {
        matches!(lack, Lack::Lines)
            .then(|| "no source lines; compile the BPF program with -g".into())
    }

    fn bpf_program(&self) -> Option<&Program> {
        Some(&self.program)
    }
}
