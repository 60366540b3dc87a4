//! From packets to the blocks that ran.
//!
//! Packets come only where the code alone cannot tell what happens next. So each one starts a
//! walk through the code, up to the instruction that it is about. A walk that does not end at
//! such an instruction is taken back: it shows that the code is not what ran.

use std::collections::VecDeque;

use crate::buffer::find_sync_point;
use crate::clock::Clock;
use crate::packet::{Packet, Reader, Unreadable};
use crate::{Config, Segment};

/// Instructions up to and including the first that may not go on to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub id: u32,
    pub count: u8,
    /// The address after its last instruction.
    pub end: u64,
    pub exit: Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Next,
    Branch(u64),
    Jump(u64),
    Call(u64),
    IndirectCall,
    NearReturn,
    /// An indirect jump, or a far transfer such as a system call.
    Indirect,
}

/// The code that was traced.
pub trait Program {
    type Thread;
    /// Why there is no code at an address.
    type Missing;

    /// Called where another thread may have taken over. Returns it if one did.
    fn resume(&mut self, tsc: Option<u64>) -> Option<Self::Thread>;

    fn block(&mut self, address: u64) -> Result<Block, Self::Missing>;

    /// How many of the block's instructions precede the one that starts at `address`.
    fn index_of(&mut self, block: &Block, address: u64) -> Option<u8>;
}

pub enum Item<P: Program> {
    /// These instructions of a block ran.
    Run {
        block: u32,
        from: u8,
        to: u8,
    },
    Time(u64),
    Thread(P::Thread),
    /// An interrupt or a fault came before the instruction at this address.
    Interrupt(u64),
    /// Execution has left the addresses that are traced.
    Untraced,
    Missing(u64, P::Missing),
    Fault(Option<u64>, Fault),
}

/// Why some instructions are unknown although their code may be at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Fault {
    #[error("the CPU's trace buffer overflowed")]
    Overflow,
    #[error("the trace has a damaged packet")]
    DamagedPacket,
    #[error("the trace does not fit the code, which may be another build or patched as it ran")]
    Mismatch,
    #[error("a function returns to a call that was not decoded")]
    UnknownReturn,
}

/// The CPU remembers this many calls for compressing their returns.
const RETURN_DEPTH: usize = 64;
/// No program passes this many jumps and calls without a packet, except in an endless loop.
const WALK_LIMIT: usize = 1 << 12;

/// Where a walk ends, besides at an instruction that needs a packet.
#[derive(Clone, Copy)]
enum Goal {
    Packet,
    Before(u64),
    /// A direct branch out of the range of addresses that is traced.
    Leaving(u64),
}

pub struct Decoder<P: Program> {
    pub program: P,
    pub items: Vec<Item<P>>,
    config: Config,
    segment: Segment,
    reader: Reader,
    clock: Clock,
    reported_time: Option<u64>,
    /// The next instruction. `None` while tracing is off or the way is lost.
    address: Option<u64>,
    /// Some packets tell where something happened even while tracing is off.
    is_off: bool,
    returns: VecDeque<u64>,
    in_header: bool,
    header_address: Option<u64>,
    fup_is_status: bool,
    /// The next TIP comes from an interrupt rather than from an instruction.
    is_diverted: bool,
    is_done: bool,
}

