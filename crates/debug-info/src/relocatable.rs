//! Addresses for a file that is not linked yet, as a kernel module is.
//!
//! Code is laid out as the kernel's loader does it, from zero, so an address is its distance from
//! the module's start. All else goes far above, where no sample can land.

use heatline_base::{Endian, FileAddress};
use object::elf::{SHF_ALLOC, SHF_EXECINSTR};
use object::{
    Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind,
    RelocationTarget, SectionFlags, SectionIndex,
};

const OTHER_SECTIONS: u64 = 1 << 29;
/// Each undefined symbol gets an address of its own, so that a call to it leaves the function.
const UNDEFINED_SYMBOLS: u64 = 1 << 30;

#[derive(Default)]
pub(crate) struct Placement {
    /// By section index. Empty for a linked file.
    starts: Vec<u64>,
    /// Code follows a table of stubs whose size the loader decides.
    pub(crate) is_uncertain: bool,
}

impl Placement {
    pub(crate) fn of(file: &object::File<'_>) -> Placement {
        let mut placement = Placement::default();
        // The relocations of a BPF object mean something else.
        if file.kind() != ObjectKind::Relocatable || file.architecture() == Architecture::Bpf {
            return placement;
        }
        let (mut code_end, mut other_end, mut after_stubs) = (0, OTHER_SECTIONS, false);
        for section in file.sections() {
            let name = section.name().unwrap_or_default();
            let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
            placement.starts.resize(section.index().0 + 1, 0);
            if !sh_flags.contains(SHF_ALLOC) {
                continue;
            }
            let stays = sh_flags.contains(SHF_EXECINSTR) && !name.starts_with(".init");
            if stays {
                let is_stubs = matches!(name, ".plt" | ".stubs" | ".text.ftrace_trampoline");
                placement.is_uncertain |= after_stubs && !is_stubs;
                after_stubs |= is_stubs;
            }
            let end = if stays { &mut code_end } else { &mut other_end };
            let start = end.checked_next_multiple_of(section.align().max(1)).unwrap_or(*end);
            *end = start.saturating_add(section.size());
            placement.starts[section.index().0] = start;
        }
        // A `.dwo` or a dwz file calls itself relocatable, but has nothing to place.
        if code_end == 0 && other_end == OTHER_SECTIONS { Placement::default() } else { placement }
    }

    pub(crate) fn is_needed(&self) -> bool {
        !self.starts.is_empty()
    }

    /// What to add to the addresses that the file states within a section.
    pub(crate) fn shift(&self, section: SectionIndex) -> u64 {
        self.starts.get(section.0).copied().unwrap_or(0)
    }

    pub(crate) fn address(&self, symbol: &object::Symbol<'_, '_>) -> FileAddress {
        match symbol.section_index() {
            Some(section) => FileAddress(symbol.address()) + self.shift(section),
            None if self.is_needed() && symbol.is_undefined() => {
                FileAddress(UNDEFINED_SYMBOLS + symbol.index().0 as u64)
            }
            None => FileAddress(symbol.address()),
        }
    }

    /// Applies a section's whole-word relocations to its contents. Debug info has no others that
    /// matter, nor has x86 code.
    pub(crate) fn relocate(&self, file: &object::File<'_>, index: SectionIndex, bytes: &mut [u8]) {
        let Ok(section) = file.section_by_index(index) else { return };
        let endian = if file.is_little_endian() { Endian::Little } else { Endian::Big };
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let Ok(symbol) = file.symbol_by_index(symbol) else { continue };
            let target = self.address(&symbol).0.wrapping_add_signed(relocation.addend());
            let value = match relocation.kind() {
                RelocationKind::Absolute => target,
                RelocationKind::Relative | RelocationKind::PltRelative => {
                    target.wrapping_sub(self.shift(index)).wrapping_sub(offset)
                }
                _ => continue,
            };
            let field = usize::try_from(offset).ok().and_then(|offset| {
                bytes.get_mut(offset..)?.get_mut(..usize::from(relocation.size() / 8))
            });
            if let Some(field) = field.filter(|_| matches!(relocation.size(), 32 | 64)) {
                patch(field, endian, value, relocation.has_implicit_addend());
            }
        }
    }
}

fn patch(field: &mut [u8], endian: Endian, value: u64, holds_addend: bool) {
    let to_little = |field: &mut [u8]| (endian == Endian::Big).then(|| field.reverse());
    to_little(field);
    let mut addend = [0; 8];
    if holds_addend {
        addend[..field.len()].copy_from_slice(field);
    }
    let value = value.wrapping_add(u64::from_le_bytes(addend)).to_le_bytes();
    field.copy_from_slice(&value[..field.len()]);
    to_little(field);
}
