//! Stacks merged by the names of their frames: the shape of a flame graph and of folded stacks.

use std::path::Path;
use std::sync::Arc;

use heatline_base::{Cost, FxHashMap, Id, Interner};

use super::places::shown;
use crate::compare::{Pair, Side};
use crate::frames::{Detail, Frame, Position};
use crate::names::without_clone_suffix;
use crate::tally::Keys;
use crate::tree::{ROOT, Tree};
use crate::{Baseline, Change, Columns, Contrast, Costs, Database, Overview, Result, Selection};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlameRequest {
    pub inline: bool,
    /// A frame for each source line, rather than for each function.
    pub by_line: bool,
    /// Start at the sampled code, rather than at the thread.
    pub from_leaves: bool,
    pub baseline: Option<Baseline>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FlameGraph {
    pub overview: Overview,
    pub contrast: Option<Contrast>,
    pub frames: Vec<FlameFrame>,
    /// Each node is followed by its children, in order of name.
    pub nodes: Vec<FlameNode>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlameFrame {
    /// A thread's name, a function's, or `[binary]` for code that has none.
    pub name: Arc<str>,
    pub in_kernel: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FlameNode {
    pub depth: usize,
    /// An index into [`FlameGraph::frames`].
    pub frame: usize,
    pub costs: Costs,
    /// Its costs in the baseline, and the change of its total.
    pub baseline: Option<(Costs, Change)>,
    /// The line that its costliest stack passes through.
    pub source: Option<(Arc<Path>, u32)>,
}

impl Database {
    pub fn flame_graph(&self, selection: &Selection, request: &FlameRequest) -> Result<FlameGraph> {
        let needs_lines = request.inline || request.by_line;
        let detail = if needs_lines { Detail::Lines } else { Detail::Symbols };
        let pair = request
            .baseline
            .as_ref()
            .map(|it| Pair::new(self, selection, it, detail))
            .transpose()?;
        let side = Side::new(self, selection.view(self), detail)?;
        let mut builder = Builder { request, frames: Interner::default(), tree: Tree::default() };
        builder.add(&side, AFTER);
        pair.iter().for_each(|pair| builder.add(&pair.before, BEFORE));

        let Builder { frames, mut tree, .. } = builder;
        for index in (0..tree.nodes.len()).rev() {
            for side in [BEFORE, AFTER] {
                let node = &tree.nodes[index];
                let below: Cost =
                    node.children.iter().map(|&it| tree.nodes[it].value.costs[side].total).sum();
                let costs = &mut tree.nodes[index].value.costs[side];
                costs.total = costs.own + below;
            }
        }
        let by_name = |node: usize| tree.nodes[node].key.map(|key| &frames[key]);
        let nodes = tree.depth_first(|children| children.sort_unstable_by_key(|&it| by_name(it)));
        let nodes = nodes.map(|(depth, frame, &Tally { costs: [before, after], position, .. })| {
            FlameNode {
                depth,
                frame: frame.index(),
                costs: after,
                baseline: pair
                    .as_ref()
                    .map(|pair| (before, pair.scale.change(before.total, after.total))),
                source: position.map(|it| (side.frames.file(it.file).path.clone(), it.line)),
            }
        });
        Ok(FlameGraph {
            nodes: nodes.collect(),
            overview: pair.as_ref().map_or_else(|| side.overview.clone(), Pair::overview),
            contrast: pair.as_ref().map(Pair::contrast),
            frames: frames.values().cloned().collect(),
        })
    }
}

const BEFORE: usize = 0;
const AFTER: usize = 1;

#[derive(Clone, Copy, Default)]
struct Tally {
    costs: [Costs; 2],
    position: Option<Position>,
    /// The cost of the stack that gave the position.
    heaviest: Cost,
}

type Step = (Id<FlameFrame>, Option<Position>);

struct Builder<'a> {
    request: &'a FlameRequest,
    frames: Interner<FlameFrame>,
    tree: Tree<FlameFrame, Tally>,
}

impl Builder<'_> {
    fn add(&mut self, side: &Side<'_>, index: usize) {
        let profile = &side.loaded.profile;
        let keys = self.keys(side);
        let mut thread =
            |comm: &str| self.frames.intern(FlameFrame { name: comm.into(), in_kernel: false });
        let threads: Vec<_> = profile.threads.values().map(|it| thread(&it.comm)).collect();
        let steps = |location| keys.of(location).iter().flatten().map(|&key| keys.distinct[key]);
        let tree = &mut self.tree;
        let mut descend = |mut node: usize, steps: &mut dyn Iterator<Item = Step>, cost: Cost| {
            for (frame, position) in steps {
                node = tree.child(node, frame);
                let tally = &mut tree.nodes[node].value;
                if index == AFTER && position.is_some() && cost > tally.heaviest {
                    (tally.position, tally.heaviest) = (position, cost);
                }
            }
            node
        };

        let mut ends = Vec::with_capacity(side.selected.entries.len());
        let mut roots = FxHashMap::default();
        for same_stack in side.selected.entries.chunk_by(|a, b| a.0.stack == b.0.stack) {
            let callers = &profile.stacks[same_stack[0].0.stack].callers;
            let callers = || callers.iter().flat_map(|&caller| steps(caller));
            let sum = same_stack.iter().map(|&(_, cost)| cost).sum();
            roots.clear();
            for &(entry, cost) in same_stack {
                let thread = (threads[entry.thread.index()], None);
                let end = if self.request.from_leaves {
                    descend(ROOT, &mut steps(entry.leaf).chain(callers()).chain([thread]), cost)
                } else {
                    let walk = || descend(ROOT, &mut callers().chain([thread]).rev(), sum);
                    let caller = *roots.entry(thread.0).or_insert_with(walk);
                    descend(caller, &mut steps(entry.leaf).rev(), cost)
                };
                ends.push((end, cost));
            }
        }
        ends.into_iter().for_each(|(end, cost)| tree.nodes[end].value.costs[index].own += cost);
    }

    fn keys(&mut self, side: &Side<'_>) -> Keys<Step> {
        let (frames, request) = (side.frames, self.request);
        let columns = Columns { inline: request.inline, ..Columns::default() };
        frames.prepare_names();
        let mut known = FxHashMap::default();
        let mut step = |frame: Frame| {
            let line = frame.position.filter(|_| request.by_line);
            let id = *known.entry((frame.function, line)).or_insert_with(|| {
                let module = &side.loaded.profile.modules[frames.functions[frame.function].module];
                let mut name = match frames.name(frame.function) {
                    Some(name) if request.baseline.is_some() => without_clone_suffix(name).into(),
                    Some(name) => name.clone(),
                    None if module.name().starts_with('[') => module.name().into(),
                    None => format!("[{}]", module.name()).into(),
                };
                if let Some(Position { file, line }) = line {
                    let file = frames.file(file).path.file_name().unwrap_or_default().display();
                    name = format!("{name} {file}:{line}").into();
                }
                self.frames.intern(FlameFrame { name, in_kernel: module.in_kernel() })
            });
            Some((id, frame.position))
        };
        Keys::new(
            frames.chains().map(|chain| shown(chain, columns).map(&mut step).collect::<Vec<_>>()),
        )
    }
}
