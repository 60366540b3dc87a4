//! A thread's calls in progress, followed from the instructions that it runs.

use std::ops::Range;

use heatline_base::{Id, RuntimeAddress};
use heatline_disasm::Flow;

use crate::Block;

/// A stack of the usual 8 MB holds no more calls. Deeper ones are not followed.
const DEPTH_LIMIT: usize = 1 << 19;
/// How many calls a return or a `longjmp` may skip and still be recognized.
const SEARCH_LIMIT: usize = 256;

/// How the stack changed on the way to an instruction: first frames went, then one may have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    pub left: usize,
    /// The instruction that called or was interrupted, as a block and an index in it.
    pub caller: Option<(Id<Block>, usize)>,
    /// The outermost call that was known has ended too, and nothing is known of this one's callers.
    pub is_new_root: bool,
}

/// The last instruction that ran.
#[derive(Clone, Debug)]
struct Last {
    at: (Id<Block>, usize),
    ip: RuntimeAddress,
    end: RuntimeAddress,
    flow: Flow,
    switches_stack: bool,
    function: Option<RuntimeAddress>,
}

/// The instruction that runs next.
#[derive(Clone, Copy)]
struct Arrival {
    ip: RuntimeAddress,
    function: Option<RuntimeAddress>,
}

impl Arrival {
    fn is_entry(self) -> bool {
        self.function == Some(self.ip)
    }

    fn stays_in(self, from: &Last) -> bool {
        self.function == from.function && !self.is_entry()
    }
}

#[derive(Clone, Debug)]
struct Frame {
    caller: Last,
    /// For a signal or an interrupt, where the caller will go on.
    resume: Option<RuntimeAddress>,
    /// The call went to the middle of its own function.
    is_inner: bool,
}

impl Frame {
    /// An interrupted system call is taken up at its start or at its end.
    fn resumes_at(&self, ip: RuntimeAddress) -> bool {
        let is_call =
            self.caller.flow == Flow::SystemCall && [self.caller.ip, self.caller.end].contains(&ip);
        self.resume.is_some_and(|resume| resume == ip || is_call)
    }
}

#[derive(Clone, Debug, Default)]
pub struct CallStack {
    frames: Vec<Frame>,
    last: Option<Last>,
    interrupted_at: Option<RuntimeAddress>,
    is_after_gap: bool,
}

impl CallStack {
    pub fn interrupt(&mut self, resume: RuntimeAddress) {
        self.interrupted_at.get_or_insert(resume);
    }

    /// Some instructions are unknown, so the next may be anywhere on the stack or beyond it.
    pub fn gap(&mut self) {
        self.is_after_gap = true;
    }

    #[inline]
    pub fn run(&mut self, block: &Block, range: &Range<usize>) -> Transfer {
        let index = range.end - 1;
        let (instruction, ip) = (&block.instructions[index], block.ip(index));
        let function = block.function.as_ref().map(|it| it.start);
        let flow = match instruction.flow {
            // A call to the next instruction only reads the program counter.
            Flow::Call(Some(target)) if target == instruction.end() => Flow::Next,
            Flow::Return if block.ends_far => Flow::SystemCall,
            flow => flow,
        };
        let end = ip + instruction.length.into();
        let (at, switches_stack) = ((block.id, index), block.ends_on_other_stack);
        let before = self.last.replace(Last { at, ip, end, flow, switches_stack, function });
        let is_plain = self.interrupted_at.is_none() && !self.is_after_gap;
        match before {
            Some(Last { flow: Flow::Next | Flow::Branch(_) | Flow::Jump(Some(_)), .. })
                if is_plain =>
            {
                Transfer::default()
            }
            Some(before) => self.arrive(before, Arrival { ip: block.ip(range.start), function }),
            None => {
                (self.interrupted_at, self.is_after_gap) = (None, false);
                Transfer::default()
            }
        }
    }

    fn arrive(&mut self, from: Last, to: Arrival) -> Transfer {
        let interrupted_at = self.interrupted_at.take().filter(|&resume| resume != to.ip);
        match from.flow {
            _ if std::mem::take(&mut self.is_after_gap) => self.arrive_after_gap(from, to),
            Flow::SystemCall => self.arrive_from_kernel(from, to, interrupted_at),
            _ if interrupted_at.is_some() => self.push(from, to, interrupted_at),
            Flow::Call(_) => self.push(from, to, None),
            Flow::Return => self.arrive_by_return(&from, to),
            Flow::Jump(None) if !to.stays_in(&from) => match self.depth_within(to) {
                // `longjmp`, or an exception's landing pad.
                Some(left) => self.leave(left),
                None if from.switches_stack => self.leave_all(),
                None => Transfer::default(),
            },
            _ => Transfer::default(),
        }
    }

