//! What an ELF file says of its data: sections, symbols, the GOT and thread-local storage.

use std::ops::Range;
use std::sync::OnceLock;

use heatline_base::{Arch, FileAddress, FxHashMap};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget, SectionFlags, SymbolKind, elf,
};

use crate::{Image, Symbol};

/// A symbol from another file is given an address up here, with room for a large variable.
const IMPORTS: u64 = 1 << 62;
const IMPORT_SIZE: u64 = 1 << 24;

/// An address in the image, or an offset in its block of thread-local storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataPlace {
    pub is_thread_local: bool,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Got,
    /// Constant once it has been loaded.
    Constant,
    Variables,
    Code,
}

/// What the loader puts in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relocated {
    Address(u64),
    /// Of a variable, from the thread pointer.
    ThreadOffset(i64),
    /// The start of what `__tls_get_addr` or a TLS descriptor takes, for the variable there.
    ThreadIndex(i64),
}

pub struct Data<'a> {
    image: &'a Image,
    sections: Vec<(Range<u64>, Region)>,
    pub is_position_independent: bool,
    /// Where the thread-local block starts from the thread pointer, as in an executable. A
    /// library's code only ever adds offsets that the loader gives, so the same serves for it.
    pub thread_block: i64,
    relocations: OnceLock<FxHashMap<u64, Relocated>>,
    /// Each variable's place and its index in the symbol table, sorted.
    symbols: OnceLock<Vec<(DataPlace, usize)>>,
}

impl<'a> Data<'a> {
    pub fn new(image: &'a Image) -> Data<'a> {
        let file = image.binary().object();
        let (mut sections, mut block, mut align) = (Vec::new(), None::<Range<u64>>, 1);
        for section in file.sections() {
            let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
            let range = section.address()..section.address().saturating_add(section.size());
            let name = section.name().unwrap_or_default();
            if sh_flags.contains(elf::SHF_TLS) {
                align = section.align().max(align);
                block = Some(block.map_or(range.start, |block| block.start)..range.end);
            } else if sh_flags.contains(elf::SHF_ALLOC) {
                let region = match name {
                    ".got" | ".got.plt" => Region::Got,
                    _ if sh_flags.contains(elf::SHF_EXECINSTR) => Region::Code,
                    _ if name.starts_with(".rodata") || name.starts_with(".data.rel.ro") => {
                        Region::Constant
                    }
                    _ => Region::Variables,
                };
                sections.push((range, region));
            }
        }
        let aligned = |size: u64| size.checked_next_multiple_of(align).unwrap_or(0).cast_signed();
        let thread_block = match image.binary().arch {
            Some(Arch::Aarch64) => aligned(16),
            _ => {
                aligned(block.map_or(0, |block| block.end.wrapping_sub(block.start))).wrapping_neg()
            }
        };
        let is_position_independent = file.kind() != ObjectKind::Executable;
        let (relocations, symbols) = Default::default();
        Data { image, sections, is_position_independent, thread_block, relocations, symbols }
    }

    pub fn region(&self, address: u64) -> Option<Region> {
        self.sections.iter().find(|(range, _)| range.contains(&address)).map(|&(_, region)| region)
    }

    /// The file from `address` on.
    pub fn bytes(&self, address: u64) -> Option<&'a [u8]> {
        let binary = self.image.binary();
        binary.bytes().get(usize::try_from(binary.offset_of(FileAddress(address))?.0).ok()?..)
    }

