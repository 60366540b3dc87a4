//! One line for each event, as `trace-cmd report` or `perf script` prints it.

use std::io::{self, Write};

use heatline_analysis::trace::{Common, Recorder, StackFrame, Style, Trace, TraceEvent};
use heatline_base::digits::{Snippet, decimal, hex, three_digits};

use super::calls::Calls;
use super::stream;
use crate::printable;
use crate::terminal::write_printable;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions {
    pub nanoseconds: bool,
    /// trace-cmd's narrower "latency" columns.
    pub is_compact: bool,
    /// Each closing brace names its function.
    pub names_exits: bool,
}

pub fn text(out: &mut impl Write, trace: &Trace, options: TextOptions) -> io::Result<()> {
    match trace.recorder() {
        Recorder::Perf { longest_event_name } => stream(
            trace,
            |piece| write_printable(out, piece),
            |line, event| {
                perf_head(line, event, options, longest_event_name)?;
                body(line, event, trace.style);
                finish(line);
                event.stack.map_or(Ok(()), |stack| perf_stack(line, stack))
            },
        ),
        Recorder::TraceCmd { cpus, latency_text } => {
            writeln!(out, "cpus={cpus}")?;
            if let Some(text) = latency_text {
                write_printable(out, text).and_then(|()| writeln!(out))?;
            }
            let mut lines = Lines::new(trace, options);
            stream(
                trace,
                |piece| write_printable(out, piece),
                |line, event| lines.write(line, event),
            )
        }
    }
}

fn perf_head(
    out: &mut Vec<u8>,
    event: &TraceEvent<'_>,
    options: TextOptions,
    width: usize,
) -> io::Result<()> {
    let comm_width = if event.stack.is_some() { 0 } else { 16 };
    write!(out, "{:>comm_width$} {:7} ", printable(event.comm), event.common.tid)?;
    if event.cpu != u32::MAX {
        write!(out, "[{:03}] ", event.cpu)?;
    }
    // Unlike trace-cmd, perf rounds down.
    let time = if options.nanoseconds { event.time } else { event.time - event.time % 1000 };
    seconds(out, time, options.nanoseconds);
    let name = event.format.map(|it| format!("{}:{}", it.system, it.name)).unwrap_or_default();
    write!(out, ": {:>width$}: ", printable(&name), width = width.min(256))
}

fn perf_stack(out: &mut Vec<u8>, stack: &[StackFrame<'_>]) -> io::Result<()> {
    for StackFrame { address, function, module } in stack {
        write!(out, "\t{:16x} ", address.0)?;
        match function {
            Some((name, offset)) => write!(out, "{}+{offset:#x}", printable(name))?,
            None => write!(out, "[unknown]")?,
        }
        writeln!(out, " ({})", printable(module.unwrap_or("[unknown]")))?;
    }
    writeln!(out)
}

fn body(out: &mut Vec<u8>, event: &TraceEvent<'_>, style: Style) {
    match event.format {
        Some(format) => event.kernel.write_event(out, format, event.record, style),
        None => {
            out.extend_from_slice(b"[UNKNOWN EVENT] id=");
            decimal(out, event.common.id);
        }
    }
}

#[inline]
fn finish(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b'\n');
    out.push(b'\n');
}

pub(super) fn seconds(out: &mut Vec<u8>, time: u64, with_nanoseconds: bool) {
    let (whole, fraction) = split(time, with_nanoseconds);
    out.extend(format!("{whole:5}.").bytes());
    write_fraction(out, fraction, with_nanoseconds);
}

/// Seconds and nanoseconds, to be rounded to the nearest microsecond unless all are wanted.
#[inline]
fn split(time: u64, with_nanoseconds: bool) -> (u64, u32) {
    let time = if with_nanoseconds { time } else { time.saturating_add(500) };
    (time / 1_000_000_000, (time % 1_000_000_000) as u32)
}

#[inline]
fn write_fraction(out: &mut Vec<u8>, nanoseconds: u32, with_nanoseconds: bool) {
    three_digits(out, nanoseconds / 1_000_000);
    three_digits(out, nanoseconds / 1000);
    if with_nanoseconds {
        three_digits(out, nanoseconds);
    }
}

const TASK_SLOTS: usize = 512;

/// The text that starts each line changes seldom, so it is kept.
#[derive(Default)]
struct TaskColumns {
    instance: usize,
    tid: i32,
    cpu: u32,
    comm: String,
    text: Snippet<48>,
}

