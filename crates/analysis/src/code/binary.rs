//! Code from ELF files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{Arch, BuildId, Bytes, FileAddress, FileOffset, parallel};
use heatline_debug_info::locate::{Missing, SearchPaths, containers, under};
use heatline_debug_info::{
    Elf, FrameSection, Image, Neighbourhood, SourceFrame, Symbol, Symbolizer, host,
};
use heatline_disasm::{Body, Syntax};
use heatline_profile::{Machine, Module, ModuleKind, RuleSection, UnwindInfo};

use super::opened::OpenImage;
use super::search::{Beside, Disk, search_paths};
use super::{Code, Found, Problem, Provenance, kernel};
use crate::db::{Db, config};
use crate::files;
use crate::recording::Origin;
use crate::types::TypeSource;

type Located = Result<Arc<OpenImage>, Missing>;

/// How a binary is looked for. A new recording of the same build finds its image ready.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lookup {
    Recorded(PathBuf),
    /// In a container's image, or under the root of a process that still runs.
    Contained {
        path: PathBuf,
        process_root: Option<PathBuf>,
    },
    /// A file that the user named.
    Given(PathBuf),
    Vmlinux {
        release: Option<String>,
    },
    KernelModule {
        path: PathBuf,
        release: Option<String>,
    },
    RunningVdso,
}

#[salsa::interned]
struct Binary<'db> {
    lookup: Lookup,
    build_id: Option<BuildId>,
    beside: Beside,
}

#[salsa::tracked(no_eq, returns(clone), lru = 256)]
fn binary<'db>(db: &'db dyn Db, binary: Binary<'db>) -> Located {
    let (paths, disk) = (search_paths(db, binary.beside(db)), &Disk(db));
    let id = binary.build_id(db).as_ref();
    let image = match binary.lookup(db) {
        Lookup::Recorded(path) => paths.binary(path, id, disk),
        Lookup::Contained { path, process_root } => {
            let roots = process_root.clone().into_iter().chain(containers::layers());
            let mut roots = roots.filter(|root| under(root, path).exists());
            let found =
                |root| SearchPaths { symfs: Some(root), ..paths.clone() }.binary(path, id, disk);
            roots.find_map(|root| found(root).ok()).ok_or(Missing::NotFound)
        }
        Lookup::Given(path) => paths.named(path, id, disk),
        Lookup::Vmlinux { release } => {
            paths.vmlinux(release.as_deref(), id.ok_or(Missing::NotFound)?, disk)
        }
        Lookup::KernelModule { path, release } => {
            paths.kernel_module(path, release.as_deref(), id, disk)
        }
        Lookup::RunningVdso => {
            let name = Path::new("[vdso]");
            let vdso = host::vdso().and_then(|bytes| Elf::parse(name, bytes).ok());
            let is_same = |vdso: &Elf| {
                id.is_none_or(|id| vdso.build_id.as_ref().is_some_and(|it| it.matches(id)))
            };
            Ok(paths.with_debug_files(vdso.filter(is_same).ok_or(Missing::NotFound)?, name, disk))
        }
    };
    image.map(|image| Arc::new(image.into()))
}

pub(super) fn locate(db: &dyn Db, lookup: Lookup, module: &Module, origin: &Origin) -> Located {
    binary(db, Binary::new(db, lookup, module.build_id.clone(), Beside::of(origin)))
}

pub(crate) fn given_image(db: &dyn Db, path: &Path) -> Located {
    binary(db, Binary::new(db, Lookup::Given(path.to_owned()), None, Beside::default()))
}

/// The binary of a module that a process mapped.
pub(crate) fn user_image(db: &dyn Db, module: &Module, origin: &Origin) -> Located {
    let path = module.path.strip_suffix(" (deleted)").unwrap_or(&module.path);
    let recorded = || locate(db, Lookup::Recorded(path.into()), module, origin);
    match module.kind {
        ModuleKind::Vdso if module.build_id.is_some() || kernel::is_this_boot(origin) => {
            recorded().or_else(|_| locate(db, Lookup::RunningVdso, module, origin))
        }
        // With no build id, the dates are the only evidence. A symfs is the user's own word.
        ModuleKind::File if module.build_id.is_none() && config(db).symfs.is_none() => {
            let image = recorded()?;
            let is_newer =
                origin.written.is_some() && files::modified(db, path.as_ref()) > origin.written;
            if is_newer || path != module.path {
                Err(Missing::Newer(path.into()))
            } else {
                Ok(image)
            }
        }
        ModuleKind::File => recorded().or_else(|missing| {
            module.build_id.as_ref().ok_or(missing.clone())?;
            let user =
                origin.clues.users.get(&module.path).filter(|_| kernel::is_this_boot(origin));
            let process_root = user.and_then(|&pid| containers::root_of(pid));
            let lookup = Lookup::Contained { path: path.into(), process_root };
            locate(db, lookup, module, origin).or(Err(missing))
        }),
        _ => Err(Missing::NotFound),
    }
}

pub(super) fn find(db: &dyn Db, module: &Module, origin: &Origin) -> Found {
    let missing = match user_image(db, module, origin) {
        Ok(image) => return Found::code(ElfCode::new(image)),
        Err(missing) => missing,
    };
    let message = match missing {
        Missing::NotFound if module.build_id.is_some() => format!(
            "{} was not found; pass --search with a folder or perf archive that has it, or --symfs",
            module.path
        ),
        Missing::NotFound => {
            format!("{} was not found; pass --symfs with a copy of the recorded files", module.path)
        }
        Missing::Newer(_) => format!("{missing}; record again, or pass --symfs / to use it anyway"),
        _ => {
            format!("{missing}; record again, or pass --search or --symfs with the recorded build")
        }
    };
    Found {
        code: None,
        problem: Some(Problem { message, is_refusal: missing != Missing::NotFound }),
    }
}

