//! Names for the data that instructions refer to.

use heatline_base::{FileAddress, FxHashSet};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};

use crate::{
    Binding, Data, DataPlace, Elf, Image, Relocated, Symbol, SymbolTable, SymbolTableBuilder,
};

pub(crate) struct DataLabels {
    variables: SymbolTable,
    slots: SymbolTable,
    /// For what has no symbol, such as a string. The nearest symbol would only mislead.
    sections: SymbolTable,
}

impl DataLabels {
    pub(crate) fn new(image: &Image) -> DataLabels {
        let [mut variables, mut sections] = [(); 2].map(|()| SymbolTableBuilder::default());
        for elf in image.debug_file().into_iter().chain([image.binary()]) {
            add_data(elf, &mut variables, &mut sections);
        }
        let variables = variables.build();
        DataLabels { slots: got_slots(image, &variables), variables, sections: sections.build() }
    }

    pub(crate) fn containing(&self, address: FileAddress) -> Option<Symbol<'_>> {
        [&self.slots, &self.variables, &self.sections].iter().find_map(|it| it.containing(address))
    }
}

fn add_data(elf: &Elf, variables: &mut SymbolTableBuilder, sections: &mut SymbolTableBuilder) {
    let file = elf.object();
    let mut indices = FxHashSet::default();
    for section in file.sections().filter(is_data) {
        let start = FileAddress(section.address()) + elf.placement.shift(section.index());
        let name = section.name_bytes().unwrap_or_default();
        sections.add(name, start..start + section.size(), Binding::Local);
        indices.insert(section.index());
    }
    let is_variable = |symbol: &object::Symbol<'_, '_>| {
        symbol.kind() != SymbolKind::Section
            && symbol.section_index().is_some_and(|index| indices.contains(&index))
    };
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(is_variable) {
        // A variable that is copied from a library has that library's version in its name.
        let name = symbol.name_bytes().unwrap_or_default().split(|&it| it == b'@').next();
        let Some(name) = name.filter(|it| !matches!(it, [] | [b'$', ..] | [b'.', b'L', ..])) else {
            continue;
        };
        let (start, binding) = (elf.placement.address(&symbol), Binding::of(&symbol));
        match symbol.size() {
            0 => variables.add_unsized(name, start, start + 1, binding),
            size => variables.add(name, start..start + size, binding),
        }
    }
}

/// A section of thread-local data is only a pattern, and shares its addresses with others.
fn is_data(section: &object::Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. }
        if sh_flags.contains(elf::SHF_ALLOC)
            && !sh_flags.contains(elf::SHF_EXECINSTR)
            && !sh_flags.contains(elf::SHF_TLS))
        && section.size() > 0
}

/// Names such as `stderr@got`, after what the loader puts in each slot.
fn got_slots(image: &Image, variables: &SymbolTable) -> SymbolTable {
    const SLOT: u64 = 8;
    let (binary, data) = (image.binary(), Data::new(image));
    let content = |slot: FileAddress| match data.word(slot.0)? {
        Relocated::Address(address) => {
            let target = FileAddress(address);
            let symbol = (data.import(address))
                .or_else(|| image.symbol_at(target))
                .or_else(|| variables.containing(target));
            symbol.filter(|symbol| symbol.start == target)
        }
        Relocated::ThreadOffset(offset) | Relocated::ThreadIndex(offset) => {
            let address = offset.wrapping_sub(data.thread_block).cast_unsigned();
            let symbols = data.symbols(DataPlace { is_thread_local: true, address });
            symbols.into_iter().find(|symbol| symbol.start.0 == address)
        }
    };
    let mut table = SymbolTableBuilder::default();
    for name in [".got", ".got.plt"].into_iter().filter(|_| binary.is_64_bit) {
        let (Some(start), Some(slots)) = (binary.section_address(name), binary.section(name))
        else {
            continue;
        };
        for slot in (0..slots.len() as u64 / SLOT).map(|index| start + SLOT * index) {
            if let Some(symbol) = content(slot) {
                table.add(&[symbol.name, b"@got"].concat(), slot..slot + SLOT, Binding::Global);
            }
        }
    }
    table.build()
}
