//! One line for each event, as `trace-cmd report` or `perf script` prints it.

use std::io::{self, Write};

use heatline_analysis::trace::digits::{decimal, fixed, hex};
use heatline_analysis::trace::{Common, Recorder, Style, Trace, TraceEvent};

use super::calls::Calls;
use super::{defuse, spaces, stream};
use crate::printable;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions {
    pub nanoseconds: bool,
    /// trace-cmd's narrower "latency" columns.
    pub is_compact: bool,
    /// Each closing brace names its function.
    pub names_exits: bool,
}

pub fn text(out: &mut impl Write, trace: &Trace, options: TextOptions) -> io::Result<Vec<String>> {
    match trace.recorder() {
        Recorder::Perf { longest_event_name } => stream(out, trace, |line, event| {
            perf_head(line, event, options, longest_event_name)?;
            let start = line.len();
            body(line, event, trace.style);
            finish(line, start);
            Ok(())
        }),
        Recorder::TraceCmd { cpus, latency_text } => {
            writeln!(out, "cpus={cpus}")?;
            if let Some(text) = latency_text {
                let mut text = text.to_vec();
                defuse(&mut text, 0);
                out.write_all(&text).and_then(|()| writeln!(out))?;
            }
            let mut lines = Lines::new(trace, options);
            stream(out, trace, |line, event| lines.write(line, event))
        }
    }
}

fn perf_head(
    out: &mut Vec<u8>,
    event: &TraceEvent<'_>,
    options: TextOptions,
    width: usize,
) -> io::Result<()> {
    write!(out, "{:>16} {:7} ", printable(event.comm), event.common.tid)?;
    if event.cpu != u32::MAX {
        write!(out, "[{:03}] ", event.cpu)?;
    }
    // Unlike trace-cmd, perf rounds down.
    let time = if options.nanoseconds { event.time } else { event.time - event.time % 1000 };
    seconds(out, time, options.nanoseconds);
    let name = event.format.map(|it| format!("{}:{}", it.system, it.name)).unwrap_or_default();
    write!(out, ": {:>width$}: ", printable(&name), width = width.min(256))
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
fn finish(out: &mut Vec<u8>, start: usize) {
    out.pop_if(|last| *last == b'\n');
    defuse(out, start);
    out.push(b'\n');
}

/// At least five columns before the point.
#[inline]
pub(super) fn seconds(out: &mut Vec<u8>, time: u64, with_nanoseconds: bool) {
    let time = if with_nanoseconds { time } else { time.saturating_add(500) };
    let (whole, fraction) = (time / 1_000_000_000, (time % 1_000_000_000) as u32);
    spaces(out, 4usize.saturating_sub(whole.checked_ilog10().unwrap_or(0) as usize));
    decimal(out, whole);
    out.push(b'.');
    if with_nanoseconds { fixed::<9>(out, fraction) } else { fixed::<6>(out, fraction / 1000) }
}

/// The text that starts each line changes seldom, so it is kept.
#[derive(Default)]
struct TaskColumns {
    instance: usize,
    tid: i32,
    cpu: u32,
    comm: String,
    text: Vec<u8>,
}

struct Lines {
    options: TextOptions,
    style: Style,
    /// Each instance's label, and whether its clock counts nanoseconds.
    instances: Vec<(String, bool)>,
    /// By the low bits of the CPU.
    tasks: [TaskColumns; 64],
    /// By event id.
    names: Vec<Vec<u8>>,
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
            tasks: std::array::from_fn(|_| TaskColumns::default()),
            names: Vec::new(),
            calls: Calls::new(options),
        }
    }

    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, event: &TraceEvent<'_>) -> io::Result<()> {
        let (label, counts_nanoseconds) = &self.instances[event.instance];
        let task = &mut self.tasks[event.cpu as usize % 64];
        let (instance, tid, cpu) = (event.instance, event.common.tid, event.cpu);
        if (task.instance, task.tid, task.cpu, &*task.comm) != (instance, tid, cpu, event.comm)
            || task.text.is_empty()
        {
            let comm = printable(event.comm);
            let text = match self.options.is_compact {
                true => format!("{label}{comm:>8.8}-{tid:<5} {cpu:3}"),
                false => format!("{label}{comm:>16}-{tid:<5} [{cpu:03}]"),
            };
            *task = TaskColumns { instance, tid, cpu, comm: event.comm.into(), text: text.into() };
        }
        if let Some(lost) = event.lost {
            let count = lost.count.map(|count| format!("{count} ")).unwrap_or_default();
            writeln!(out, "{label}CPU:{cpu} [{count}EVENTS DROPPED]")?;
            out.extend_from_slice(&task.text[label.len()..]);
        } else {
            out.extend_from_slice(&task.text);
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
            out.push(b' ');
            seconds(out, event.time, self.options.nanoseconds);
        } else {
            write!(out, "{:12}", event.time)?;
        }

        let id = usize::from(event.common.id);
        if self.names.get(id).is_none_or(Vec::is_empty) {
            let name = format!("{}:", printable(event.format.map_or("(unknown)", |it| &it.name)));
            self.names.resize(self.names.len().max(id + 1), Vec::new());
            self.names[id] = format!(": {name:21} ").into();
        }
        out.extend_from_slice(&self.names[id]);

        let start = out.len();
        match &event.call {
            Some(call) if self.style == Style::Short => self.calls.write(out, event, call),
            _ => body(out, event, self.style),
        }
        finish(out, start);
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
