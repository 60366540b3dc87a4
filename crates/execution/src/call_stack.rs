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
}

/// The last instruction that ran.
#[derive(Clone, Debug)]
struct Last {
    at: (Id<Block>, usize),
    ip: RuntimeAddress,
    end: RuntimeAddress,
    flow: Flow,
    function: Option<RuntimeAddress>,
}

#[derive(Clone, Debug)]
struct Frame {
    caller: Last,
    /// For a signal or an interrupt, where the caller will go on.
    resume: Option<RuntimeAddress>,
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
        let before = self.last.replace(Last { at: (block.id, index), ip, end, flow, function });
        let is_plain = self.interrupted_at.is_none() && !self.is_after_gap;
        match before {
            Some(Last { flow: Flow::Next | Flow::Branch(_) | Flow::Jump(Some(_)), .. })
                if is_plain =>
            {
                Transfer::default()
            }
            Some(before) => self.arrive(before, block.ip(range.start), function),
            None => {
                (self.interrupted_at, self.is_after_gap) = (None, false);
                Transfer::default()
            }
        }
    }

    fn arrive(
        &mut self,
        from: Last,
        ip: RuntimeAddress,
        function: Option<RuntimeAddress>,
    ) -> Transfer {
        let is_after_gap = std::mem::take(&mut self.is_after_gap);
        let interrupted_at = self.interrupted_at.take().filter(|&resume| resume != ip);
        let is_entry = function == Some(ip);
        let returns = |frame: &Frame| frame.resume.is_none() && frame.caller.end == ip;
        let is_within =
            |frame: &Frame| !is_entry && function.is_some() && frame.caller.function == function;
        let has_stayed = function == from.function && !is_entry;
        let left = match from.flow {
            _ if is_after_gap && has_stayed => None,
            _ if is_after_gap && is_entry => return self.push(from, None),
            _ if is_after_gap => self.depth_of(returns).or_else(|| self.depth_of(is_within)),
            Flow::SystemCall if interrupted_at.is_none() && (ip == from.end || ip == from.ip) => {
                None
            }
            Flow::SystemCall if interrupted_at.is_none() => {
                match self.depth_of(|frame| frame.resumes_at(ip)) {
                    Some(left) => {
                        // What was interrupted may itself have been a call or a return.
                        let rest = self.pop(left).filter(|it| it.caller.flow != Flow::SystemCall);
                        let rest = rest
                            .map(|frame| self.arrive(frame.caller, ip, function))
                            .unwrap_or_default();
                        return Transfer { left: left + rest.left, ..rest };
                    }
                    None => {
                        let resume = Some(from.end);
                        return self.push(from, resume);
                    }
                }
            }
            // One signal's handler has returned, and the next comes before the program goes on.
            Flow::SystemCall
                if let Some(resume) =
                    interrupted_at.filter(|&it| it != from.end && it != from.ip)
                    && let Some(left) = self.depth_of(|frame| frame.resumes_at(resume))
                    && let Some(frame) = self.pop(left) =>
            {
                return Transfer { left, ..self.push(frame.caller, frame.resume) };
            }
            _ if interrupted_at.is_some() => return self.push(from, interrupted_at),
            Flow::Call(_) => return self.push(from, None),
            // A signal handler returns to a trampoline, and a retpoline to its target.
            Flow::Return => self
                .depth_of(returns)
                .or_else(|| self.depth_of(is_within))
                .or_else(|| self.frames.last().filter(|frame| frame.resume.is_none()).map(|_| 1)),
            // `longjmp`, or an exception's landing pad.
            Flow::Jump(None) if !has_stayed && !is_entry => self.depth_of(is_within),
            _ => None,
        };
        let left = left.unwrap_or(0);
        self.pop(left);
        Transfer { left, caller: None }
    }

    /// How many frames go if the innermost that fits is left.
    fn depth_of(&self, fits: impl Fn(&Frame) -> bool) -> Option<usize> {
        Some(self.frames.iter().rev().take(SEARCH_LIMIT).position(fits)? + 1)
    }

    /// Gives the outermost of those that go.
    fn pop(&mut self, count: usize) -> Option<Frame> {
        self.frames.drain(self.frames.len() - count..).next()
    }

    fn push(&mut self, caller: Last, resume: Option<RuntimeAddress>) -> Transfer {
        if self.frames.len() == DEPTH_LIMIT {
            return Transfer::default();
        }
        let at = caller.at;
        self.frames.push(Frame { caller, resume });
        Transfer { left: 0, caller: Some(at) }
    }
}
