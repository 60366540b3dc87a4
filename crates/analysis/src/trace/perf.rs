//! The tracepoint samples of a perf.data, as events in order of time.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;
use std::ops::ControlFlow;

use heatline_base::{FileOffset, digits};
use heatline_perf_data::{Attr, Feature, PerfData, kind};
use heatline_profile::perf::Timeline;
use heatline_profile::{ModuleKind, Thread};
use heatline_trace_dat::{Common, Kernel, Symbols};

use super::event::TraceEvent;
use super::filter::Judge;
use crate::db::Db;
use crate::files::File;
use crate::recording::{Origin, open_perf_data};
use crate::{Error, Result, code};

const EXIT: u32 = 4;
/// perf writes this each time that it has emptied every CPU's buffer.
const FINISHED_ROUND: u32 = 68;

pub(super) struct PerfTrace {
    pub(super) kernel: Kernel,
    data: PerfData,
    timeline: Timeline,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    moment: u64,
    sequence: u64,
    time: u64,
    pid: i32,
    tid: i32,
    cpu: u32,
    record: Vec<u8>,
}

impl PerfTrace {
    pub(super) fn open(db: &dyn Db, file: File, warnings: &mut Vec<String>) -> Result<PerfTrace> {
        let (path, data) = (file.path(db), open_perf_data(db, file)?);
        if data.events.iter().all(|event| event.attr.kind != Attr::TRACEPOINT) {
            return Err(Error::in_file(
                path,
                "it has no tracepoints; prof-report shows its samples",
            ));
        }
        let formats = data.features.bytes(Feature::TRACING_DATA).ok_or_else(|| {
            Error::in_file(path, "the formats of its events, which perf writes last, are missing")
        })?;
        let mut kernel =
            Kernel::from_tracing_data(formats).map_err(|error| Error::in_file(path, error))?;
        let timeline = Timeline::read(&data, &db.shared().task);
        warnings.extend_from_slice(&timeline.warnings);
        kernel.symbols =
            symbols(db, &timeline, &Origin::new(db, file, timeline.machine.clone()), warnings);
        Ok(PerfTrace { kernel, data, timeline })
    }

    pub(super) fn longest_event_name(&self) -> usize {
        let events = self.data.events.iter().filter(|event| !event.attr.is_dummy());
        events.map(|event| event.name.len()).max().unwrap_or(0)
    }

    /// A sample can be older than those of its own round and the one before, but no older.
    pub(super) fn walk(
        &self,
        mut judge: Judge<'_>,
        mut visit: impl FnMut(&TraceEvent<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut exits = BTreeSet::new();
        let scan = self.data.scan(|record| {
            if record.kind == EXIT
                && let Some(tid) = record.body.at(8).and_then(|mut it| it.i32())
            {
                let time = self.data.events.origin(record).and_then(|origin| origin.time);
                exits.insert((tid, self.timeline.moment(time, record)));
            }
        });
        let mut release = |queue: &mut BinaryHeap<Reverse<Waiting>>, until: u64| {
            while queue.peek().is_some_and(|first| first.0.moment <= until)
                && let Some(Reverse(sample)) = queue.pop()
            {
                let Waiting { moment, time, pid, tid, cpu, record, .. } = &sample;
                let Some(common) = Common::read(record, self.kernel.layout.endian) else {
                    continue;
                };
                let (Thread { mut comm, .. }, _, named) = self.timeline.thread(*pid, *tid, *moment);
                // perf script has no name for a thread that is past its exit.
                if exits.range((*tid, named.start.min(*moment))..(*tid, *moment)).next().is_some() {
                    comm = format!(":{tid}");
                }
                let event = TraceEvent {
                    kernel: &self.kernel,
                    instance: 0,
                    cpu: *cpu,
                    time: *time,
                    pid: Some(*pid),
                    comm: &comm,
                    common: Common { tid: *tid, ..common },
                    lost: None,
                    format: self.kernel.format(common.id),
                    record,
                    call: None,
                };
                if judge.verdict(&event) == Some(true) {
                    visit(&event)?;
                }
            }
            Ok(())
        };
        let (mut queue, mut latest, mut settled, mut outcome) = (BinaryHeap::new(), 0, 0, Ok(()));
        for chunk in &scan.chunks {
            self.data.read_chunk(chunk, |record| {
                if record.kind == FINISHED_ROUND {
                    outcome = release(&mut queue, std::mem::replace(&mut settled, latest));
                } else if record.kind == kind::SAMPLE
                    && let Some(sample) = self.data.events.sample(record)
                    && self.data.events[sample.event].attr.kind == Attr::TRACEPOINT
                {
                    let moment = self.timeline.moment(sample.time, record);
                    latest = latest.max(moment);
                    queue.push(Reverse(Waiting {
                        moment,
                        sequence: record.sequence,
                        time: sample.time.unwrap_or(0),
                        pid: sample.pid,
                        tid: sample.tid,
                        cpu: sample.cpu.unwrap_or(u32::MAX),
                        record: sample.raw.to_vec(),
                    }));
                }
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            std::mem::replace(&mut outcome, Ok(()))?;
        }
        release(&mut queue, u64::MAX)
    }
}

/// perf.data has no symbols, so they are found as for a profile, and listed as trace.dat has them.
fn symbols(
    db: &dyn Db,
    timeline: &Timeline,
    origin: &Origin,
    warnings: &mut Vec<String>,
) -> Symbols {
    let mut list = Vec::new();
    for module in timeline.modules.values().filter(|module| module.in_kernel()) {
        let found = code::find(db, module, origin);
        if let (ModuleKind::Kernel { .. }, Some(problem)) = (&module.kind, found.problem) {
            warnings.push(format!("{}: {}", module.name(), problem.message));
        }
        let Some(code) = found.code else { continue };
        let Some(shift) = code.address_of(FileOffset(0)) else { continue };
        for symbol in code.symbols() {
            digits::hex_bytes(&mut list, (symbol.start - shift).to_be_bytes(), b"");
            list.extend([b" T ", symbol.name, b"\n"].into_iter().flatten());
        }
    }
    Symbols::new(list.into())
}
