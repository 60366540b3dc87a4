//! The instructions between the branch records of each sample.

use std::ops::ControlFlow;
use std::sync::Arc;

use heatline_base::{FxHashMap, Interner, RuntimeAddress};
use heatline_disasm::Flow;
use heatline_perf_data::{Branch, PerfData};
use heatline_profile::Thread;
use heatline_profile::perf::{Context, Timeline};

use crate::mapped::{Mapped, in_kernel};
use crate::{Block, Cause, Event, Gap, Load, Moment, Note, Observer, Taken};

const WAITING_LIMIT: usize = 1 << 16;
/// Code that runs further than this without a taken branch is a sign of lost records.
const LONGEST_STRETCH: u64 = 16 << 10;
/// How far to follow the newest branch's target when the sample lies before it.
const LOOKAHEAD: u64 = 128;

const PLAIN: Note = Note { is_confirmed: true, branch: None };

struct Sample {
    moment: u64,
    ip: RuntimeAddress,
    ids: (i32, i32),
    cpu: Option<u32>,
    time: Option<u64>,
    /// Oldest first.
    branches: Vec<Branch>,
}

/// Plays the samples of these events in order of time.
pub fn play_branches(
    data: &PerfData,
    timeline: &Timeline,
    events: &[usize],
    load: Load<'_>,
    observer: Observer<'_>,
) {
    let mut threads = Interner::default();
    let moment = Moment::unknown(&mut threads);
    let mapped = Mapped::new(timeline);
    let mut player =
        Player { mapped, load, observer, threads, moment, known: FxHashMap::default() };
    let keep = |it: heatline_perf_data::Sample<'_>, moment| {
        events.contains(&it.event).then_some(())?;
        let has_run = |it: &Branch| (it.from.0 != 0 || it.to.0 != 0) && !it.is_wrong_path;
        let mut branches: Vec<_> = it.branches.filter(has_run).collect();
        branches.reverse();
        Some(Sample {
            moment,
            ip: it.ip,
            ids: (it.pid, it.tid),
            cpu: it.cpu,
            time: it.time,
            branches,
        })
    };
    let _ = timeline.samples_in_order(data, WAITING_LIMIT, keep, |it| player.play(&it));
}

struct Player<'a, 'o> {
    mapped: Mapped<'a>,
    load: Load<'a>,
    observer: Observer<'o>,
    threads: Interner<Arc<Thread>>,
    moment: Moment,
    known: FxHashMap<(Context, RuntimeAddress), Result<Arc<Block>, Cause>>,
}

/// Straight-line code, as blocks and how many instructions of each.
type Stretch = Vec<(Arc<Block>, usize)>;

/// Whether the next block can follow this one with no branch record between them.
fn may_go_on(block: &Block) -> bool {
    matches!(block.exit(), Flow::Next | Flow::Branch(_) | Flow::SystemCall)
}

