//! The fixpoint over one function.

use std::rc::Rc;

use heatline_base::FxHashMap;
use heatline_disasm::lift::{Lifted, Register};
use heatline_type_graph::{Global, Language, TypeId};

use crate::calls::{Contract, spared_registers};
use crate::fill::Fills;
use crate::flow_graph::FlowGraph;
use crate::frame::Frame;
use crate::indexed::Indexed;
use crate::resolve::Content;
use crate::seeds::Seeds;
use crate::shapes::Shapes;
use crate::state::State;
use crate::value::{Origin, Value};
use crate::{Access, Function, Program, Space, Target, Unknown};

/// A function that has not settled after this many passes, or has more instructions, gets no types.
const MOST_SWEEPS: usize = 64;
const MOST_STEPS: usize = 1 << 18;

pub(crate) struct Solver<'a, 't> {
    pub(crate) shapes: &'a mut Shapes<'t>,
    pub(crate) program: &'a dyn Program,
    pub(crate) function: &'a Function<'a>,
    pub(crate) lifted: &'a Lifted,
    pub(crate) graph: Rc<FlowGraph>,
    pub(crate) frame: Frame<'a>,
    pub(crate) indexed: Indexed,
    pub(crate) fills: Fills,
    pub(crate) globals: FxHashMap<(Space, i64), Option<Global>>,
    /// By the step that calls, and the type or the address of its target.
    pub(crate) contracts: FxHashMap<(usize, Option<TypeId>, Option<u64>), Rc<Contract>>,
    pub(crate) spared: FxHashMap<u64, u64>,
    /// Where it is at work.
    pub(crate) block: usize,
    pub(crate) step: usize,
    pub(crate) op: usize,
    pub(crate) seeds: Seeds,
}

/// The states at the start of each loop, and at the end of each block.
struct Solution {
    before: Vec<Option<State>>,
    after: Vec<Option<State>>,
}

impl<'a, 't> Solver<'a, 't> {
    pub(crate) fn new(
        shapes: &'a mut Shapes<'t>,
        program: &'a dyn Program,
        function: &'a Function<'a>,
        lifted: &'a Lifted,
    ) -> Self {
        let graph = Rc::new(FlowGraph::new(lifted, function, program));
        let seeds = Seeds::new(shapes, &function.variables, lifted, &graph);
        let frame = Frame::new(shapes, &function.variables, lifted.convention);
        let indexed = Indexed::new(shapes, &function.variables, lifted);
        let (fills, globals, contracts, block, step, op) = Default::default();
        Solver {
            shapes,
            program,
            function,
            lifted,
            graph,
            frame,
            indexed,
            fills,
            globals,
            contracts,
            // Go returns values in any number of registers.
            spared: if program.language() == Language::Go {
                FxHashMap::default()
            } else {
                spared_registers(lifted)
            },
            block,
            step,
            op,
            seeds,
        }
    }

    pub(crate) fn code(&self, step: usize) -> u64 {
        self.lifted.steps[step].instruction.address.0
    }

    pub(crate) fn run(mut self) -> Vec<Access> {
        let Some(mut accesses) = self.pass(true) else { return self.abstain(Unknown::TooComplex) };
        let is_unknown = |access: &Access| matches!(access.target, Target::Unknown(_));
        if accesses.iter().any(is_unknown)
            && self.fills.adopt(self.shapes)
            && let Some(refilled) = self.pass(false)
        {
            // What was known without the fill rests on better evidence.
            for (access, refilled) in accesses.iter_mut().zip(refilled) {
                if is_unknown(access) {
                    *access = refilled;
                }
            }
        }
        accesses
    }

    fn pass(&mut self, gathers: bool) -> Option<Vec<Access>> {
        let graph = self.graph.clone();
        self.fills.is_gathering = false;
        let solution = self.solve()?;
        self.fills.is_gathering = gathers;
        let mut accesses = Vec::new();
        for &block in &graph.order {
            if let Some(mut state) = self.entry_state(block, &solution) {
                self.run_block(block, &mut state, Some(&mut accesses));
            }
        }
        accesses.sort_unstable_by_key(|access| access.address);
        Some(accesses)
    }

