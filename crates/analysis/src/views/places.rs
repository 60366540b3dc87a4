//! What a row of a table or a node of a tree stands for.

use std::path::Path;
use std::sync::Arc;

use heatline_base::{FileOffset, FxHashMap, Id};
use heatline_profile::{Module, Profile};

use crate::frames::{Detail, Frame, Frames, Function, FunctionKind, Position};
use crate::tally::Keys;

/// What tells places apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Columns {
    pub dso: bool,
    pub symbol: bool,
    pub line: bool,
    /// Whether inlined functions are frames of their own.
    pub inline: bool,
}

impl Columns {
    pub(crate) fn detail(self) -> Detail {
        if self.line || self.symbol && self.inline { Detail::Lines } else { Detail::Symbols }
    }
}

/// Fields outside the [`Columns`] are empty, except that code with no line keeps its function.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub dso: Option<Arc<str>>,
    pub dso_path: Option<Arc<str>>,
    pub symbol: Option<Arc<str>>,
    /// Stands in for a symbol that is not known.
    pub address: Option<FileOffset>,
    pub file: Option<Arc<Path>>,
    pub line: Option<u32>,
    /// All of its code was inlined.
    pub inlined: bool,
    /// Some of its code has no line of its own.
    pub approximate: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PlaceKey {
    module: Option<Id<Module>>,
    pub(crate) function: Option<Id<Function>>,
    position: Option<Position>,
}

pub(crate) struct Places<'a> {
    pub(crate) keys: Keys<PlaceKey>,
    frames: &'a Frames,
    /// By module: the short name and the path.
    modules: Vec<(Arc<str>, Arc<str>)>,
    /// By key: whether all its frames are inlined, and whether any is approximate.
    marks: Vec<(bool, bool)>,
}

impl<'a> Places<'a> {
    pub(crate) fn new(profile: &Profile, frames: &'a Frames, columns: Columns) -> Places<'a> {
        // A module that was mapped under several build ids or addresses is one dso.
        let mut by_path = FxHashMap::default();
        let same_module: Vec<_> = profile
            .modules
            .iter()
            .map(|(id, it)| *by_path.entry((&it.path, it.name())).or_insert(id))
            .collect();
        let same_function =
            if columns.symbol { merge_functions(frames, &same_module) } else { Vec::new() };
        let key = |frame: &Frame| {
            let position = frame.position.filter(|_| columns.line);
            let has_function = columns.symbol || columns.line && position.is_none();
            let function =
                same_function.get(frame.function.index()).copied().unwrap_or(frame.function);
            let module = same_module[frames.functions[frame.function].module.index()];
            Some(PlaceKey {
                module: (columns.dso || has_function).then_some(module),
                function: has_function.then_some(function),
                position,
            })
        };
        let keys =
            Keys::new(frames.chains().map(|chain| shown(chain, columns).map(|frame| key(&frame))));

        let mut marks = vec![(columns.symbol || columns.line, false); keys.distinct.len()];
        for (index, chain) in frames.chains().enumerate() {
            for (key, frame) in keys.of(Id::new(index)).iter().flatten().zip(shown(chain, columns))
            {
                let (inlined, approximate) = &mut marks[key.index()];
                *inlined &= frames.is_inlined(&frame);
                *approximate |= frame.approximate && columns.line;
            }
        }
        let modules = profile
            .modules
            .values()
            .map(|module| (module.name().into(), module.path.as_str().into()))
            .collect();
        Places { keys, frames, modules, marks }
    }

    pub(crate) fn describe(&self, id: Id<PlaceKey>) -> Place {
        let PlaceKey { module, function, position } = self.keys.distinct[id];
        let (dso, dso_path) = module.map(|module| self.modules[module.index()].clone()).unzip();
        let (inlined, approximate) = self.marks[id.index()];
        Place {
            dso,
            dso_path,
            symbol: function.and_then(|function| self.frames.name(function).cloned()),
            address: function.and_then(|function| match self.frames.functions[function].kind {
                FunctionKind::Unknown { offset } => Some(offset),
                _ => None,
            }),
            file: position.map(|position| self.frames.file(position.file).path.clone()),
            line: position.map(|position| position.line),
            inlined,
            approximate,
        }
    }
}

/// Without inline frames, an address is its real function at its innermost line, as in perf.
pub(crate) fn shown(chain: &[Frame], columns: Columns) -> impl Iterator<Item = Frame> {
    let count = if columns.inline { chain.len() } else { 1 };
    chain.iter().take(count).map(move |&frame| match chain.last() {
        Some(real) if !columns.inline => Frame { function: real.function, ..frame },
        _ => frame,
    })
}

/// For each function, the first that reads the same. Rust gives each instance of an inlined
/// generic another mangled name, and each build gives a function another address.
fn merge_functions(frames: &Frames, same_module: &[Id<Module>]) -> Vec<Id<Function>> {
    frames.prepare_names();
    let (mut first, mut namesakes) = (FxHashMap::default(), FxHashMap::<_, u32>::default());
    let merge = |(id, function): (Id<Function>, &Function)| {
        let name = frames.name(id);
        // Within one build, static functions that share a name stay apart.
        let (kind, ordinal) = match function.kind {
            FunctionKind::Symbol { .. } | FunctionKind::Unlisted => {
                let seen = namesakes.entry((function.module, name)).or_default();
                (FunctionKind::Unlisted, std::mem::replace(seen, *seen + 1))
            }
            FunctionKind::Unknown { .. } => (function.kind, function.module.index() as u32),
            FunctionKind::Inlined => (function.kind, 0),
        };
        *first.entry((same_module[function.module.index()], kind, name, ordinal)).or_insert(id)
    };
    frames.functions.iter().map(merge).collect()
}
