//! Each line's change from the recording before.

use heatline_analysis::{ComparedRow, Database, Result, Selection, SourceLine, Verdict};
use heatline_render::amounts::{amount, relative};

use crate::features::Note;

/// Only changes beyond noise are noted, so that an unchanged program shows none.
pub(crate) fn notes(db: &Database, selection: &Selection) -> Result<Vec<Note>> {
    // A line that was fixed keeps a mark to show the gain, at the lowest level of heat.
    const COOL_PERCENT: f64 = 0.9;
    let Some(baseline) = db.previous_recording(selection) else { return Ok(Vec::new()) };
    let comparison = db.compare_lines(selection, &baseline)?;
    let note = |row: &ComparedRow| {
        let ((path, line), both) = (row.position()?, row.change?);
        let change = Some(both.main()).filter(|change| change.is_beyond_noise())?;
        let arrow = if change.verdict == Verdict::Grew { '▲' } else { '▼' };
        let [before, after] =
            [change.before, change.after].map(|it| amount(it, comparison.overview.unit));
        Some(Note {
            at: SourceLine { path: path.clone(), line },
            text: format!("{arrow} {} ({before} → {after})", relative(&change)),
            percent: Some(
                both.baseline
                    .total
                    .percent_of(comparison.contrast.baseline.whole)
                    .min(COOL_PERCENT),
            ),
        })
    };
    Ok(comparison.rows.iter().filter_map(note).collect())
}
