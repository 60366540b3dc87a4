//! What stays the same across a rebuild. Addresses do not, nor whether a function was inlined or
//! cloned, so places are known by their names.

use std::sync::Arc;

use heatline_base::{Cost, FxHashMap, Id, Interner};
use heatline_profile::Module;

use super::lines::{LineKey, LinePairs};
use super::{Pair, Side};
use crate::db::Db;
use crate::frames::{Detail, Frame};
use crate::names::without_clone_suffix;
use crate::tally::Keys;
use crate::views::places::shown;
use crate::{Columns, Place};

type Name = Id<Arc<str>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    binary: Option<Name>,
    /// `Some(None)` stands for all of a binary's code that has no name.
    function: Option<Option<Name>>,
    pub(super) line: Option<LineKey>,
}

/// How much one side knows of a binary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Insight {
    Addresses,
    Symbols,
    Lines,
}

/// What is seen of an identity, from the selection if it is there and else from the baseline.
#[derive(Clone)]
struct Sighting {
    module: (Arc<str>, Arc<str>),
    binary: Name,
    inlined: bool,
    approximate: bool,
}

pub(super) struct Identities {
    pub(super) before: Keys<Identity>,
    pub(super) after: Keys<Identity>,
    pub(super) lines: LinePairs,
    pub(super) warnings: Vec<String>,
    names: Interner<Arc<str>>,
    sightings: FxHashMap<Identity, Sighting>,
    /// Binaries of which one side knows less, so that their places cannot be matched.
    lopsided: Vec<Name>,
}

impl Identities {
    pub(super) fn new(db: &dyn Db, pair: &Pair<'_>, columns: Columns) -> Identities {
        let mut names = Interner::<Arc<str>>::default();
        let lines = if columns.line { LinePairs::new(db, pair) } else { LinePairs::default() };
        let binaries = binaries(pair, columns, &mut names);
        let mut sightings = FxHashMap::default();
        let mut keys = |side: &Side<'_>, binaries: &[Name], is_baseline: bool| {
            let (frames, modules) = (side.frames, &side.loaded.profile.modules);
            frames.prepare_names();
            let functions: Vec<_> = (frames.functions.iter())
                .map(|(id, _)| Some(names.intern_ref(without_clone_suffix(frames.name(id)?))))
                .collect();
            let modules: Vec<(Arc<str>, Arc<str>)> =
                modules.values().map(|it| (it.name().into(), it.path.as_str().into())).collect();
            let mut seen = FxHashMap::default();
            let mut identify = |frame: Frame| {
                let module = frames.functions[frame.function].module.index();
                let line =
                    frame.position.filter(|_| columns.line).map(|it| lines.key(it, is_baseline));
                let has_function = columns.symbol || columns.line && line.is_none();
                let identity = Identity {
                    binary: (columns.dso || has_function).then_some(binaries[module]),
                    function: has_function.then_some(functions[frame.function.index()]),
                    line,
                };
                let sighting = seen.entry(identity).or_insert_with(|| Sighting {
                    module: modules[module].clone(),
                    binary: binaries[module],
                    inlined: columns.symbol || columns.line,
                    approximate: false,
                });
                sighting.inlined &= frames.is_inlined(&frame);
                sighting.approximate |= frame.approximate && columns.line;
                Some(identity)
            };
            let keys = Keys::new(
                frames
                    .chains()
                    .map(|chain| shown(chain, columns).map(&mut identify).collect::<Vec<_>>()),
            );
            sightings.extend(seen);
            keys
        };
        let before = keys(&pair.before, &binaries[0], true);
        let after = keys(&pair.after, &binaries[1], false);

        let (old, new) = (
            insights(&pair.before, &binaries[0], columns),
            insights(&pair.after, &binaries[1], columns),
        );
        let mut warnings = lines.warnings.clone();
        let mut lopsided = Vec::new();
        for (binary, (_, insight, module)) in new {
            if let Some((_, other, _)) = old.get(&binary).filter(|(_, other, _)| *other != insight)
            {
                let side = if *other < insight { "baseline" } else { "recording" };
                warnings.push(format!(
                    "{} is not compared in detail: the {side} lacks its symbols or lines",
                    module.name()
                ));
                lopsided.push(binary);
            }
        }
        warnings.sort();
        Identities { before, after, lines, warnings, names, sightings, lopsided }
    }

    pub(super) fn is_comparable(&self, identity: &Identity) -> bool {
        !self.lopsided.contains(&self.sightings[identity].binary)
            && identity.line.is_none_or(|line| self.lines.is_comparable(line))
    }

    pub(super) fn function(&self, identity: &Identity) -> Option<&Arc<str>> {
        Some(&self.names[identity.function??])
    }

    pub(super) fn describe(&self, identity: &Identity) -> Place {
        let Sighting { module, inlined, approximate, .. } = self.sightings[identity].clone();
        let (dso, dso_path) = identity.binary.map(|_| module).unzip();
        Place {
            dso,
            dso_path,
            symbol: self.function(identity).cloned(),
            file: identity.line.map(|line| self.lines.path(line).clone()),
            line: identity.line.map(|line| line.line),
            inlined,
            approximate,
            ..Place::default()
        }
    }
}

/// For each side, by module: the name that it is matched by. People keep `app.old` beside `app`,
/// so functions are matched across all binaries that only one side has.
fn binaries(pair: &Pair<'_>, columns: Columns, names: &mut Interner<Arc<str>>) -> [Vec<Name>; 2] {
    let listed = |side: &Side<'_>| {
        side.loaded.profile.modules.values().map(Module::name).collect::<Vec<_>>()
    };
    let (old, new) = (listed(&pair.before), listed(&pair.after));
    [(&old, &new), (&new, &old)].map(|(ours, theirs)| {
        let is_kept = |name| theirs.contains(name) || !columns.symbol && !columns.line;
        ours.iter()
            .map(|name| names.intern_ref(if is_kept(name) { name.as_str() } else { "" }))
            .collect()
    })
}

/// For each binary with samples, what is known of its costliest module.
fn insights<'a>(
    side: &Side<'a>,
    binaries: &[Name],
    columns: Columns,
) -> FxHashMap<Name, (Cost, Insight, &'a Module)> {
    let (frames, profile) = (side.frames, &side.loaded.profile);
    let mut found = vec![(Cost::ZERO, Insight::Addresses); binaries.len()];
    for (entry, cost) in side.selected.entries.iter().filter(|_| columns.symbol || columns.line) {
        let module = side.loaded.module_of(entry.leaf).index();
        let is_named =
            frames.chain(entry.leaf).last().is_some_and(|it| frames.name(it.function).is_some());
        let has_code = side.loaded.found[module].code.is_some()
            && !profile.modules[Id::new(module)].in_kernel();
        let insight = match (
            frames.has_lines[module] && columns.detail() == Detail::Lines,
            is_named || has_code,
        ) {
            (true, _) => Insight::Lines,
            (false, true) => Insight::Symbols,
            (false, false) => Insight::Addresses,
        };
        found[module] = (found[module].0 + *cost, found[module].1.max(insight));
    }
    let mut insights = FxHashMap::default();
    for ((&binary, (cost, insight)), module) in
        binaries.iter().zip(found).zip(profile.modules.values())
    {
        if cost > insights.get(&binary).map_or(Cost::ZERO, |&(cost, _, _)| cost) {
            insights.insert(binary, (cost, insight, module));
        }
    }
    insights
}
