//! Functions as the source has them. Clones, instances of a generic and inlined copies are one.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use heatline_base::{Cost, FileAddress, FxHashMap, FxIndexMap, Id, Interner, parallel};
use heatline_profile::{Location, Module};

use crate::db::Db;
use crate::frames::{Detail, Frame, Frames, Function, FunctionKind, Position, frames};
use crate::loaded::{Loaded, loaded};
use crate::selected::selected;
use crate::selection::{Source, View};
use crate::sources::SourceFile;
use crate::tally::Keys;
use crate::{Costs, Database, Result, Selection};

/// A line of the text that was compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    pub path: Arc<Path>,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    pub name: Arc<str>,
    pub dso: String,
    pub declared: Option<SourceLine>,
    pub costs: Costs,
    /// Its lines that have a cost, by total cost descending.
    pub lines: Vec<(u32, Costs)>,
}

pub(super) struct Grouping {
    /// The functions of each location's frames, innermost first.
    pub(super) keys: Keys<Identity>,
    /// By key, the member whose name is shown.
    namesakes: Vec<Id<Function>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    Declared(Position),
    Sourceless(Id<Function>),
    Nameless(Id<Module>),
}

/// The index of the function that a line is in. A line without samples is in the last function
/// declared above it, unless it lies well past that function's last sample.
pub fn function_at(functions: &[SourceFunction], at: &SourceLine) -> Option<usize> {
    const REACH: u32 = 20;
    let rank = |(index, function): (usize, &SourceFunction)| {
        let declared = function.declared.as_ref().filter(|it| it.path == at.path)?.line;
        let last = function.lines.iter().map(|&(line, _)| line).max()?;
        let here = function.lines.iter().find(|&&(line, _)| line == at.line);
        let rank = (declared == at.line, here.map(|it| it.1.total), at.line <= last, declared);
        (here.is_some() || (declared..=last.saturating_add(REACH)).contains(&at.line))
            .then_some((rank, index))
    };
    functions.iter().enumerate().filter_map(rank).max().map(|(_, index)| index)
}

impl Frames {
    pub(super) fn source_line(&self, position: Position) -> SourceLine {
        SourceLine { path: self.file(position.file).path.clone(), line: position.line }
    }
}

impl Database {
    /// The functions of all events and threads. An index into them names one to [`Self::calls`].
    pub fn functions(&self, selection: &Selection) -> Result<Arc<[SourceFunction]>> {
        Ok(functions(self, selection.view(self))?.clone())
    }
}

#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
fn functions<'db>(db: &'db dyn Db, view: View<'db>) -> Result<Arc<[SourceFunction]>> {
    let profile = &loaded(db, view.source(db))?.profile;
    let entries = &selected(db, view)?.entries;
    let frames = frames(db, view.source(db), Detail::Lines)?;
    let Grouping { keys, namesakes } = grouping(db, view.source(db))?;
    let describe = |(identity, &namesake): (&Identity, &Id<Function>)| {
        let dso = profile.modules[frames.functions[namesake].module].name();
        SourceFunction {
            name: frames.name(namesake).cloned().unwrap_or_else(|| format!("[{dso}]").into()),
            declared: match *identity {
                Identity::Declared(position) => Some(frames.source_line(position)),
                _ => None,
            },
            dso,
            costs: Costs::default(),
            lines: Vec::new(),
        }
    };
    let mut functions: Vec<_> = keys.distinct.values().zip(namesakes).map(describe).collect();
    for (key, costs) in keys.tally(profile, entries) {
        functions[key.index()].costs = costs;
    }
    let lines = Keys::new(frames.chains().enumerate().map(|(index, chain)| {
        let line =
            |(frame, key): (&Frame, &Option<Id<Identity>>)| Some(((*key)?, frame.position?.line));
        chain.iter().zip(keys.of(Id::new(index))).map(line)
    }));
    for (key, costs) in lines.tally(profile, entries) {
        let (function, line) = lines.distinct[key];
        functions[function.index()].lines.push((line, costs));
    }
    for function in &mut functions {
        function.lines.sort_unstable_by_key(|&(line, costs)| (Reverse::<Cost>(costs.total), line));
    }
    Ok(functions.into())
}

