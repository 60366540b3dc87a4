//! Traces as profiles of exact counts.

use std::ops::ControlFlow;

use heatline_execution::{Counts, Event, HardwareTrace, Moment, Replay};
use heatline_perf_data::PerfData;
use heatline_profile::perf::Timeline;
use heatline_profile::{Entry, Machine, Profile};

use super::machine_code::Modules;
use super::session::Gaps;
use crate::db::Db;
use crate::files::File;
use crate::recording::{Origin, contents};
use crate::{Error, Result, TimeRange};

pub(crate) fn read_saved_steps(
    db: &dyn Db,
    file: File,
    time: Option<&TimeRange>,
) -> Result<(Profile, Origin)> {
    const STEPS_BETWEEN_POLLS: u64 = 1 << 16;
    let modules = Modules::new(db, Origin::new(db, file, Machine::default()));
    let load = |module: &_| modules.load(module);
    let (mut replay, mut counter, mut steps) = (Replay::new(&load), Counter::new(time), 0);
    let stage = db.shared().task.stage("counting instructions", 0);
    let mut count = |at: &Moment, event: Event<'_>| {
        steps += 1;
        if steps % STEPS_BETWEEN_POLLS == 0 {
            stage.advance(0);
        }
        counter.add(at, event)
    };
    replay
        .play_saved(&contents(db, file)?, &mut count)
        .map_err(|error| Error::in_file(file.path(db), error))?;
    let mut profile = counter.into_profile();
    if replay.is_partial {
        profile.warnings.push(
            "stepping stopped before the program ended, so the counts are of a part of its run"
                .into(),
        );
    }
    Ok((profile, modules.origin))
}

/// Adds the instructions of a recording's Intel PT to its samples, or says why there are none.
pub(crate) fn add_hardware_trace(
    db: &dyn Db,
    file: File,
    (data, timeline): (&PerfData, &Timeline),
    time: Option<&TimeRange>,
    profile: &mut Profile,
) {
    match HardwareTrace::read(data) {
        HardwareTrace::None => {}
        HardwareTrace::Undecoded(why) => profile.warnings.push(why),
        HardwareTrace::Pt(trace) => {
            let modules = Modules::new(db, Origin::new(db, file, timeline.machine.clone()));
            let (stage, mut counter) =
                (db.shared().task.stage("decoding the trace", trace.size()), Counter::new(time));
            trace.play(timeline, time, &stage, &|module| modules.load(module), &mut |at, event| {
                counter.add(at, event)
            });
            // The first event is the default. The trace yields that to samples, but not to the
            // events that are derived from its own context switches.
            let is_sampled = |entry: &Entry| {
                data.events.iter().any(|it| it.name == profile.events[entry.event].name)
            };
            let mut second = counter.into_profile();
            if !profile.costs.keys().any(is_sampled) {
                std::mem::swap(profile, &mut second);
            }
            profile.absorb(&second);
        }
    }
}

struct Counter<'a> {
    time: Option<&'a TimeRange>,
    counts: Counts,
    gaps: Gaps,
}

impl<'a> Counter<'a> {
    fn new(time: Option<&'a TimeRange>) -> Counter<'a> {
        Counter { time, counts: Counts::default(), gaps: Gaps::default() }
    }

    #[inline]
    fn add(&mut self, at: &Moment, event: Event<'_>) -> ControlFlow<()> {
        let is_counted =
            self.time.is_none_or(|range| at.time.is_some_and(|time| range.contains(&time)));
        if is_counted || event.is_loss() {
            self.gaps.note(at, &event);
        }
        self.counts.add(at, event, is_counted);
        ControlFlow::Continue(())
    }

    fn into_profile(self) -> Profile {
        let mut profile = self.counts.into_profile();
        profile.warnings.extend(self.gaps.warnings());
        profile
    }
}
