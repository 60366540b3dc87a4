//! A binary's DWARF sections, and which unit covers an address.

use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gimli::{EndianSlice, RunTimeEndian, SectionId};
use heatline_base::{Endian, FileAddress, FxHashSet, parallel};

use crate::info_section::InfoSection;
use crate::spans::Spans;
use crate::split::Companions;
use crate::{Checksums, Elf, Symbolizer};

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
pub(crate) type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// What lines and inline frames need besides the units themselves, largest first.
pub(crate) const LINE_SECTIONS: [SectionId; 9] = [
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAranges,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
];

/// Ranges of addresses, each with the offset of its unit.
type UnitRanges = Vec<(Range<u64>, usize)>;

pub struct DebugInfo {
    pub(crate) elf: Arc<Elf>,
    pub(crate) companions: Companions,
    pub(crate) units: InfoSection,
    listed: OnceLock<Spans>,
    unlisted: OnceLock<Spans>,
    checksums: OnceLock<Checksums>,
    has_shown_damage: AtomicBool,
}

impl DebugInfo {
    pub(crate) fn new(elf: Arc<Elf>, companions: Companions) -> Option<DebugInfo> {
        let (listed, unlisted, checksums, has_shown_damage) = Default::default();
        elf.has_debug_info().then(|| DebugInfo {
            units: InfoSection::new(elf.clone()),
            elf,
            companions,
            listed,
            unlisted,
            checksums,
            has_shown_damage,
        })
    }

    pub fn symbolizer(&self) -> Symbolizer<'_> {
        Symbolizer::new(self)
    }

    pub fn checksums(&self) -> &Checksums {
        self.checksums.get_or_init(|| Checksums::read(self))
    }

    /// The file, if any of it that was needed so far could not be read.
    pub fn damaged_file(&self) -> Option<&Path> {
        let is_damaged = self.has_shown_damage.load(Ordering::Relaxed);
        let file = self.files().find(|elf| elf.has_shown_damage());
        file.or(is_damaged.then_some(&self.elf)).map(Elf::path)
    }

    /// Notes damage if something that must be there is not.
    pub(crate) fn sound<T>(&self, read: Option<T>) -> Option<T> {
        if read.is_none() {
            self.has_shown_damage.store(true, Ordering::Relaxed);
        }
        read
    }

    /// Runs `work`, which looks up lines in these units in order, while other cores unpack ahead
    /// of it.
    pub fn unpacking<T>(
        &self,
        units: impl Iterator<Item = usize> + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let work = || {
            self.unpack_sections(&LINE_SECTIONS);
            work()
        };
        match self.elf.is_compressed(SectionId::DebugInfo.name()) {
            true => parallel::join(work, || units.for_each(|unit| _ = self.units.header(unit))).0,
            false => work(),
        }
    }

    pub(crate) fn unpack_sections(&self, wanted: &[SectionId]) {
        let sections = self.files().flat_map(|elf| wanted.iter().map(move |id| (elf, id.name())));
        let packed: Vec<_> = sections.filter(|(elf, name)| elf.is_compressed(name)).collect();
        parallel::map(&packed, |(elf, name)| elf.section(name));
    }

    fn files(&self) -> impl Iterator<Item = &Elf> {
        [&self.units].into_iter().chain(&self.companions.supplement).map(|units| &*units.elf)
    }

    /// The wanted sections, with the others left empty so that they stay packed. The units are
    /// not among them: they come from [`Self::section`].
    pub(crate) fn dwarf(&self, wanted: &[SectionId]) -> Dwarf<'_> {
        let load = |elf| sections(elf, |id| wanted.contains(&id).then(|| id.name()));
        let mut dwarf = load(&self.elf);
        if let Some(supplement) = &self.companions.supplement {
            dwarf.set_sup(load(&supplement.elf));
        }
        dwarf
    }

    pub(crate) fn section(&self, of_supplement: bool) -> Option<&InfoSection> {
        if of_supplement { self.companions.supplement.as_ref() } else { Some(&self.units) }
    }

    /// The offset of the unit that covers an address. Work on different units shares little, so
    /// this is the way to divide it among threads.
    pub fn unit_at(&self, address: FileAddress) -> Option<usize> {
        let listed = self.listed.get_or_init(|| Spans::of_copies(self.listed_units()));
        let unlisted = || self.unlisted.get_or_init(|| Spans::of_copies(self.unlisted_units()));
        listed.at(address.0).or_else(|| unlisted().at(address.0))
    }

    /// The offset of the unit that holds the entry at `offset`.
    pub(crate) fn unit_containing(&self, offset: usize, in_supplement: bool) -> Option<usize> {
        self.section(in_supplement)?.unit_containing(offset)
    }

    /// `None` for no code, or for code that the linker discarded and so left at address zero.
    pub(crate) fn linked(&self, start: u64, end: u64) -> Option<Range<u64>> {
        let lowest = u64::from(!self.elf.placement.is_needed());
        (lowest..end).contains(&start).then_some(start..end)
    }

    fn listed_units(&self) -> UnitRanges {
        let mut units = Vec::new();
        let mut headers = self.dwarf(&[SectionId::DebugAranges]).debug_aranges.headers();
        while let Some(Some(header)) = self.sound(headers.next().ok()) {
            let ranges = header.entries().flatten().map(|entry| entry.range());
            let ranges = ranges.filter_map(|range| self.linked(range.begin, range.end));
            units.extend(ranges.map(|range| (range, header.debug_info_offset().0)));
        }
        units
    }

    /// Those that `.debug_aranges` leaves out, as all of clang's.
    fn unlisted_units(&self) -> UnitRanges {
        let has_list = self.elf.has_section(SectionId::DebugAranges.name());
        // Looking for them touches a page of every unit, which is 200 MB of a vmlinux.
        if has_list && self.damaged_file().is_none() && self.is_by_compilers_that_list() {
            return Vec::new();
        }
        let listed: FxHashSet<_> = self.listed_units().into_iter().map(|it| it.1).collect();
        let mut unlisted = self.units.starts(listed.is_empty());
        self.sound(unlisted.first());
        unlisted.retain(|unit| !listed.contains(unit));
        self.unpack_sections(&LINE_SECTIONS);
        let dwarf = self.dwarf(&LINE_SECTIONS);
        let ranges_of = |&offset: &usize| {
            let header = self.units.header(offset)?;
            let mut ranges = dwarf.unit_ranges(&dwarf.unit(header).ok()?).ok()?;
            let ranges = std::iter::from_fn(|| ranges.next().ok()?);
            let ranges = ranges.filter_map(|range| self.linked(range.begin, range.end));
            Some(ranges.map(|range| (range, offset)).collect::<Vec<_>>())
        };
        let ranges = parallel::map(&unlisted, |offset| self.sound(ranges_of(offset)));
        ranges.into_iter().flatten().flatten().collect()
    }

    fn is_by_compilers_that_list(&self) -> bool {
        const MAKERS: [&[u8]; 4] = [b"GCC:", b"rustc ", b"Linker:", b"mold "];
        self.elf.section(".comment").is_some_and(|comment| {
            let mut makers = comment.split(|&byte| byte == 0).filter(|maker| !maker.is_empty());
            makers.all(|maker| MAKERS.iter().any(|known| maker.starts_with(known)))
        })
    }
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
    EndianSlice::new(elf.section(section).map_or(&[], |bytes| bytes), endian(elf))
}

pub(crate) fn endian(elf: &Elf) -> RunTimeEndian {
    match elf.endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    }
}
