//! One entry, with the unit that gives its attributes their meaning.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Expression, RawLocListEntry as Raw,
    UnitOffset,
};
use heatline_type_graph::TypeId;

use super::Declared;
use super::units::Unit;
use crate::dwarf::Reader;
use crate::lines::file_path;

#[derive(Clone)]
pub(super) struct Entry<'u, 'a> {
    pub(super) unit: &'u Unit<'a>,
    pub(super) raw: DebuggingInformationEntry<Reader<'a>>,
}

impl<'a> Unit<'a> {
    pub(super) fn entry(&self, offset: usize) -> Option<Entry<'_, 'a>> {
        Some(Entry { unit: self, raw: self.unit.entry(UnitOffset(offset)).ok()? })
    }
}

impl<'u, 'a> Entry<'u, 'a> {
    pub(super) fn id(&self) -> TypeId {
        self.unit.key.id(self.raw.offset.0)
    }

    pub(super) fn tag(&self) -> DwTag {
        self.raw.tag
    }

    pub(super) fn value(&self, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.raw.attr_value(name)
    }

    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub(super) fn flag(&self, name: DwAt) -> bool {
        self.value(name) == Some(AttributeValue::Flag(true))
    }

    pub(super) fn text(&self, name: DwAt) -> Option<&'a [u8]> {
        Some(self.unit.dwarf.attr_string(&self.unit.unit, self.value(name)?).ok()?.slice())
    }

    pub(super) fn name_bytes(&self) -> Option<&'a [u8]> {
        self.text(gimli::DW_AT_name)
    }

    pub(super) fn name(&self) -> Option<Cow<'a, str>> {
        self.name_bytes().map(String::from_utf8_lossy)
    }

    pub(super) fn address(&self, name: DwAt) -> Option<u64> {
        self.unit.dwarf.attr_address(&self.unit.unit, self.value(name)?).ok()?
    }

    /// The linker leaves the code that it discards at address zero.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        let mut ranges = self.unit.dwarf.die_ranges(&self.unit.unit, &self.raw).ok();
        let ranges = std::iter::from_fn(move || ranges.as_mut()?.next().ok()?);
        ranges.map(|range| range.begin..range.end).filter(|range| range.start != 0)
    }

    /// Each expression of a location list, with the code where it holds. gcc gives an empty range
    /// to one that holds only between two instructions.
    pub(super) fn locations(
        &self,
        list: AttributeValue<Reader<'a>>,
    ) -> Option<impl Iterator<Item = (Range<u64>, Expression<Reader<'a>>)> + use<'a>> {
        let Unit { dwarf, unit, .. } = self.unit;
        let mut list = dwarf.attr_locations(unit, list).ok()??;
        Some(std::iter::from_fn(move || {
            loop {
                // gimli drops an empty range, so it is shown a longer one.
                let (item, excess) = match list.next_raw().ok()?? {
                    // It holds only where no other does, which its range would not say.
                    Raw::DefaultLocation { .. } => continue,
                    Raw::OffsetPair { begin, end, data }
                    | Raw::AddressOrOffsetPair { begin, end, data }
                        if begin == end =>
                    {
                        (Raw::OffsetPair { begin, end: end.wrapping_add(1), data }, 1)
                    }
                    item => (item, 0),
                };
                if let Some(item) = list.convert_raw(item).ok()? {
                    return Some((item.range.begin..item.range.end - excess, item.data));
                }
            }
        }))
    }

    pub(super) fn children(&self) -> impl Iterator<Item = Entry<'u, 'a>> + use<'u, 'a> {
        let unit = self.unit;
        let cursor = unit.unit.entries_at_offset(self.raw.offset).ok();
        let mut cursor = cursor.filter(|_| self.raw.has_children);
        let mut is_first = true;
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            if std::mem::take(&mut is_first) {
                cursor.next_entry().and_then(|_| cursor.next_entry()).ok()?;
            } else {
                cursor.next_sibling().ok()?;
            }
            Some(Entry { unit, raw: cursor.current()?.clone() })
        })
    }

    pub(super) fn declared(&self) -> Option<Declared> {
        let Unit { dwarf, unit, .. } = self.unit;
        let AttributeValue::FileIndex(index) = self.value(gimli::DW_AT_decl_file)? else {
            return None;
        };
        let line = self.number(gimli::DW_AT_decl_line)?.try_into().ok()?;
        Some(Declared { file: file_path(unit.unit_ref(dwarf), index)?, line })
    }
}
