//! The source line that stands above its instructions.

use std::path::Path;

use heatline_analysis::{ListingFrame, shorten};
use unicode_width::UnicodeWidthStr;

use super::place::INLINED;
use crate::terminal::{DIM, PATH};
use crate::{Terminal, printable};

/// The position, the function if `is_named`, and as much of `text` as fits after `used` columns.
pub(crate) fn heading(
    terminal: &Terminal,
    frame: &ListingFrame,
    text: Option<&str>,
    is_named: bool,
    used: usize,
) -> String {
    let file = frame.file.as_deref().map_or("?".to_owned(), file_name);
    let line = frame.line.map_or("?".to_owned(), |line| line.to_string());
    let position = format!("{file}:{}{line}", if frame.approximate { "~" } else { "" });
    let mut used = used + position.width();
    let mut heading = terminal.paint(PATH, position).to_string();
    if is_named {
        let name = shorten(&printable(frame.symbol.as_deref().unwrap_or("[unknown]")), 40);
        let name = if frame.inlined { name + INLINED } else { name };
        used += 1 + name.width();
        heading = format!("{heading} {}", terminal.paint(DIM, name));
    }
    match text.map(str::trim) {
        None | Some("") => heading,
        Some(text) => format!("{heading}  {}", terminal.source(text, used + 2)),
    }
}

pub(crate) fn file_name(path: &Path) -> String {
    printable(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()).into_owned()
}
