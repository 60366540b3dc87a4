//! The sampled binaries, and what was found for each.

use std::io::{self, Write};
use std::path::Path;

use heatline_analysis::{Binaries, BinaryRow};
use unicode_width::UnicodeWidthStr;

use crate::terminal::{BOLD, DIM, PATH, heat, padded};
use crate::{Terminal, printable};

const INDENT: &str = "                    ";

pub fn binaries(out: &mut impl Write, terminal: &Terminal, binaries: &Binaries) -> io::Result<()> {
    const WIDEST_NAME: usize = 32;
    super::overview(out, terminal, &binaries.overview)?;
    let names = binaries.rows.iter().map(|row| printable(&row.dso).width());
    let width = names.max().unwrap_or(0).clamp("Binary".len(), WIDEST_NAME);
    let titles = format!("   Self    Total  {}  Found    From", padded("Binary", width));
    writeln!(out, "{}", terminal.paint(BOLD, titles))?;
    let (whole, path) = (binaries.overview.whole, |path: &str| terminal.path(Path::new(path)));
    for row in &binaries.rows {
        let (own, total) =
            (terminal.percent(row.costs.own, whole), terminal.percent(row.costs.total, whole));
        let from = row.file.as_deref().map(path).or(row.symbols.map(Into::into));
        let line = match from {
            Some(from) => format!("{:7}  {}", found(row), terminal.paint(PATH, from)),
            None => found(row).into(),
        };
        writeln!(out, "{own}  {total}  {}  {line}", padded(&printable(&row.dso), width))?;
        let dwo_files = (row.dwo_files > 0).then(|| format!("{} .dwo", row.dwo_files));
        for file in row.debug_files.iter().map(|file| path(file)).chain(dwo_files) {
            writeln!(out, "{INDENT}{}", terminal.paint(DIM, format_args!("debug info: {file}")))?;
        }
        if let Some(problem) = &row.problem {
            let style = heat(row.costs.own.percent_of(whole));
            writeln!(out, "{INDENT}{}", terminal.paint(style, printable(problem)))?;
        }
    }
    Ok(())
}

fn found(row: &BinaryRow) -> &'static str {
    let all_unnamed = !row.unnamed.is_zero() && row.unnamed == row.costs.own;
    match row.symbols {
        None => "nothing",
        Some(_) if row.lines => "lines",
        Some("elf") if all_unnamed => "code",
        Some(_) if all_unnamed => "nothing",
        Some(_) => "names",
    }
}
