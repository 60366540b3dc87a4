//! A function's basic blocks, in the order in which to visit them.

use std::ops::Range;

use heatline_base::FileAddress;
use heatline_disasm::lift::{Lifted, Op, Space, Sum};
use heatline_disasm::{Flow, Instruction};

use crate::jump_tables::JumpTables;
use crate::{Function, Program};

/// Bounds the edges that stand in for jumps whose targets are not known.
const MOST_GUESSED_EDGES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Block {
    pub(crate) steps: Range<usize>,
    pub(crate) successors: Vec<usize>,
    /// Each with whether the edge closes a loop. Those that do come last.
    pub(crate) predecessors: Vec<(bool, usize)>,
    /// It is the entry, or nothing known leads to it.
    pub(crate) is_root: bool,
}

pub(crate) struct FlowGraph {
    pub(crate) blocks: Vec<Block>,
    /// Reverse postorder from the entry, then from each other root. Padding is left out.
    pub(crate) order: Vec<usize>,
    pub(crate) table_readers: Vec<usize>,
}

impl FlowGraph {
    pub(crate) fn new(
        lifted: &Lifted,
        function: &Function<'_>,
        program: &dyn Program,
    ) -> FlowGraph {
        let (steps, tables) = (&lifted.steps, JumpTables::find(lifted, program));
        // What follows a call in another frame is not where it returns to.
        let leaves_frame = |call: &Instruction| {
            let frame = |code: FileAddress| function.frame.address_at(code.0);
            matches!(call.flow, Flow::Call(_))
                && frame(call.address).zip(frame(call.end())).is_some_and(|(at, after)| at != after)
        };
        let runs_on = |step: usize| {
            let instruction = &steps[step].instruction;
            instruction.flow.falls_through()
                && steps
                    .get(step + 1)
                    .is_some_and(|next| next.instruction.address == instruction.end())
                && !leaves_frame(instruction)
                && call_target(lifted, step).is_none_or(|target| program.returns(target))
        };
        let runs_on: Vec<bool> = (0..steps.len()).map(runs_on).collect();
        let branch = |step: usize| match steps[step].instruction.flow {
            Flow::Branch(target) | Flow::Jump(Some(target)) => lifted.step_at(target),
            _ => None,
        };
        let entry = lifted.step_at(function.entry).unwrap_or(0);
        let mut starts = vec![0, entry, steps.len()];
        starts.extend(tables.targets.values().flatten());
        for (step, &runs_on) in runs_on.iter().enumerate() {
            let target = branch(step);
            starts.extend(target);
            starts.extend((!runs_on || target.is_some()).then_some(step + 1));
        }
        starts.sort_unstable();
        starts.dedup();

        let block_at = |step: usize| starts.partition_point(|&start| start < step);
        let block = |bounds: &[usize]| {
            let last = bounds[1] - 1;
            let cases = tables.targets.get(&last).into_iter().flatten().copied();
            let successors = cases.chain(branch(last)).chain(runs_on[last].then_some(last + 1));
            let successors = successors.map(block_at).collect();
            Block { steps: bounds[0]..bounds[1], successors, ..Block::default() }
        };
        let blocks = starts.windows(2).map(block).collect();
        let mut graph = FlowGraph { blocks, order: Vec::new(), table_readers: tables.readers };
        if !steps.is_empty() {
            graph.arrange(lifted, block_at(entry));
        }
        graph
    }

    /// Whether the step before, or the caller, is all that leads to this one.
    pub(crate) fn is_only_run_into(&self, step: usize) -> bool {
        let Ok(block) = self.blocks.binary_search_by_key(&step, |block| block.steps.start) else {
            return true;
        };
        match self.blocks[block].predecessors[..] {
            [] => self.order.first() == Some(&block),
            [(_, from)] => from + 1 == block && !self.blocks[block].is_root,
            _ => false,
        }
    }

    fn arrange(&mut self, lifted: &Lifted, entry: usize) {
        let is_code = |block: &Block| {
            lifted.steps[block.steps.clone()].iter().any(|step| !step.instruction.is_nop)
        };
        let mut is_reached = vec![false; self.blocks.len()];
        is_reached[entry] = true;
        for block in self.blocks.iter().filter(|block| is_code(block)) {
            block.successors.iter().for_each(|&next| is_reached[next] = true);
        }
        let code = || (0..self.blocks.len()).filter(|&block| is_code(&self.blocks[block]));
        let (orphans, rest): (Vec<_>, Vec<_>) = code().partition(|&block| !is_reached[block]);

        // A jump that goes nobody knows where may go to any block that nothing else leads to.
        let is_wild = |block: &&mut Block| {
            let last = block.steps.end - 1;
            lifted.steps[last].instruction.flow == Flow::Jump(None)
                && block.successors.is_empty()
                && fixed_word(lifted, last).is_none()
        };
        let wild = self.blocks.iter_mut().filter(is_wild);
        for block in wild.take(MOST_GUESSED_EDGES / orphans.len().max(1)) {
            block.successors.clone_from(&orphans);
        }

        let mut visits = vec![Visit::New; self.blocks.len()];
        for root in [entry].into_iter().chain(orphans).chain(rest) {
            if visits[root] == Visit::New {
                self.search(root, &mut visits);
            }
        }
        for block in &mut self.blocks {
            block.predecessors.sort_unstable();
            block.predecessors.dedup();
        }
    }

    fn search(&mut self, root: usize, visits: &mut [Visit]) {
        let (first, mut path) = (self.order.len(), vec![(root, 0)]);
        self.blocks[root].is_root = true;
        while let Some((block, edge)) = path.pop() {
            let Some(&next) = self.blocks[block].successors.get(edge) else {
                visits[block] = Visit::Done;
                self.order.push(block);
                continue;
            };
            visits[block] = Visit::Open;
            path.push((block, edge + 1));
            self.blocks[next].predecessors.push((visits[next] == Visit::Open, block));
            if visits[next] == Visit::New {
                path.push((next, 0));
            }
        }
        self.order[first..].reverse();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    New,
    Open,
    Done,
}

fn fixed(sum: Sum) -> Option<u64> {
    let is_fixed = sum.space == Some(Space::Static) && sum.base.is_none() && sum.index.is_none();
    is_fixed.then_some(sum.constant.cast_unsigned())
}

/// The word through which a step jumps or calls, if its address is constant.
fn fixed_word(lifted: &Lifted, step: usize) -> Option<u64> {
    fixed(lifted.steps[step].memory?.address)
}

fn call_target(lifted: &Lifted, step: usize) -> Option<u64> {
    let &Op::Call(target) = lifted.ops_of(step).last()? else { return None };
    fixed(target).or_else(|| fixed_word(lifted, step))
}
