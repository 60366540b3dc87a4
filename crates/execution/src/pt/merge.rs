//! Decodes segments on all cores, and plays them in order of time.
//!
//! ```text
//! rings ─▶ jobs by start time ─▶ workers decode ahead ─▶ the caller's thread merges
//! ```
//!
//! A worker decodes only so much of a job, and gets it again when that has been played. So memory
//! is bounded even where sync points are far apart.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use heatline_base::{Interner, RuntimeAddress, Stage, parallel};
use heatline_intel_pt::{Decoder, Item};
use heatline_profile::perf::{TimeRange, Timeline};
use heatline_profile::{Module, Thread};

use super::PtTrace;
use super::plan::{Key, Plan, Planned};
use super::program::{Program, Shared};
use crate::blocks::Loaded;
use crate::mapped::Mapped;
use crate::{Block, Cause, Event, Gap, Load, Moment, Observer};

const ITEM_LIMIT: usize = 1 << 17;

pub(super) struct Job<'a> {
    key: Key,
    /// The start of the ring's next job, which no time in this one may pass.
    end_time: u64,
    size: usize,
    is_cut: bool,
    decoder: Decoder<Program<'a>>,
    played: usize,
    moment: Moment,
}

pub(super) enum Message<'a> {
    Decoded(std::thread::Result<Box<Job<'a>>>),
    /// Only the caller's thread may look for a binary.
    Need(Arc<Module>, Sender<Loaded>),
}

impl PtTrace {
    /// Segments that lie wholly outside `time` are not decoded. `stage` counts bytes of packets.
    pub fn play(
        &self,
        timeline: &Timeline,
        time: Option<&TimeRange>,
        stage: &Stage<'_>,
        load: Load<'_>,
        observer: Observer<'_>,
    ) {
        let mapped = Mapped::new(timeline);
        let (to_workers, queue) = mpsc::channel();
        let (to_merger, inbox) = mpsc::channel();
        let queue = Mutex::new(queue);
        let mut threads = Interner::default();
        let merger = Merger {
            shared: Shared { trace: self, mapped: &mapped },
            plan: Plan::new(self, time.cloned()),
            to_workers,
            to_merger: to_merger.clone(),
            inbox,
            decoding: BTreeSet::new(),
            ready: BTreeMap::new(),
            unstarted: BTreeSet::new(),
            blocks: Vec::new(),
            nobody: Moment::unknown(&mut threads),
            threads,
        };
        std::thread::scope(|scope| {
            for _ in 0..parallel::width() {
                scope.spawn(|| work(&queue, &to_merger));
            }
            // Dropping the merger closes the channels, which ends the workers.
            let _ = merger.run(stage, load, observer);
        });
    }
}

fn work<'a>(queue: &Mutex<Receiver<Box<Job<'a>>>>, to_merger: &Sender<Message<'a>>) {
    while let Some(mut job) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
        let decoded = catch_unwind(AssertUnwindSafe(|| {
            job.decoder.advance(ITEM_LIMIT);
            job.played = 0;
            job
        }));
        if to_merger.send(Message::Decoded(decoded)).is_err() {
            return;
        }
    }
}

struct Merger<'a> {
    shared: Shared<'a>,
    plan: Plan<'a>,
    to_workers: Sender<Box<Job<'a>>>,
    to_merger: Sender<Message<'a>>,
    inbox: Receiver<Message<'a>>,
    decoding: BTreeSet<Key>,
    ready: BTreeMap<Key, Box<Job<'a>>>,
    /// Those of either kind that have been decoded ahead of need.
    unstarted: BTreeSet<Key>,
    blocks: Vec<Arc<Block>>,
    threads: Interner<Arc<Thread>>,
    nobody: Moment,
}

