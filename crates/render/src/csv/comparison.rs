//! The tables of `--baseline`.

use std::io::{self, Write};

use heatline_analysis::{Change, Check, Comparison, Edit, TypeComparison, Verdict};

use super::Table;
use super::profile::{row_titles, write_row};

const SELF_TITLES: [&str; 5] =
    ["self_before", "self_after", "self_share_points", "self_noise", "self_verdict"];
const TOTAL_TITLES: [&str; 5] =
    ["total_before", "total_after", "total_share_points", "total_noise", "total_verdict"];
pub(super) const CHANGE_TITLES: [&str; 5] = ["before", "after", "share_points", "noise", "verdict"];

pub(super) fn write_change(
    table: &mut Table<impl Write>,
    change: Option<Change>,
) -> io::Result<()> {
    table.value(change.map(|it| it.before.round()))?;
    table.value(change.map(|it| it.after.round()))?;
    table.value(change.map(|it| (it.share_points * 1000.0).round() / 1000.0 + 0.0))?;
    table.value(change.map(|it| it.noise.round()))?;
    table.text(change.map(|it| match it.verdict {
        Verdict::Grew => "grew",
        Verdict::Shrank => "shrank",
        Verdict::Noise => "noise",
    }))
}

pub fn comparison(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    let titles =
        row_titles(comparison.request).chain(SELF_TITLES).chain(TOTAL_TITLES).chain(["edit"]);
    let mut table = Table::new(out, titles)?;
    for compared in &comparison.rows {
        write_row(&mut table, &compared.row, comparison.request, comparison.overview.whole)?;
        write_change(&mut table, compared.change.map(|change| change.own))?;
        write_change(&mut table, compared.change.and_then(|change| change.total))?;
        table.text(compared.edit.as_ref().map(|edit| match edit {
            Edit::Rewritten(_) => "rewritten",
            Edit::Removed(_) => "removed",
        }))?;
        table.end_row()?;
    }
    table.finish()
}

/// A type's own row has no field.
pub fn compared_types(out: &mut impl Write, all: &TypeComparison) -> io::Result<()> {
    let titles = ["type", "field", "offset_before", "offset_after", "size_before", "size_after"];
    let mut table = Table::new(out, titles.into_iter().chain(CHANGE_TITLES))?;
    for it in &all.types {
        let fields = it.fields.iter().map(|field| (Some(&*field.name), field));
        for (path, part) in [(None, &it.whole)].into_iter().chain(fields) {
            table.text(Some(&it.whole.name))?;
            table.text(path)?;
            let sides = [part.before, part.after];
            sides.iter().try_for_each(|side| table.value(side.map(|it| it.offset)))?;
            sides.iter().try_for_each(|side| table.value(side.map(|it| it.size)))?;
            write_change(&mut table, Some(part.change))?;
            table.end_row()?;
        }
    }
    table.finish()
}

pub fn check(out: &mut impl Write, check: &Check) -> io::Result<()> {
    let mut table =
        Table::new(out, ["function", "max_growth", "passed"].into_iter().chain(CHANGE_TITLES))?;
    for outcome in &check.outcomes {
        table.text(outcome.bound.function.as_deref())?;
        table.value(Some(outcome.bound.percent))?;
        table.value(Some(outcome.passed))?;
        write_change(&mut table, Some(outcome.change))?;
        table.end_row()?;
    }
    table.finish()
}
