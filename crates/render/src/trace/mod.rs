//! Kernel traces as text, JSON lines, Chrome's trace format and tables.

mod calls;
mod chrome;
mod json;
mod table;
mod text;

use std::io;

use heatline_analysis::trace::{Trace, TraceEvent};

pub use self::chrome::chrome;
pub use self::json::json_lines;
pub use self::table::{table_csv, table_json, table_text};
pub use self::text::{TextOptions, text};

/// Collects what `write` makes of each event, and passes it on in large pieces.
fn stream(
    trace: &Trace,
    mut pass_on: impl FnMut(&[u8]) -> io::Result<()>,
    mut write: impl FnMut(&mut Vec<u8>, &TraceEvent<'_>) -> io::Result<()>,
) -> io::Result<()> {
    const PIECE: usize = 1 << 16;
    let mut pending = Vec::with_capacity(2 * PIECE);
    trace.for_each(|event| {
        write(&mut pending, event)?;
        if pending.len() >= PIECE {
            pass_on(&pending)?;
            pending.clear();
        }
        Ok(())
    })?;
    pass_on(&pending)
}

#[inline]
fn spaces(out: &mut Vec<u8>, count: usize) {
    // A copy of fixed length needs no call.
    const FEW: [u8; 32] = [b' '; 32];
    let end = out.len() + count;
    out.extend_from_slice(&FEW);
    if count <= FEW.len() { out.truncate(end) } else { out.resize(end, b' ') }
}
