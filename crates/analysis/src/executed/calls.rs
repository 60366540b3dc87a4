//! Calls and returns in the order that they happened, inlined ones included.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use heatline_base::{FxIndexMap, Id, Interner, RuntimeAddress};
use heatline_execution::{Block, CallStack, Event, Moment};

use super::{InsnEvent, InsnWriter, TracedInstruction};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Callee {
    pub symbol: Option<Arc<str>>,
    pub dso: Arc<str>,
    pub inlined: bool,
    /// Where an inlined function is called, which tells its copies apart.
    pub site: Option<(Arc<Path>, u32)>,
    start: Option<RuntimeAddress>,
    is_wanted: bool,
    in_dsos: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Arc<Callee>,
    /// Among the calls that are shown.
    pub depth: usize,
    /// Whether the trace holds its first instruction, and its last.
    pub has_start: bool,
    pub has_end: bool,
    /// With those of its callees. Known when it is left, as is the duration.
    pub instructions: u64,
    pub start: Option<u64>,
    pub duration: Option<u64>,
}

struct Open {
    call: Call,
    id: Id<Arc<Callee>>,
    /// How many real calls lead to it.
    level: usize,
    count_before: u64,
    is_within_wanted: bool,
    is_shown: bool,
}

struct ThreadCalls {
    stack: CallStack,
    level: usize,
    open: Vec<Open>,
    /// Where the innermost real call is in `open`.
    real: usize,
    count: u64,
    last: Moment,
}

struct Shape {
    function: Id<Arc<Callee>>,
    /// The compiler moved this part of some function out of the way.
    is_cold: bool,
    /// By instruction, outermost first.
    inlined: Vec<Vec<Id<Arc<Callee>>>>,
}

#[derive(Default)]
pub(super) struct Calls {
    callees: Interner<Arc<Callee>>,
    shapes: Vec<Option<Shape>>,
    threads: FxIndexMap<i32, ThreadCalls>,
    has_shown: bool,
}

impl Calls {
    pub(super) fn describe(
        &mut self,
        block: &Block,
        instructions: &[TracedInstruction],
        in_dsos: bool,
        is_wanted: impl Fn(Option<&str>) -> bool,
    ) {
        let first = &instructions[0];
        let mut intern = |symbol: &Option<Arc<str>>, inlined, site| {
            self.callees.intern(Arc::new(Callee {
                symbol: symbol.clone(),
                dso: first.dso.clone(),
                inlined,
                site,
                start: block.function.as_ref().filter(|_| !inlined).map(|it| it.start),
                is_wanted: is_wanted(symbol.as_deref()),
                in_dsos,
            }))
        };
        let function = intern(&first.symbol, false, None);
        let chain = |instruction: &TracedInstruction| {
            let callee = |pair: &[super::TracedFrame]| {
                intern(
                    &pair[0].frame.symbol,
                    true,
                    pair[1].frame.file.clone().zip(pair[1].frame.line),
                )
            };
            instruction.frames.windows(2).rev().map(callee).collect()
        };
        let inlined = instructions.iter().map(chain).collect();
        let is_cold = first.symbol.as_ref().is_some_and(|name| name.contains(".cold"));
        self.shapes.resize_with(self.shapes.len().max(block.id.index() + 1), || None);
        self.shapes[block.id.index()] = Some(Shape { function, is_cold, inlined });
    }

