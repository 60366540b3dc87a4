//! Kernel traces as text, JSON lines, Chrome's trace format and tables.
//!
//! The writers of events stream, and return the trace's warnings once it has ended.

mod calls;
mod chrome;
mod json;
mod table;
mod text;

use std::io::{self, Write};

use heatline_analysis::trace::{Trace, TraceEvent};

pub use self::chrome::chrome;
pub use self::json::json_lines;
pub use self::table::{table_csv, table_json, table_text};
pub use self::text::{TextOptions, text};

/// Collects what `write` makes of each event, and passes it on in large pieces.
fn stream(
    out: &mut impl Write,
    trace: &Trace,
    mut write: impl FnMut(&mut Vec<u8>, &TraceEvent<'_>) -> io::Result<()>,
) -> io::Result<Vec<String>> {
    const PIECE: usize = 1 << 16;
    let mut pending = Vec::with_capacity(2 * PIECE);
    let warnings = trace.for_each(|event| {
        write(&mut pending, event)?;
        if pending.len() >= PIECE {
            out.write_all(&pending)?;
            pending.clear();
        }
        Ok(())
    })?;
    out.write_all(&pending).map(|()| warnings)
}

/// Escapes what was written from `start` on, but for the line ends and tabs that events use.
#[inline]
fn defuse(out: &mut Vec<u8>, start: usize) {
    // Without an early exit this compiles to vector instructions.
    if out[start..].iter().fold(false, |found, byte| found | !(b' '..=b'~').contains(byte)) {
        escape(out, start);
    }
}

#[cold]
fn escape(out: &mut Vec<u8>, start: usize) {
    let raw = out.split_off(start);
    for piece in String::from_utf8_lossy(&raw).split_inclusive(['\n', '\t']) {
        let (text, end) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
        out.extend_from_slice(crate::printable(text).as_bytes());
        out.extend_from_slice(end.as_bytes());
    }
}

#[inline]
fn spaces(out: &mut Vec<u8>, count: usize) {
    // A copy of fixed length needs no call.
    const FEW: [u8; 32] = [b' '; 32];
    let end = out.len() + count;
    out.extend_from_slice(&FEW);
    if count <= FEW.len() { out.truncate(end) } else { out.resize(end, b' ') }
}
