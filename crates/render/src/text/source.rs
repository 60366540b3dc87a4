//! Source with the cost of each line beside it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use heatline_analysis::{AnnotatedFile, Annotation, Excerpt, LineCost};
use heatline_base::Cost;
use unicode_width::UnicodeWidthStr;

use crate::Terminal;
use crate::terminal::{BOLD, DIM, PATH};

pub fn annotation(
    out: &mut impl Write,
    terminal: &Terminal,
    annotation: &Annotation,
) -> io::Result<()> {
    super::overview(out, terminal, &annotation.overview)?;
    if !annotation.overview.is_exact() {
        return excerpts(out, terminal, annotation, ("", &|_, _| String::new()));
    }
    let runs = |path: &Arc<Path>, line| {
        let lines = &annotation.files.iter().find(|file| file.path == *path)?.lines;
        lines[lines.binary_search_by_key(&line, |cost| cost.line).ok()?].runs
    };
    excerpts(out, terminal, annotation, (RUNS_TITLE, &|path, line| runs_cell(runs(path, line))))
}

pub(super) const RUNS_TITLE: &str = "         Runs  ";

pub(super) fn runs_cell(runs: Option<u64>) -> String {
    format!("{:>13}  ", runs.map(super::grouped).unwrap_or_default())
}

/// A further column at the left: its title, and its cell for a file and a line.
pub(super) type Margin<'a> = (&'a str, &'a dyn Fn(&Arc<Path>, u32) -> String);

pub(super) fn excerpts(
    out: &mut impl Write,
    terminal: &Terminal,
    annotation: &Annotation,
    margin: Margin<'_>,
) -> io::Result<()> {
    if annotation.excerpts.is_empty() {
        return writeln!(
            out,
            "No sample is on a source line. prof-report shows the cost of each function."
        );
    }
    writeln!(out, "{}", terminal.paint(BOLD, format_args!("{}  Total     Self", margin.0)))?;
    let shown = |excerpt: &Excerpt| costed(&annotation.files[excerpt.file], excerpt);
    let most = annotation.excerpts.iter().flat_map(shown).map(heat).max().unwrap_or_default();
    for (index, excerpt) in annotation.excerpts.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_excerpt(
            out,
            terminal,
            &annotation.files[excerpt.file],
            excerpt,
            most,
            annotation.overview.whole,
            margin,
        )?;
    }
    Ok(())
}

fn costed<'a>(file: &'a AnnotatedFile, excerpt: &Excerpt) -> &'a [LineCost] {
    let start = file.lines.partition_point(|cost| cost.line < *excerpt.lines.start());
    &file.lines[start..file.lines.partition_point(|cost| cost.line <= *excerpt.lines.end())]
}

/// The bar shows what a line is to blame for, not what it merely calls.
fn heat(cost: &LineCost) -> Cost {
    cost.blamed.max(cost.costs.own)
}

fn write_excerpt(
    out: &mut impl Write,
    terminal: &Terminal,
    file: &AnnotatedFile,
    excerpt: &Excerpt,
    most: Cost,
    whole: Cost,
    (title, margin): Margin<'_>,
) -> io::Result<()> {
    let place = format!("{}:{}", terminal.path(&file.path), excerpt.hottest_line);
    write!(out, "{}", terminal.paint(PATH.bold(), &place))?;
    if let Some(function) = &excerpt.function {
        write!(out, "  {}", terminal.name(function, place.width() + 2))?;
    }
    writeln!(out, "{}", if file.stale { "  (stale: changed since it was compiled)" } else { "" })?;

    let costs = costed(file, excerpt);
    let in_text = *excerpt.lines.start()
        ..=file.text.as_ref().map_or(0, |text| text.line_count()).min(*excerpt.lines.end());
    let beyond_text = costs.iter().map(|cost| cost.line).filter(|line| !in_text.contains(line));
    let numbers: Vec<u32> = in_text.clone().chain(beyond_text).collect();
    let digits = numbers.last().map_or(0, |last| last.to_string().len()).max(4);
    for number in numbers {
        let cost =
            costs.binary_search_by_key(&number, |cost| cost.line).ok().map(|index| &costs[index]);
        let shares = cost.map(|cost| cost.costs).unwrap_or_default();
        let (total, own) =
            (terminal.percent(shares.total, whole), terminal.percent(shares.own, whole));
        let mark = if cost.is_some_and(|cost| cost.approximate) { '~' } else { ' ' };
        let heat = cost.map(heat).unwrap_or_default();
        let gutter = terminal.paint(DIM, format!("{number:>digits$} │"));
        let margin = margin(&file.path, number);
        write!(out, "{margin}{total}  {own}{mark}{} {gutter}", terminal.bar(heat, most, whole))?;
        let text = terminal.source(
            file.text.as_ref().and_then(|text| text.line(number)).unwrap_or_default(),
            title.len() + digits + 26,
        );
        match text.as_str() {
            "" => writeln!(out)?,
            _ if heat.percent_of(whole) >= 3.0 => writeln!(out, " {}", terminal.paint(BOLD, text))?,
            _ => writeln!(out, " {text}")?,
        }
    }
    Ok(())
}
