//! Costs beside those of a baseline.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use heatline_analysis::{
    Change, Check, ComparedAnnotation, ComparedPart, ComparedRow, Comparison, Contrast, Edit,
    FlameGraph, Overview, TypeComparison, Unit, Verdict,
};
use heatline_base::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::overview::grouped;
use super::report::{Table, omission};
use crate::amounts::{amount, before_and_after, difference, relative};
use crate::terminal::{BOLD, DIM, PATH, padded};
use crate::{Terminal, printable};

const AMOUNT_TITLES: &str = "   Before     After     Change       ";

fn style(change: &Change) -> Style {
    match change.verdict {
        Verdict::Grew => AnsiColor::Red.on_default().bold(),
        Verdict::Shrank => AnsiColor::Green.on_default().bold(),
        Verdict::Noise => DIM,
    }
}

/// The relative change, seven columns wide, with `~` if it is within noise and `?` if unknown.
pub(super) fn marked(terminal: &Terminal, change: Option<Change>) -> impl Display {
    let text = match &change {
        None => "?".into(),
        Some(change) if change.before == 0.0 && change.after == 0.0 => String::new(),
        Some(change) if change.is_beyond_noise() => relative(change),
        Some(change) => format!("~{}", relative(change)),
    };
    terminal.paint(change.as_ref().map_or(DIM, style), format!(" {text:>6}"))
}

/// The cells under [`AMOUNT_TITLES`].
pub(super) fn amounts(terminal: &Terminal, change: &Change, unit: Unit) -> String {
    let (before, after) = (amount(change.before, unit), amount(change.after, unit));
    let difference = terminal.paint(style(change), format!("{:>10}", difference(change, unit)));
    format!("{before:>9} {after:>9} {difference}{}", marked(terminal, Some(*change)))
}

pub(super) fn heading(
    out: &mut impl Write,
    terminal: &Terminal,
    overview: &Overview,
    contrast: &Contrast,
) -> io::Result<()> {
    let event = printable(overview.event.as_deref().unwrap_or_default());
    let change =
        terminal.paint(style(&contrast.change), before_and_after(&contrast.change, overview.unit));
    writeln!(out, "{}: {change}", terminal.paint(BOLD, event))?;
    let samples = [contrast.baseline.whole, overview.whole].map(|whole| grouped(whole.samples));
    let mut note = format!("{} → {} samples", samples[0], samples[1]);
    if let [old, new] = contrast.runs
        && old + new > 2
    {
        note += &format!(" from {old} → {new} runs; amounts are for one run");
    }
    writeln!(out, "{}\n", terminal.paint(DIM, note + ". ~ marks a difference within noise."))
}

/// `omitted` rows were left out after these.
pub fn comparison(
    out: &mut impl Write,
    terminal: &Terminal,
    comparison: &Comparison,
    omitted: usize,
) -> io::Result<()> {
    let Comparison { overview, contrast, rows, request } = comparison;
    heading(out, terminal, overview, contrast)?;
    let titles = format!("{AMOUNT_TITLES}    Self  Points   Total  ");
    let table =
        Table::of_places(terminal, rows.iter().map(|it| &it.row).collect(), *request, titles.len());
    writeln!(out, "{}", terminal.paint(BOLD, format_args!("{titles}{}", table.titles())))?;
    for (index, ComparedRow { row, change, edit }) in rows.iter().enumerate() {
        let share = terminal.percent(row.costs.own, overview.whole);
        match change {
            Some(change) if row.costs.own.is_zero() && change.baseline.own.is_zero() => {
                write!(out, "{:53}", "")?
            }
            Some(change) => write!(
                out,
                "{} {share} {:+7.2}",
                amounts(terminal, &change.own, overview.unit),
                change.own.share_points
            )?,
            None => {
                let after =
                    amount(row.costs.own.period as f64 / contrast.runs[1] as f64, overview.unit);
                write!(out, "{:>9} {after:>9} {:17} {share} {:7}", "?", "", "")?;
            }
        }
        let total = marked(terminal, change.and_then(|change| change.total));
        writeln!(
            out,
            " {total}  {}{}",
            table.row(terminal, index),
            terminal.paint(DIM, edit_note(edit.as_ref()))
        )?;
    }
    omission(out, terminal, omitted)
}

fn edit_note(edit: Option<&Edit>) -> String {
    match edit {
        None => String::new(),
        Some(Edit::Removed(_)) => " (removed)".into(),
        Some(Edit::Rewritten(lines)) if lines.start() == lines.end() => " (edited)".into(),
        Some(Edit::Rewritten(lines)) => format!(" (edited: {}-{})", lines.start(), lines.end()),
    }
}

