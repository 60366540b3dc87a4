//! The code of a trace's modules, looked for as execution reaches each.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use heatline_base::{Arch, FileAddress, FileOffset, FxHashMap};
use heatline_disasm::{Disassembler, Syntax};
use heatline_execution::MachineCode;
use heatline_profile::{Module, ModuleKind};

use crate::code::{self, Code, Found};
use crate::db::Db;
use crate::recording::Origin;

pub(super) struct Modules<'a> {
    pub(super) db: &'a dyn Db,
    pub(super) origin: Origin,
    found: RefCell<FxHashMap<Module, Found>>,
}

impl<'a> Modules<'a> {
    pub(super) fn new(db: &'a dyn Db, origin: Origin) -> Modules<'a> {
        Modules { db, origin, found: RefCell::default() }
    }

    pub(super) fn find(&self, module: &Module) -> Found {
        let find = || code::find(self.db, module, &self.origin);
        self.found.borrow_mut().entry(module.clone()).or_insert_with(find).clone()
    }

    pub(super) fn load(&self, module: &Module) -> Result<Arc<dyn MachineCode>, Arc<str>> {
        let Found { code, problem } = self.find(module);
        if let Some(code) = code.clone()
            && let Some(arch) = code.arch()
        {
            return Ok(Arc::new(Decodable { code, arch }));
        }
        let path = &module.path;
        Err(match (&module.kind, problem) {
            (_, Some(problem)) if problem.is_refusal => problem.message,
            (ModuleKind::File | ModuleKind::Vdso, Some(problem)) => problem.message,
            (ModuleKind::File | ModuleKind::Vdso, None) => {
                format!("{path} is for an architecture that heatline cannot disassemble")
            }
            (ModuleKind::Kernel { .. }, _) => {
                format!("the code of {path} was not found; pass -k with the recorded vmlinux")
            }
            _ => format!("the recording does not hold the code of {path}"),
        }
        .into())
    }
}

struct Decodable {
    code: Arc<dyn Code>,
    arch: Arch,
}

impl MachineCode for Decodable {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn disassembler(&self) -> Option<Box<dyn Disassembler>> {
        self.code.disassembler(Syntax::default())
    }

    fn code_at(&self, offset: FileOffset) -> Option<(FileAddress, &[u8])> {
        let address = self.code.address_of(offset)?;
        Some((address, self.code.bytes_from(address)?))
    }

    fn function_at(&self, address: FileAddress) -> Option<Range<FileAddress>> {
        Some(self.code.symbol_at(address)?.range())
    }
}
