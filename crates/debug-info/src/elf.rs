//! One ELF file: its identity, segments and sections.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use heatline_base::{Arch, BuildId, Bytes, Endian, FileAddress, FileOffset, text_until_nul};
use object::{
    Architecture, CompressedFileRange, CompressionFormat, Object, ObjectSection, ObjectSegment,
    SectionIndex, SectionKind,
};

use crate::compression::{Inflater, unpack_section, unpacked_size};
use crate::relocatable::Placement;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a readable ELF file ({0})")]
pub struct ElfError(object::Error);

pub struct Elf {
    path: PathBuf,
    bytes: Bytes,
    pub arch: Option<Arch>,
    pub endian: Endian,
    pub is_64_bit: bool,
    pub build_id: Option<BuildId>,
    /// The name and CRC of the separate debug file.
    pub(crate) debug_link: Option<(String, u32)>,
    pub(crate) placement: Placement,
    /// Where execution starts. Zero in most libraries.
    pub(crate) entry: FileAddress,
    has_code: bool,
    segments: Vec<Segment>,
    sections: Vec<Section>,
}

struct Segment {
    address: FileAddress,
    offset: FileOffset,
    size: u64,
}

struct Section {
    index: SectionIndex,
    name: String,
    addresses: Range<FileAddress>,
    is_code: bool,
    stored: CompressedFileRange,
    contents: OnceLock<Option<Bytes>>,
}

impl Elf {
    pub fn parse(path: &Path, bytes: Bytes) -> Result<Elf, ElfError> {
        let file = object::File::parse(&*bytes).map_err(ElfError)?;
        let placement = Placement::of(&file);
        let sections: Vec<Section> =
            file.sections().filter_map(|section| Section::new(section, &placement)).collect();
        let has_code = file.sections().any(|section| section.kind() == SectionKind::Text);
        let debug_link = file.gnu_debuglink().ok().flatten();
        Ok(Elf {
            path: path.to_owned(),
            arch: match file.architecture() {
                Architecture::X86_64 | Architecture::X86_64_X32 => Some(Arch::X86_64),
                Architecture::I386 => Some(Arch::X86),
                Architecture::Aarch64 => Some(Arch::Aarch64),
                Architecture::Arm => Some(Arch::Arm),
                Architecture::S390x => Some(Arch::S390x),
                _ => None,
            },
            endian: if file.is_little_endian() { Endian::Little } else { Endian::Big },
            is_64_bit: file.is_64(),
            build_id: file.build_id().ok().flatten().and_then(BuildId::new),
            debug_link: debug_link.map(|(name, crc)| (text_until_nul(name).into_owned(), crc)),
            segments: match has_code || sections.is_empty() {
                true => file.segments().map(Segment::as_stated).collect(),
                false => Segment::as_linked(&file),
            },
            has_code: has_code || sections.is_empty(),
            entry: FileAddress(file.entry()),
            placement,
            sections,
            bytes,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn object(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).expect("these bytes were parsed when the file was opened")
    }

    /// A separate debug file has none.
    pub fn has_code(&self) -> bool {
        self.has_code
    }

    pub fn is_go(&self) -> bool {
        self.has_section(".go.buildinfo")
    }

    pub fn has_debug_info(&self) -> bool {
        self.has_section(".debug_info")
    }

    /// Whether a kernel module's code lies at its addresses here, counted from the module's start.
    pub fn is_laid_out_as_loaded(&self) -> bool {
        self.placement.is_needed() && !self.placement.is_uncertain
    }

    /// The lowest address that is loaded.
    pub fn start(&self) -> FileAddress {
        self.segments.iter().map(|segment| segment.address).min().unwrap_or_default()
    }

    #[inline]
    pub fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        let segment =
            self.segments.iter().find(|segment| offset - segment.offset < segment.size)?;
        Some(segment.address + (offset - segment.offset))
    }

    pub fn offset_of(&self, address: FileAddress) -> Option<FileOffset> {
        let segment =
            self.segments.iter().find(|segment| address - segment.address < segment.size)?;
        Some(segment.offset + (address - segment.address))
    }

    /// The code from `address` to the end of its section. A debug file has none.
    pub fn code_from(&self, address: FileAddress) -> Option<&[u8]> {
        if self.sections.is_empty() {
            return self.bytes.get(usize::try_from(self.offset_of(address)?.0).ok()?..);
        }
        let section = self.code_section_at(address)?;
        self.contents(section)?.get(usize::try_from(address - section.addresses.start).ok()?..)
    }

    pub(crate) fn is_in_plt(&self, address: FileAddress) -> bool {
        self.code_section_at(address).is_some_and(|section| section.name.starts_with(".plt"))
    }

    fn code_section_at(&self, address: FileAddress) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_code && section.addresses.contains(&address))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.named(name).is_some()
    }

    pub(crate) fn is_compressed(&self, name: &str) -> bool {
        self.named(name).is_some_and(|section| section.stored.format != CompressionFormat::None)
    }

    /// A section's contents, unpacked if need be.
    pub fn section(&self, name: &str) -> Option<&Bytes> {
        self.contents(self.named(name)?)
    }

    /// For a section that can be unpacked bit by bit, its start and its size.
    pub(crate) fn inflater(&self, name: &str) -> Option<(Inflater, usize)> {
        let stored = self.named(name)?.stored.data(&*self.bytes).ok()?;
        (stored.format == CompressionFormat::Zlib && !self.placement.is_needed()).then_some(())?;
        Some((Inflater::new(self.bytes.slice_ref(stored.data)), unpacked_size(&stored)?))
    }

    /// Whether a section that was asked for lies outside the file or could not be unpacked.
    pub(crate) fn has_shown_damage(&self) -> bool {
        self.sections.iter().any(|section| matches!(section.contents.get(), Some(None)))
    }

    pub fn section_address(&self, name: &str) -> Option<FileAddress> {
        Some(self.named(name)?.addresses.start)
    }

    fn named(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    fn contents<'a>(&self, section: &'a Section) -> Option<&'a Bytes> {
        let load = || {
            let stored = section.stored.data(&*self.bytes).ok()?;
            let contents = match stored.format {
                CompressionFormat::None => self.bytes.slice_ref(stored.data),
                _ => unpack_section(stored)?.into(),
            };
            if !self.placement.is_needed()
                || !(section.is_code || section.name.starts_with(".debug_"))
            {
                return Some(contents);
            }
            let mut contents = Vec::from(contents);
            self.placement.relocate(&self.object(), section.index, &mut contents);
            Some(contents.into())
        };
        section.contents.get_or_init(load).as_ref()
    }
}