    pub(super) fn run(
        &mut self,
        at: &Moment,
        block: &Block,
        range: Range<usize>,
        writer: &mut dyn InsnWriter,
    ) -> ControlFlow<()> {
        let Some(shape) = &self.shapes[block.id.index()] else { return ControlFlow::Continue(()) };
        let thread = self.threads.entry(at.thread.tid).or_insert_with(|| ThreadCalls::new(at));
        let transfer = thread.stack.run(block, &range);
        thread.level -= transfer.left;
        while thread.open.last().is_some_and(|it| it.level > thread.level) {
            thread.leave(at, true, writer)?;
        }
        thread.level += usize::from(transfer.caller.is_some());
        let current = thread.open.get(thread.real).filter(|it| it.level == thread.level);
        let is_other = |it: &Open| it.id != shape.function && !shape.is_cold;
        if transfer.is_new_root || current.is_none_or(is_other) {
            let is_tail_call = current.is_some() && thread.level > 0 && transfer.left == 0;
            // After a tail call, the callee takes its caller's place.
            while thread.open.last().is_some_and(|it| it.level == thread.level) {
                thread.leave(at, true, writer)?;
            }
            let callee = &self.callees[shape.function];
            let has_start = transfer.caller.is_some()
                || callee.start.map_or(is_tail_call, |it| it == block.ip(range.start));
            thread.real = thread.open.len();
            self.has_shown |= thread.enter(at, shape.function, callee, has_start, writer)?;
        }
        for chain in &shape.inlined[range] {
            let open = &thread.open[thread.real + 1..];
            let kept = open.iter().zip(chain).take_while(|(open, id)| open.id == **id).count();
            for _ in kept..open.len() {
                thread.leave(at, true, writer)?;
            }
            for &id in &chain[kept..] {
                self.has_shown |= thread.enter(at, id, &self.callees[id], true, writer)?;
            }
            thread.count += 1;
        }
        if thread.last.thread_id != at.thread_id {
            thread.last = at.clone();
        }
        (thread.last.cpu, thread.last.time) = (at.cpu, at.time);
        ControlFlow::Continue(())
    }

    pub(super) fn note(
        &mut self,
        at: &Moment,
        event: &Event<'_>,
        writer: &mut dyn InsnWriter,
    ) -> ControlFlow<()> {
        match (event, self.threads.get_mut(&at.thread.tid)) {
            (Event::Sample(_), _) => {
                self.threads.drain(..).try_for_each(|(_, mut it)| it.abandon(writer))?
            }
            (Event::Exec, Some(thread)) => {
                std::mem::replace(thread, ThreadCalls::new(at)).abandon(writer)?
            }
            (Event::Interrupt(resume), Some(thread)) => thread.stack.interrupt(*resume),
            (Event::Gap(_) | Event::Untraced, Some(thread)) => thread.stack.gap(),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Returns whether any call was shown.
    pub(super) fn finish(mut self, writer: &mut dyn InsnWriter) -> bool {
        let _ = self.threads.values_mut().try_for_each(|thread| thread.abandon(writer));
        self.has_shown
    }
}

impl ThreadCalls {
    fn new(at: &Moment) -> ThreadCalls {
        ThreadCalls {
            stack: CallStack::default(),
            level: 0,
            open: Vec::new(),
            real: 0,
            count: 0,
            last: at.clone(),
        }
    }

    /// Returns whether the call is shown.
    fn enter(
        &mut self,
        at: &Moment,
        id: Id<Arc<Callee>>,
        callee: &Arc<Callee>,
        has_start: bool,
        writer: &mut dyn InsnWriter,
    ) -> ControlFlow<(), bool> {
        let caller = self.open.last();
        let is_within_wanted = callee.is_wanted || caller.is_some_and(|it| it.is_within_wanted);
        let is_shown = is_within_wanted && callee.in_dsos;
        let call = Call {
            callee: callee.clone(),
            depth: caller.map_or(0, |it| it.call.depth + usize::from(it.is_shown)),
            has_start,
            has_end: false,
            instructions: 0,
            start: at.time,
            duration: None,
        };
        if is_shown {
            writer.write(at, InsnEvent::Enter(&call))?;
        }
        self.open.push(Open {
            call,
            id,
            level: self.level,
            count_before: self.count,
            is_within_wanted,
            is_shown,
        });
        ControlFlow::Continue(is_shown)
    }

    fn leave(
        &mut self,
        at: &Moment,
        has_end: bool,
        writer: &mut dyn InsnWriter,
    ) -> ControlFlow<()> {
        let Some(Open { call, count_before, is_shown, .. }) = self.open.pop() else {
            return ControlFlow::Continue(());
        };
        if !call.callee.inlined {
            self.real = self.open.iter().rposition(|it| !it.call.callee.inlined).unwrap_or(0);
        }
        let duration = at.time.zip(call.start).and_then(|(end, start)| end.checked_sub(start));
        let call = Call { has_end, instructions: self.count - count_before, duration, ..call };
        if is_shown { writer.write(at, InsnEvent::Leave(&call)) } else { ControlFlow::Continue(()) }
    }

    fn abandon(&mut self, writer: &mut dyn InsnWriter) -> ControlFlow<()> {
        let at = self.last.clone();
        (0..self.open.len()).try_for_each(|_| self.leave(&at, false, writer))
    }
}
