//! Call-frame information: whether code has an unwind rule, and whether it has a caller.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{BaseAddresses, CieOrFde, FrameDescriptionEntry, RegisterRule, UnwindSection};
use heatline_base::FileAddress;

use crate::Elf;
use crate::dwarf::{Reader, reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameSection {
    EhFrame,
    DebugFrame,
}

type Entry<'a> = FrameDescriptionEntry<Reader<'a>>;
/// The offset of each function's entry, by address.
type Index = Vec<(Range<u64>, usize)>;

pub struct CallFrames {
    binary: Arc<Elf>,
    debug: Arc<Elf>,
    pub(crate) bases: BaseAddresses,
    eh_frame_index: OnceLock<Index>,
    debug_frame_index: OnceLock<Index>,
}

impl CallFrames {
    pub(crate) fn new(binary: Arc<Elf>, debug: Arc<Elf>) -> CallFrames {
        let address = |name| binary.section_address(name).unwrap_or_default().0;
        let bases = BaseAddresses::default()
            .set_eh_frame(address(".eh_frame"))
            .set_eh_frame_hdr(address(".eh_frame_hdr"))
            .set_text(address(".text"))
            .set_got(address(".got"));
        let (eh_frame_index, debug_frame_index) = Default::default();
        CallFrames { binary, debug, bases, eh_frame_index, debug_frame_index }
    }

    /// The file that holds a section.
    pub fn file(&self, section: FrameSection) -> &Elf {
        match section {
            FrameSection::DebugFrame if self.debug.has_section(".debug_frame") => &self.debug,
            _ => &self.binary,
        }
    }

    /// The section that has a rule for `address`.
    pub fn section_for(&self, address: FileAddress) -> Option<FrameSection> {
        self.entry(address).map(|(section, _)| section)
    }

    /// Whether the rule for `address` says that there is no caller.
    pub fn is_outermost(&self, address: FileAddress) -> bool {
        let Some((section, entry)) = self.entry(address) else { return false };
        let (bases, context) = (&self.bases, &mut gimli::UnwindContext::new());
        let row = match section {
            FrameSection::EhFrame => {
                entry.unwind_info_for_address(&self.eh_frame(), bases, context, address.0)
            }
            FrameSection::DebugFrame => {
                entry.unwind_info_for_address(&self.debug_frame(), bases, context, address.0)
            }
        };
        let return_address = entry.cie().return_address_register();
        row.is_ok_and(|row| row.register(return_address) == Some(RegisterRule::Undefined))
    }

    pub(crate) fn entry(&self, address: FileAddress) -> Option<(FrameSection, Entry<'_>)> {
        let eh_frame = self.eh_frame();
        let header = gimli::EhFrameHdr::from(reader(&self.binary, ".eh_frame_hdr"));
        let header = header.parse(&self.bases, self.address_size()).ok();
        let in_eh_frame = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table
                .fde_for_address(&eh_frame, &self.bases, address.0, gimli::EhFrame::cie_from_offset)
                .ok(),
            None => self.search(&eh_frame, &self.eh_frame_index, address),
        };
        in_eh_frame.map(|entry| (FrameSection::EhFrame, entry)).or_else(|| {
            let entry = self.search(&self.debug_frame(), &self.debug_frame_index, address)?;
            Some((FrameSection::DebugFrame, entry))
        })
    }

    fn search<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        index: &OnceLock<Index>,
        address: FileAddress,
    ) -> Option<Entry<'a>> {
        let index = index.get_or_init(|| {
            let mut index = Index::new();
            let mut entries = section.entries(&self.bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(S::cie_from_offset)
                {
                    index.push((entry.initial_address()..entry.end_address(), entry.offset()));
                }
            }
            index.sort_unstable_by_key(|(range, _)| range.start);
            index
        });
        let (range, offset) =
            index[..index.partition_point(|(range, _)| range.start <= address.0)].last()?;
        let entry = section.fde_from_offset(&self.bases, (*offset).into(), S::cie_from_offset);
        entry.ok().filter(|_| range.contains(&address.0))
    }

    fn address_size(&self) -> u8 {
        if self.binary.is_64_bit { 8 } else { 4 }
    }

    pub(crate) fn eh_frame(&self) -> gimli::EhFrame<Reader<'_>> {
        let mut section = gimli::EhFrame::from(reader(&self.binary, ".eh_frame"));
        section.set_address_size(self.address_size());
        section.set_vendor(gimli::Vendor::AArch64);
        section
    }

    pub(crate) fn debug_frame(&self) -> gimli::DebugFrame<Reader<'_>> {
        let file = self.file(FrameSection::DebugFrame);
        let mut section = gimli::DebugFrame::from(reader(file, ".debug_frame"));
        section.set_address_size(self.address_size());
        section.set_vendor(gimli::Vendor::AArch64);
        section
    }
}