/// Each function's frames in each file.
type Parts = FxIndexMap<(Id<Function>, Id<SourceFile>), Part>;

struct Part {
    example: (Id<Location>, usize),
    first_line: u32,
    last_line: u32,
}

#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
pub(super) fn grouping<'db>(db: &'db dyn Db, source: Source<'db>) -> Result<Grouping> {
    let loaded = loaded(db, source)?;
    let frames = frames(db, source, Detail::Lines)?;
    let mut parts = Parts::default();
    for (index, chain) in frames.chains().enumerate() {
        for (depth, frame) in chain.iter().enumerate() {
            let Some(Position { file, line }) = frame.position else { continue };
            let part = Part { example: (Id::new(index), depth), first_line: line, last_line: line };
            let part = parts.entry((frame.function, file)).or_insert(part);
            (part.first_line, part.last_line) =
                (part.first_line.min(line), part.last_line.max(line));
        }
    }
    let declared = declared_lines(db, loaded, frames, &parts);

    let identity = |frame: &Frame| match (frame.position, &frames.functions[frame.function]) {
        (Some(Position { file, .. }), _) => {
            let part = &parts[&(frame.function, file)];
            // Code that a function includes from another file has lines of that file.
            let line = declared.get(&part.example).copied().filter(|&line| line <= part.last_line);
            Identity::Declared(Position { file, line: line.unwrap_or(part.first_line) })
        }
        (None, Function { kind: FunctionKind::Unknown { .. }, module, .. }) => {
            Identity::Nameless(*module)
        }
        (None, _) => Identity::Sourceless(frame.function),
    };
    let keys = Keys::new(frames.chains().map(|chain| chain.iter().map(|it| Some(identity(it)))));

    // The shortest name is the one without a clone's suffix.
    let length = |function: Id<Function>| {
        frames.functions[function].mangled.as_ref().map_or(usize::MAX, |name| name.len())
    };
    let mut namesakes = Vec::with_capacity(keys.distinct.len());
    for (index, chain) in frames.chains().enumerate() {
        for (frame, key) in chain.iter().zip(keys.of(Id::new(index)).iter().flatten()) {
            match namesakes.get_mut(key.index()) {
                None => namesakes.push(frame.function),
                Some(known) if length(frame.function) < length(*known) => *known = frame.function,
                Some(_) => {}
            }
        }
    }
    Ok(Grouping { keys, namesakes })
}

/// The line on which the debug info declares the function of each part's example frame.
fn declared_lines(
    db: &dyn Db,
    loaded: &Loaded,
    frames: &Frames,
    parts: &Parts,
) -> FxHashMap<(Id<Location>, usize), u32> {
    let mut examples = Interner::default();
    parts.values().for_each(|part| _ = examples.intern(part.example.0));
    let place = |&location: &Id<Location>| {
        let Location { module, offset } = loaded.profile.locations[location];
        let code = loaded.code(module)?;
        let address = code.address_of(offset)?;
        Some((module, code.image()?.debug_info()?.unit_at(address), address, location))
    };
    let mut places: Vec<(_, _, FileAddress, _)> = examples.values().filter_map(place).collect();
    places.sort_unstable();
    let units: Vec<_> = places.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).collect();
    let stage = db.shared().task.stage("finding functions", units.len() as u64);
    let found = parallel::map_with(&units, FxHashMap::default, |symbolizers, unit| {
        let module = unit[0].0;
        let info = loaded.code(module)?.image()?.debug_info()?;
        let symbolizer = symbolizers.entry(module).or_insert_with(|| info.symbolizer());
        let mut found = Vec::new();
        for &(_, _, address, location) in *unit {
            let lines = symbolizer.declared_lines(address);
            if lines.len() == frames.chain(location).len() {
                let lines = lines.into_iter().enumerate();
                found.extend(lines.filter_map(|(depth, line)| Some(((location, depth), line?))));
            }
        }
        stage.advance(1);
        Some(found)
    });
    found.into_iter().flatten().flatten().collect()
}
