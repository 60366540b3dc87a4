//! Executed instructions, as a stream that is never memoized and as a profile that is.

mod calls;
mod describe;
mod machine_code;
pub(crate) mod profile;
pub(crate) mod runs;
mod saving;
mod session;
mod step;

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{Bytes, RuntimeAddress};
use heatline_execution::{EVENT_NAME, HardwareTrace, Replay, play_branches};
pub use heatline_execution::{Moment, Note, Taken};
use heatline_perf_data::PerfData;
use heatline_profile::Machine;
use heatline_profile::perf::Timeline;
pub use heatline_stepper::Launch;

pub use self::calls::{Call, Callee};
use self::machine_code::Modules;
use self::session::Session;
use crate::db::Db;
use crate::files::{self, File};
use crate::recording::{Origin, contents, open_perf_data};
use crate::{Access, Database, Error, Filter, ListingFrame, Result, Syntax, TimeRange};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InsnRequest {
    pub time: Option<TimeRange>,
    pub filter: Filter,
    /// Only instructions in these functions, or only calls within them.
    pub symbols: Vec<String>,
    /// `None` leaves instructions as bytes.
    pub syntax: Option<Syntax>,
    pub source: bool,
    pub data_types: bool,
    /// Calls and returns in place of instructions.
    pub calls: bool,
    /// The most instructions to go through, among those that pass the filters.
    pub limit: Option<u64>,
}

/// Takes the stream. Breaking ends it.
pub trait InsnWriter {
    fn write(&mut self, at: &Moment, event: InsnEvent<'_>) -> ControlFlow<()>;

    fn flush(&mut self) -> ControlFlow<()>;
}

pub enum InsnEvent<'a> {
    /// Comes once before the first run of a block, so that it can be formatted once.
    Block {
        id: usize,
        instructions: &'a [TracedInstruction],
    },
    Run {
        block: usize,
        range: Range<usize>,
        note: Option<Note>,
    },
    /// The instructions that follow led up to a sample at this address.
    Sample(RuntimeAddress),
    Gap {
        address: Option<RuntimeAddress>,
        cause: &'a str,
    },
    Enter(&'a Call),
    Leave(&'a Call),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracedInstruction {
    pub ip: RuntimeAddress,
    pub symbol: Option<Arc<str>>,
    pub offset: Option<u64>,
    /// The path as recorded.
    pub dso: Arc<str>,
    pub bytes: Vec<u8>,
    pub text: Option<String>,
    /// What it reads or writes, if that was asked for.
    pub access: Option<Access>,
    /// Innermost first. Empty unless asked for.
    pub frames: Vec<TracedFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracedFrame {
    pub frame: ListingFrame,
    /// The line itself, if its file was found and has not changed.
    pub text: Option<String>,
}

impl Database {
    /// Streams the recordings one after another, and returns the warnings.
    pub fn trace_instructions(
        &self,
        recordings: &[PathBuf],
        request: &InsnRequest,
        writer: &mut dyn InsnWriter,
    ) -> Result<Vec<String>> {
        let (mut warnings, mut left) = (Vec::new(), request.limit.unwrap_or(u64::MAX));
        for path in recordings {
            warnings.extend(play(self, files::file(self, path), request, &mut left, writer)?);
        }
        Ok(warnings)
    }
}

fn play(
    db: &dyn Db,
    file: File,
    request: &InsnRequest,
    left: &mut u64,
    writer: &mut dyn InsnWriter,
) -> Result<Vec<String>> {
    let path = file.path(db);
    let named = request.filter.event.as_deref();
    let is_named = |name: &str| {
        named.is_none_or(|it| {
            name.strip_prefix(it)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
        })
    };
    if let Some(saved) = saved_steps(db, file) {
        if !is_named(EVENT_NAME) {
            return Err(Error::in_file(path, format!("a saved trace has only {EVENT_NAME}")));
        }
        let modules = Modules::new(db, Origin::new(db, file, Machine::default()));
        let mut session = Session::new(&modules, request, left, writer);
        Replay::new(&|module| modules.load(module))
            .play_saved(&saved, &mut |at, event| session.take(at, event))
            .map_err(|error| Error::in_file(path, error))?;
        return Ok(session.finish());
    }
    let data = open_perf_data(db, file)?;
    let timeline = Timeline::read(&data, &db.shared().task);
    let modules = Modules::new(db, Origin::new(db, file, timeline.machine.clone()));
    let mut session = Session::new(&modules, request, left, writer);
    let load = &|module: &_| modules.load(module);
    match (HardwareTrace::read(&data), branch_events(&data, path, is_named)) {
        (HardwareTrace::Pt(trace), _)
            if is_named(EVENT_NAME) || named.is_some_and(|it| it.starts_with("intel_pt")) =>
        {
            // No progress is reported, since a bar would be drawn among the lines.
            let quiet = heatline_base::Task::default();
            let stage = quiet.stage("decoding", 0);
            trace.play(&timeline, request.time.as_ref(), &stage, load, &mut |at, event| {
                session.take(at, event)
            });
        }
        (_, Ok(events)) => {
            play_branches(&data, &timeline, &events, load, &mut |at, event| session.take(at, event))
        }
        (HardwareTrace::Undecoded(why), _) => return Err(Error::in_file(path, why)),
        (_, Err(error)) => return Err(error),
    }
    Ok([timeline.warnings.clone(), session.finish()].concat())
}

fn saved_steps(db: &dyn Db, file: File) -> Option<Bytes> {
    contents(db, file).ok().filter(|bytes| bytes.starts_with(heatline_stepper::MAGIC))
}

/// The events whose branch records leave no branch out.
fn branch_events(
    data: &PerfData,
    path: &Path,
    is_named: impl Fn(&str) -> bool,
) -> Result<Vec<usize>> {
    let named = || data.events.iter().enumerate().filter(|(_, event)| is_named(&event.name));
    let usable: Vec<_> =
        named().filter(|(_, it)| it.attr.records_every_branch()).map(|(index, _)| index).collect();
    if !usable.is_empty() {
        return Ok(usable);
    }
    let why = if named().next().is_none() {
        let names: Vec<_> = data.events.iter().map(|event| &*event.name).collect();
        format!("the recording has no such event; it has: {}", names.join(", "))
    } else if named().any(|(_, it)| it.attr.branches_are_call_stack()) {
        "an LBR call stack is no instruction trace; prof-report -g shows it, and perf record -b records branches".into()
    } else if named().any(|(_, it)| it.attr.has_branches()) {
        "only some kinds of branch were recorded, so the code between them is unknown; record with -j any".into()
    } else {
        "the recording has no instruction trace; record with -e intel_pt//u or -b, or run insn-trace -- COMMAND".into()
    };
    Err(Error::in_file(path, why))
}
