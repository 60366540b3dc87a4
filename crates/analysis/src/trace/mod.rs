//! Kernel traces: the events of a trace.dat, or the tracepoint samples of a perf.data.
//!
//! A trace is a stream, and no memo: memory grows with the functions and tasks in it, never with
//! its length. What is derived from a whole trace, such as its profile, is memoized.

mod errno;
mod event;
mod filter;
mod ftrace;
mod functions;
mod perf;
mod profile;
mod roles;
mod signature;
mod stacks;
mod table;
mod tasks;
mod value;

use std::cell::RefCell;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use heatline_base::Bytes;
pub use heatline_trace_dat::{Common, Field, FieldKind, Format, Lost, Style};
use heatline_trace_dat::{Kernel, ReadAt, TraceDat};

pub use self::event::{Call, Frame, Phase, Return, TraceEvent};
use self::filter::{Judge, Sieve};
pub use self::filter::{Question, parse_duration};
pub use self::functions::Function;
use self::functions::Types;
use self::perf::PerfTrace;
pub(crate) use self::profile::read_profile;
pub use self::stacks::StackFrame;
pub use self::table::{ArgumentValues, CallTable, FunctionCalls};
pub use self::value::Value;
use crate::db::{Db, config};
use crate::files::{self, File};
use crate::{Database, Error, Result, recording};

#[derive(Clone, Debug, Default)]
pub struct TraceRequest {
    pub path: PathBuf,
    /// The BTF of the kernel, if the trace lacks it, and of modules.
    pub btf: Vec<PathBuf>,
    pub question: Question,
    /// Only [`Style::Short`] joins a call's entry to an exit that follows it at once.
    pub style: Style,
    /// Whether to read and name the call chains of a perf.data.
    pub with_stacks: bool,
    /// Whether arguments and results are wanted. Only they and filters need BTF.
    pub with_values: bool,
}

pub struct Trace {
    pub style: Style,
    source: Source,
    types: Types,
    sieve: Sieve,
    warnings: Vec<String>,
    last_warnings: RefCell<Vec<String>>,
}

enum Source {
    Ftrace(Box<TraceDat>, Arc<dyn ReadAt>),
    Perf(Box<PerfTrace>),
}

struct OpenFile(std::fs::File);

impl ReadAt for OpenFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len()
            && let Ok(length @ 1..) = self.0.read_at(&mut buffer[filled..], offset + filled as u64)
        {
            filled += length;
        }
        filled
    }
}

/// Which tool made a trace, and what that tool prints around its events.
pub enum Recorder<'a> {
    TraceCmd { cpus: u32, latency_text: Option<&'a [u8]> },
    Perf { longest_event_name: usize },
}

pub struct TraceInstance<'a> {
    /// Empty for the top-level buffer.
    pub name: &'a str,
    pub counts_nanoseconds: bool,
}

type Visit<'a> = dyn FnMut(&TraceEvent<'_>) -> io::Result<()> + 'a;

#[derive(Default)]
struct Gaps {
    losses: u64,
    exits_without_entry: u64,
}

/// What a walk over the trace found.
#[derive(Default)]
struct Walked {
    /// The error with which the visitor stopped it.
    interruption: Option<io::Error>,
    warnings: Vec<String>,
    gaps: Gaps,
    functions: Vec<Function>,
    untyped: Vec<Option<String>>,
}

impl Database {
    /// Fails if the question names what the trace does not have.
    pub fn trace(&self, request: &TraceRequest) -> Result<Trace> {
        let trace = Trace::open(self, files::file(self, &request.path), request)?;
        trace.sieve.check(&trace)?;
        Ok(trace)
    }
}

impl Trace {
    fn open(db: &dyn Db, file: File, request: &TraceRequest) -> Result<Trace> {
        let (sieve, mut warnings) = (Sieve::new(&request.question)?, Vec::new());
        let is_folder = file.stamp(db).is_some_and(|stamp| stamp.is_folder);
        let bytes = if is_folder { Default::default() } else { recording::contents(db, file)? };
        let is_perf = is_folder || bytes.starts_with(b"PERFILE2") || bytes.starts_with(b"2ELIFREP");
        let (types, source) = if is_perf {
            let perf = PerfTrace::open(db, file, request.with_stacks, &mut warnings)?;
            (Types::default(), Source::Perf(perf.into()))
        } else {
            let (dat, pages) = open_trace_dat(db, file, bytes)?;
            let is_typed = request.with_values || sieve.compares() || !request.btf.is_empty();
            let embedded = dat.btf.clone().filter(|_| is_typed);
            (Types::load(db, embedded, &request.btf)?, Source::Ftrace(dat.into(), pages))
        };
        let (style, last_warnings) = (request.style, RefCell::default());
        Ok(Trace { style, source, types, sieve, warnings, last_warnings })
    }

