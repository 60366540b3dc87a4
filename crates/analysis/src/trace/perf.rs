//! The tracepoint samples of a perf.data, as events in order of time.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;

use heatline_base::{FileOffset, FxHashSet, digits};
use heatline_perf_data::{Attr, Feature, PerfData, Sample, kind};
use heatline_profile::ModuleKind;
use heatline_profile::perf::Timeline;
use heatline_trace_dat::{Common, Kernel, Symbols};

use super::event::TraceEvent;
use super::filter::Judge;
use super::stacks::{Link, StackNames, links};
use crate::db::Db;
use crate::files::File;
use crate::recording::{Origin, open_perf_data};
use crate::{Error, Result, code};

const EXIT: u32 = 4;

pub(super) struct PerfTrace {
    pub(super) kernel: Kernel,
    data: PerfData,
    timeline: Timeline,
    /// Each thread that ended, and when.
    exits: BTreeSet<(i32, u64)>,
    /// `None` if call chains are not wanted.
    names: Option<StackNames>,
}

/// A sample, until none that is older can follow.
struct Waiting {
    time: u64,
    pid: i32,
    tid: i32,
    cpu: u32,
    comm: String,
    record: Vec<u8>,
    chain: Option<Vec<Link>>,
}

impl PerfTrace {
    pub(super) fn open(
        db: &dyn Db,
        file: File,
        with_stacks: bool,
        warnings: &mut Vec<String>,
    ) -> Result<PerfTrace> {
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
        let origin = Origin::new(db, file, timeline.machine.clone());
        kernel.set_symbols(symbols(db, &timeline, &origin, warnings));

        let (mut exits, mut places) = (BTreeSet::new(), FxHashSet::default());
        let with_stacks = with_stacks && data.events.iter().any(|it| it.has_call_graph());
        data.scan(|record| {
            if record.kind == EXIT
                && let Some(tid) = record.body.at(8).and_then(|mut it| it.i32())
            {
                let time = data.events.origin(record).and_then(|origin| origin.time);
                exits.insert((tid, timeline.moment(time, record)));
            } else if with_stacks
                && record.kind == kind::SAMPLE
                && let Some(sample) = data.events.sample(record)
                && is_tracepoint(&data, &sample)
            {
                let moment = timeline.moment(sample.time, record);
                let (_, context, _) = timeline.thread(sample.pid, sample.tid, moment);
                places.extend(links(&sample, &timeline, context).iter().filter_map(|it| it.place));
            }
        });
        let names =
            with_stacks.then(|| StackNames::find(db, places, (&timeline, &origin), warnings));
        Ok(PerfTrace { kernel, data, timeline, exits, names })
    }

    pub(super) fn longest_event_name(&self) -> usize {
        let events = self.data.events.iter().filter(|event| !event.attr.is_dummy());
        events.map(|event| event.name.len()).max().unwrap_or(0)
    }

    pub(super) fn walk(
        &self,
        mut judge: Judge<'_>,
        mut visit: impl FnMut(&TraceEvent<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let keep = |sample: Sample<'_>, moment| {
            is_tracepoint(&self.data, &sample).then(|| self.copy(&sample, moment))
        };
        let show = |sample| {
            let shown = self.show(&sample, |event| match judge.verdict(event) {
                Some(true) => visit(event),
                _ => Ok(()),
            });
            shown.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        };
        let flow = self.timeline.samples_in_order(&self.data, usize::MAX, keep, show);
        flow.break_value().map_or(Ok(()), Err)
    }

    fn copy(&self, sample: &Sample<'_>, moment: u64) -> Waiting {
        let &Sample { pid, tid, .. } = sample;
        let (thread, context, named) = self.timeline.thread(pid, tid, moment);
        // perf script has no name for a thread that is past its exit.
        let exit = self.exits.range((tid, named.start.min(moment))..(tid, moment)).next();
        let has_chain = self.names.is_some() && self.data.events[sample.event].has_call_graph();
        Waiting {
            time: sample.time.unwrap_or(0),
            pid,
            tid,
            cpu: sample.cpu.unwrap_or(u32::MAX),
            comm: if exit.is_some() { format!(":{tid}") } else { thread.comm },
            record: sample.raw.to_vec(),
            chain: has_chain.then(|| links(sample, &self.timeline, context)),
        }
    }

    fn show(
        &self,
        sample: &Waiting,
        visit: impl FnOnce(&TraceEvent<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(common) = Common::read(&sample.record, self.kernel.layout.endian) else {
            return Ok(());
        };
        let stack: Option<Vec<_>> = (sample.chain.as_ref().zip(self.names.as_ref()))
            .map(|(chain, names)| chain.iter().map(|it| names.frame(it, &self.timeline)).collect());
        visit(&TraceEvent {
            kernel: &self.kernel,
            instance: 0,
            cpu: sample.cpu,
            time: sample.time,
            pid: Some(sample.pid),
            comm: &sample.comm,
            common: Common { tid: sample.tid, ..common },
            lost: None,
            format: self.kernel.format(common.id),
            record: &sample.record,
            call: None,
            stack: stack.as_deref(),
        })
    }
}

fn is_tracepoint(data: &PerfData, sample: &Sample<'_>) -> bool {
    data.events[sample.event].attr.kind == Attr::TRACEPOINT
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
