//! The words for a function or a line.

use heatline_analysis::Place;

use crate::{Terminal, printable};

pub(super) const INLINED: &str = " (inlined)";

/// The function's name or else its address, in what is left of the line after `used` columns.
pub(super) fn function(terminal: &Terminal, place: &Place, used: usize) -> String {
    match (&place.symbol, place.address) {
        (Some(name), _) => {
            terminal.name(name, used + if place.inlined { INLINED.len() } else { 0 })
        }
        (None, Some(address)) => address.to_string(),
        (None, None) => "[unknown]".to_owned(),
    }
}

pub(super) fn dso(place: &Place) -> String {
    printable(place.dso.as_deref().unwrap_or_default()).into_owned()
}

/// `file:line`, with `~` before a line that is approximate. On a terminal, a path longer than
/// `room` loses folders from its start.
pub(super) fn position(terminal: &Terminal, place: &Place, room: usize) -> Option<String> {
    let mark = if place.approximate { "~" } else { "" };
    let full = format!("{}:{mark}{}", terminal.path(place.file.as_ref()?), place.line?);
    if terminal.width.is_none() || full.len() <= room {
        return Some(full);
    }
    let tails = || full.match_indices('/').map(|(at, _)| &full[at..]);
    let tail = tails().find(|tail| tail.len() < room).or(tails().next_back());
    Some(tail.map_or(full.clone(), |tail| format!("…{tail}")))
}