    fn solve(&mut self) -> Option<Solution> {
        if self.lifted.steps.len() > MOST_STEPS {
            return None;
        }
        let graph = self.graph.clone();
        let count = graph.blocks.len();
        let mut solution = Solution { before: vec![None; count], after: vec![None; count] };
        let mut is_pending = vec![false; count];
        graph.order.iter().for_each(|&block| is_pending[block] = true);
        for _ in 0..MOST_SWEEPS {
            for &block in &graph.order {
                if !std::mem::take(&mut is_pending[block]) {
                    continue;
                }
                let Some(mut state) = self.entry_state(block, &solution) else { continue };
                if graph.blocks[block]
                    .predecessors
                    .last()
                    .is_some_and(|&(closes_loop, _)| closes_loop)
                {
                    if solution.before[block].as_ref() == Some(&state) {
                        continue;
                    }
                    solution.before[block] = Some(state.clone());
                }
                self.run_block(block, &mut state, None);
                if solution.after[block].as_ref() != Some(&state) {
                    solution.after[block] = Some(state);
                    graph.blocks[block].successors.iter().for_each(|&next| is_pending[next] = true);
                }
            }
            if !is_pending.contains(&true) {
                return Some(solution);
            }
        }
        None
    }

    fn entry_state(&mut self, block: usize, solution: &Solution) -> Option<State> {
        let graph = self.graph.clone();
        let predecessors = &graph.blocks[block].predecessors;
        let mut state = graph.blocks[block].is_root.then(|| self.root_state(block));
        // A declaration can replace what has flowed, so values do not only rise. Keeping what a
        // loop's head has known before makes the passes end all the same.
        let earlier = solution.before[block].as_ref().map(|it| (true, it));
        let arriving = predecessors
            .iter()
            .filter_map(|&(closes_loop, from)| Some((closes_loop, solution.after[from].as_ref()?)));
        for (closes_loop, theirs) in arriving.chain(earlier) {
            match &mut state {
                Some(ours) => self.join_states(block, ours, theirs, closes_loop),
                None => state = Some(theirs.clone()),
            }
        }
        state
    }

    fn root_state(&mut self, block: usize) -> State {
        let convention = self.lifted.convention;
        let is_orphan = block != self.graph.order[0];
        let value = |register| match Origin::Entry(register) {
            _ if is_orphan => Value::Nothing,
            _ if register == convention.stack_pointer => {
                Value::address(Space::Frame, convention.entry_offset())
            }
            origin => self.made(Content::UNKNOWN, origin),
        };
        let registers = (0..convention.names.len() as Register).map(value).collect();
        State { registers, slots: Rc::default(), is_orphan }
    }

    fn run_block(
        &mut self,
        block: usize,
        state: &mut State,
        mut accesses: Option<&mut Vec<Access>>,
    ) {
        let (lifted, steps) = (self.lifted, self.graph.blocks[block].steps.clone());
        self.block = block;
        self.set_frame_register(state, self.code(steps.start));
        let mut position = self.seeds.position(steps.start);
        for step in steps {
            (self.step, self.op) = (step, lifted.steps[step].ops.start);
            while let Some(seed) = self.seeds.take(&mut position, step) {
                self.sow(state, seed);
            }
            let narrowed = self.choose_view(state, step);
            if let (Some(accesses), Some(memory)) = (&mut accesses, lifted.steps[step].memory) {
                accesses.push(self.describe(state, step, memory));
            }
            for op in lifted.steps[step].ops.clone() {
                self.op = op;
                self.apply(state, block, step, lifted.ops[op]);
            }
            narrowed.inspect(|it| it.undo(state, lifted.ops_of(step)));
        }
    }

    /// The call-frame information gives the frame address even where no path is known.
    fn set_frame_register(&self, state: &mut State, code: u64) {
        if let Some((register, offset)) = self.function.frame.address_at(code)
            && let Some(value) = state.registers.get_mut(usize::from(register))
        {
            *value = Value::address(Space::Frame, offset.wrapping_neg());
        }
    }
}