    fn kernel(&self) -> &Kernel {
        match &self.source {
            Source::Ftrace(dat, _) => &dat.kernel,
            Source::Perf(perf) => &perf.kernel,
        }
    }

    pub fn recorder(&self) -> Recorder<'_> {
        match &self.source {
            Source::Ftrace(dat, _) => Recorder::TraceCmd {
                cpus: dat.cpu_count(),
                latency_text: dat.latency_text.as_deref(),
            },
            Source::Perf(perf) => Recorder::Perf { longest_event_name: perf.longest_event_name() },
        }
    }

    pub fn instances(&self) -> Vec<TraceInstance<'_>> {
        match &self.source {
            Source::Ftrace(dat, _) => (dat.instances.iter())
                .map(|it| TraceInstance {
                    name: &it.name,
                    counts_nanoseconds: dat.counts_nanoseconds(it),
                })
                .collect(),
            Source::Perf(_) => vec![TraceInstance { name: "", counts_nanoseconds: true }],
        }
    }

    /// Visits the events that the question asks for, until `visit` fails.
    pub fn for_each(&self, visit: impl FnMut(&TraceEvent<'_>) -> io::Result<()>) -> io::Result<()> {
        let Walked { interruption, mut warnings, untyped, .. } =
            self.walk(self.sieve.judge(), visit);
        warnings.extend(untyped_warning(&untyped));
        self.last_warnings.replace(warnings);
        interruption.map_or(Ok(()), Err)
    }

    /// What was wrong in the part that [`Self::for_each`] got through.
    pub fn take_warnings(&self) -> Vec<String> {
        self.last_warnings.take()
    }

    fn walk(
        &self,
        judge: Judge<'_>,
        mut visit: impl FnMut(&TraceEvent<'_>) -> io::Result<()>,
    ) -> Walked {
        let mut walked = match &self.source {
            Source::Ftrace(dat, file) => ftrace::walk(self, dat, file, judge, &mut visit),
            Source::Perf(perf) => {
                Walked { interruption: perf.walk(judge, visit).err(), ..Walked::default() }
            }
        };
        walked.warnings.splice(..0, self.warnings.iter().cloned());
        walked
    }

    /// Visits each call that returns, and warns of those that the trace holds only in part.
    fn for_each_return(
        &self,
        db: &dyn Db,
        mut visit: impl FnMut(&TraceEvent<'_>, &Call<'_>, Return),
    ) -> Walked {
        let (stage, mut count) = (db.shared().task.stage("reading", 0), 0u64);
        let mut walked = self.walk(self.sieve.judge(), |event| {
            count += 1;
            if count % 65_536 == 0 {
                stage.advance(0);
            }
            if let Some(call @ Call { returned: Some(returned), .. }) = &event.call {
                visit(event, call, *returned);
            }
            Ok(())
        });

        let Gaps { losses, exits_without_entry } = walked.gaps;
        if losses > 0 {
            walked.warnings.push(format!(
                "the kernel dropped events (gaps: {losses}); record with a larger buffer, -b"
            ));
        }
        if exits_without_entry > 0 {
            walked.warnings.push(format!("self time leaves out the calls whose start is not in the trace ({exits_without_entry})"));
        }
        walked
    }
}

fn open_trace_dat(db: &dyn Db, file: File, bytes: Bytes) -> Result<(TraceDat, Arc<dyn ReadAt>)> {
    let path = file.path(db);
    let mut dat = TraceDat::parse(&bytes).map_err(|error| Error::in_file(path, error))?;
    if let Some(path) = &config(db).kallsyms {
        dat.replace_symbols(&crate::code::kernel::saved_text(db, path)?.into());
        if dat.kernel.symbols.is_empty() {
            let cause = "it lists no addresses; copy the traced boot's /proc/kallsyms as root";
            return Err(Error::in_file(path, cause));
        }
    }
    if file.buffer(db).is_some() {
        return Ok((dat, Arc::new(bytes)));
    }
    let pages = std::fs::File::open(path).map_err(|error| Error::in_file(path, error))?;
    Ok((dat, Arc::new(OpenFile(pages))))
}

fn untyped_warning(untyped: &[Option<String>]) -> Option<String> {
    let modules: Vec<&str> = untyped.iter().flatten().map(String::as_str).collect();
    Some(match (untyped.first()?, &modules[..]) {
        (Some(_), [first, ..]) => format!(
            "no BTF for {}, so arguments there are raw registers; pass --btf with a copy of the \
             traced machine's /sys/kernel/btf/{first}",
            modules.join(", ")
        ),
        _ => "the trace has no BTF, so arguments are raw registers; pass --btf with a copy of the \
              traced machine's /sys/kernel/btf/vmlinux"
            .into(),
    })
}