struct Lines {
    options: TextOptions,
    style: Style,
    /// Each instance's label, and whether its clock counts nanoseconds.
    instances: Vec<(String, bool)>,
    /// By a hash of the thread and the CPU.
    tasks: Box<[TaskColumns; TASK_SLOTS]>,
    /// By event id.
    names: Vec<Snippet<32>>,
    /// The last whole second that was written.
    second: (u64, Snippet<16>),
    calls: Calls,
}

impl Lines {
    fn new(trace: &Trace, options: TextOptions) -> Lines {
        let instances = trace.instances();
        let label = |name: &str| {
            if name.is_empty() { String::new() } else { format!("{}: ", printable(name)) }
        };
        let width = instances.iter().map(|it| label(it.name).len().min(256)).max().unwrap_or(0);
        Lines {
            options,
            style: trace.style,
            instances: instances
                .iter()
                .map(|it| (format!("{:>width$}", label(it.name)), it.counts_nanoseconds))
                .collect(),
            tasks: Box::new(std::array::from_fn(|_| TaskColumns::default())),
            names: Vec::new(),
            second: (u64::MAX, Snippet::default()),
            calls: Calls::new(options),
        }
    }

    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, event: &TraceEvent<'_>) -> io::Result<()> {
        let (label, counts_nanoseconds) = &self.instances[event.instance];
        let (instance, tid, cpu) = (event.instance, event.common.tid, event.cpu);
        let task =
            &mut self.tasks[(tid as usize ^ (61 * cpu as usize + 17 * instance)) % TASK_SLOTS];
        if (task.instance, task.tid, task.cpu, &*task.comm) != (instance, tid, cpu, event.comm)
            || task.text.is_empty()
        {
            let comm = printable(event.comm);
            let text = match self.options.is_compact {
                true => format!("{label}{comm:>8.8}-{tid:<5} {cpu:3}"),
                false => format!("{label}{comm:>16}-{tid:<5} [{cpu:03}]"),
            };
            *task = TaskColumns {
                instance,
                tid,
                cpu,
                comm: event.comm.into(),
                text: Snippet::new(text),
            };
        }
        if let Some(lost) = event.lost {
            let count = lost.count.map(|count| format!("{count} ")).unwrap_or_default();
            writeln!(out, "{label}CPU:{cpu} [{count}EVENTS DROPPED]")?;
        }
        let start = out.len();
        task.text.write(out);
        if event.lost.is_some() {
            out.drain(start..start + label.len());
        }

        if self.style == Style::Raw {
            out.extend_from_slice(b"-0x");
            hex(out, event.common.flags.into());
        } else {
            if !self.options.is_compact {
                out.push(b' ');
            }
            out.extend_from_slice(&context(event.common));
        }
        if *counts_nanoseconds {
            let (whole, fraction) = split(event.time, self.options.nanoseconds);
            if self.second.0 != whole {
                self.second = (whole, Snippet::new(format!(" {whole:5}.")));
            }
            self.second.1.write(out);
            write_fraction(out, fraction, self.options.nanoseconds);
        } else {
            write!(out, "{:12}", event.time)?;
        }

        let id = usize::from(event.common.id);
        if self.names.get(id).is_none_or(Snippet::is_empty) {
            let name = format!("{}:", printable(event.format.map_or("(unknown)", |it| &it.name)));
            self.names.resize(self.names.len().max(id + 1), Snippet::default());
            self.names[id] = Snippet::new(format!(": {name:21} "));
        }
        self.names[id].write(out);

        match &event.call {
            Some(call) if self.style == Style::Short => self.calls.write(out, event, call),
            _ => body(out, event, self.style),
        }
        finish(out);
        Ok(())
    }
}

/// Interrupts off, rescheduling due (or lazily), the kind of interrupt, and the depths to
/// which preemption and migration are disabled.
#[inline]
fn context(Common { flags, preempt_count, .. }: Common) -> [u8; 5] {
    let depth = |count: u8| b".123456789abcdef"[usize::from(count & 15)];
    let flags = usize::from(flags);
    [
        b".d"[flags & 1],
        b".LNN"[flags >> 1 & 3],
        b".hsH"[flags >> 3 & 3],
        depth(preempt_count),
        depth(preempt_count >> 4),
    ]
}
