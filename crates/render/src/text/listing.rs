//! Instructions among their source lines and inline frames.

use std::io::{self, Write};
use std::ops::Range;

use heatline_analysis::{FunctionListing, InstructionRow, Listing, ListingFrame, Overview, Target};
use unicode_width::UnicodeWidthStr;

use super::heading::heading;
use super::source::{RUNS_TITLE, runs_cell};
use crate::terminal::{BOLD, DIM, padded};
use crate::{Terminal, access_remark, printable};

const TYPE: anstyle::Style = anstyle::AnsiColor::Green.on_default();

/// `excerpts` holds the instructions to show of each function.
pub fn listing(
    out: &mut impl Write,
    terminal: &Terminal,
    listing: &Listing,
    excerpts: &[Vec<Range<usize>>],
) -> io::Result<()> {
    let overview = listing.overview.as_ref();
    if let Some(overview) = overview {
        super::overview(out, terminal, overview)?;
    }
    for (index, (function, excerpts)) in listing.functions.iter().zip(excerpts).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_function(out, terminal, function, excerpts, overview)?;
    }
    Ok(())
}

fn write_function(
    out: &mut impl Write,
    terminal: &Terminal,
    function: &FunctionListing,
    excerpts: &[Range<usize>],
    overview: Option<&Overview>,
) -> io::Result<()> {
    let whole = overview.map(|overview| overview.whole);
    let runs = if overview.is_some_and(Overview::is_exact) { RUNS_TITLE } else { "" };
    let dso = printable(&function.dso);
    let name = terminal.name(&function.symbol, dso.width() + 20);
    write!(out, "{} in {dso}", terminal.paint(BOLD, name))?;
    if let Some(whole) = whole {
        write!(out, ": {:.2}% self", function.self_cost().percent_of(whole))?;
    }
    writeln!(out)?;
    if whole.is_some() && !excerpts.is_empty() {
        writeln!(out, "{}", terminal.paint(BOLD, format_args!("{runs}  Total     Self")))?;
    }
    let margin = if whole.is_some() { runs.len() + 23 } else { 0 };
    let most = function.instructions.iter().map(|row| row.costs.own).max().unwrap_or_default();
    for (index, excerpt) in excerpts.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        let mut previous: &[ListingFrame] = &[];
        for row in &function.instructions[excerpt.clone()] {
            for (depth, frame) in row.frames_since(previous) {
                let indent = margin + 2 * depth.min(12);
                let source = frame.file.as_ref().and_then(|path| function.sources.get(path));
                let text = source.and_then(|source| source.line(frame.line?));
                let heading = heading(terminal, frame, text, frame.inlined, indent);
                writeln!(out, "{:indent$}{heading}", "")?;
            }
            previous = &row.frames;

            if !runs.is_empty() {
                write!(out, "{}", runs_cell(Some(row.costs.own.samples).filter(|&runs| runs > 0)))?;
            }
            if let Some(whole) = whole {
                let [total, own] =
                    [row.costs.total, row.costs.own].map(|cost| terminal.percent(cost, whole));
                write!(out, "{total}  {own} {} ", terminal.bar(row.costs.own, most, whole))?;
            }
            write_instruction(out, terminal, row, row.address - function.start, margin)?;
        }
    }
    Ok(())
}

fn write_instruction(
    out: &mut impl Write,
    terminal: &Terminal,
    row: &InstructionRow,
    offset: u64,
    margin: usize,
) -> io::Result<()> {
    const TEXT_WIDTH: usize = 36;
    let offset = format!("{:>8}", format!("+{offset:#x}"));
    let (style, arrow) = if row.is_branch_target { (BOLD, '▸') } else { (DIM, ' ') };
    write!(out, "{} {arrow} ", terminal.paint(style, offset))?;
    let text = printable(&row.text);
    let Some(access) = &row.access else { return writeln!(out, "{text}") };
    let room = terminal.width.map_or(usize::MAX, |width| width.saturating_sub(margin + 80).max(32));
    let remark = format!("# {}", printable(&access_remark(access, &text, room)));
    let style = if matches!(access.target, Target::Data(_)) { TYPE } else { DIM };
    writeln!(out, "{}  {}", padded(&text, TEXT_WIDTH), terminal.paint(style, remark))
}
