//! The traced code, as the decoder of one segment sees it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use heatline_base::{FxHashMap, Interner, RuntimeAddress};
use heatline_disasm::Flow;
use heatline_intel_pt::{self as pt, Exit};
use heatline_profile::perf::Context;
use heatline_profile::{Module, Thread};

use super::PtTrace;
use super::merge::Message;
use super::rings::Ring;
use crate::mapped::Mapped;
use crate::{Block, Cause};

/// After everything that the recording holds.
const END: u64 = u64::MAX - 1;

/// What all segments share.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    pub(super) trace: &'a PtTrace,
    pub(super) mapped: &'a Mapped<'a>,
}

pub(super) struct Program<'a> {
    shared: Shared<'a>,
    ring: &'a Ring,
    to_merger: Sender<Message<'a>>,
    current: Option<Running>,
    contexts: Interner<Context>,
    /// By context and address, so that the shared blocks are locked only once for each.
    known: FxHashMap<(u32, u64), Result<pt::Block, Arc<Cause>>>,
    context: u32,
}

struct Running {
    thread: Arc<Thread>,
    context: Context,
    /// The times for which both hold, or `None` if the time is not known.
    span: Option<Range<u64>>,
}

impl<'a> Program<'a> {
    pub(super) fn new(
        shared: Shared<'a>,
        ring: &'a Ring,
        to_merger: Sender<Message<'a>>,
    ) -> Program<'a> {
        let (contexts, known) = Default::default();
        Program { shared, ring, to_merger, current: None, contexts, known, context: 0 }
    }

    #[cold]
    fn find(&self, address: RuntimeAddress) -> Result<pt::Block, Cause> {
        let Shared { trace, mapped } = self.shared;
        let load = |module: &Arc<Module>| {
            let (reply, answer) = mpsc::channel();
            let _ = self.to_merger.send(Message::Need(module.clone(), reply));
            answer.recv().unwrap_or_else(|_| Err("the trace was closed".into()))
        };
        let Running { thread, context, .. } = self.current.as_ref().ok_or(Cause::Unmapped)?;
        let block = match mapped.block(*context, address, load) {
            Err(Cause::Unmapped) if trace.is_coarse => {
                mapped.block(mapped.timeline.thread(thread.pid, thread.tid, END).1, address, load)
            }
            found => found,
        };
        Ok(shape(&*block?))
    }
}

impl pt::Program for Program<'_> {
    type Thread = Arc<Thread>;
    type Missing = Arc<Cause>;

    fn resume(&mut self, tsc: Option<u64>) -> Option<Arc<Thread>> {
        let Shared { trace, mapped } = self.shared;
        let time = tsc.and_then(|tsc| trace.nanoseconds(tsc)).filter(|_| trace.is_timed);
        let holds = |it: &Running| {
            time.is_none_or(|time| it.span.as_ref().is_some_and(|it| it.contains(&time)))
        };
        if self.current.as_ref().is_some_and(holds) {
            return None;
        }
        let ((pid, tid), scheduled) = trace.schedule.thread(self.ring.cpu, self.ring.tid, time);
        let (thread, context, unchanged) = mapped.timeline.thread(pid, tid, time.unwrap_or(END));
        let span =
            time.map(|_| scheduled.start.max(unchanged.start)..scheduled.end.min(unchanged.end));
        self.context = self.contexts.intern(context).index() as u32;
        Some(
            self.current.insert(Running { thread: Arc::new(thread), context, span }).thread.clone(),
        )
    }

    #[inline(always)]
    fn block(&mut self, address: u64) -> Result<pt::Block, Arc<Cause>> {
        if let Some(known) = self.known.get(&(self.context, address)) {
            return known.clone();
        }
        let found = self.find(RuntimeAddress(address)).map_err(Arc::new);
        self.known.insert((self.context, address), found.clone());
        found
    }

    fn index_of(&mut self, block: &pt::Block, address: u64) -> Option<u8> {
        Some(self.shared.mapped.blocks.get(block.id).index_of(RuntimeAddress(address))? as u8)
    }
}

fn shape(block: &Block) -> pt::Block {
    let exit = match block.exit() {
        _ if block.ends_far => Exit::Indirect,
        Flow::Next => Exit::Next,
        Flow::Branch(target) => Exit::Branch(block.runtime(target).0),
        Flow::Jump(Some(target)) => Exit::Jump(block.runtime(target).0),
        Flow::Call(Some(target)) => Exit::Call(block.runtime(target).0),
        Flow::Call(None) => Exit::IndirectCall,
        Flow::Return => Exit::NearReturn,
        Flow::Jump(None) | Flow::SystemCall | Flow::Stop | Flow::Invalid => Exit::Indirect,
    };
    pt::Block {
        id: block.id.index() as u32,
        count: block.instructions.len() as u8,
        end: block.end().0,
        exit,
    }
}
