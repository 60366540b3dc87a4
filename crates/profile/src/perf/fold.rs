//! The second pass: samples into costs by stack.

use std::ops::{ControlFlow, Range};

use heatline_base::{Cost, FileOffset, FxHashMap, FxIndexMap, Id, RuntimeAddress, Task, parallel};
use heatline_perf_data::{CpuMode, PerfData, RawRecord, Sample, kind};

use super::TimeRange;
use super::chain::{Chain, RecentPlaces};
use super::timeline::{Context, Timeline};
use crate::unwind::{Tables, Unwinder};
use crate::{
    Entry, Event, Location, Module, ModuleKind, Profile, Stack, StackEnd, Thread, Unit, UnwindInfo,
};

/// The caches of raw addresses are emptied at this size. They would otherwise grow with the
/// samples of a program that keeps mapping code.
const CACHE_LIMIT: usize = 1 << 17;

/// `unwind_info` has an entry for each of the timeline's modules, or none if no event copies the
/// stack.
pub fn fold(
    data: &PerfData,
    timeline: &Timeline,
    unwind_info: &[Option<&dyn UnwindInfo>],
    time: Option<&TimeRange>,
    task: &Task,
) -> Profile {
    let tables: Vec<Tables<'_>> = (timeline.modules.values().zip(unwind_info))
        .map(|(module, info)| match (info, &module.kind) {
            (Some(info), _) => Tables::Binary { info: *info, sections: Box::default() },
            (None, ModuleKind::Anonymous { .. }) => Tables::Generated,
            (None, _) => Tables::Missing,
        })
        .collect();
    // Counters are running totals, so each sample's cost depends on the one before.
    let is_serial = data.events.iter().any(|event| event.attr.reads_counters());
    let ways = if is_serial { 1 } else { parallel::width() };
    // Contiguous shares, merged in order, give the same profile on any number of cores.
    let shares: Vec<_> =
        timeline.chunks.chunks(timeline.chunks.len().div_ceil(ways).max(1)).collect();
    let stage = task.stage("folding samples", data.size());
    let parts = parallel::map(&shares, |chunks| {
        let mut folder = Folder::new(data, timeline, &tables, time);
        for chunk in *chunks {
            data.read_chunk(chunk, |record| {
                // A compressed recording is a single chunk, and must still be cancellable.
                if record.sequence % 65_536 == 0 {
                    stage.advance(0);
                }
                if record.kind == kind::SAMPLE {
                    folder.add(record);
                }
                ControlFlow::Continue(())
            });
            stage.advance(chunk.size());
        }
        folder.flush();
        (folder.profile, folder.unreadable)
    });

    let unreadable: u64 = parts.iter().map(|(_, unreadable)| unreadable).sum();
    let mut parts = parts.into_iter().map(|(profile, _)| profile);
    let mut profile =
        parts.next().unwrap_or_else(|| Folder::new(data, timeline, &[], time).profile);
    parts.for_each(|part| profile.absorb(&part));
    super::off_cpu::add_unsampled(&mut profile, timeline, time);
    profile.warnings.clone_from(&timeline.warnings);
    if unreadable > 0 {
        profile.warnings.push(format!("{unreadable} damaged samples were left out"));
    }
    profile
}

/// An [`Entry`] whose leaf has not been looked up yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RawEntry {
    ip: RuntimeAddress,
    mode: CpuMode,
    context: Context,
    stack: Id<Stack>,
    event: Id<Event>,
    thread: Id<Thread>,
    cpu: Option<u32>,
    skids: bool,
}

#[derive(Clone)]
struct ThreadState {
    pid: i32,
    thread: Id<Thread>,
    context: Context,
    span: Range<u64>,
}

struct Folder<'a> {
    data: &'a PerfData,
    timeline: &'a Timeline,
    time: Option<&'a TimeRange>,
    unwinder: Unwinder<'a>,
    recent: RecentPlaces,
    profile: Profile,
    /// By the recording's own numbering. Dummy events have none.
    events: Vec<Option<Id<Event>>>,
    no_stack: Id<Stack>,
    threads: FxHashMap<i32, ThreadState>,
    chain: Chain,
    stacks: FxHashMap<(Context, StackEnd), FxHashMap<Chain, Id<Stack>>>,
    cached_stacks: usize,
    entries: FxIndexMap<RawEntry, Cost>,
    /// The last total of each counter, by id and, if it is inherited, by thread.
    counters: FxHashMap<(u64, i32), u64>,
    unreadable: u64,
}

