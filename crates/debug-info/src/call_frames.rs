//! Call-frame information: whether code has an unwind rule, a caller and a linked frame.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{
    AArch64, BaseAddresses, CfaRule, CieOrFde, FrameDescriptionEntry, RegisterRule, UnwindSection,
    X86, X86_64,
};
use heatline_base::{Arch, FileAddress};

use crate::Elf;
use crate::dwarf::{Reader, reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameSection {
    EhFrame,
    DebugFrame,
}

type Entry<'a> = FrameDescriptionEntry<Reader<'a>>;
type Row = gimli::UnwindTableRow<usize>;
/// The offset of each function's entry, by address.
type Index = Vec<(Range<u64>, usize)>;

pub struct CallFrames {
    binary: Arc<Elf>,
    debug: Arc<Elf>,
    bases: BaseAddresses,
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
        let mut is_outermost = false;
        self.visit_rows(address, |entry, row| {
            let rule = || row.register(entry.cie().return_address_register());
            is_outermost |= row.contains(address.0) && rule() == Some(RegisterRule::Undefined);
        });
        is_outermost
    }

    /// The function around `address`, and the parts of it, in order, in which the frame pointer is
    /// known not to be its own.
    pub fn unlinked_code(
        &self,
        address: FileAddress,
    ) -> Option<(Range<FileAddress>, Vec<Range<FileAddress>>)> {
        // Go states every frame by the stack pointer, and links each that it makes.
        let is_go = self.binary.is_go();
        let is_unlinked = |row: &Row| match (self.binary.arch, row.cfa()) {
            (Some(Arch::X86_64), &CfaRule::RegisterAndOffset { register, offset }) => {
                register == X86_64::RSP && (offset == 8 || !is_go)
            }
            (Some(Arch::X86), &CfaRule::RegisterAndOffset { register, offset }) => {
                register == X86::ESP && (offset == 4 || !is_go)
            }
            (Some(Arch::Aarch64), &CfaRule::RegisterAndOffset { offset, .. }) => {
                let is_saved = matches!(row.register(AArch64::X29), Some(RegisterRule::Offset(_)));
                offset == 0 || !is_go && !is_saved
            }
            _ => false,
        };
        let (mut function, mut parts) = (None, Vec::new());
        self.visit_rows(address, |entry, row| {
            function = Some(FileAddress(entry.initial_address())..FileAddress(entry.end_address()));
            if is_unlinked(row) {
                parts.push(FileAddress(row.start_address())..FileAddress(row.end_address()));
            }
        });
        Some((function?, parts))
    }

    /// The rows of the function around `address`, up to any damage.
    pub(crate) fn visit_rows(&self, address: FileAddress, mut visit: impl FnMut(&Entry<'_>, &Row)) {
        let Some((section, entry)) = self.entry(address) else { return };
        let (bases, context) = (&self.bases, &mut gimli::UnwindContext::new());
        let (eh_frame, debug_frame);
        let rows = match section {
            FrameSection::EhFrame => {
                eh_frame = self.eh_frame();
                entry.rows(&eh_frame, bases, context)
            }
            FrameSection::DebugFrame => {
                debug_frame = self.debug_frame();
                entry.rows(&debug_frame, bases, context)
            }
        };
        let Ok(mut rows) = rows else { return };
        while let Ok(Some(row)) = rows.next_row() {
            visit(&entry, row);
        }
    }

    fn entry(&self, address: FileAddress) -> Option<(FrameSection, Entry<'_>)> {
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

    fn eh_frame(&self) -> gimli::EhFrame<Reader<'_>> {
        let mut section = gimli::EhFrame::from(reader(&self.binary, ".eh_frame"));
        section.set_address_size(self.address_size());
        section.set_vendor(gimli::Vendor::AArch64);
        section
    }

    fn debug_frame(&self) -> gimli::DebugFrame<Reader<'_>> {
        let file = self.file(FrameSection::DebugFrame);
        let mut section = gimli::DebugFrame::from(reader(file, ".debug_frame"));
        section.set_address_size(self.address_size());
        section.set_vendor(gimli::Vendor::AArch64);
        section
    }
}
