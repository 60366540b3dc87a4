//! Executed instructions and calls, as text in perf's columns or as JSON lines.
//!
//! A line is the part that says who ran it, which is formatted when that changes, and the part
//! that says what it is, which is formatted once. So most lines are two copies.

mod json;
mod text;

use std::io::{self, Write};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use heatline_analysis::{InsnEvent, InsnWriter, Moment};

pub use self::json::Json;
pub use self::text::Text;

/// What a pipe holds, so that a reader wakes once for each write.
const BUFFER_SIZE: usize = 1 << 16;

pub trait Format {
    /// Appends whole lines.
    fn write(&mut self, out: &mut Vec<u8>, at: &Moment, event: InsnEvent<'_>) -> io::Result<()>;
}

/// Writes only whole lines, so that a stepped program's own output falls between them.
pub struct Stream<F, W> {
    format: F,
    out: W,
    buffer: Vec<u8>,
    outcome: io::Result<()>,
}

impl<F: Format, W: Write> Stream<F, W> {
    pub fn new(format: F, out: W) -> Stream<F, W> {
        Stream { format, out, buffer: Vec::with_capacity(2 * BUFFER_SIZE), outcome: Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        let _ = self.flush();
        self.outcome
    }
}

impl<F: Format, W: Write> InsnWriter for Stream<F, W> {
    #[inline]
    fn write(&mut self, at: &Moment, event: InsnEvent<'_>) -> ControlFlow<()> {
        match self.format.write(&mut self.buffer, at, event) {
            Ok(()) if self.buffer.len() < BUFFER_SIZE && self.outcome.is_ok() => {
                return ControlFlow::Continue(());
            }
            Ok(()) => {}
            Err(error) => self.outcome = Err(error),
        }
        self.flush()
    }

    fn flush(&mut self) -> ControlFlow<()> {
        if self.outcome.is_ok() {
            self.outcome = self.out.write_all(&self.buffer).and_then(|()| self.out.flush());
        }
        self.buffer.clear();
        if self.outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// The start of a line. Its thread and CPU are kept while only the time changes.
#[derive(Default)]
struct Prefix {
    moment: Option<Moment>,
    text: Vec<u8>,
    time_start: usize,
}

impl Prefix {
    #[inline]
    fn update(
        &mut self,
        at: &Moment,
        write_thread: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
        write_time: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<&[u8]> {
        match self
            .moment
            .as_mut()
            .filter(|it| Arc::ptr_eq(&it.thread, &at.thread) && it.cpu == at.cpu)
        {
            Some(known) if known.time == at.time => return Ok(&self.text),
            Some(known) => known.time = at.time,
            None => {
                self.text.clear();
                write_thread(&mut self.text)?;
                (self.moment, self.time_start) = (Some(at.clone()), self.text.len());
            }
        }
        self.text.truncate(self.time_start);
        write_time(&mut self.text)?;
        Ok(&self.text)
    }
}

/// The rest of each instruction's line, by block.
#[derive(Default)]
struct Suffixes {
    text: Vec<u8>,
    /// Where each line starts, and where each block's last ends.
    bounds: Vec<usize>,
    first_bounds: Vec<usize>,
}

impl Suffixes {
    fn add<T>(
        &mut self,
        block: usize,
        rows: &[T],
        mut write: impl FnMut(&mut Vec<u8>, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.first_bounds.resize(self.first_bounds.len().max(block + 1), 0);
        self.first_bounds[block] = self.bounds.len();
        self.bounds.push(self.text.len());
        for row in rows {
            write(&mut self.text, row)?;
            self.bounds.push(self.text.len());
        }
        Ok(())
    }

    #[inline]
    fn copy(&self, out: &mut Vec<u8>, prefix: &[u8], block: usize, range: Range<usize>) {
        let first = self.first_bounds[block];
        for line in self.bounds[first + range.start..=first + range.end].windows(2) {
            out.extend_from_slice(prefix);
            out.extend_from_slice(&self.text[line[0]..line[1]]);
        }
    }
}

fn hex_bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}