impl Player<'_, '_> {
    fn play(&mut self, sample: &Sample) -> ControlFlow<()> {
        let Some(newest) = sample.branches.last() else { return ControlFlow::Continue(()) };
        let (thread, context, _) =
            self.mapped.timeline.thread(sample.ids.0, sample.ids.1, sample.moment);
        self.moment.switch_to(Arc::new(thread), &mut self.threads);
        (self.moment.cpu, self.moment.time) = (sample.cpu, sample.time);
        (self.observer)(&self.moment, Event::Sample(sample.ip))?;

        let mut start = None;
        let mut stretch = Stretch::new();
        for branch in &sample.branches {
            let from = start.unwrap_or(branch.from);
            match self.walk(context, from, branch.from, true, &mut stretch) {
                Ok(()) => {
                    let (_, before) =
                        stretch.split_last().expect("a walk that arrives has a block");
                    let is_straight = before.iter().all(|(block, _)| may_go_on(block));
                    if !is_straight {
                        self.gap(from, Cause::LostBranches)?;
                    }
                    let count = stretch.iter().map(|&(_, count)| count as u32).sum();
                    let taken = Taken {
                        mispredicted: (branch.mispredicted || branch.predicted)
                            .then_some(branch.mispredicted),
                        cycles: (branch.cycles > 0).then_some(branch.cycles),
                        instructions: start.map(|_| count),
                    };
                    self.show(&stretch, Note { is_confirmed: is_straight, branch: Some(taken) })?;
                }
                // The return from an interrupt, whose entry is not recorded, interrupts no stretch.
                Err(Cause::Privilege)
                    if in_kernel(branch.from) && !in_kernel(branch.to) && branch != newest =>
                {
                    continue;
                }
                Err(cause) => self.gap(from, cause)?,
            }
            start = Some(branch.to);
        }
        // With a precise event, the sampled instruction can be the newest branch itself.
        if newest.from == sample.ip {
            return ControlFlow::Continue(());
        }
        match self.walk(context, newest.to, sample.ip, false, &mut stretch) {
            Ok(()) => self.show(&stretch, PLAIN),
            Err(Cause::BranchMismatch) => {
                if sample.ip < newest.to && in_kernel(sample.ip) == in_kernel(newest.to) {
                    let _ =
                        self.walk(context, newest.to, newest.to + LOOKAHEAD, false, &mut stretch);
                }
                let is_empty = stretch.is_empty();
                self.show(&stretch, Note { is_confirmed: false, branch: None })?;
                self.gap(sample.ip, Cause::ShortOfSample)?;
                if is_empty {
                    self.show_sampled(context, sample.ip)
                } else {
                    ControlFlow::Continue(())
                }
            }
            Err(cause) => {
                self.gap(newest.to, cause)?;
                self.show_sampled(context, sample.ip)
            }
        }
    }

    fn show_sampled(&mut self, context: Context, ip: RuntimeAddress) -> ControlFlow<()> {
        match self.block(context, ip) {
            Ok(block) => self.show(&[(block, 1)], PLAIN),
            Err(_) => ControlFlow::Continue(()),
        }
    }

    /// Fills `stretch` with the code from `start` to the instruction at `last`. On a mismatch it
    /// holds the code up to where that showed.
    fn walk(
        &mut self,
        context: Context,
        start: RuntimeAddress,
        last: RuntimeAddress,
        passes_jumps: bool,
        stretch: &mut Stretch,
    ) -> Result<(), Cause> {
        stretch.clear();
        if in_kernel(start) != in_kernel(last) {
            return Err(Cause::Privilege);
        }
        let mut block = self.block(context, start)?;
        if last - start > LONGEST_STRETCH {
            return Err(Cause::BranchMismatch);
        }
        loop {
            let count =
                (0..block.instructions.len()).take_while(|&it| block.ip(it) <= last).count();
            stretch.push((block.clone(), count.max(1)));
            if block.ip(count.saturating_sub(1)) == last {
                return Ok(());
            }
            if block.end() > last || !(passes_jumps || may_go_on(&block)) {
                return Err(Cause::BranchMismatch);
            }
            block = self.block(context, block.end())?;
        }
    }

    fn block(&mut self, context: Context, start: RuntimeAddress) -> Result<Arc<Block>, Cause> {
        let find = || self.mapped.block(context, start, |module| (self.load)(module));
        self.known.entry((context, start)).or_insert_with(find).clone()
    }

    fn show(&mut self, stretch: &[(Arc<Block>, usize)], note: Note) -> ControlFlow<()> {
        stretch.iter().enumerate().try_for_each(|(index, (block, count))| {
            let note =
                Some(Note { branch: note.branch.filter(|_| index + 1 == stretch.len()), ..note });
            (self.observer)(&self.moment, Event::Run { block, range: 0..*count, note })
        })
    }

    fn gap(&mut self, address: RuntimeAddress, cause: Cause) -> ControlFlow<()> {
        (self.observer)(&self.moment, Event::Gap(&Gap { address: Some(address), cause }))
    }
}
