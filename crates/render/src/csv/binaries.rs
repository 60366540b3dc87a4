//! The sampled binaries.

use std::io::{self, Write};

use heatline_analysis::Binaries;

use super::{COST_TITLES, Table};

pub fn binaries(out: impl Write, binaries: &Binaries) -> io::Result<()> {
    let titles = ["dso", "path", "build_id", "symbols", "file", "debug_file", "problem", "lines"];
    let mut table = Table::new(out, titles.into_iter().chain(COST_TITLES))?;
    for row in &binaries.rows {
        let texts = [
            Some(&*row.dso),
            Some(&row.path),
            row.build_id.as_deref(),
            row.symbols,
            row.file.as_deref(),
            row.debug_files.first().map(String::as_str),
            row.problem.as_deref(),
        ];
        texts.into_iter().try_for_each(|text| table.text(text))?;
        table.value(Some(row.lines))?;
        table.costs(row.costs, binaries.overview.whole)?;
        table.end_row()?;
    }
    table.finish()
}
