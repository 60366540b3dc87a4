//! Kernel traces as text, JSON lines, Chrome's trace format and tables.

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

/// Collects what `write` makes of each event, and passes it on in large pieces, each of
/// which goes through `finish`.
fn stream(
    out: &mut impl Write,
    trace: &Trace,
    finish: fn(&mut Vec<u8>),
    mut write: impl FnMut(&mut Vec<u8>, &TraceEvent<'_>) -> io::Result<()>,
) -> io::Result<()> {
    const PIECE: usize = 1 << 16;
    let mut pending = Vec::with_capacity(2 * PIECE);
    trace.for_each(|event| {
        write(&mut pending, event)?;
        if pending.len() >= PIECE {
            finish(&mut pending);
            out.write_all(&pending)?;
            pending.clear();
        }
        Ok(())
    })?;
    finish(&mut pending);
    out.write_all(&pending)
}

/// Escapes control characters, but for the line ends and tabs that events use.
fn defuse(text: &mut Vec<u8>) {
    let is_plain = |byte: u8| (byte.wrapping_sub(b' ') < 95) | (byte.wrapping_sub(b'\t') < 2);
    // Without an early exit this compiles to vector instructions.
    if text.iter().fold(0, |found, &byte| found | u8::from(!is_plain(byte))) == 0 {
        return;
    }
    let raw = text.split_off(0);
    for piece in String::from_utf8_lossy(&raw).split_inclusive(['\n', '\t']) {
        let (words, end) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
        text.extend_from_slice(crate::printable(words).as_bytes());
        text.extend_from_slice(end.as_bytes());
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