impl<P: Program> Decoder<P> {
    pub fn new(segment: Segment, config: Config, program: P) -> Decoder<P> {
        Decoder {
            program,
            items: Vec::new(),
            config,
            clock: Clock::new(config, segment.reference),
            segment,
            reader: Reader::default(),
            reported_time: None,
            address: None,
            is_off: false,
            returns: VecDeque::new(),
            in_header: false,
            header_address: None,
            fup_is_status: false,
            is_diverted: false,
            is_done: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Replaces `items` with the next ones, about `limit` of them.
    pub fn advance(&mut self, limit: usize) {
        self.items.clear();
        while !self.is_done && self.items.len() < limit {
            match self.reader.next(&self.segment.bytes) {
                Ok(packet) => self.apply(packet),
                Err(Unreadable::End) => self.is_done = true,
                Err(Unreadable::Damaged) => self.skip_damage(),
            }
        }
    }

    fn skip_damage(&mut self) {
        self.fail(Fault::DamagedPacket);
        let next = self.reader.position + 1;
        let found = self.segment.bytes.get(next..).and_then(find_sync_point);
        self.reader.position = found.map_or(self.segment.bytes.len(), |at| next + at);
    }

    #[inline(always)]
    fn apply(&mut self, packet: Packet) {
        match packet {
            Packet::Tnt(bits) => self.follow_branches(bits),
            Packet::Other => {}
            Packet::Time(timing) => self.clock.apply(timing),
            Packet::Status => self.fup_is_status = true,
            Packet::Diversion => self.fup_is_status = false,
            Packet::Psb => (self.in_header, self.header_address) = (true, None),
            Packet::Fup(address) if self.in_header => self.header_address = address,
            Packet::PsbEnd => self.synchronize(),
            Packet::Fup(_) if self.is_off => {}
            Packet::Fup(address) => self.follow_fup(address),
            Packet::Tip(target) => self.follow_tip(target),
            Packet::Enable(target) => self.resume_at(target),
            Packet::Disable(target) => self.follow_disable(target),
            Packet::Overflow => {
                self.fail(Fault::Overflow);
                self.clock.lose_crystal();
                (self.in_header, self.fup_is_status, self.is_off) = (false, true, false);
            }
        }
        // What follows belongs to the next segment.
        self.is_done |= self.reader.position > self.segment.length && !self.in_header;
    }

    fn synchronize(&mut self) {
        if !std::mem::take(&mut self.in_header) {
            return;
        }
        if let Some(address) = self.header_address {
            self.walk(Goal::Before(address));
        }
        self.returns.clear();
        self.resume_at(self.header_address);
        self.is_off = self.header_address.is_none();
    }

    /// A system call leaves no address. Some CPUs leave none for a direct branch out of an address
    /// filter either, and then the walk goes on a little way beyond it.
    fn follow_disable(&mut self, target: Option<u64>) {
        if !self.is_diverted
            && let Some((block, _)) = self.walk(target.map_or(Goal::Packet, Goal::Leaving))
            && (target.is_some() || block.exit != Exit::Indirect)
        {
            self.items.push(Item::Untraced);
        }
        self.resume_at(None);
        self.is_off = true;
    }

    fn follow_fup(&mut self, address: Option<u64>) {
        let is_status = self.fup_is_status;
        if let Some(address) = address {
            self.walk(Goal::Before(address));
        }
        self.go_to(address);
        self.is_diverted = !is_status;
        self.items.extend(address.filter(|_| !is_status).map(Item::Interrupt));
    }

    fn follow_tip(&mut self, target: Option<u64>) {
        let start = self.items.len();
        if !self.is_diverted
            && let Some((Block { exit: Exit::Branch(_), .. }, _)) = self.walk(Goal::Packet)
        {
            self.take_back(start);
        }
        self.go_to(target);
    }

    #[inline(always)]
    fn follow_branches(&mut self, bits: u64) {
        let mut left = bits.ilog2();
        while left > 0 {
            let start = self.items.len();
            let Some((block, caller)) = self.walk(Goal::Packet) else { return };
            let is_taken = bits >> (left - 1) & 1 != 0;
            match (block.exit, caller) {
                (Exit::Branch(target), _) => {
                    self.address = Some(if is_taken { target } else { block.end });
                }
                (Exit::NearReturn, _) if self.config.compresses_returns => match caller {
                    _ if !is_taken => return self.take_back(start),
                    None => return self.fail(Fault::UnknownReturn),
                    _ => self.address = caller,
                },
                _ => match self.deferred_tip() {
                    Some(target) => {
                        self.go_to(Some(target));
                        continue;
                    }
                    None => return self.take_back(start),
                },
            }
            left -= 1;
        }
    }

    /// The CPU may hold an indirect branch's target back until the TNT around it is full.
    fn deferred_tip(&mut self) -> Option<u64> {
        loop {
            let mut ahead = self.reader;
            let packet = ahead.next(&self.segment.bytes).ok()?;
            match packet {
                Packet::Time(timing) => self.clock.apply(timing),
                Packet::Other | Packet::Status | Packet::Tip(Some(_)) => {}
                _ => return None,
            }
            self.reader = ahead;
            if let Packet::Tip(target) = packet {
                return target;
            }
        }
    }

    /// Threads and mappings change only in the kernel.
    fn go_to(&mut self, target: Option<u64>) {
        if self.address.is_none_or(|from| from.cast_signed() < 0) {
            return self.resume_at(target);
        }
        (self.address, self.fup_is_status, self.is_diverted) = (target, false, false);
    }

    fn resume_at(&mut self, target: Option<u64>) {
        (self.address, self.fup_is_status, self.is_diverted) = (target, false, false);
        if target.is_some() {
            self.is_off = false;
            self.report_time();
            self.items.extend(self.program.resume(self.clock.now).map(Item::Thread));
        }
    }

    fn report_time(&mut self) {
        if self.reported_time != self.clock.now {
            self.reported_time = self.clock.now;
            self.items.extend(self.clock.now.map(Item::Time));
        }
    }

    /// Gives the block whose last instruction the packet is about and, if that is a return, where
    /// its call was.
    #[inline(always)]
    fn walk(&mut self, goal: Goal) -> Option<(Block, Option<u64>)> {
        let (mut address, start) = (self.address?, self.items.len());
        for _ in 0..WALK_LIMIT {
            if matches!(goal, Goal::Before(goal) if goal == address) {
                return None;
            }
            let block = match self.program.block(address) {
                Ok(block) => block,
                Err(missing) => {
                    self.items.push(Item::Missing(address, missing));
                    self.lose_way();
                    return None;
                }
            };
            let run = |from, to| Item::Run { block: block.id, from, to };
            if let Goal::Before(goal) = goal
                && (address..block.end).contains(&goal)
            {
                let Some(count) = self.program.index_of(&block, goal) else { break };
                self.items.push(run(0, count));
                return None;
            }
            // A call to the next instruction only reads the program counter, and never returns.
            if matches!(block.exit, Exit::Call(_) | Exit::IndirectCall)
                && block.exit != Exit::Call(block.end)
            {
                if self.returns.len() == RETURN_DEPTH {
                    self.returns.pop_front();
                }
                self.returns.push_back(block.end);
            }
            address = match (block.exit, goal) {
                (Exit::Next, _) => block.end,
                (Exit::Jump(to) | Exit::Call(to), Goal::Leaving(goal)) if to != goal => to,
                (Exit::Jump(to) | Exit::Call(to), Goal::Packet | Goal::Before(_)) => to,
                (_, Goal::Before(_)) => break,
                _ => {
                    // The time before a packet is that of its instruction, not of those before.
                    let mut from = 0;
                    if self.reported_time != self.clock.now {
                        from = block.count - 1;
                        self.items.extend((from > 0).then(|| run(0, from)));
                        self.report_time();
                    }
                    self.items.push(run(from, block.count));
                    let returns = block.exit == Exit::NearReturn;
                    return Some((block, returns.then(|| self.returns.pop_back()).flatten()));
                }
            };
            self.items.push(run(0, block.count));
        }
        self.take_back(start);
        None
    }

    #[cold]
    fn take_back(&mut self, start: usize) {
        self.items.truncate(start);
        self.reported_time = None;
        self.fail(Fault::Mismatch);
    }

    #[cold]
    fn fail(&mut self, fault: Fault) {
        self.report_time();
        self.items.push(Item::Fault(self.address, fault));
        self.lose_way();
    }

    /// Decoding goes on at the next packet that holds an address.
    fn lose_way(&mut self) {
        self.address = None;
        self.returns.clear();
    }
}

#[cfg(test)]
mod tests;
