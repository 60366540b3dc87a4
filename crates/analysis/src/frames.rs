//! Every location of a profile as a chain of frames: functions, files and lines.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use heatline_base::{FileAddress, FileOffset, FxHashMap, Id, Interner, parallel};
use heatline_debug_info::{SourceFrame, Symbol, demangle};
use heatline_profile::{Location, Module};

use crate::Result;
use crate::code::Code;
use crate::db::Db;
use crate::imported::described_frames;
use crate::loaded::{Loaded, loaded};
use crate::lost_callers::{UNKNOWN_CALLER, UNKNOWN_CALLER_OFFSET, function_of_unplaced};
use crate::selection::Source;
use crate::sources::{self, SourceFile};

/// How much to look up. Symbols alone need no DWARF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    Symbols,
    Lines,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) function: Id<Function>,
    pub(crate) position: Option<Position>,
    pub(crate) approximate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub(crate) file: Id<SourceFile>,
    pub(crate) line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(crate) module: Id<Module>,
    pub(crate) mangled: Option<Box<[u8]>>,
    pub(crate) kind: FunctionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FunctionKind {
    Symbol {
        start: FileAddress,
    },
    /// All inlined copies of a function in one module are one function.
    Inlined,
    /// Known from the debug info alone.
    Unlisted,
    /// Nothing says where the function starts, so each address stands for itself, as in perf.
    Unknown {
        offset: FileOffset,
    },
}

#[derive(Default)]
pub(crate) struct Frames {
    pub(crate) functions: Interner<Function>,
    pub(crate) files: Vec<SourceFile>,
    /// By module.
    pub(crate) has_lines: Vec<bool>,
    /// By location, as ranges of `frames`.
    chains: Vec<Range<u32>>,
    frames: Vec<Frame>,
    /// By function. Demangling is slow, and most names are never shown.
    names: Vec<OnceLock<Option<Arc<str>>>>,
}

impl Frames {
    /// Innermost first. Empty only for a location that no stack uses.
    pub(crate) fn chain(&self, location: Id<Location>) -> &[Frame] {
        let Range { start, end } = self.chains[location.index()];
        &self.frames[start as usize..end as usize]
    }

    pub(crate) fn chains(&self) -> impl Iterator<Item = &[Frame]> {
        (0..self.chains.len()).map(|index| self.chain(Id::new(index)))
    }

    pub(crate) fn name(&self, function: Id<Function>) -> Option<&Arc<str>> {
        let demangled = || Some(demangle(self.functions[function].mangled.as_ref()?).into());
        self.names[function.index()].get_or_init(demangled).as_ref()
    }

    /// Demangles every name, on all cores.
    pub(crate) fn prepare_names(&self) {
        let functions: Vec<_> = self.functions.iter().map(|(id, _)| id).collect();
        parallel::map(&functions.chunks(256).collect::<Vec<_>>(), |some| {
            some.iter().for_each(|&function| _ = self.name(function));
        });
    }

    pub(crate) fn is_inlined(&self, frame: &Frame) -> bool {
        self.functions[frame.function].kind == FunctionKind::Inlined
    }

    pub(crate) fn file(&self, file: Id<SourceFile>) -> &SourceFile {
        &self.files[file.index()]
    }
}

#[salsa::tracked(no_eq, returns(as_ref), lru = 8)]
pub(crate) fn frames<'db>(db: &'db dyn Db, source: Source<'db>, detail: Detail) -> Result<Frames> {
    let loaded = loaded(db, source)?;
    let batches = batches(loaded);
    let stage = db.shared().task.stage("reading symbols", batches.len() as u64);
    let resolved = parallel::map(&batches, |batch| {
        let resolved = resolve_batch(loaded, batch, detail);
        stage.advance(1);
        resolved
    });

    let mut builder = Builder::default();
    builder.frames.chains = vec![0..0; loaded.profile.locations.len()];
    builder.frames.has_lines = vec![false; loaded.profile.modules.len()];
    for (batch, resolved) in batches.iter().zip(&resolved) {
        builder.frames.has_lines[batch.module.index()] = resolved.lines.is_some();
        for (index, (&(offset, location), &symbol)) in
            batch.locations.iter().zip(&resolved.symbols).enumerate()
        {
            let lines = resolved.lines.as_ref().and_then(|lines| lines.get(index));
            builder.add(
                location,
                Location { module: batch.module, offset },
                symbol,
                lines.map_or(&[], Vec::as_slice),
            );
        }
    }
    let origins = &crate::recording::recorded(db, source.recordings(db))?.origins;
    let folders: Vec<_> =
        origins.first().and_then(|origin| origin.folder.clone()).into_iter().collect();
    let recorded: Vec<_> = builder
        .paths
        .values()
        .zip(&builder.owners)
        .map(|(path, &module)| (&**path, loaded.code(module)))
        .collect();
    let (mut files, renumbered) = sources::locate(db, &recorded, &folders);
    let codes = loaded.found.iter().filter_map(|found| found.code.as_deref());
    sources::add_quotations(&mut files, recorded.iter().map(|it| it.0), &renumbered, codes);

    let mut frames = builder.frames;
    for position in frames.frames.iter_mut().filter_map(|frame| frame.position.as_mut()) {
        position.file = renumbered[position.file.index()];
    }
    frames.files = files;
    frames.names.resize_with(frames.functions.len(), OnceLock::new);
    Ok(frames)
}

/// One module's locations, in order of address.
struct Batch {
    module: Id<Module>,
    locations: Vec<(FileOffset, Id<Location>)>,
}

