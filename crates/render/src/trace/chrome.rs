//! Chrome's trace event format, which Perfetto opens: a slice for each call, and a mark for each
//! other event.

use std::io::{self, Write};

use heatline_analysis::trace::{Call, Phase, Trace, TraceEvent};
use heatline_base::FxHashSet;
use heatline_base::digits::{decimal, three_digits};
use serde::ser::{Serialize, Serializer};

use super::json::Fields;
use super::stream;
use crate::json::inert;

/// All idle tasks have id 0, but run at the same time. Real ids stay below this.
const FIRST_IDLE_ID: i64 = 1 << 22;

pub fn chrome(out: &mut impl Write, trace: &Trace) -> io::Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let (mut threads, mut clock_shift) = (FxHashSet::default(), None);
    stream(
        trace,
        |piece| out.write_all(piece),
        |out, event| {
            if event.call.is_some_and(|call| call.phase == Phase::Entry) {
                return Ok(());
            }
            let tid = match event.common.tid {
                0 => FIRST_IDLE_ID + i64::from(event.cpu as u16),
                tid => tid.into(),
            };
            let pid = event.pid.filter(|&pid| pid != 0).map_or(tid, i64::from);
            let separator = if threads.is_empty() { "" } else { "," };
            if threads.insert(tid) {
                let name = inert::string(&event.comm)?;
                let label = |kind| {
                    format!(
                        r#"{{"ph":"M","name":"{kind}_name","pid":{pid},"tid":{tid},"args":{{"name":{name}}}}}"#
                    )
                };
                write!(out, "{separator}\n{}", label("thread"))?;
                if pid == tid {
                    write!(out, ",\n{}", label("process"))?;
                }
            }
            write!(out, ",\n{{\"pid\":{pid},\"tid\":{tid},")?;
            match event.call.and_then(|call| call.returned) {
                Some(returned) => {
                    // Calls are timed by the local clock, which need not be the trace's.
                    let shift = *clock_shift.get_or_insert_with(|| {
                        let gap = event.time.wrapping_sub(returned.start) as i64;
                        if gap.unsigned_abs() < returned.duration.saturating_add(1_000_000) {
                            0
                        } else {
                            gap
                        }
                    });
                    microseconds(
                        out,
                        r#""ph":"X","ts":"#,
                        returned.start.wrapping_add_signed(shift),
                    );
                    microseconds(out, r#","dur":"#, returned.duration);
                }
                None => microseconds(out, r#""ph":"i","s":"t","ts":"#, event.time),
            }
            describe(out, event)
        },
    )?;
    writeln!(out, "\n]}}")
}

fn microseconds(out: &mut Vec<u8>, key: &str, nanoseconds: u64) {
    out.extend_from_slice(key.as_bytes());
    decimal(out, nanoseconds / 1000);
    out.push(b'.');
    three_digits(out, (nanoseconds % 1000) as u32);
}

fn describe(out: &mut Vec<u8>, event: &TraceEvent<'_>) -> io::Result<()> {
    fn entry(out: &mut Vec<u8>, key: &str, value: impl Serialize) -> io::Result<()> {
        write!(out, ",\"{key}\":")?;
        inert::write(out, &value)
    }
    entry(out, "cat", event.format.map_or("unknown", |it| &it.system))?;
    match (&event.call, event.format) {
        (Some(call), _) => {
            entry(out, "name", call.function.label()).and(entry(out, "args", Spelled(call)))?
        }
        (None, Some(format)) => entry(out, "name", &format.name).and(entry(
            out,
            "args",
            Fields(format, event.record),
        ))?,
        (None, None) => entry(out, "name", "unknown")?,
    }
    write!(out, "}}")
}

/// Values as the report spells them, since a viewer shows them to people.
struct Spelled<'a>(&'a Call<'a>);

impl Serialize for Spelled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = self
            .0
            .arguments()
            .into_iter()
            .flatten()
            .chain(self.0.result().map(|it| ("return", it)));
        serializer.collect_map(values.map(|(name, value)| (name, value.to_string())))
    }
}
