//! Which thread had each CPU when.

use std::ops::Range;

use heatline_base::FxHashMap;
use heatline_perf_data::{AuxRecord, Origin};

/// A process id and a thread id.
type Ids = (i32, i32);

#[derive(Default)]
pub(super) struct Schedule {
    /// `None` while a thread that is not traced runs.
    cpus: FxHashMap<u32, Vec<(u64, Option<Ids>)>>,
    pids: FxHashMap<i32, i32>,
}

impl Schedule {
    pub(super) fn note_thread(&mut self, pid: i32, tid: i32) {
        self.pids.insert(tid, pid);
    }

    pub(super) fn note(&mut self, record: &AuxRecord, origin: Option<Origin>) {
        if let AuxRecord::Started { pid, tid } = *record {
            self.note_thread(pid, tid);
        }
        let Some(Origin { pid, tid, time: Some(time), cpu: Some(cpu), .. }) = origin else {
            return;
        };
        let (earlier, next) = match *record {
            AuxRecord::Started { pid, tid } => (None, Some((pid, tid))),
            AuxRecord::SwitchedIn => (None, Some((pid, tid))),
            AuxRecord::SwitchedOut { next } => (Some((pid, tid)), next),
            _ => return,
        };
        let switches = self.cpus.entry(cpu).or_default();
        if switches.is_empty() {
            switches.push((0, earlier));
        }
        switches.push((time, next));
    }

    /// Tracing starts a little before the kernel notes that a thread came in, so the time that no
    /// traced thread had goes to the next one.
    pub(super) fn seal(&mut self) {
        for switches in self.cpus.values_mut() {
            switches.sort_by_key(|&(time, _)| time);
            let mut next = None;
            for (_, thread) in switches.iter_mut().rev() {
                next = thread.or(next);
                *thread = next;
            }
            switches.retain(|(_, thread)| thread.is_some());
        }
    }

    /// The thread that wrote to a ring at `time`, and the span for which that holds.
    pub(super) fn thread(
        &self,
        cpu: Option<u32>,
        tid: i32,
        time: Option<u64>,
    ) -> (Ids, Range<u64>) {
        let switched = || {
            let (switches, time) = (self.cpus.get(&cpu?)?, time?);
            let (past, future) = switches.split_at(switches.partition_point(|it| it.0 <= time));
            let &(start, thread) = past.last()?;
            Some((thread?, start..future.first().map_or(u64::MAX, |it| it.0)))
        };
        switched()
            .unwrap_or_else(|| ((self.pids.get(&tid).copied().unwrap_or(tid), tid), 0..u64::MAX))
    }
}