fn batches(loaded: &Loaded) -> Vec<Batch> {
    let profile = &loaded.profile;
    let mut is_used = vec![false; profile.locations.len()];
    let callers = profile.stacks.values().flat_map(|stack| &stack.callers);
    profile
        .costs
        .keys()
        .map(|entry| &entry.leaf)
        .chain(callers)
        .for_each(|it| is_used[it.index()] = true);
    let mut batches: Vec<_> =
        profile.modules.iter().map(|(module, _)| Batch { module, locations: Vec::new() }).collect();
    for (id, location) in profile.locations.iter().filter(|(id, _)| is_used[id.index()]) {
        batches[location.module.index()].locations.push((location.offset, id));
    }
    batches.retain(|batch| !batch.locations.is_empty());
    batches.iter_mut().for_each(|batch| batch.locations.sort_unstable());
    // The largest start first, but the running kernel's symbols are still on their way.
    let has_image =
        |batch: &Batch| loaded.code(batch.module).is_some_and(|code| code.image().is_some());
    batches.sort_by_key(|batch| std::cmp::Reverse((has_image(batch), batch.locations.len())));
    batches
}

struct Resolved<'a> {
    symbols: Vec<Option<Symbol<'a>>>,
    lines: Option<Vec<Vec<SourceFrame<'a>>>>,
}

/// What a recording says of its own locations goes before what a binary says.
fn resolve_batch<'a>(loaded: &'a Loaded, batch: &Batch, detail: Detail) -> Resolved<'a> {
    let (code, locations) = (loaded.code(batch.module), &batch.locations);
    let Some(described) = described_frames(&loaded.profile, locations, detail == Detail::Lines)
    else {
        return resolve(code, locations, detail);
    };
    let mut resolved =
        resolve(code.filter(|_| described.iter().any(Option::is_none)), locations, detail);
    let lines = resolved.lines.get_or_insert_with(|| vec![Vec::new(); locations.len()]);
    for (index, frames) in described.into_iter().enumerate() {
        if let Some(frames) = frames {
            (resolved.symbols[index], lines[index]) = (None, frames);
        }
    }
    resolved
}

fn resolve<'a>(
    code: Option<&'a dyn Code>,
    locations: &[(FileOffset, Id<Location>)],
    detail: Detail,
) -> Resolved<'a> {
    let Some(code) = code else {
        return Resolved { symbols: vec![None; locations.len()], lines: None };
    };
    let addresses: Vec<_> = locations.iter().map(|&(offset, _)| code.address_of(offset)).collect();
    let unplaced = |offset| code.address_of(function_of_unplaced(offset)?);
    let symbols = (addresses.iter().zip(locations))
        .map(|(address, &(offset, _))| code.symbol_at(address.or_else(|| unplaced(offset))?))
        .collect();
    // Nothing lies at the last address, so it stands for one that no segment covers.
    let addresses: Vec<_> =
        addresses.iter().map(|address| address.unwrap_or(FileAddress(u64::MAX - 1))).collect();
    Resolved {
        symbols,
        lines: (detail == Detail::Lines).then(|| code.source_frames(&addresses)).flatten(),
    }
}

type FunctionIdentity = (*const [u8], FunctionKind, Id<Module>);

#[derive(Default)]
struct Builder {
    frames: Frames,
    /// Source paths as the debug info has them, and the first module to name each.
    paths: Interner<Arc<str>>,
    owners: Vec<Id<Module>>,
    /// Names and paths are long and repeat, so they are first known by their place in memory.
    known_functions: FxHashMap<FunctionIdentity, Id<Function>>,
    known_paths: FxHashMap<*const str, Id<SourceFile>>,
}

impl Builder {
    fn add(
        &mut self,
        id: Id<Location>,
        at: Location,
        symbol: Option<Symbol<'_>>,
        lines: &[SourceFrame<'_>],
    ) {
        let start = self.frames.frames.len() as u32;
        let (outermost, inlined) =
            lines.split_last().map_or((None, lines), |(last, rest)| (Some(last), rest));
        for line in inlined {
            self.push(at.module, line.function, FunctionKind::Inlined, Some(line));
        }
        // The symbol's name is the one that perf shows, and it tells clones apart.
        let (name, kind) = match (symbol, outermost.and_then(|line| line.function)) {
            (Some(symbol), _) => (Some(symbol.name), FunctionKind::Symbol { start: symbol.start }),
            (None, Some(name)) => (Some(name), FunctionKind::Unlisted),
            (None, None) if at.offset == UNKNOWN_CALLER_OFFSET => {
                (Some(UNKNOWN_CALLER), FunctionKind::Unlisted)
            }
            (None, None) => (None, FunctionKind::Unknown { offset: at.offset }),
        };
        self.push(at.module, name, kind, outermost);
        self.frames.chains[id.index()] = start..self.frames.frames.len() as u32;
    }

    fn push(
        &mut self,
        module: Id<Module>,
        name: Option<&[u8]>,
        kind: FunctionKind,
        line: Option<&SourceFrame<'_>>,
    ) {
        let function = *self
            .known_functions
            .entry((name.unwrap_or_default(), kind, module))
            .or_insert_with(|| {
                self.frames.functions.intern(Function {
                    module,
                    mangled: name.map(Box::from),
                    kind,
                })
            });
        let position = line.and_then(|line| {
            let (path, line) = (line.file.as_ref()?, line.line?);
            let file = *self.known_paths.entry(Arc::as_ptr(path)).or_insert_with(|| {
                let index = self.paths.intern(path.clone()).index();
                self.owners.resize(self.paths.len(), module);
                Id::new(index)
            });
            Some(Position { file, line })
        });
        self.frames.frames.push(Frame {
            function,
            position,
            approximate: line.is_some_and(|line| line.approximate),
        });
    }
}
