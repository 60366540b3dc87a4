//! A unit's line table.

use std::ops::Range;
use std::path::PathBuf;

use gimli::UnitRef;

use crate::DebugInfo;
use crate::dwarf::Reader;
use crate::spans::Spans;

#[derive(Clone, Copy)]
pub(super) struct Row {
    address: u64,
    pub(super) file: u32,
    /// Zero for code that the compiler gave no line.
    pub(super) line: u32,
}

pub(super) struct LineTable {
    rows: Vec<Row>,
    /// Runs of rows in order of address. The last of each only marks its end.
    sequences: Vec<Range<usize>>,
    by_address: Spans,
}

impl LineTable {
    /// What comes before any damage is kept.
    pub(super) fn read(info: &DebugInfo, unit: &gimli::Unit<Reader<'_>>) -> LineTable {
        let size = unit.line_program.as_ref().map_or(0, |it| it.header().unit_length());
        let mut rows = Vec::<Row>::with_capacity(size.min(1 << 24) / 8);
        let (mut sequences, mut spans) = (Vec::new(), Vec::new());
        let (mut program, mut first) = (unit.line_program.clone().map(|it| it.rows()), 0);
        while let Some(program) = &mut program
            && let Some(Some((_, stated))) = info.sound(program.next_row().ok())
        {
            let (address, line) = (stated.address(), stated.line().map_or(0, u64::from));
            // Of the rows for one address, the last is the instruction's own.
            if rows.len() > first {
                rows.pop_if(|last| last.address == address);
            }
            let narrow = |number| u32::try_from(number).ok();
            let file = narrow(stated.file_index()).unwrap_or(u32::MAX);
            rows.push(Row { address, file, line: narrow(line).unwrap_or(0) });
            if stated.end_sequence() {
                match info.linked(rows[first].address, address) {
                    Some(addresses) => {
                        spans.push((addresses, sequences.len()));
                        sequences.push(first..rows.len());
                    }
                    None => rows.truncate(first),
                }
                first = rows.len();
            }
        }
        LineTable { rows, sequences, by_address: Spans::of_copies(spans) }
    }

    pub(super) fn row_at(&self, address: u64) -> Option<Row> {
        let rows = self.sequence_at(address);
        rows[..rows.partition_point(|row| row.address <= address)].last().copied()
    }

    /// The addresses of each row that reaches into `range`, in the sequence that holds `address`.
    pub(super) fn rows_around(
        &self,
        address: u64,
        range: Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> {
        let rows = self.sequence_at(address);
        let first = rows.partition_point(|row| row.address <= range.start).saturating_sub(1);
        let rows = rows[first..].windows(2).map(|pair| pair[0].address..pair[1].address);
        rows.take_while(move |row| row.start < range.end)
    }

    fn sequence_at(&self, address: u64) -> &[Row] {
        self.by_address.at(address).map_or(&[], |index| &self.rows[self.sequences[index].clone()])
    }
}

/// The path of the file that has this number in a unit's line table.
pub(crate) fn file_path(unit: UnitRef<'_, Reader<'_>>, number: u64) -> Option<String> {
    let table = unit.line_program.as_ref()?.header();
    // Before DWARF 5, zero stands for no file.
    let file = table.file(number).filter(|_| number != 0 || table.version() >= 5)?;
    let text = |value| unit.attr_string(value).ok();
    // Folder 0 is the one that the compiler ran in, to which the others are relative.
    let base = unit.comp_dir.or_else(|| text(table.directory(0)?));
    let folder = file.directory(table).filter(|_| file.directory_index() != 0).and_then(text);
    let parts = [base, folder, Some(text(file.path_name())?)].into_iter().flatten();
    let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
    path.into_os_string().into_string().ok()
}
