//! Instructions among their source lines and inline frames.

use std::io::{self, Write};

use heatline_analysis::{FunctionListing, Listing, ListingFrame, Overview, Target};
use unicode_width::UnicodeWidthStr;

use super::place::INLINED;
use super::source::{RUNS_TITLE, runs_cell};
use crate::terminal::{BOLD, DIM, PATH};
use crate::{Terminal, access_remark, printable};

const TYPE: anstyle::Style = anstyle::AnsiColor::Green.on_default();

pub fn listing(out: &mut impl Write, terminal: &Terminal, listing: &Listing) -> io::Result<()> {
    if let Some(overview) = &listing.overview {
        super::overview(out, terminal, overview)?;
    }
    for (index, function) in listing.functions.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_function(out, terminal, function, listing.overview.as_ref())?;
    }
    Ok(())
}

fn write_function(
    out: &mut impl Write,
    terminal: &Terminal,
    function: &FunctionListing,
    overview: Option<&Overview>,
) -> io::Result<()> {
    let whole = overview.map(|overview| overview.whole);
    let runs = if overview.is_some_and(Overview::is_exact) { RUNS_TITLE } else { "" };
    let dso = printable(&function.dso);
    write!(
        out,
        "{} in {dso}",
        terminal.paint(BOLD, terminal.name(&function.symbol, dso.width() + 20))
    )?;
    match whole {
        Some(whole) => {
            writeln!(out, ": {:.2}% self", function.self_cost().percent_of(whole))?;
            writeln!(out, "{}", terminal.paint(BOLD, format_args!("{runs}  Total     Self")))?;
        }
        None => writeln!(out)?,
    }
    let margin = if whole.is_some() { runs.len() + 23 } else { 0 };
    let most = function.instructions.iter().map(|row| row.costs.own).max().unwrap_or_default();
    let mut previous: &[ListingFrame] = &[];
    for row in &function.instructions {
        for (depth, frame) in row.frames_since(previous) {
            write_frame(out, terminal, function, frame, margin + 2 * depth.min(12))?;
        }
        previous = &row.frames;

        if !runs.is_empty() {
            write!(out, "{}", runs_cell(Some(row.costs.own.samples).filter(|&runs| runs > 0)))?;
        }
        if let Some(whole) = whole {
            let (total, own) =
                (terminal.percent(row.costs.total, whole), terminal.percent(row.costs.own, whole));
            write!(out, "{total}  {own} {} ", terminal.bar(row.costs.own, most, whole))?;
        }
        let offset = format!("{:>8}", format!("+{:#x}", row.address - function.start));
        let (style, arrow) = if row.is_branch_target { (BOLD, '▸') } else { (DIM, ' ') };
        let text = printable(&row.text);
        write!(out, "{} {arrow} {text}", terminal.paint(style, offset))?;
        if let Some(access) = &row.access {
            const TEXT_WIDTH: usize = 36;
            let room = terminal
                .width
                .map_or(usize::MAX, |width| width.saturating_sub(margin + 80).max(32));
            let remark = format!("# {}", printable(&access_remark(access, &text, room)));
            let style = if matches!(access.target, Target::Data(_)) { TYPE } else { DIM };
            write!(
                out,
                "{:1$}  {2}",
                "",
                TEXT_WIDTH.saturating_sub(text.width()),
                terminal.paint(style, remark)
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_frame(
    out: &mut impl Write,
    terminal: &Terminal,
    function: &FunctionListing,
    frame: &ListingFrame,
    indent: usize,
) -> io::Result<()> {
    let file = frame
        .file
        .as_ref()
        .and_then(|path| path.file_name())
        .map_or("?".into(), |name| name.to_string_lossy());
    let line = frame.line.map_or("?".to_owned(), |line| line.to_string());
    let position =
        format!("{}:{}{line}", printable(&file), if frame.approximate { "~" } else { "" });
    let mut used = indent + position.width();
    write!(out, "{:indent$}{}", "", terminal.paint(PATH, position))?;
    if frame.inlined {
        let name = heatline_analysis::shorten(
            &printable(frame.symbol.as_deref().unwrap_or("[unknown]")),
            40,
        );
        used += 1 + name.width() + INLINED.len();
        write!(out, " {}", terminal.paint(DIM, name + INLINED))?;
    }
    let text = frame.file.as_ref().and_then(|path| function.sources.get(path)?.line(frame.line?));
    match text.map(str::trim) {
        None | Some("") => writeln!(out),
        Some(text) => writeln!(out, "  {}", terminal.source(text, used + 2)),
    }
}
