//! The code of a BPF object file, with its functions and relocations.

use std::collections::BTreeMap;
use std::ops::Range;

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind,
};

use crate::Elf;

pub struct CodeSection<'a> {
    pub name: String,
    pub bytes: &'a [u8],
    /// In order, and apart from each other.
    pub functions: Vec<(String, Range<u64>)>,
    /// By the offset of the instruction.
    pub references: BTreeMap<u64, Reference>,
}

pub struct Reference {
    /// `None` for what is static, which is known only by its place.
    pub symbol: Option<String>,
    /// Empty for what is external.
    pub section: String,
    pub offset: u64,
}

impl Elf {
    /// `None` unless the file is for the BPF target.
    pub fn bpf_sections(&self) -> Option<Vec<CodeSection<'_>>> {
        let file = self.object();
        let text = |name: object::Result<&[u8]>| {
            String::from_utf8_lossy(name.unwrap_or_default()).into_owned()
        };
        let reference = |(at, relocation): (u64, object::Relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let symbol = file.symbol_by_index(index).ok()?;
            let section = symbol.section_index().and_then(|it| file.section_by_index(it).ok());
            Some((
                at,
                Reference {
                    symbol: (symbol.kind() != SymbolKind::Section)
                        .then(|| text(symbol.name_bytes())),
                    section: section.map(|it| text(it.name_bytes())).unwrap_or_default(),
                    offset: symbol.address(),
                },
            ))
        };
        let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
        let code = code.map(|section| {
            let mut functions: Vec<_> = (file.symbols())
                .filter(|it| {
                    it.kind() == SymbolKind::Text && it.section_index() == Some(section.index())
                })
                .map(|it| {
                    (text(it.name_bytes()), it.address()..it.address().saturating_add(it.size()))
                })
                .collect();
            functions.sort_by_key(|(_, range)| range.start);
            functions.dedup_by(|later, earlier| later.1.start < earlier.1.end);
            CodeSection {
                name: text(section.name_bytes()),
                bytes: section.data().unwrap_or_default(),
                functions,
                references: section.relocations().filter_map(reference).collect(),
            }
        });
        (file.architecture() == Architecture::Bpf).then(|| code.collect())
    }
}