impl<'a> Folder<'a> {
    fn new(
        data: &'a PerfData,
        timeline: &'a Timeline,
        tables: &'a [Tables<'a>],
        time: Option<&'a TimeRange>,
    ) -> Self {
        let mut profile = Profile { modules: timeline.modules.clone(), ..Profile::default() };
        let mut intern = |event: &heatline_perf_data::Event| {
            let unit = if event.is_in_nanoseconds() { Unit::Nanoseconds } else { Unit::Count };
            profile.add_distinct_event(&event.name, unit)
        };
        let mut events: Vec<_> = data
            .events
            .iter()
            .map(|event| (!event.attr.is_dummy()).then(|| intern(event)))
            .collect();
        events.extend(timeline.absences.events().map(|event| Some(profile.events.intern(event))));
        Folder {
            data,
            timeline,
            time,
            unwinder: Unwinder::new(tables),
            recent: RecentPlaces::new(),
            events,
            no_stack: profile
                .stacks
                .intern(Stack { callers: Box::default(), end: StackEnd::NotRecorded }),
            profile,
            threads: FxHashMap::default(),
            chain: Chain::default(),
            stacks: FxHashMap::default(),
            cached_stacks: 0,
            entries: FxIndexMap::default(),
            counters: FxHashMap::default(),
            unreadable: 0,
        }
    }

    fn add(&mut self, record: &RawRecord<'_>) {
        let events = &self.data.events;
        let Some(sample) = events.sample(record) else { return self.unreadable += 1 };
        let attr = &events[sample.event].attr;
        if let Some((kind, length)) = self.timeline.absences.begun_by(&sample) {
            self.charge_absence(&sample, record, events.len() + kind, length);
        }
        let mut is_group = false;
        if attr.reads_counters() {
            for counter in sample.counters() {
                is_group = true;
                let owner = if attr.inherits() { sample.tid } else { 0 };
                let previous =
                    self.counters.insert((counter.id, owner), counter.value).unwrap_or(0);
                if let Some(event) = events.index_of_id(counter.id)
                    && counter.value > previous
                {
                    self.charge(&sample, record, event, counter.value - previous);
                }
            }
        }
        if !is_group {
            self.charge(&sample, record, sample.event, sample.period);
        }
    }

    #[inline(never)]
    fn charge_absence(
        &mut self,
        sample: &Sample<'_>,
        record: &RawRecord<'_>,
        event: usize,
        length: u64,
    ) {
        self.charge(sample, record, event, length);
    }

    #[inline(always)]
    fn charge(&mut self, sample: &Sample<'_>, record: &RawRecord<'_>, event: usize, period: u64) {
        let Some(event) = self.events[event] else { return };
        if self.time.is_some_and(|range| !sample.time.is_some_and(|time| range.contains(&time))) {
            return;
        }
        let sampled = &self.data.events[sample.event];
        let (thread, context) = self.thread(sample, self.timeline.moment(sample.time, record));
        let stack =
            if sampled.has_call_graph() { self.stack(sample, context) } else { self.no_stack };
        let skids = !sample.is_exact && !sampled.attr.is_synchronous();
        let entry = RawEntry {
            ip: sample.ip,
            mode: sample.mode,
            context,
            stack,
            event,
            thread,
            cpu: sample.cpu,
            skids,
        };
        *self.entries.entry(entry).or_default() += Cost::sample(period);
        if let Some((access, latency)) = crate::MemoryAccess::of(sample) {
            let entry = entry.located(&mut self.profile, self.timeline);
            *self.profile.memory.entry((entry, access)).or_default() += latency;
        }
        if self.entries.len() >= CACHE_LIMIT {
            self.flush();
        }
    }

    #[inline]
    fn thread(&mut self, sample: &Sample<'_>, moment: u64) -> (Id<Thread>, Context) {
        if let Some(state) = self.threads.get(&sample.tid)
            && state.pid == sample.pid
            && state.span.contains(&moment)
        {
            return (state.thread, state.context);
        }
        let (thread, context, span) = self.timeline.thread(sample.pid, sample.tid, moment);
        let thread = self.profile.threads.intern(thread);
        self.threads.insert(sample.tid, ThreadState { pid: sample.pid, thread, context, span });
        (thread, context)
    }

    fn stack(&mut self, sample: &Sample<'_>, context: Context) -> Id<Stack> {
        let attr = &self.data.events[sample.event].attr;
        let unwinding = (&mut self.unwinder, &self.recent);
        let end = self.chain.read(sample, attr, (self.timeline, context), unwinding);
        if self.cached_stacks >= CACHE_LIMIT {
            (self.stacks, self.cached_stacks) = Default::default();
        }
        let known = self.stacks.entry((context, end)).or_default();
        if let Some(&stack) = known.get(&self.chain) {
            return stack;
        }
        let mut frames: Vec<_> = (self.chain.frames())
            .map(|(mode, address)| {
                (mode, address, self.timeline.resolve_code(context, mode, address))
            })
            .collect();
        // A walk through code without frame pointers ends in whatever the register held.
        while matches!(frames.last(), Some((CpuMode::User, _, None))) {
            frames.pop();
        }
        let callers = frames
            .into_iter()
            .map(|(mode, address, place)| locate(&mut self.profile, mode, address, place))
            .collect();
        let stack = self.profile.stacks.intern(Stack { callers, end });
        known.insert(self.chain.clone(), stack);
        self.cached_stacks += 1;
        stack
    }

    fn flush(&mut self) {
        self.profile.costs.reserve(self.entries.len());
        for (raw, cost) in self.entries.drain(..) {
            let entry = raw.located(&mut self.profile, self.timeline);
            self.profile.add(entry, cost);
        }
    }
}

impl RawEntry {
    fn located(self, profile: &mut Profile, timeline: &Timeline) -> Entry {
        let RawEntry { ip, mode, context, stack, event, thread, cpu, skids } = self;
        let leaf = locate(profile, mode, ip, timeline.resolve(context, mode, ip));
        Entry { leaf, stack, event, thread, cpu, skids }
    }
}

fn locate(
    profile: &mut Profile,
    mode: CpuMode,
    address: RuntimeAddress,
    place: Option<(Id<Module>, FileOffset)>,
) -> Id<Location> {
    let (module, offset) = place.unwrap_or_else(|| {
        (profile.modules.intern(Module::unknown(mode == CpuMode::Kernel)), FileOffset(address.0))
    });
    profile.locations.intern(Location { module, offset })
}