impl<'a> Merger<'a> {
    fn run(mut self, stage: &Stage<'_>, load: Load<'_>, observer: Observer<'_>) -> ControlFlow<()> {
        loop {
            self.plan_ahead();
            let Some(key) = self.earliest() else { return ControlFlow::Continue(()) };
            while let Some(message) = match self.ready.contains_key(&key) {
                true => self.inbox.try_recv().ok(),
                false => self.inbox.recv().ok(),
            } {
                self.receive(message, load);
            }
            let Some(mut job) = self.ready.remove(&key) else { return ControlFlow::Break(()) };
            self.unstarted.remove(&key);
            self.plan_ahead();
            self.play(&mut job, observer)?;
            if job.played < job.decoder.items.len() {
                self.ready.insert(job.key, job);
            } else if !job.decoder.is_done() {
                self.decode(job);
            } else {
                stage.advance(job.size as u64);
                if job.is_cut {
                    observer(&job.moment, Event::Gap(&Gap { address: None, cause: Cause::Lost }))?;
                }
            }
        }
    }

    fn earliest(&self) -> Option<Key> {
        self.decoding.first().into_iter().chain(self.ready.keys().next()).min().copied()
    }

    fn plan_ahead(&mut self) {
        while self.unstarted.len() <= parallel::width()
            && let Some(Planned { key, end_time, segment, is_cut }) = self.plan.next()
        {
            let ring = &self.shared.trace.rings[key.ring];
            let program = Program::new(self.shared, ring, self.to_merger.clone());
            let time = segment.time.and_then(|tsc| self.shared.trace.nanoseconds(tsc));
            self.unstarted.insert(key);
            self.decode(Box::new(Job {
                key,
                end_time,
                size: segment.size(),
                is_cut,
                decoder: Decoder::new(segment, self.shared.trace.config, program),
                played: 0,
                moment: Moment { cpu: ring.cpu, time, ..self.nobody.clone() },
            }));
        }
    }

    fn decode(&mut self, job: Box<Job<'a>>) {
        self.decoding.insert(job.key);
        // The workers' end of the channel outlives the merger.
        let _ = self.to_workers.send(job);
    }

    fn receive(&mut self, message: Message<'a>, load: Load<'_>) {
        match message {
            Message::Need(module, reply) => _ = reply.send(load(&module)),
            Message::Decoded(Err(panic)) => resume_unwind(panic),
            Message::Decoded(Ok(job)) => {
                self.shared.mapped.blocks.update(&mut self.blocks);
                self.decoding.remove(&job.key);
                self.ready.insert(job.key, job);
            }
        }
    }

    /// Plays what is decoded of a job, until another's turn comes.
    fn play(&mut self, job: &mut Job<'a>, observer: Observer<'_>) -> ControlFlow<()> {
        let rival = self.earliest();
        let Job { key, end_time, decoder, played, moment, .. } = job;
        for item in &decoder.items[*played..] {
            *played += 1;
            let mut gap = |address: Option<u64>, cause| {
                observer(moment, Event::Gap(&Gap { address: address.map(RuntimeAddress), cause }))
            };
            match *item {
                Item::Run { block, from, to } => {
                    let (block, range) = (&self.blocks[block as usize], from.into()..to.into());
                    observer(moment, Event::Run { block, range, note: None })?;
                }
                Item::Time(tsc) => {
                    let time = self.shared.trace.nanoseconds(tsc);
                    moment.time = time.map(|time| time.min(*end_time).max(key.time));
                    key.time = moment.time.unwrap_or(key.time);
                    if rival.is_some_and(|rival| rival < *key) {
                        break;
                    }
                }
                Item::Thread(ref thread) => moment.switch_to(thread.clone(), &mut self.threads),
                Item::Interrupt(address) => {
                    observer(moment, Event::Interrupt(RuntimeAddress(address)))?
                }
                Item::Untraced => observer(moment, Event::Untraced)?,
                Item::Missing(address, ref cause) => gap(Some(address), Cause::clone(cause))?,
                Item::Fault(address, fault) => gap(address, Cause::Trace(fault))?,
            }
        }
        ControlFlow::Continue(())
    }
}
