//! For a function-graph trace: each function's calls and time, and its commonest arguments.

use heatline_analysis::trace::{ArgumentValues, FunctionCalls};
use heatline_analysis::{Database, Result, Selection, SourceFunction, SourceLine};
use heatline_base::{Cost, FxHashMap};
use heatline_render::printable;
use heatline_render::text::grouped;

use crate::features::Note;
use crate::requests::hover::{Row, Section};
use crate::wording::SEPARATOR;

const MOST_VALUES: usize = 3;

pub(crate) fn notes(db: &Database, selection: &Selection) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for_each(db, selection, |calls, declared, whole| {
        let parts = [
            format!("{} {}", grouped(calls.calls), if calls.calls == 1 { "call" } else { "calls" }),
            format!("{} self", time(calls.own_time)),
            format!("{} total", time(calls.total_time)),
            format!("worst {}", time(calls.worst_time)),
        ];
        // Several clones may share one declaration.
        let clone = calls.name.contains('.').then(|| format!("{}: ", printable(&calls.name)));
        notes.push(Note {
            at: declared.clone(),
            text: clone.unwrap_or_default() + &parts.join(SEPARATOR),
            percent: Some(Cost::sample(calls.total_time).percent_of(whole).min(100.0)),
        });
    })?;
    Ok(notes)
}

pub(crate) fn values(
    db: &Database,
    selection: &Selection,
    at: &SourceLine,
) -> Result<Vec<Section>> {
    let mut rows = Vec::new();
    for_each(db, selection, |calls, declared, _| {
        if declared == at || calls.entry.as_ref() == Some(at) {
            rows.extend(calls.arguments.iter().flat_map(value_rows));
        }
    })?;
    Ok(vec![Section { title: "Commonest values", rows }])
}

fn value_rows(values: &ArgumentValues) -> impl Iterator<Item = Row> {
    values.commonest.iter().take(MOST_VALUES).map(|(value, count)| {
        let at_least = if values.is_approximate { "at least " } else { "" };
        let (name, count, all) = (&values.name, grouped(*count), grouped(values.calls));
        Row {
            cost: None,
            text: format!("{name} = {value}  in {at_least}{count} of {all}"),
            at: None,
        }
    })
}

/// Visits each traced function that has source, with its declaration and the time of all.
fn for_each(
    db: &Database,
    selection: &Selection,
    mut visit: impl FnMut(&FunctionCalls, &SourceLine, Cost),
) -> Result<()> {
    let Some(table) = db.traced_calls(selection) else { return Ok(()) };
    let (functions, whole) = (db.functions(selection)?, db.overview(selection)?.whole);
    let declarations: FxHashMap<_, _> = functions.iter().flat_map(lines_with_declaration).collect();
    for calls in &table.functions {
        if let Some(entry) = &calls.entry {
            visit(calls, declarations.get(entry).unwrap_or(&entry), whole);
        }
    }
    Ok(())
}

fn lines_with_declaration(
    function: &SourceFunction,
) -> impl Iterator<Item = (SourceLine, &SourceLine)> {
    function.declared.iter().flat_map(|declared| {
        function
            .lines
            .iter()
            .map(move |&(line, _)| (SourceLine { line, ..declared.clone() }, declared))
    })
}

fn time(nanoseconds: u64) -> String {
    let units = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];
    match units.into_iter().find(|&(_, size)| nanoseconds as f64 >= size) {
        Some((unit, size)) => format!("{:.2} {unit}", nanoseconds as f64 / size),
        None => format!("{nanoseconds} ns"),
    }
}