    fn arrive_after_gap(&mut self, from: Last, to: Arrival) -> Transfer {
        match from.flow {
            // A callback, which the unknown code may call many times.
            Flow::Return if to.is_entry() => match self.frames.last() {
                Some(frame) => {
                    Transfer { left: 1, caller: Some(frame.caller.at), is_new_root: false }
                }
                None => self.leave_all(),
            },
            _ if to.is_entry() => self.push(from, to, None),
            _ if to.stays_in(&from) => Transfer::default(),
            _ => self.leave(self.depth_of_return(to).unwrap_or(0)),
        }
    }

    fn arrive_from_kernel(
        &mut self,
        from: Last,
        to: Arrival,
        interrupted_at: Option<RuntimeAddress>,
    ) -> Transfer {
        let resume = interrupted_at.unwrap_or(to.ip);
        let goes_on = resume == from.end || resume == from.ip;
        let left = (!goes_on).then(|| self.depth_of(|frame| frame.resumes_at(resume))).flatten();
        let Some((left, frame)) = left.and_then(|left| Some((left, self.pop(left)?))) else {
            return match interrupted_at {
                None if goes_on => Transfer::default(),
                _ => self.push(from.clone(), to, interrupted_at.or(Some(from.end))),
            };
        };
        let rest = match interrupted_at {
            // One signal's handler has returned, and the next comes before the program goes on.
            Some(_) => self.push(frame.caller, to, frame.resume),
            None if frame.caller.flow == Flow::SystemCall => Transfer::default(),
            // What was interrupted may itself have been a call or a return.
            None => self.arrive(frame.caller, to),
        };
        Transfer { left: left + rest.left, ..rest }
    }

    fn arrive_by_return(&mut self, from: &Last, to: Arrival) -> Transfer {
        const LENGTH_WITH_OPERAND: u64 = 3;
        match (self.depth_of_return(to), self.frames.last()) {
            (Some(left), _) => self.leave(left),
            // A signal handler returns to a trampoline.
            (None, Some(Frame { resume: Some(_), .. })) => Transfer::default(),
            // A retpoline returns to its target.
            (None, Some(Frame { is_inner: true, .. })) => self.leave(1),
            // The 32-bit dynamic linker goes on to the function that it has bound.
            _ if to.is_entry() && from.end - from.ip == LENGTH_WITH_OPERAND => Transfer::default(),
            // The frames are another coroutine's, and must not be charged for this one.
            _ => self.leave_all(),
        }
    }

    fn depth_of_return(&self, to: Arrival) -> Option<usize> {
        self.depth_of(|frame| frame.resume.is_none() && frame.caller.end == to.ip)
            .or_else(|| self.depth_within(to))
    }

    /// How many frames go if the place is in the middle of a function that is on the stack.
    fn depth_within(&self, to: Arrival) -> Option<usize> {
        let function = to.function.filter(|_| !to.is_entry())?;
        self.depth_of(|frame| frame.caller.function == Some(function))
    }

    fn leave(&mut self, left: usize) -> Transfer {
        self.pop(left);
        Transfer { left, ..Transfer::default() }
    }

    fn leave_all(&mut self) -> Transfer {
        Transfer { is_new_root: true, ..self.leave(self.frames.len()) }
    }

    /// How many frames go if the innermost that fits is left.
    fn depth_of(&self, fits: impl Fn(&Frame) -> bool) -> Option<usize> {
        Some(self.frames.iter().rev().take(SEARCH_LIMIT).position(fits)? + 1)
    }

    /// Gives the outermost of those that go.
    fn pop(&mut self, count: usize) -> Option<Frame> {
        self.frames.drain(self.frames.len() - count..).next()
    }

    fn push(&mut self, caller: Last, to: Arrival, resume: Option<RuntimeAddress>) -> Transfer {
        if self.frames.len() == DEPTH_LIMIT {
            return Transfer::default();
        }
        let at = caller.at;
        self.frames.push(Frame { is_inner: to.stays_in(&caller), caller, resume });
        Transfer { caller: Some(at), ..Transfer::default() }
    }
}
