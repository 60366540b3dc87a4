//! A table of costs.

use std::fmt::Display;
use std::io::{self, Write};

use heatline_analysis::{Report, ReportRequest, Row};
use unicode_width::UnicodeWidthStr;

use super::overview::grouped;
use super::place::{self, INLINED};
use crate::terminal::{BOLD, DIM, padded};
use crate::{Terminal, printable};

const COSTS_WIDTH: usize = 27;

/// `omitted` rows were left out after these.
pub fn report(
    out: &mut impl Write,
    terminal: &Terminal,
    report: &Report,
    omitted: usize,
) -> io::Result<()> {
    super::overview(out, terminal, &report.overview)?;
    let table =
        Table::of_places(terminal, report.rows.iter().collect(), report.request, COSTS_WIDTH);
    let titles = table.titles();
    writeln!(out, "{}", terminal.paint(BOLD, format_args!("   Self    Total  Samples  {titles}")))?;
    let whole = report.overview.whole;
    for (index, row) in report.rows.iter().enumerate() {
        let (own, total) =
            (terminal.percent(row.costs.own, whole), terminal.percent(row.costs.total, whole));
        writeln!(
            out,
            "{own}  {total} {:>8}  {}",
            row.costs.own.samples,
            table.row(terminal, index)
        )?;
    }
    omission(out, terminal, omitted)
}

pub(super) fn omission(
    out: &mut impl Write,
    terminal: &Terminal,
    omitted: usize,
) -> io::Result<()> {
    if omitted > 0 {
        let note = format!("… and {} more rows; --limit 0 shows all", grouped(omitted as u64));
        writeln!(out, "{}", terminal.paint(DIM, note))?;
    }
    Ok(())
}

struct Column {
    title: &'static str,
    cells: Vec<String>,
    width: usize,
}

/// The columns that say what each row stands for.
pub(super) struct Table<'a> {
    rows: Vec<&'a Row>,
    columns: Vec<Column>,
    used: usize,
}

impl<'r> Table<'r> {
    /// The costs before the table take `used` columns.
    pub(super) fn of_places(
        terminal: &Terminal,
        rows: Vec<&'r Row>,
        request: ReportRequest,
        used: usize,
    ) -> Self {
        let columns = request.columns;
        let mut table = Table { rows, columns: Vec::new(), used };
        let number = |number: Option<i64>| {
            number.filter(|&it| it >= 0).map_or("?".to_owned(), |number| number.to_string())
        };
        table.add(request.comm, "Command", |row, _| {
            printable(row.comm.as_deref().unwrap_or_default()).into_owned()
        });
        table.add(request.pid, "PID", |row, _| number(row.pid.map(i64::from)));
        table.add(request.tid, "TID", |row, _| number(row.tid.map(i64::from)));
        table.add(request.cpu, "CPU", |row, _| number(row.cpu.map(i64::from)));
        table.add(request.labels, "Labels", |row, _| printable(&row.labels_text()).into_owned());
        table.add(columns.dso, "Binary", |row, _| place::dso(&row.place));
        table.add(columns.line, "Line", |row, used| {
            let room = terminal.width.unwrap_or(0).saturating_sub(used + INLINED.len());
            match place::position(
                terminal,
                &row.place,
                if columns.symbol { room * 2 / 5 } else { room },
            ) {
                Some(position) => position,
                None if columns.symbol => "?".to_owned(),
                None if columns.dso => place::function(terminal, &row.place, used),
                None => {
                    let dso = place::dso(&row.place);
                    format!(
                        "{} in {dso}",
                        place::function(terminal, &row.place, used + dso.len() + 4)
                    )
                }
            }
        });
        table.add(columns.symbol, "Function", |row, used| {
            place::function(terminal, &row.place, used)
        });
        table
    }

    pub(super) fn titles(&self) -> impl Display {
        self.line(|column| column.title)
    }

    pub(super) fn row(&self, terminal: &Terminal, index: usize) -> impl Display {
        let inlined = self.rows[index].place.inlined.then(|| terminal.paint(DIM, INLINED));
        std::fmt::from_fn(move |f| {
            self.line(|column| &column.cells[index]).fmt(f)?;
            inlined.iter().try_for_each(|mark| mark.fmt(f))
        })
    }

    /// `cell` is told how many columns of the line are taken.
    fn add(&mut self, is_shown: bool, title: &'static str, cell: impl Fn(&Row, usize) -> String) {
        if is_shown {
            let cells: Vec<_> = self.rows.iter().map(|row| cell(row, self.used)).collect();
            let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0).max(title.len());
            self.used += width + 2;
            self.columns.push(Column { title, cells, width });
        }
    }

    fn line<'a>(&'a self, cell: impl Fn(&'a Column) -> &'a str + 'a) -> impl Display + 'a {
        std::fmt::from_fn(move |f| {
            let Some((last, others)) = self.columns.split_last() else { return Ok(()) };
            others
                .iter()
                .try_for_each(|column| write!(f, "{}  ", padded(cell(column), column.width)))?;
            f.write_str(cell(last))
        })
    }
}
