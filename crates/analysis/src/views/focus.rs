//! What lies behind one line or function: its callers, callees, inlined code and instructions.

use std::cmp::Reverse;
use std::hash::Hash;

use heatline_base::{Cost, FileAddress, FxHashMap, FxIndexMap, Id};
use heatline_debug_info::demangle;
use heatline_profile::{Entry, Location};

use super::functions::{Identity, grouping};
use super::listing::label;
use crate::frames::{Detail, Frames, Position, frames};
use crate::loaded::{Loaded, loaded};
use crate::selected::selected;
use crate::tally::Keys;
use crate::{Database, Result, Selection, SourceLine, Syntax};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Focus {
    Line(SourceLine),
    /// An index into [`Database::functions`], as are the functions below.
    Function(usize),
}

/// Each list is by cost, descending. A sample counts once for each entry, however it recurses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    pub callers: Vec<Edge>,
    pub callees: Vec<Edge>,
    /// The functions that are really called, whether directly or by inlined code.
    pub outlined_callees: Vec<(usize, Cost)>,
    pub inlined: Vec<InlinedCode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The caller or the callee.
    pub function: usize,
    pub cost: Cost,
    pub sites: Vec<CallSite>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub at: Option<SourceLine>,
    pub is_inlined: bool,
    pub cost: Cost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCode {
    /// From the outermost to the innermost.
    pub functions: Vec<usize>,
    /// The innermost line.
    pub at: Option<SourceLine>,
    pub cost: Cost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotInstruction {
    /// The symbol that holds it, by its full name and its address.
    pub symbol: String,
    pub start: FileAddress,
    pub address: FileAddress,
    pub text: String,
    /// That of a call includes its callee.
    pub cost: Cost,
}

impl Calls {
    /// Each calling line with its function, the costliest first.
    pub fn callers_by_site(&self) -> Vec<(usize, &CallSite)> {
        let sites =
            self.callers.iter().flat_map(|it| it.sites.iter().map(|site| (it.function, site)));
        let mut sites: Vec<_> = sites.collect();
        sites.sort_by_key(|(_, site)| Reverse(site.cost));
        sites
    }
}

/// The frames of a recording, and which of them a focus means.
struct Focused<'a> {
    loaded: &'a Loaded,
    frames: &'a Frames,
    entries: &'a [(Entry, Cost)],
    /// By location, one for each frame.
    functions: &'a Keys<Identity>,
    /// By location, the depths of the frames that are in focus.
    depths: Vec<Vec<usize>>,
}

impl Database {
    pub fn calls(&self, selection: &Selection, focus: &Focus) -> Result<Calls> {
        let focused = self.focused(selection, focus)?;
        let frames = focused.frames;
        let (mut callers, mut callees) = (Edges::default(), Edges::default());
        let (mut outlined, mut inlined) = (Sums::default(), Sums::default());
        focused.each_hit(|sample, stack, level, depth| {
            let frame = |level: usize, depth: usize| {
                let function = (*focused.functions.of(stack[level]).get(depth)?)?.index();
                Some((function, frames.chain(stack[level])[depth]))
            };
            let real =
                |level: usize| frame(level, frames.chain(stack[level]).len().checked_sub(1)?);
            let here = frames.chain(stack[level])[depth];
            let outer = || (level + 1 < stack.len()).then(|| frame(level + 1, 0))?;
            if let Some((function, caller)) = frame(level, depth + 1).or_else(outer) {
                callers.add((function, caller.position, frames.is_inlined(&here)), sample);
            }
            let called = level.checked_sub(1).and_then(real);
            if let Some((function, _)) =
                depth.checked_sub(1).and_then(|it| frame(level, it)).or(called)
            {
                callees.add((function, here.position, depth > 0), sample);
            }
            if let Some((function, _)) = called {
                outlined.add(function, sample);
            }
            if depth > 0 {
                let inside = (0..depth).rev().filter_map(|depth| Some(frame(level, depth)?.0));
                inlined.add((inside.collect(), frames.chain(stack[level])[0].position), sample);
            }
        });
        let code = |((functions, at), cost): ((_, Option<Position>), _)| InlinedCode {
            functions,
            at: at.map(|at| frames.source_line(at)),
            cost,
        };
        Ok(Calls {
            callers: callers.ranked(frames),
            callees: callees.ranked(frames),
            outlined_callees: outlined.ranked(),
            inlined: inlined.ranked().into_iter().map(code).collect(),
        })
    }

