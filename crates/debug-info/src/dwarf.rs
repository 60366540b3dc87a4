//! A binary's DWARF sections, and which unit covers an address.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, EndianSlice, RunTimeEndian, SectionId};
use heatline_base::{Endian, FileAddress, FxHashSet, parallel};

use crate::split::Companions;
use crate::{Checksums, Elf, Symbolizer};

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

/// Address ranges in order, each with its unit.
type UnitRanges = Vec<(Range<FileAddress>, DebugInfoOffset)>;

pub struct DebugInfo {
    pub(crate) elf: Arc<Elf>,
    pub(crate) companions: Companions,
    listed: OnceLock<UnitRanges>,
    unlisted: OnceLock<UnitRanges>,
    /// In this file, and in its supplement.
    unit_starts: [OnceLock<Vec<usize>>; 2],
    checksums: OnceLock<Checksums>,
}

impl DebugInfo {
    pub(crate) fn new(elf: Arc<Elf>, companions: Companions) -> Option<DebugInfo> {
        let (listed, unlisted, unit_starts, checksums) = Default::default();
        elf.has_debug_info().then(|| DebugInfo {
            elf,
            companions,
            listed,
            unlisted,
            unit_starts,
            checksums,
        })
    }

    pub fn symbolizer(&self) -> Symbolizer<'_> {
        Symbolizer::new(self)
    }

    pub fn checksums(&self) -> &Checksums {
        self.checksums.get_or_init(|| Checksums::read(self))
    }

    /// Unpacks what [`Self::symbolizer`] will read, on all cores.
    pub fn unpack(&self) {
        let files = [&*self.elf].into_iter().chain(&self.companions.supplement);
        let packed: Vec<_> = files
            .flat_map(|elf| LINE_SECTIONS.map(|id| (elf, id.name())))
            .filter(|(elf, name)| elf.is_compressed(name))
            .collect();
        parallel::map(&packed, |(elf, name)| elf.section(name));
    }

    /// The wanted sections, with the others left empty so that they stay packed.
    pub(crate) fn dwarf(&self, wanted: &[SectionId]) -> Dwarf<'_> {
        let load = |elf| sections(elf, |id| wanted.contains(&id).then(|| id.name()));
        let mut dwarf = load(&self.elf);
        if let Some(supplement) = &self.companions.supplement {
            dwarf.set_sup(load(supplement));
        }
        dwarf
    }

    /// The offset of the unit that covers an address. Work on different units shares little, so
    /// this is the way to divide it among threads.
    pub fn unit_at(&self, address: FileAddress) -> Option<usize> {
        let search = |units: &UnitRanges| {
            let (range, unit) =
                units[..units.partition_point(|(range, _)| range.start <= address)].last()?;
            range.contains(&address).then_some(unit.0)
        };
        let listed = self.listed.get_or_init(|| self.listed_units());
        let unlisted = || self.unlisted.get_or_init(|| self.unlisted_units(listed));
        search(listed).or_else(|| search(unlisted()))
    }

    /// The offset of the unit that holds the entry at `offset`.
    pub fn unit_containing(&self, offset: usize, in_supplement: bool) -> Option<usize> {
        let starts = self.unit_starts(in_supplement);
        starts[..starts.partition_point(|&start| start <= offset)].last().copied()
    }

    pub(crate) fn unit_starts(&self, in_supplement: bool) -> &[usize] {
        self.unit_starts[usize::from(in_supplement)].get_or_init(|| {
            let dwarf = self.dwarf(&[SectionId::DebugInfo]);
            let file = if in_supplement { dwarf.sup() } else { Some(&dwarf) };
            file.into_iter().flat_map(headers).map(|header| header.offset().0).collect()
        })
    }

    fn listed_units(&self) -> UnitRanges {
        let mut units = Vec::new();
        let mut headers = self.dwarf(&[SectionId::DebugAranges]).debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                units.push((entry.range(), header.debug_info_offset()));
            }
        }
        self.in_order(units)
    }

    /// Those that `.debug_aranges` leaves out, as all of clang's.
    fn unlisted_units(&self, listed: &UnitRanges) -> UnitRanges {
        // Looking for them touches a page of every unit, which is 200 MB of a vmlinux.
        if !listed.is_empty() && self.is_by_compilers_that_list() {
            return Vec::new();
        }
        let listed: FxHashSet<_> = listed.iter().map(|(_, unit)| unit.0).collect();
        let dwarf = self.dwarf(&LINE_SECTIONS);
        let unlisted: Vec<_> =
            self.unit_starts(false).iter().filter(|unit| !listed.contains(unit)).collect();
        let ranges = parallel::map(&unlisted, |&&offset| {
            let offset = DebugInfoOffset(offset);
            let unit = dwarf.unit(dwarf.unit_header(offset).ok()?).ok()?;
            let mut ranges = dwarf.unit_ranges(&unit).ok()?;
            Some(std::iter::from_fn(|| Some((ranges.next().ok()??, offset))).collect::<Vec<_>>())
        });
        self.in_order(ranges.into_iter().flatten().flatten().collect())
    }

    fn is_by_compilers_that_list(&self) -> bool {
        const MAKERS: [&[u8]; 4] = [b"GCC:", b"rustc ", b"Linker:", b"mold "];
        self.elf.section(".comment").is_some_and(|comment| {
            let mut makers = comment.split(|&byte| byte == 0).filter(|maker| !maker.is_empty());
            makers.all(|maker| MAKERS.iter().any(|known| maker.starts_with(known)))
        })
    }

    fn in_order(&self, units: Vec<(gimli::Range, DebugInfoOffset)>) -> UnitRanges {
        // The linker leaves the code that it discards at address zero.
        let lowest = u64::from(!self.elf.placement.is_needed());
        let mut units: UnitRanges = (units.into_iter())
            .filter(|(range, _)| (lowest..range.end).contains(&range.begin))
            .map(|(range, unit)| (FileAddress(range.begin)..FileAddress(range.end), unit))
            .collect();
        // An inline function that several units emitted belongs to the first, whose copy was kept.
        units.sort_unstable_by_key(|(range, unit)| (range.start, *unit));
        units.dedup_by_key(|(range, _)| range.start);
        units
    }
}

/// The units of `.debug_info`, up to the first that is damaged.
pub(crate) fn headers<'a>(
    dwarf: &Dwarf<'a>,
) -> impl Iterator<Item = gimli::UnitHeader<Reader<'a>>> + use<'a> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?)
}

/// The sections that `name` gives a name to.
pub(crate) fn sections<'a>(
    elf: &'a Elf,
    name: impl Fn(SectionId) -> Option<&'static str>,
) -> Dwarf<'a> {
    let Ok(dwarf) =
        Dwarf::load(|id| Ok::<_, Infallible>(reader(elf, name(id).unwrap_or_default())));
    dwarf
}

/// An absent or damaged section reads as empty.
pub(crate) fn reader<'a>(elf: &'a Elf, section: &str) -> Reader<'a> {
    let endian = match elf.endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    };
    EndianSlice::new(elf.section(section).map_or(&[], |bytes| bytes), endian)
}
