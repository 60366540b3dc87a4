//! The time that threads spent off the CPU, from the records of context switches.
//!
//! A switch record has a time but no stack. The stack comes from the sample that the kernel takes
//! of the same switch just before, if the recording has an event for that.

use std::sync::atomic::{AtomicBool, Ordering};

use heatline_base::{Cost, FileOffset, FxHashMap};
use heatline_perf_data::{Events, RawRecord, Sample, kind};

use super::{TimeRange, Timeline};
use crate::{Entry, Event, Location, Module, Profile, Stack, StackEnd, Unit};

/// The events' names: waiting for something, and waiting only for a CPU.
const NAMES: [&str; 2] = ["off-cpu", "preempted"];

#[derive(Debug, Default)]
pub(super) struct Switches(Vec<Switch>);

#[derive(Clone, Copy, Debug)]
struct Switch {
    pid: i32,
    tid: i32,
    time: u64,
    cpu: Option<u32>,
    is_out: bool,
    is_preemption: bool,
}

#[derive(Debug, Default)]
pub(super) struct Absences {
    /// The event whose samples are taken at switches.
    sampler: Option<usize>,
    /// By thread, in order of time.
    by_tid: FxHashMap<i32, Vec<Absence>>,
}

#[derive(Debug)]
struct Absence {
    /// The thread's record before this one. The switch's own sample comes after it.
    ran_since: u64,
    leaving: Switch,
    length: u64,
    is_sampled: AtomicBool,
}

impl Switches {
    #[inline]
    pub(super) fn note(&mut self, events: &Events, record: &RawRecord<'_>) {
        if matches!(record.kind, kind::SWITCH | kind::SWITCH_CPU_WIDE)
            && let Some(origin) = events.origin(record)
            && let Some(time) = origin.time
            // Zero is every CPU's idle task, and -1 is a task that has ended.
            && origin.tid > 0
        {
            let (is_out, is_preemption) = (record.misc & 1 << 13 != 0, record.misc & 1 << 14 != 0);
            let (pid, tid, cpu) = (origin.pid, origin.tid, origin.cpu);
            self.0.push(Switch { pid, tid, time, cpu, is_out, is_preemption });
        }
    }

    /// Pairs each switch out with the switch in that follows it. One without its partner, as after
    /// lost records or at either end of the recording, counts for nothing.
    pub(super) fn pair(mut self, events: &Events) -> Absences {
        self.0.sort_by_key(|switch| (switch.tid, switch.time));
        let mut by_tid = FxHashMap::<_, Vec<_>>::default();
        for switches in self.0.chunk_by(|a, b| a.tid == b.tid) {
            let mut ran_since = 0;
            for (&leaving, next) in switches.iter().zip(&switches[1..]) {
                if leaving.is_out && !next.is_out {
                    let (length, is_sampled) = (next.time - leaving.time, AtomicBool::new(false));
                    let absence = Absence { ran_since, leaving, length, is_sampled };
                    by_tid.entry(leaving.tid).or_default().push(absence);
                }
                ran_since = leaving.time;
            }
        }
        let samplers = events.iter().enumerate().filter(|(_, event)| {
            event.attr.counts_switches() || event.name.starts_with("sched:sched_switch")
        });
        let sampler = samplers.min_by_key(|(_, event)| !event.has_call_graph());
        Absences { sampler: sampler.map(|(index, _)| index), by_tid }
    }
}

impl Absences {
    /// The events to number after the recording's own.
    pub(super) fn events(&self) -> impl Iterator<Item = Event> {
        let names = NAMES.iter().filter(|_| !self.by_tid.is_empty());
        names.map(|&name| Event { name: name.into(), unit: Unit::Nanoseconds })
    }

    /// If `sample` is of a switch out: which of [`Self::events`] the absence is, and its length.
    #[inline]
    pub(super) fn begun_by(&self, sample: &Sample<'_>) -> Option<(usize, u64)> {
        if self.sampler != Some(sample.event) {
            return None;
        }
        let (absences, time) = (self.by_tid.get(&sample.tid)?, sample.time?);
        let absence = absences.get(absences.partition_point(|it| it.leaving.time < time))?;
        (absence.ran_since <= time && !absence.is_sampled.swap(true, Ordering::Relaxed))
            .then_some((absence.leaving.is_preemption.into(), absence.length))
    }
}

/// Adds the absences that no sample was found for, at a place that says so.
pub(super) fn add_unsampled(profile: &mut Profile, timeline: &Timeline, time: Option<&TimeRange>) {
    let absences = &timeline.absences;
    let events: Vec<_> = absences.events().map(|event| profile.events.intern(event)).collect();
    let no_stack =
        profile.stacks.intern(Stack { callers: Box::default(), end: StackEnd::NotRecorded });
    let mut leaf = None;
    for absence in absences.by_tid.values().flatten() {
        let Switch { pid, tid, time: left, cpu, is_preemption, .. } = absence.leaving;
        if absence.is_sampled.swap(false, Ordering::Relaxed)
            || time.is_some_and(|range| !range.contains(&left))
        {
            continue;
        }
        let leaf = *leaf.get_or_insert_with(|| {
            let module = profile.modules.intern(Module::unsampled_switch());
            profile.locations.intern(Location { module, offset: FileOffset(0) })
        });
        let thread = profile.threads.intern(timeline.thread(pid, tid, left).0);
        let event = events[usize::from(is_preemption)];
        let entry = Entry { leaf, stack: no_stack, event, thread, cpu, skids: false };
        profile.add(entry, Cost::sample(absence.length));
    }
}

impl Module {
    /// Where the time off the CPU goes when no sample tells where a thread stopped.
    pub fn unsampled_switch() -> Module {
        Module { path: "[unsampled switch]".into(), ..Module::unknown(false) }
    }
}