    fn stored_word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(address)?.first_chunk()?))
    }

    /// For a word that the program never writes.
    pub fn word(&self, address: u64) -> Option<Relocated> {
        let region =
            self.region(address).filter(|it| matches!(it, Region::Got | Region::Constant))?;
        let relocated = self.relocations.get_or_init(|| self.relocate()).get(&address).copied();
        // Packed relocations, and a static link, leave the value in place.
        let stored = || {
            self.stored_word(address)
                .filter(|&to| region == Region::Got && self.region(to).is_some())
        };
        relocated.or_else(|| stored().map(Relocated::Address))
    }

    fn relocate(&self) -> FxHashMap<u64, Relocated> {
        let file = self.image.binary().object();
        let table = file.dynamic_symbol_table();
        let mut words = FxHashMap::default();
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let symbol = match (relocation.target(), &table) {
                (RelocationTarget::Symbol(index), Some(table)) => table.symbol_by_index(index).ok(),
                _ => None,
            };
            let value = match symbol {
                Some(symbol) if symbol.is_undefined() => {
                    IMPORTS + symbol.index().0 as u64 * IMPORT_SIZE
                }
                symbol => symbol.map_or(0, |symbol| symbol.address()),
            };
            let value = value.wrapping_add_signed(relocation.addend());
            let in_thread = |offset| self.thread_block.wrapping_add_unsigned(offset);
            let word = match r_type {
                elf::R_X86_64_TPOFF64 | elf::R_AARCH64_TLS_TPREL => {
                    Relocated::ThreadOffset(in_thread(value))
                }
                elf::R_X86_64_TLSDESC | elf::R_AARCH64_TLSDESC => {
                    Relocated::ThreadIndex(in_thread(value))
                }
                // The offset is in the next word, unless a symbol gives it.
                elf::R_X86_64_DTPMOD64 | elf::R_AARCH64_TLS_DTPMOD => {
                    let stored = self.stored_word(address.wrapping_add(8)).filter(|_| value == 0);
                    Relocated::ThreadIndex(in_thread(stored.unwrap_or(value)))
                }
                elf::R_X86_64_DTPOFF64 | elf::R_AARCH64_TLS_DTPREL => continue,
                _ => Relocated::Address(value),
            };
            words.insert(address, word);
        }
        words
    }

    /// The name of the symbol from another file to which [`Self::word`] gave this address.
    pub fn import(&self, address: u64) -> Option<Symbol<'a>> {
        let index = address.checked_sub(IMPORTS).filter(|&it| it < IMPORTS)? / IMPORT_SIZE;
        let file = self.image.binary().object();
        let symbol = file
            .dynamic_symbol_table()?
            .symbol_by_index(object::SymbolIndex(index as usize))
            .ok()?;
        let start = FileAddress(IMPORTS + index * IMPORT_SIZE);
        Some(Symbol { name: symbol.name_bytes().ok()?, start, end: start + IMPORT_SIZE })
    }

    /// The symbol of a variable, with its aliases. Those that compilers make up for their own
    /// constants are left out.
    pub fn symbols(&self, place: DataPlace) -> Vec<Symbol<'a>> {
        const MADE_UP: [&str; 7] = ["_ZT", "anon.", ".L", "CSWTCH.", "switch.table", "str.", "$"];
        if let Some(imported) = self.import(place.address) {
            return vec![imported];
        }
        let file = self.image.debug_file().unwrap_or(self.image.binary()).object();
        let all = self.symbols.get_or_init(|| {
            let variable = |symbol: object::Symbol<'_, '_>| {
                let is_thread_local = symbol.kind() == SymbolKind::Tls;
                let is_data = is_thread_local
                    || matches!(symbol.kind(), SymbolKind::Data | SymbolKind::Unknown);
                let place = DataPlace { is_thread_local, address: symbol.address() };
                (is_data && !symbol.is_undefined()).then(|| (place, symbol.index().0))
            };
            let mut all: Vec<_> = file.symbols().filter_map(variable).collect();
            all.sort_unstable();
            all
        });
        let before = &all[..all.partition_point(|&(start, _)| start <= place)];
        // An alias that a linker script made has no size, and nor has a label within a variable.
        let covering = |aliases: &[(DataPlace, usize)]| {
            let start =
                Some(aliases[0].0).filter(|it| it.is_thread_local == place.is_thread_local)?;
            let symbols = aliases
                .iter()
                .filter_map(|it| file.symbol_by_index(object::SymbolIndex(it.1)).ok());
            let size = symbols
                .clone()
                .map(|it| it.size())
                .max()
                .filter(|&it| place.address - start.address < it)?;
            let start = FileAddress(start.address);
            let names = symbols.filter_map(|symbol| symbol.name_bytes().ok());
            let names =
                names.filter(|name| !MADE_UP.iter().any(|it| name.starts_with(it.as_bytes())));
            Some(names.map(|name| Symbol { name, start, end: start + size }).collect())
        };
        before.chunk_by(|a, b| a.0 == b.0).rev().take(4).find_map(covering).unwrap_or_default()
    }
}