    /// The costliest instructions of a line or function, at most `limit` of them.
    pub fn hot_instructions(
        &self,
        selection: &Selection,
        focus: &Focus,
        limit: usize,
    ) -> Result<Vec<HotInstruction>> {
        let focused = self.focused(selection, focus)?;
        let mut locations = Sums::default();
        focused.each_hit(|sample, stack, level, _| locations.add(stack[level], sample));

        // A call's own samples lie on its first byte and those of its callee on its last.
        let mut instructions = FxIndexMap::<_, HotInstruction>::default();
        let mut decoded = FxHashMap::default();
        let mut add = |location: Id<Location>, cost: Cost| {
            let Location { module, offset } = focused.loaded.profile.locations[location];
            let code = focused.loaded.code(module)?;
            let inside = code.address_of(offset)?;
            let symbol = code.symbol_at(inside)?;
            let mut disassembler = code.disassembler(Syntax::default())?;
            let body = (decoded.entry((module, symbol.start)))
                .or_insert_with(|| code.body(symbol, &mut *disassembler).unwrap_or_default());
            let address = body.instructions()[body.index_containing(inside)?].address;
            let instruction = HotInstruction {
                symbol: demangle(symbol.name),
                start: symbol.start,
                address,
                text: disassembler.text(code.bytes_from(address)?, address, &|it| label(code, it)),
                cost: Cost::ZERO,
            };
            instructions.entry((module, address)).or_insert(instruction).cost += cost;
            Some(())
        };
        for (location, cost) in locations.ranked().into_iter().take(limit.saturating_mul(8)) {
            add(location, cost);
        }
        let mut instructions: Vec<_> = instructions.into_values().collect();
        instructions.sort_by_key(|instruction| Reverse(instruction.cost));
        instructions.truncate(limit);
        Ok(instructions)
    }

    fn focused(&self, selection: &Selection, focus: &Focus) -> Result<Focused<'_>> {
        let view = selection.view(self);
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let functions = &grouping(self, view.source(self))?.keys;
        let file = match focus {
            Focus::Line(line) => frames.files.iter().position(|file| file.path == line.path),
            Focus::Function(_) => None,
        };
        let depths = frames.chains().enumerate().map(|(index, chain)| {
            let is_meant = |&depth: &usize| match focus {
                Focus::Line(wanted) => (chain[depth].position)
                    .is_some_and(|it| it.line == wanted.line && Some(it.file.index()) == file),
                Focus::Function(wanted) => {
                    functions.of(Id::new(index))[depth] == Some(Id::new(*wanted))
                }
            };
            (0..chain.len()).filter(is_meant).collect()
        });
        Ok(Focused {
            loaded: loaded(self, view.source(self))?,
            entries: &selected(self, view)?.entries,
            depths: depths.collect(),
            frames,
            functions,
        })
    }
}

/// A number that tells samples apart, and their cost.
type Sample = (usize, Cost);

impl Focused<'_> {
    /// Visits each frame in focus: the sample, its stack from the leaf, the frame's place in that
    /// stack, and its depth among the frames there.
    fn each_hit(&self, mut visit: impl FnMut(Sample, &[Id<Location>], usize, usize)) {
        let mut stack = Vec::new();
        for (number, &(entry, cost)) in self.entries.iter().enumerate() {
            stack.clear();
            stack.extend(self.loaded.profile.stack_of(&entry));
            for (level, location) in stack.iter().enumerate() {
                for &depth in &self.depths[location.index()] {
                    visit((number, cost), &stack, level, depth);
                }
            }
        }
    }
}

/// Costs by key, with the last sample that each has counted.
struct Sums<K>(FxIndexMap<K, Sample>);

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Sums(FxIndexMap::default())
    }
}

impl<K: Hash + Eq> Sums<K> {
    fn add(&mut self, key: K, (number, cost): Sample) {
        let (last, sum) = self.0.entry(key).or_insert((usize::MAX, Cost::ZERO));
        if std::mem::replace(last, number) != number {
            *sum += cost;
        }
    }

    fn ranked(self) -> Vec<(K, Cost)> {
        let mut ranked: Vec<_> = self.0.into_iter().map(|(key, (_, sum))| (key, sum)).collect();
        ranked.sort_by_key(|&(_, cost)| Reverse(cost));
        ranked
    }
}

/// A recursive sample may pass several sites, so an edge's cost is not the sum of theirs.
#[derive(Default)]
struct Edges {
    functions: Sums<usize>,
    sites: Sums<(usize, Option<Position>, bool)>,
}

impl Edges {
    fn add(&mut self, site: (usize, Option<Position>, bool), sample: Sample) {
        self.functions.add(site.0, sample);
        self.sites.add(site, sample);
    }

    fn ranked(self, frames: &Frames) -> Vec<Edge> {
        let mut sites = FxHashMap::<_, Vec<_>>::default();
        for ((function, at, is_inlined), cost) in self.sites.ranked() {
            let at = at.map(|at| frames.source_line(at));
            sites.entry(function).or_default().push(CallSite { at, is_inlined, cost });
        }
        let edge = |(function, cost)| Edge {
            function,
            cost,
            sites: sites.remove(&function).unwrap_or_default(),
        };
        self.functions.ranked().into_iter().map(edge).collect()
    }
}
