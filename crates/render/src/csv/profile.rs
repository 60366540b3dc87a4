//! The tables of `prof-report` and `annotate`.

use std::io::{self, Write};

use heatline_analysis::{
    Annotation, CallTree, Columns, Direction, Listing, Place, Report, ReportRequest, Row,
};
use heatline_base::Cost;

use super::{COST_TITLES, Table};

/// Code without a line is known by its function, so lines bring those columns too.
fn place_titles(columns: Columns) -> impl Iterator<Item = &'static str> {
    let named = columns.symbol || columns.line;
    let titles = [
        (columns.line, "file"),
        (columns.line, "line"),
        (columns.dso || columns.line, "dso"),
        (named, "symbol"),
        (named, "address"),
        (named, "inlined"),
    ];
    titles.into_iter().filter_map(|(is_shown, title)| is_shown.then_some(title))
}

fn write_place(table: &mut Table<impl Write>, place: &Place, columns: Columns) -> io::Result<()> {
    if columns.line {
        table.text(place.file.as_ref().map(|path| path.to_string_lossy()).as_deref())?;
        table.value(place.line)?;
    }
    if columns.dso || columns.line {
        table.text(place.dso.as_deref())?;
    }
    if columns.symbol || columns.line {
        table.text(place.symbol.as_deref())?;
        table.value(place.address)?;
        table.value(Some(place.inlined))?;
    }
    Ok(())
}

pub(super) fn row_titles(request: ReportRequest) -> impl Iterator<Item = &'static str> {
    let ReportRequest { comm, pid, tid, cpu, labels, columns } = request;
    let threads = [(comm, "comm"), (pid, "pid"), (tid, "tid"), (cpu, "cpu"), (labels, "labels")];
    let threads = threads.into_iter().filter_map(|(is_shown, title)| is_shown.then_some(title));
    threads.chain(place_titles(columns)).chain(COST_TITLES)
}

pub(super) fn write_row(
    table: &mut Table<impl Write>,
    row: &Row,
    request: ReportRequest,
    whole: Cost,
) -> io::Result<()> {
    if request.comm {
        table.text(row.comm.as_deref())?;
    }
    row.pid.into_iter().chain(row.tid).try_for_each(|id| table.value((id >= 0).then_some(id)))?;
    if request.cpu {
        table.value(row.cpu)?;
    }
    if request.labels {
        table.text(Some(&row.labels_text()))?;
    }
    write_place(table, &row.place, request.columns)?;
    table.costs(row.costs, whole)
}

pub fn report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut table = Table::new(out, row_titles(report.request))?;
    for row in &report.rows {
        write_row(&mut table, row, report.request, report.overview.whole)?;
        table.end_row()?;
    }
    table.finish()
}

pub fn call_trees(out: &mut impl Write, trees: &[CallTree]) -> io::Result<()> {
    let columns = Columns { dso: true, symbol: true, line: true, inline: true };
    let mut table = Table::new(
        out,
        ["tree", "depth"].into_iter().chain(place_titles(columns)).chain(COST_TITLES),
    )?;
    for tree in trees {
        for node in &tree.nodes {
            table.text(Some(if tree.direction == Direction::Callees {
                "callees"
            } else {
                "callers"
            }))?;
            table.value(Some(node.depth))?;
            write_place(&mut table, &node.place, columns)?;
            table.costs(node.costs, tree.overview.whole)?;
            table.end_row()?;
        }
    }
    table.finish()
}

pub fn annotation(out: &mut impl Write, annotation: &Annotation) -> io::Result<()> {
    let runs = annotation.overview.is_exact().then_some("runs");
    let mut table = Table::new(out, ["file", "line"].into_iter().chain(COST_TITLES).chain(runs))?;
    for file in &annotation.files {
        for line in &file.lines {
            table.text(Some(&file.path.to_string_lossy()))?;
            table.value(Some(line.line))?;
            table.costs(line.costs, annotation.overview.whole)?;
            if runs.is_some() {
                table.value(line.runs)?;
            }
            table.end_row()?;
        }
    }
    table.finish()
}

pub fn listing(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    let whole = listing.overview.as_ref().map(|overview| overview.whole).unwrap_or_default();
    let mut table = Table::new(
        out,
        ["symbol", "address", "text", "file", "line"]
            .into_iter()
            .chain(COST_TITLES)
            .chain(["data_type"]),
    )?;
    for function in &listing.functions {
        for row in &function.instructions {
            let innermost = row.frames.first();
            table.text(Some(&function.symbol))?;
            table.value(Some(row.address))?;
            table.text(Some(&row.text))?;
            let file = innermost.and_then(|frame| frame.file.as_ref());
            table.text(file.map(|path| path.to_string_lossy()).as_deref())?;
            table.value(innermost.and_then(|frame| frame.line))?;
            table.costs(row.costs, whole)?;
            let remark = row.access.as_ref().map(|it| crate::access_remark(it, "", usize::MAX));
            table.text(remark.as_deref().map(|it| it.trim_start_matches("data-type: ")))?;
            table.end_row()?;
        }
    }
    table.finish()
}
