//! Results as one table for scripts and spreadsheets.

mod binaries;
mod comparison;
mod data_types;
mod profile;

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use heatline_analysis::Costs;
use heatline_base::Cost;

pub use binaries::binaries;
pub use comparison::{check, compared_types, comparison};
pub use data_types::data_types;
pub use profile::{annotation, call_trees, listing, report};

use crate::printable;

pub(crate) const COST_TITLES: [&str; 6] = [
    "self_samples",
    "self_period",
    "self_percent",
    "total_samples",
    "total_period",
    "total_percent",
];

pub(crate) struct Table<W: Write> {
    writer: csv::Writer<W>,
    cell: String,
}

impl<W: Write> Table<W> {
    pub(crate) fn new<'a>(out: W, titles: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(titles).map_err(io_error)?;
        Ok(Table { writer, cell: String::new() })
    }

    /// Text from an input. A spreadsheet would run it if it began like a formula.
    pub(crate) fn text(&mut self, text: Option<&str>) -> io::Result<()> {
        let text = printable(text.unwrap_or_default());
        let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        self.value(Some(format_args!("{guard}{text}")))
    }

    pub(crate) fn value(&mut self, value: Option<impl Display>) -> io::Result<()> {
        self.cell.clear();
        if let Some(value) = value {
            write!(self.cell, "{value}").map_err(io::Error::other)?;
        }
        self.writer.write_field(&self.cell).map_err(io_error)
    }

    /// The cells under [`COST_TITLES`].
    pub(crate) fn costs(&mut self, costs: Costs, whole: Cost) -> io::Result<()> {
        [costs.own, costs.total].into_iter().try_for_each(|cost| {
            self.value(Some(cost.samples))?;
            self.value(Some(cost.period))?;
            // Formatting a float would take longer than all the rest of the row.
            let thousandths = (cost.percent_of(whole) * 1000.0).round() as u64;
            self.value(Some(format_args!("{}.{:03}", thousandths / 1000, thousandths % 1000)))
        })
    }

    pub(crate) fn end_row(&mut self) -> io::Result<()> {
        self.writer.write_record(None::<&[u8]>).map_err(io_error)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => cause.kind().into(),
        _ => io::Error::other(error),
    }
}
