//! Where Arm code is Thumb and where it is data.

use heatline_base::{Arch, FileAddress};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::Elf;

/// The start of each region in order, with the letter of its mapping symbol. A stripped file has
/// none of those, but the address of each Thumb function is odd.
pub(crate) fn code_regions<'a>(files: impl Iterator<Item = &'a Elf>) -> Vec<(FileAddress, u8)> {
    let (mut marked, mut inferred) = (Vec::new(), Vec::new());
    for elf in files.filter(|elf| elf.arch == Some(Arch::Arm)) {
        let file = elf.object();
        for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|it| !it.is_undefined()) {
            let (address, is_odd) = (symbol.address(), symbol.address() & 1 != 0);
            match symbol.name_bytes().unwrap_or_default() {
                // Sections that are not loaded have markers too, at addresses from zero.
                [b'$', letter] | [b'$', letter, b'.', ..] if is_in_code(&file, &symbol) => {
                    marked.push((FileAddress(address), *letter));
                }
                _ if symbol.kind() == SymbolKind::Text => {
                    inferred.push((FileAddress(address & !1), if is_odd { b't' } else { b'a' }));
                }
                _ => {}
            }
        }
    }
    let mut regions = if marked.is_empty() { inferred } else { marked };
    regions.sort_by_key(|&(start, _)| start);
    regions
}

fn is_in_code(file: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> bool {
    let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
    section.is_some_and(|section| crate::elf_symbols::is_code(&section))
}