pub(crate) struct ElfCode {
    image: Arc<OpenImage>,
    /// For the kernel, what to add to a runtime address. Other files go by their segments.
    kernel: Option<(u64, Machine)>,
}

impl ElfCode {
    pub(crate) fn new(image: Arc<OpenImage>) -> ElfCode {
        ElfCode { image, kernel: None }
    }

    pub(super) fn shifted(image: Arc<OpenImage>, shift: u64, origin: &Origin) -> ElfCode {
        ElfCode { image, kernel: Some((shift, origin.machine.clone())) }
    }

    /// `decoded` keeps the last function, since addresses come in order.
    fn neighbourhood(&self, address: FileAddress, decoded: &mut Body) -> Option<Neighbourhood> {
        let symbol = self.symbol_at(address)?;
        let code: &dyn Code = self;
        if decoded.index_containing(address).is_none() {
            let disassembler = code.disassembler(Syntax::default());
            *decoded =
                disassembler.and_then(|mut it| code.body(symbol, &mut *it)).unwrap_or_default();
        }
        let block =
            decoded.index_containing(address).map(|index| decoded.addresses(decoded.block(index)));
        Some(Neighbourhood { block: block.unwrap_or(symbol.range()), function: symbol.range() })
    }
}

impl Code for ElfCode {
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        match self.kernel {
            Some((shift, _)) => Some(FileAddress(offset.0) + shift),
            None => self.image.binary().address_of(offset),
        }
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.image.symbol_at(address)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.image.symbols())
    }

    fn arch(&self) -> Option<Arch> {
        self.image.binary().arch
    }

    fn bytes_from(&self, address: FileAddress) -> Option<&[u8]> {
        self.image.binary().code_from(address)
    }

    fn source_frames<'a>(&'a self, addresses: &[FileAddress]) -> Option<Vec<Vec<SourceFrame<'a>>>> {
        let info = self.image.debug_info()?;
        // A stub is in no unit, and it takes a look at every unit to find that out.
        let own = addresses.iter().enumerate().filter(|&(_, &it)| !self.image.is_stub(it));
        let mut by_unit: Vec<_> =
            own.filter_map(|(index, &it)| Some((info.unit_at(it)?, index))).collect();
        by_unit.sort_unstable();
        // Each unit is parsed by one thread only.
        let units: Vec<_> = by_unit.chunk_by(|a, b| a.0 == b.0).collect();
        let look_up = |symbolizer: &mut Symbolizer<'a>, unit: &&[(usize, usize)]| {
            symbolizer.forget_units();
            let mut decoded = Body::default();
            let frames =
                |address| symbolizer.frames(address, || self.neighbourhood(address, &mut decoded));
            unit.iter().map(|&(_, index)| addresses[index]).map(frames).collect::<Vec<_>>()
        };
        let found = info.unpacking(units.iter().map(|unit| unit[0].0), || {
            parallel::map_with(&units, || info.symbolizer(), look_up)
        });
        let mut frames = vec![Vec::new(); addresses.len()];
        for (&(_, index), found) in by_unit.iter().zip(found.into_iter().flatten()) {
            frames[index] = found;
        }
        Some(frames)
    }

    fn types(&self) -> Option<Arc<dyn TypeSource + '_>> {
        self.image.types()
    }

    fn image(&self) -> Option<&Image> {
        Some(&self.image)
    }

    fn kernel_of(&self) -> Option<&Machine> {
        self.kernel.as_ref().map(|(_, machine)| machine)
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::Elf(self.image.binary().path())
    }
}

pub(crate) struct Unwindable(pub(crate) Arc<OpenImage>);

impl UnwindInfo for Unwindable {
    fn arch(&self) -> Option<Arch> {
        self.0.binary().arch
    }

    fn start(&self) -> FileAddress {
        self.0.binary().start()
    }

    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        self.0.binary().address_of(offset)
    }

    fn section(&self, name: &str) -> Option<(FileAddress, Bytes)> {
        let kind =
            if name == ".debug_frame" { FrameSection::DebugFrame } else { FrameSection::EhFrame };
        let file = self.0.call_frames().file(kind);
        Some((file.section_address(name)?, file.section(name)?.clone()))
    }

    fn rule_section(&self, address: FileAddress) -> Option<RuleSection> {
        Some(match self.0.call_frames().section_for(address)? {
            FrameSection::EhFrame => RuleSection::EhFrame,
            FrameSection::DebugFrame => RuleSection::DebugFrame,
        })
    }

    fn is_outermost(&self, address: FileAddress) -> bool {
        self.0.call_frames().is_outermost(address)
    }

    fn switches_stacks(&self, address: FileAddress) -> bool {
        const SWITCHES: [&[u8]; 4] = [b"systemstack", b"mcall", b"morestack", b"asmcgocall"];
        let in_go_runtime = || self.0.symbol_at(address)?.name.strip_prefix(b"runtime.");
        self.0.binary().is_go()
            && in_go_runtime()
                .is_some_and(|name| SWITCHES.contains(&name.strip_suffix(b".abi0").unwrap_or(name)))
    }
}
