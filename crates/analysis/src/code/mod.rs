//! What is known of the code in a module, whether it comes from a binary, the kernel's symbol
//! list or the recording itself.

mod binary;
mod clues;
mod embedded;
mod jit;
pub(crate) mod kernel;
mod kernel_btf;
mod opened;
mod provenance;
mod search;
mod simpleperf;
mod source_copies;

use std::sync::Arc;

use heatline_base::{Arch, FileAddress, FileOffset};
use heatline_debug_info::{Image, SourceFrame, Symbol};
use heatline_disasm::{Body, Disassembler, Regions, Syntax};
use heatline_profile::{Machine, Module, ModuleKind};

pub(crate) use self::binary::{ElfCode, Unwindable, given_image, user_image};
pub(crate) use self::clues::Clues;
pub(crate) use self::embedded::EmbeddedSymbols;
pub(crate) use self::kernel_btf::kernel_btf;
pub(crate) use self::provenance::{Lack, Provenance};
pub(crate) use self::search::{Indexes, warnings as search_warnings};
pub(crate) use self::source_copies::{KernelTree, downloaded_source};
use crate::db::Db;
use crate::recording::Origin;
use crate::types::TypeSource;

pub(crate) trait Code: Send + Sync {
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        Some(FileAddress(offset.0))
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>>;

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_>;

    fn arch(&self) -> Option<Arch> {
        None
    }

    /// The machine code from `address` on.
    fn bytes_from(&self, _address: FileAddress) -> Option<&[u8]> {
        None
    }

    /// For each of these sorted addresses, its inline frames from the innermost. `None` if the
    /// module has no line information.
    fn source_frames(&self, _addresses: &[FileAddress]) -> Option<Vec<Vec<SourceFrame<'_>>>> {
        None
    }

    fn bpf_program(&self) -> Option<&heatline_bpf::Program> {
        None
    }

    /// `None` if nothing describes the module's types.
    fn types(&self) -> Option<Arc<dyn TypeSource + '_>> {
        None
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    /// For a vmlinux or a module, the machine that ran it.
    fn kernel_of(&self) -> Option<&Machine> {
        None
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::Recording
    }

    /// What to do about a lack, where the advice for a binary would not help.
    fn remedy(&self, _lack: Lack) -> Option<String> {
        None
    }
}

impl dyn Code + '_ {
    pub(crate) fn disassembler(&self, syntax: Syntax) -> Option<Box<dyn Disassembler>> {
        let regions = self.image().map(|image| Regions(image.code_regions())).unwrap_or_default();
        heatline_disasm::disassembler_for(self.arch()?, syntax, regions)
    }

    pub(crate) fn body(
        &self,
        symbol: Symbol<'_>,
        disassembler: &mut dyn Disassembler,
    ) -> Option<Body> {
        let bytes = self.bytes_from(symbol.start)?;
        let bytes = bytes.get(..(symbol.end - symbol.start) as usize).unwrap_or(bytes);
        Some(Body::new(disassembler.decode_all(bytes, symbol.start)))
    }
}

/// The outcome of looking for a module's code.
#[derive(Clone, Default)]
pub(crate) struct Found {
    pub(crate) code: Option<Arc<dyn Code>>,
    pub(crate) problem: Option<Problem>,
}

/// Why a module lacks names, with the remedy.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) message: String,
    /// A file was there but was refused, which is worth saying however small the module's share.
    pub(crate) is_refusal: bool,
}

impl Found {
    fn code(code: impl Code + 'static) -> Found {
        Found { code: Some(Arc::new(code)), problem: None }
    }

    fn refusal(message: String) -> Found {
        Found { code: None, problem: Some(Problem { message, is_refusal: true }) }
    }

    fn nothing(message: impl Into<String>) -> Found {
        Found { code: None, problem: Some(Problem { message: message.into(), is_refusal: false }) }
    }
}

pub(crate) fn find(db: &dyn Db, module: &Module, origin: &Origin) -> Found {
    simpleperf::or_embedded(find_by_kind(db, module, origin), module, origin)
}

fn find_by_kind(db: &dyn Db, module: &Module, origin: &Origin) -> Found {
    match &module.kind {
        ModuleKind::File | ModuleKind::Vdso => binary::find(db, module, origin),
        ModuleKind::Kernel { anchor } => kernel::core(db, module, anchor.as_ref(), origin),
        ModuleKind::KernelModule { start } => kernel::module(db, module, *start, origin),
        ModuleKind::KernelSymbol { start, length, .. } => {
            if let Some(code) = crate::bpf::code::find(db, module, origin) {
                return Found::code(code);
            }
            let start = FileAddress(start.0);
            Found::code(LoneFunction { name: module.path.clone(), start, end: start + *length })
        }
        ModuleKind::Anonymous { pid } => jit::find(db, *pid, origin),
        ModuleKind::Unknown { .. } if *module == Module::unsampled_switch() => Found::nothing(
            "no sample says where these threads stopped; record with --switch-events -e context-switches/period=1/ --call-graph dwarf, as root",
        ),
        ModuleKind::Unknown { in_kernel: true } => {
            Found::nothing("the recording maps no kernel code at these addresses")
        }
        ModuleKind::Unknown { in_kernel: false } => {
            Found::nothing("the recording maps no file at these addresses")
        }
    }
}

struct LoneFunction {
    name: String,
    start: FileAddress,
    end: FileAddress,
}

impl Code for LoneFunction {
    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.symbols().find(|symbol| symbol.range().contains(&address))
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(std::iter::once(Symbol {
            name: self.name.as_bytes(),
            start: self.start,
            end: self.end,
        }))
    }
}
