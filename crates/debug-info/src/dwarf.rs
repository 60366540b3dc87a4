//! A binary's DWARF sections, and which unit covers an address.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, EndianSlice, RunTimeEndian, SectionId};
use heatline_base::{Endian, FileAddress, parallel};

use crate::{Elf, Symbolizer};

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
pub(crate) type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// What lines and inline frames need, largest first.
pub(crate) const LINE_SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugStr,
    SectionId::DebugAbbrev,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAranges,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
];

pub struct DebugInfo {
    pub(crate) elf: Arc<Elf>,
    units: OnceLock<Vec<(Range<FileAddress>, DebugInfoOffset)>>,
}

impl DebugInfo {
    pub(crate) fn new(elf: Arc<Elf>) -> Option<DebugInfo> {
        elf.has_section(".debug_info").then(|| DebugInfo { elf, units: OnceLock::new() })
    }

    pub fn symbolizer(&self) -> Symbolizer<'_> {
        Symbolizer::new(self)
    }

    /// Unpacks what [`Self::symbolizer`] will read, on all cores.
    pub fn unpack(&self) {
        let packed: Vec<_> =
            LINE_SECTIONS.iter().filter(|id| self.elf.is_compressed(id.name())).collect();
        parallel::map(&packed, |id| self.elf.section(id.name()));
    }

    /// The wanted sections, with the others left empty so that they stay packed.
    pub(crate) fn dwarf(&self, wanted: &[SectionId]) -> Dwarf<'_> {
        let Ok(dwarf) = Dwarf::load(|id| {
            Ok::<_, Infallible>(reader(
                &self.elf,
                if wanted.contains(&id) { id.name() } else { "" },
            ))
        });
        dwarf
    }

    /// The offset of the unit that `.debug_aranges` lists for an address. Work on different units
    /// shares little, so this is the way to divide it among threads.
    pub fn unit_at(&self, address: FileAddress) -> Option<usize> {
        let units = self.units.get_or_init(|| self.listed_units());
        let (range, unit) =
            units[..units.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(unit.0)
    }

    fn listed_units(&self) -> Vec<(Range<FileAddress>, DebugInfoOffset)> {
        let mut units = Vec::new();
        let mut headers = self.dwarf(&[SectionId::DebugAranges]).debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                let gimli::Range { begin, end } = entry.range();
                // The linker leaves the code that it discards at address zero.
                if begin != 0 && begin < end {
                    units.push((FileAddress(begin)..FileAddress(end), header.debug_info_offset()));
                }
            }
        }
        // An inline function that several units emitted belongs to the first, whose copy was kept.
        units.sort_unstable_by_key(|(range, unit)| (range.start, *unit));
        units.dedup_by_key(|(range, _)| range.start);
        units
    }
}

/// An absent or damaged section reads as empty.
pub(crate) fn reader<'a>(elf: &'a Elf, section: &str) -> Reader<'a> {
    let endian = match elf.endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    };
    EndianSlice::new(elf.section(section).map_or(&[], |bytes| bytes), endian)
}
