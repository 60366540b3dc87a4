//! Where a function is declared.

use std::path::PathBuf;

use gimli::{AttributeValue, UnitHeader, UnitOffset, UnitRef};

use crate::dwarf::{Dwarf, Reader};

pub(crate) struct Declaration<'a> {
    pub(crate) line: u32,
    /// A number in the line table of `unit`.
    file: Option<u64>,
    unit: UnitHeader<Reader<'a>>,
}

impl<'a> Declaration<'a> {
    pub(crate) fn file(&self, dwarf: &Dwarf<'a>) -> Option<String> {
        let unit = dwarf.unit(self.unit).ok()?;
        let table = unit.line_program.as_ref()?.header();
        let file = table.file(self.file?)?;
        let text = |value| dwarf.attr_string(&unit, value).ok();
        let folder = file.directory(table).filter(|_| file.directory_index() != 0).and_then(text);
        let parts = [unit.comp_dir, folder, Some(text(file.path_name())?)].into_iter().flatten();
        let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
        Some(path.to_string_lossy().into_owned())
    }
}

/// An inlined or cloned function leaves its line to the entry that it refers to.
pub(crate) fn declaration<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    mut offset: UnitOffset,
) -> Option<Declaration<'a>> {
    const MOST_REFERENCES: usize = 8;
    let (mut header, mut abbreviations): (UnitHeader<_>, _) =
        (unit.header, unit.abbreviations.clone());
    for _ in 0..MOST_REFERENCES {
        let entry = header.entry(&abbreviations, offset).ok()?;
        if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
            let line = u32::try_from(line.udata_value()?).ok().filter(|&line| line != 0)?;
            let file = entry.attr(gimli::DW_AT_decl_file).and_then(|file| file.udata_value());
            return Some(Declaration { line, file, unit: header });
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
            AttributeValue::UnitRef(next) => offset = next,
            AttributeValue::DebugInfoRef(next) => {
                let mut headers = unit.dwarf.units();
                (header, offset) = std::iter::from_fn(|| headers.next().ok()?)
                    .find_map(|header| Some((header, next.to_unit_offset(&header)?)))?;
                abbreviations = unit.dwarf.abbreviations(&header).ok()?;
            }
            _ => return None,
        }
    }
    None
}
