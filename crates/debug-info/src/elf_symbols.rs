//! The code symbols of an ELF file.

use heatline_base::{Arch, FileAddress};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};

use crate::compression::unpack_file;
use crate::{Binding, Elf, SymbolTableBuilder};

/// Adds `.symtab`, `.dynsym`, and the table that `.gnu_debugdata` keeps for a stripped file.
pub(crate) fn add_code_symbols(elf: &Elf, table: &mut SymbolTableBuilder) {
    add_tables(&elf.object(), elf, table);
    if let Some(packed) = elf.section(".gnu_debugdata")
        && let Some(Ok(unpacked)) = unpack_file(packed)
        && let Ok(file) = object::File::parse(&*unpacked)
    {
        add_tables(&file, elf, table);
    }
}

fn add_tables(file: &object::File<'_>, elf: &Elf, table: &mut SymbolTableBuilder) {
    let mut code_ends = Vec::new();
    for section in file.sections() {
        code_ends.resize(section.index().0, None);
        let start = FileAddress(section.address()) + elf.placement.shift(section.index());
        code_ends.push(is_code(&section).then(|| start + section.size()));
    }
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let address = elf.placement.address(&symbol);
        let section_end = match symbol.section_index().and_then(|index| code_ends.get(index.0)) {
            Some(&Some(end)) => end,
            // What a module calls in the kernel.
            None if elf.placement.is_needed() && symbol.is_undefined() => address + 1,
            _ => continue,
        };
        let name = symbol.name_bytes().unwrap_or_default();
        // `$x` and its kin mark the kind of bytes on Arm and RISC-V; `.L` is an assembler's label.
        let is_marker = name.is_empty() || name.starts_with(b"$") || name.starts_with(b".L");
        if is_marker || symbol.kind() == SymbolKind::Section {
            continue;
        }
        let thumb_bit = u64::from(elf.arch == Some(Arch::Arm));
        let start = FileAddress(address.0 & !thumb_bit);
        let binding = Binding::of(&symbol);
        match symbol.size() {
            0 => table.add_unsized(name, start, section_end, binding),
            size => table.add(name, start..start + size, binding),
        }
    }
}

impl Binding {
    pub(crate) fn of(symbol: &object::Symbol<'_, '_>) -> Binding {
        match (symbol.is_weak(), symbol.is_global()) {
            (true, _) => Binding::Weak,
            (_, true) => Binding::Global,
            _ => Binding::Local,
        }
    }
}

/// By flag rather than by kind, since a debug file's code sections have no contents.
pub(crate) fn is_code(section: &object::Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. }
        if sh_flags.contains(object::elf::SHF_EXECINSTR))
}

impl Elf {
    /// The address of any symbol, even one that the table of code symbols hides behind an alias.
    pub fn symbol_address(&self, name: &str) -> Option<FileAddress> {
        let file = self.object();
        let symbol = file.symbol_by_name(name)?;
        Some(self.placement.address(&symbol))
    }
}
