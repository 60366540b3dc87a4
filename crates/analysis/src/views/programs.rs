//! The BPF programs of a recording, an object file or the running kernel.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use heatline_base::{Arch, Cost, FileAddress, FxHashMap, RuntimeAddress};
use heatline_bpf::{Function, Map, Program, Tag, live, object, plain_name};
use heatline_debug_info::host::{self, RunningSymbols};
use heatline_debug_info::{Elf, Kallsyms};
use heatline_profile::ModuleKind;
use heatline_profile::perf::{ProgramLife, Timeline};

use super::program_code::{self, CodeRow};
use crate::bpf::code::BpfCode;
use crate::bpf::{jit_arch, recorded_programs};
use crate::db::Db;
use crate::files::file;
use crate::loaded::loaded;
use crate::recording::{contents, open_perf_data};
use crate::selected::selected;
use crate::{BtfRequest, Database, Error, Result, Selection, Syntax};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProgramSource {
    Recording(Selection),
    Object(PathBuf),
    RunningKernel,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramRequest {
    /// Ids, tags or names, of programs or of their functions. With none, all programs.
    pub programs: Vec<String>,
    pub ebpf: bool,
    /// Lists JIT code in this syntax.
    pub jit: Option<Syntax>,
}

#[derive(Clone, Debug, Default)]
pub struct Programs {
    /// By id, or in the order of the object file.
    pub programs: Vec<ProgramRow>,
    /// Those of an object file that none of its programs refers to.
    pub unused_maps: Vec<Map>,
    /// The cost of all selected samples, in a recording.
    pub whole: Option<Cost>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ProgramRow {
    pub program: Arc<Program>,
    /// In nanoseconds on a recording's clock, if it happened during the recording.
    pub load_time: Option<u64>,
    pub unload_time: Option<u64>,
    /// For the running kernel.
    pub loaded_at: Option<SystemTime>,
    /// One for each of the program's functions.
    pub functions: Vec<FunctionRow>,
    arch: Option<Arch>,
}

#[derive(Clone, Debug, Default)]
pub struct FunctionRow {
    pub own: Option<Cost>,
    /// Empty unless asked for.
    pub ebpf: Vec<CodeRow>,
    pub jit: Vec<CodeRow>,
}

impl ProgramRow {
    fn new(program: Arc<Program>, arch: Option<Arch>) -> ProgramRow {
        let functions = vec![FunctionRow::default(); program.functions.len()];
        ProgramRow { program, functions, arch, ..ProgramRow::default() }
    }

    pub fn own(&self) -> Option<Cost> {
        self.functions.iter().map(|function| function.own).sum()
    }

    fn is_named(&self, wanted: &str) -> bool {
        let Program { id, tag, name, functions, .. } = &*self.program;
        let is_function =
            |it: &Function| it.symbol == wanted || plain_name(&it.symbol) == Some(wanted);
        name == wanted
            || id.is_some_and(|id| wanted.parse() == Ok(id))
            || tag.is_some_and(|tag| tag.to_string() == wanted)
            || functions.iter().any(is_function)
    }
}

impl Database {
    pub fn programs(&self, source: &ProgramSource, request: &ProgramRequest) -> Result<Programs> {
        let mut kernel = None;
        let mut found = match source {
            ProgramSource::Recording(_) if request.ebpf => {
                return Err(Error("a recording holds no eBPF instructions; ask for --jit, or give the object file or --live".into()));
            }
            ProgramSource::Object(_) if request.jit.is_some() => {
                return Err(Error("an object file holds no JIT code; ask for --instructions, or give a recording or --live".into()));
            }
            ProgramSource::Recording(selection) => self.programs_of_recording(selection)?,
            ProgramSource::Object(path) => self.programs_of_object(path)?,
            ProgramSource::RunningKernel => running_programs(&mut kernel)?,
        };
        if !request.programs.is_empty() {
            let is_known = |wanted: &&String| found.programs.iter().any(|it| it.is_named(wanted));
            if let Some(wanted) = request.programs.iter().find(|it| !is_known(it)) {
                return Err(Error(format!("no program has the id, tag or name '{wanted}'")));
            }
            found.programs.retain(|row| request.programs.iter().any(|it| row.is_named(it)));
            found.unused_maps.clear();
        }
        let kernel = kernel.as_ref().map(|it| program_code::KernelNames::new(it.wait()));
        for ProgramRow { program, functions, arch, .. } in &mut found.programs {
            for (index, (row, function)) in functions.iter_mut().zip(&program.functions).enumerate()
            {
                if request.ebpf {
                    row.ebpf = program_code::ebpf(program, function, kernel.as_ref());
                }
                if let Some(syntax) = request.jit {
                    let name = function.symbol.clone();
                    let code = BpfCode {
                        program: program.clone(),
                        index,
                        name,
                        arch: *arch,
                        kernel_btf: None,
                    };
                    row.jit = program_code::jit(&code, syntax, kernel.as_ref())?;
                }
            }
        }
        Ok(found)
    }

    /// Whether a file that the user names holds programs as an object rather than as a recording.
    pub fn is_object_file(&self, path: &Path) -> bool {
        contents(self, file(self, path)).is_ok_and(|bytes| bytes.starts_with(b"\x7fELF"))
    }

    fn programs_of_recording(&self, selection: &Selection) -> Result<Programs> {
        let view = selection.view(self);
        let (profile, selected) =
            (&loaded(self, view.source(self))?.profile, selected(self, view)?);
        let mut costs = FxHashMap::<_, Cost>::default();
        for &(entry, cost) in &selected.entries {
            let module = &profile.modules[profile.locations[entry.leaf].module];
            if let ModuleKind::KernelSymbol { start, program, .. } = module.kind {
                *costs.entry((program, Some(start))).or_default() += cost;
            }
        }
        let mut warnings = profile.warnings.clone();
        // Ids start anew with each boot.
        let mut rows = BTreeMap::new();
        for recording in selection.recordings.iter().map(|path| file(self, path)) {
            let described = recorded_programs(self, recording)?;
            warnings.extend_from_slice(&described.warnings);
            let lives = Timeline::read(&open_perf_data(self, recording)?, &self.shared().task)
                .programs
                .by_id;
            for id in described.by_id.keys().chain(lives.keys()) {
                let life = lives.get(id).cloned().unwrap_or_default();
                let program = described.by_id.get(id).cloned();
                let program = program.unwrap_or_else(|| Arc::new(announced(*id, &life)));
                let mut row = ProgramRow::new(program, described.arch);
                (row.load_time, row.unload_time) = (life.loaded, life.unloaded);
                for (row, function) in row.functions.iter_mut().zip(&row.program.functions) {
                    row.own = Some(
                        costs.get(&(Some(*id), function.address)).copied().unwrap_or_default(),
                    );
                }
                rows.insert((*id, row.program.functions.first().and_then(|it| it.address)), row);
            }
        }
        if rows.is_empty() {
            warnings.push(
                "the recording saw no BPF programs; record as root, without --no-bpf-event".into(),
            );
        }
        let programs = rows.into_values().collect();
        Ok(Programs { programs, unused_maps: Vec::new(), whole: Some(selected.whole), warnings })
    }

    fn programs_of_object(&self, path: &Path) -> Result<Programs> {
        let elf = Elf::parse(path, contents(self, file(self, path))?);
        let elf = elf.map_err(|error| Error::in_file(path, error))?;
        let sections = elf.bpf_sections();
        let sections =
            sections.ok_or_else(|| Error::in_file(path, "an ELF file, but not for BPF"))?;
        let request = BtfRequest { file: path.to_owned(), ..BtfRequest::default() };
        let mut warnings = Vec::new();
        let (btf, ext) = if elf.has_section(".BTF.ext") {
            let (btf, ext) = self.btf_ext(&request)?;
            (Some(btf), ext)
        } else if elf.has_section(".BTF") {
            (Some(crate::btf::standalone(self, file(self, path))?.clone()), Default::default())
        } else {
            warnings.push(format!(
                "{} has no BTF, so no lines or maps; compile with -g",
                path.display()
            ));
            Default::default()
        };
        let object::Object { programs, maps: mut unused_maps } =
            object::read(&sections, elf.endian, btf, &ext);
        unused_maps
            .retain(|map| !programs.iter().flat_map(|it| &it.maps).any(|it| it.name == map.name));
        let programs = programs.into_iter().map(|it| ProgramRow::new(Arc::new(it), None)).collect();
        Ok(Programs { programs, unused_maps, whole: None, warnings })
    }
}

/// A program of which only the kernel's announcements were recorded.
fn announced(id: u32, life: &ProgramLife) -> Program {
    let function = |(symbol, start, size): &(String, RuntimeAddress, u64)| Function {
        symbol: symbol.clone(),
        address: Some(*start),
        size: *size,
        ..Function::default()
    };
    let name = life.functions.first().and_then(|(symbol, ..)| plain_name(symbol));
    Program {
        id: Some(id),
        name: name.unwrap_or_default().to_owned(),
        tag: Some(Tag(life.tag)),
        functions: life.functions.iter().map(function).collect(),
        ..Program::default()
    }
}

/// Not a query, since nothing tells when the answer changes. Leaves the kernel's symbols in `symbols`.
fn running_programs(symbols: &mut Option<RunningSymbols>) -> Result<Programs> {
    let mut programs = live::programs().map_err(|error| {
        Error(match error.kind() {
            ErrorKind::PermissionDenied => "listing the kernel's BPF programs needs CAP_SYS_ADMIN; run as root, outside any container".into(),
            ErrorKind::Unsupported => "this kernel has no bpf() system call".into(),
            _ => format!("the kernel did not list its BPF programs: {error}"),
        })
    })?;
    let listed: &Kallsyms = symbols.insert(RunningSymbols::start_reading(None)).wait();
    // The kernel may name a main function by its whole program's tag.
    for main in programs.iter_mut().filter_map(|program| program.functions.first_mut()) {
        let symbol =
            main.address.and_then(|it| listed.modules.get("bpf")?.containing(FileAddress(it.0)));
        if let Some(symbol) = symbol.filter(|it| Some(RuntimeAddress(it.start.0)) == main.address) {
            main.symbol = String::from_utf8_lossy(symbol.name).into_owned();
        }
    }
    let is_withheld = |program: &Program| {
        program.loaded.as_ref().is_some_and(|it| it.jited_size > 0)
            && program.functions[0].address.is_none()
    };
    let warning = "the kernel withholds addresses and JIT code; set kernel.kptr_restrict to 0 or 1";
    let warnings =
        programs.iter().any(is_withheld).then(|| warning.to_owned()).into_iter().collect();
    let boot = host::boot_time();
    let row = |program: Program| ProgramRow {
        loaded_at: boot.zip(program.loaded.as_ref()).map(|(boot, it)| boot + it.since_boot),
        ..ProgramRow::new(Arc::new(program), jit_arch(std::env::consts::ARCH))
    };
    Ok(Programs {
        programs: programs.into_iter().map(row).collect(),
        warnings,
        ..Programs::default()
    })
}
