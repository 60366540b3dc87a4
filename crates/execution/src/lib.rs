//! The instructions that a program ran, as one stream, whichever way they were traced.
//!
//! ```text
//! Intel PT ───────┐
//! branch records ─┼─▶ Event ─▶ a listing, a CallStack, or Counts for a profile
//! stepping ───────┘
//! ```
//!
//! Events are pushed to an [`Observer`] and never kept, so memory goes by the amount of distinct
//! code rather than by the length of the trace. This crate opens no file: code comes through
//! [`Load`].

mod blocks;
mod branches;
mod call_stack;
mod counts;
mod mapped;
mod pt;
mod stepped;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use heatline_base::{Id, Interner, RuntimeAddress};
use heatline_profile::{Module, Thread};

pub use blocks::{Block, Load, MachineCode};
pub use branches::play_branches;
pub use call_stack::{CallStack, Transfer};
pub use counts::{Counts, EVENT_NAME};
pub use pt::{HardwareTrace, PtTrace};
pub use stepped::Replay;

/// Breaking ends the stream.
pub type Observer<'a> = &'a mut dyn FnMut(&Moment, Event<'_>) -> ControlFlow<()>;

/// Who ran an instruction, where and when.
#[derive(Clone, Debug)]
pub struct Moment {
    pub thread: Arc<Thread>,
    /// The same for equal threads throughout one stream.
    pub thread_id: Id<Arc<Thread>>,
    pub cpu: Option<u32>,
    /// Nanoseconds on the recording's clock.
    pub time: Option<u64>,
}

impl Moment {
    fn unknown(threads: &mut Interner<Arc<Thread>>) -> Moment {
        let thread = Arc::new(Thread::new(-1, -1, ":-1".to_owned()));
        Moment { thread_id: threads.intern(thread.clone()), thread, cpu: None, time: None }
    }

    fn switch_to(&mut self, thread: Arc<Thread>, threads: &mut Interner<Arc<Thread>>) {
        self.thread_id = threads.intern(thread.clone());
        self.thread = thread;
    }
}

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// These instructions of a block ran, at least one.
    Run {
        block: &'a Block,
        range: Range<usize>,
        note: Option<Note>,
    },
    /// Something else runs before the instruction at this address does.
    Interrupt(RuntimeAddress),
    /// The thread leaves the code that the user chose to trace.
    Untraced,
    /// The thread starts a new program.
    Exec,
    /// What follows led up to a sample at this address, and does not continue what came before.
    Sample(RuntimeAddress),
    Gap(&'a Gap),
}

/// What branch records add to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    /// Unless so, records are missing, and the run is only what would follow without them.
    pub is_confirmed: bool,
    /// That of its last instruction.
    pub branch: Option<Taken>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taken {
    pub mispredicted: Option<bool>,
    /// Since the branch before, and the number of instructions in them.
    pub cycles: Option<u16>,
    pub instructions: Option<u32>,
}

/// A stretch of unknown instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub address: Option<RuntimeAddress>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Cause {
    /// The module's code is not at hand, for the reason given.
    #[error("{1}")]
    NoCode(Arc<Module>, Arc<str>),
    #[error("the recording maps no file at this address")]
    Unmapped,
    #[error("{} has no instruction at this address", .0.path)]
    NoInstruction(Arc<Module>),
    #[error(transparent)]
    Trace(heatline_intel_pt::Fault),
    #[error("trace data was lost while recording; give perf record a larger buffer (-m ,SIZE)")]
    Lost,
    #[error("the branch records do not fit the code between them")]
    BranchMismatch,
    #[error("branch records are missing, so the instructions marked unconfirmed may not have run")]
    LostBranches,
    #[error("the branch records cross between the kernel and the program")]
    Privilege,
    #[error("the branch records end before the sample")]
    ShortOfSample,
    #[error(transparent)]
    Saved(heatline_stepper::ReadError),
}

impl Event<'_> {
    /// Whether it is a gap that may hide other threads and later times than its moment's.
    #[inline]
    pub fn is_loss(&self) -> bool {
        matches!(self, Event::Gap(Gap { cause: Cause::Lost | Cause::Saved(_), .. }))
    }
}
