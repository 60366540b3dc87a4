//! The line on which a function is declared.

use gimli::{AttributeValue, UnitHeader, UnitOffset, UnitRef};

use crate::dwarf::Reader;

/// An inlined or cloned function leaves its line to the entry that it refers to.
pub(crate) fn declared_line(unit: UnitRef<'_, Reader<'_>>, mut offset: UnitOffset) -> Option<u32> {
    const MOST_REFERENCES: usize = 8;
    let (mut header, mut abbreviations): (UnitHeader<_>, _) =
        (unit.header, unit.abbreviations.clone());
    for _ in 0..MOST_REFERENCES {
        let entry = header.entry(&abbreviations, offset).ok()?;
        if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
            return u32::try_from(line.udata_value()?).ok().filter(|&line| line != 0);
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