pub fn compared_annotation(
    out: &mut impl Write,
    terminal: &Terminal,
    compared: &ComparedAnnotation,
) -> io::Result<()> {
    let ComparedAnnotation { annotation, comparison, largest } = compared;
    heading(out, terminal, &comparison.overview, &comparison.contrast)?;
    let changes: FxHashMap<_, _> =
        comparison.rows.iter().filter_map(|it| Some((it.position()?, it.change))).collect();
    let margin = |path: &_, line| match changes.get(&(path, line)) {
        Some(Some(change)) if !change.main().is_beyond_noise() => {
            terminal.paint(DIM, "      ~ ").to_string()
        }
        Some(change) => format!("{} ", marked(terminal, change.map(|it| it.main()))),
        None => " ".repeat(8),
    };
    super::source::excerpts(out, terminal, annotation, (" Change ", &margin))?;

    if largest.is_empty() {
        let is_known = comparison.rows.iter().any(|it| it.change.is_some());
        return if is_known { writeln!(out, "\nNo line changed beyond noise.") } else { Ok(()) };
    }
    writeln!(out, "\n{}", terminal.paint(BOLD, format_args!("{AMOUNT_TITLES}  Largest changes")))?;
    let place = |row: &ComparedRow| {
        super::place::position(terminal, &row.row.place, 32).unwrap_or_default()
            + &edit_note(row.edit.as_ref())
    };
    let rows = || largest.iter().map(|(index, text)| (&comparison.rows[*index], text));
    let width = rows().map(|(row, _)| place(row).width()).max().unwrap_or(0);
    for (row, text) in rows() {
        let Some(change) = row.change else { continue };
        let amounts = amounts(terminal, &change.main(), comparison.overview.unit);
        let text = terminal.source(text.trim_start(), AMOUNT_TITLES.len() + width + 4);
        writeln!(out, "{amounts}  {}  {text}", terminal.paint(PATH, padded(&place(row), width)))?;
    }
    Ok(())
}

/// A call tree of the frames whose total reaches `percent_limit` on either side.
pub fn compared_tree(
    out: &mut impl Write,
    terminal: &Terminal,
    graph: &FlameGraph,
    percent_limit: f64,
) -> io::Result<()> {
    let Some(contrast) = &graph.contrast else { return Ok(()) };
    heading(out, terminal, &graph.overview, contrast)?;
    writeln!(out, "{}", terminal.paint(BOLD, format_args!("{AMOUNT_TITLES}  Total cost")))?;
    let nodes = graph.nodes.iter().filter_map(|node| Some((node, node.baseline?)));
    let nodes: Vec<_> = nodes
        .filter(|(node, (before, _))| {
            let share = node.costs.total.percent_of(graph.overview.whole);
            share.max(before.total.percent_of(contrast.baseline.whole)) >= percent_limit
        })
        .collect();
    let depths: Vec<_> = nodes.iter().map(|(node, _)| node.depth).collect();
    for ((node, (_, change)), lines) in nodes.iter().zip(super::call_tree::branches(&depths)) {
        let name =
            terminal.name(&graph.frames[node.frame].name, AMOUNT_TITLES.len() + 2 + lines.width());
        writeln!(
            out,
            "{}  {}{name}",
            amounts(terminal, change, graph.overview.unit),
            terminal.paint(DIM, lines)
        )?;
    }
    Ok(())
}

/// Shows at most `most` types, of those that reach `percent_limit` on either side.
pub fn compared_types(
    out: &mut impl Write,
    terminal: &Terminal,
    all: &TypeComparison,
    percent_limit: f64,
    most: usize,
) -> io::Result<()> {
    heading(out, terminal, &all.overview, &all.contrast)?;
    let (unit, measure) = if all.is_by_latency {
        (Unit::Count, "Latency in cycles")
    } else {
        (all.overview.unit, "Cost")
    };
    writeln!(
        out,
        "{}",
        terminal.paint(BOLD, format_args!("{AMOUNT_TITLES}  {measure} by type and field"))
    )?;
    let size = |part: &ComparedPart| part.change.before.max(part.change.after);
    let mut types: Vec<_> = all.types.iter().collect();
    types.sort_by(|a, b| size(&b.whole).total_cmp(&size(&a.whole)));
    let whole = all.contrast.change.before.min(all.contrast.change.after);
    let is_shown =
        |part: &ComparedPart| all.is_by_latency || 100.0 * size(part) >= percent_limit * whole;
    for it in types.into_iter().filter(|it| is_shown(&it.whole)).take(most) {
        for (index, part) in [&it.whole]
            .into_iter()
            .chain(&it.fields)
            .enumerate()
            .filter(|(_, part)| size(part) > 0.0)
        {
            let name = terminal.name(&part.name, AMOUNT_TITLES.len() + 4);
            let (name, style) =
                if index == 0 { (name, BOLD) } else { (format!("  {name}"), Style::new()) };
            let note = match (part.before, part.after) {
                (Some(old), Some(new)) if old.offset != new.offset => {
                    format!("  offset {} → {}", old.offset, new.offset)
                }
                (Some(old), Some(new)) if old.size != new.size => {
                    format!("  size {} → {}", old.size, new.size)
                }
                _ => String::new(),
            };
            writeln!(
                out,
                "{}  {}{}",
                amounts(terminal, &part.change, unit),
                terminal.paint(style, name),
                terminal.paint(DIM, note)
            )?;
        }
    }
    Ok(())
}

pub fn check(out: &mut impl Write, terminal: &Terminal, check: &Check) -> io::Result<()> {
    for outcome in &check.outcomes {
        let (word, color) =
            if outcome.passed { ("ok  ", AnsiColor::Green) } else { ("FAIL", AnsiColor::Red) };
        let (change, unit) = (&outcome.change, check.overview.unit);
        writeln!(
            out,
            "{}  {}: {}; the bound is {:+}%, and the noise ±{}",
            terminal.paint(color.on_default().bold(), word),
            printable(outcome.bound.function.as_deref().unwrap_or("all samples")),
            before_and_after(change, unit),
            outcome.bound.percent,
            amount(change.noise, unit),
        )?;
    }
    Ok(())
}
