//! A record's members with their offsets, holes and cache lines.

use std::fmt::Display;
use std::io::{self, Write};

use heatline_type_graph::{CACHE_LINE, Field, Gap, Layout, Role};
use unicode_width::UnicodeWidthStr;

use crate::terminal::{BOLD, DIM, padded};
use crate::{Terminal, printable};

/// Columns to the left of a layout, and lines under its fields.
#[derive(Default)]
pub(super) struct Margin<'a> {
    pub(super) title: &'a str,
    /// One for each field, or none.
    pub(super) rows: Vec<MarginRow>,
}

pub(super) struct MarginRow {
    /// As wide as the title.
    pub(super) cells: String,
    pub(super) below: Vec<String>,
    pub(super) is_folded: bool,
}

pub fn layout(out: &mut impl Write, terminal: &Terminal, layout: &Layout) -> io::Result<()> {
    let name = terminal.paint(BOLD, printable(&layout.name));
    writeln!(out, "{name}: {}", summary(layout))?;
    fields(out, terminal, layout, &Margin::default())
}

/// `24 bytes, 1 cache line, 1 hole of 4 bytes`
pub(super) fn summary(layout: &Layout) -> String {
    let holes = || layout.members().map(|field| field.hole_before);
    let mut parts = vec![count(layout.size, "byte"), count(layout.cache_lines(), "cache line")];
    let bytes: u64 = holes().fold(0, |sum, hole| sum.saturating_add(hole.bytes));
    if bytes > 0 {
        let holes = holes().filter(|hole| hole.bytes > 0).count() as u64;
        parts.push(format!("{} in {}", count(bytes, "byte"), count(holes, "hole")));
    }
    let bits = holes().fold(layout.padding.bits, |sum, hole| sum.saturating_add(hole.bits));
    if bits > 0 {
        parts.push(count(bits, "unused bit"));
    }
    if layout.padding.bytes > 0 {
        parts.push(format!("{} of padding", count(layout.padding.bytes, "byte")));
    }
    parts.join(", ")
}

pub(super) fn fields(
    out: &mut impl Write,
    terminal: &Terminal,
    layout: &Layout,
    margin: &Margin<'_>,
) -> io::Result<()> {
    const WIDEST_NAME: usize = 36;
    if layout.fields.is_empty() {
        return Ok(());
    }
    let labels: Vec<_> = layout.fields.iter().map(label).collect();
    let is_folded = |index: usize| margin.rows.get(index).is_some_and(|row| row.is_folded);
    let shown = labels.iter().enumerate().filter(|&(index, _)| !is_folded(index));
    let width = shown.map(|(_, label)| label.width()).max().unwrap_or(0).clamp(5, WIDEST_NAME);
    let indent = margin.title.width() + 19;
    let title = format!("{}   Offset    Size  {}  Type", margin.title, padded("Field", width));
    writeln!(out, "{}", terminal.paint(BOLD, title))?;
    let note = |out: &mut dyn Write, depth: usize, text: &dyn Display| {
        writeln!(out, "{:1$}{2}", "", indent + 2 * depth, terminal.paint(DIM, text))
    };

    let mut line = 0;
    for (index, (field, label)) in layout.fields.iter().zip(&labels).enumerate() {
        if is_folded(index) {
            if index == 0 || !is_folded(index - 1) {
                let run = (index..).take_while(|&index| is_folded(index)).count();
                note(out, 0, &format_args!("⋮ {}", count(run as u64, "field")))?;
            }
            continue;
        }
        if !field.hole_before.is_empty() {
            note(out, field.depth, &format_args!("(hole: {})", gap(field.hole_before)))?;
        }
        if field.offset / CACHE_LINE > line {
            line = field.offset / CACHE_LINE;
            let start = line * CACHE_LINE;
            note(out, 0, &format_args!("── cache line {line}, from byte {start} ──"))?;
        }
        let (offset, size) = match field.bits {
            Some(bits) => (format!("{}:{}", field.offset, bits.offset), format!(":{}", bits.size)),
            None => (field.offset.to_string(), field.size.to_string()),
        };
        let row = margin.rows.get(index);
        let cells = row.map_or("", |row| &row.cells);
        let type_name = terminal.name(&field.type_name, indent + width + 2);
        let (label, type_name) = (padded(label, width), terminal.paint(DIM, type_name));
        writeln!(out, "{cells}{offset:>9} {size:>7}  {label}  {type_name}")?;
        for text in row.iter().flat_map(|row| &row.below) {
            writeln!(out, "{:1$}{text}", "", indent + 2 * field.depth + 2)?;
        }
    }
    if !layout.padding.is_empty() {
        note(out, 0, &format_args!("(padding: {})", gap(layout.padding)))?;
    }
    Ok(())
}

fn label(field: &Field) -> String {
    let unnamed = if field.role == Role::Base { "(base)" } else { "(anonymous)" };
    format!("{:1$}{2}", "", 2 * field.depth, printable(field.name.as_deref().unwrap_or(unnamed)))
}

fn gap(gap: Gap) -> String {
    match gap {
        Gap { bits: 0, bytes } => count(bytes, "byte"),
        Gap { bytes: 0, bits } => count(bits, "bit"),
        Gap { bytes, bits } => format!("{} and {}", count(bits, "bit"), count(bytes, "byte")),
    }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