impl Section {
    /// `None` for a section that has no bytes in the file.
    fn new(section: object::Section<'_, '_>, placement: &Placement) -> Option<Section> {
        let stored =
            section.compressed_file_range().ok().filter(|range| range.compressed_size > 0)?;
        let start = FileAddress(section.address()) + placement.shift(section.index());
        Some(Section {
            index: section.index(),
            name: section.name().ok()?.replacen(".zdebug_", ".debug_", 1),
            addresses: start..start + section.size(),
            is_code: section.kind() == SectionKind::Text,
            stored,
            contents: OnceLock::new(),
        })
    }
}

impl Segment {
    fn as_stated(segment: object::Segment<'_, '_>) -> Segment {
        let (offset, size) = segment.file_range();
        Segment { address: FileAddress(segment.address()), offset: FileOffset(offset), size }
    }

    /// A debug file keeps its segments' addresses but not their offsets. Linkers put each at the
    /// first free offset that is congruent to its address, which gives the offsets back.
    fn as_linked(file: &object::File<'_>) -> Vec<Segment> {
        let mut free = FileOffset(0);
        let place = |segment: object::Segment<'_, '_>| {
            let offset = free + segment.address().wrapping_sub(free.0) % segment.align().max(1);
            free = offset + segment.size();
            Segment { address: FileAddress(segment.address()), offset, size: segment.size() }
        };
        file.segments().map(place).collect()
    }
}
