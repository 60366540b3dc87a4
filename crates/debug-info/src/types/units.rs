//! Units, and the ids of the entries in them.

use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DwAt, Reader as _, Section, UnitOffset, UnitType};
use heatline_base::{Endian, FileAddress, FxHashMap, FxHashSet};
use heatline_type_graph::{Language, TypeId};

use super::DwarfTypes;
use super::entry::Entry;
use super::index::Index;
use crate::dwarf::{Dwarf, Reader};

/// An id is a unit's key and then an offset of this many bits, so a unit has at most 256 MB.
const OFFSET_BITS: u32 = 28;

/// No entry is at the very start of a unit.
pub(super) const VOID: TypeId = TypeId(0);

/// Nor is one within a unit's header, so this lowers to an unknown type.
pub(super) const NOWHERE: TypeId = TypeId(1);

/// A unit's offset, and in the low bits its section. A skeleton stands for its split unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct UnitKey(u64);

const MAIN: u64 = 0;
const SUPPLEMENT: u64 = 1;
const TYPES: u64 = 2;

impl UnitKey {
    fn new(section: u64, offset: usize) -> UnitKey {
        UnitKey((offset as u64) << 2 | section)
    }

    fn of(id: TypeId) -> UnitKey {
        UnitKey(id.0 >> OFFSET_BITS)
    }

    fn section(self) -> u64 {
        self.0 & 3
    }

    /// An offset that does not fit gives an id that names nothing.
    pub(super) fn id(self, offset: usize) -> TypeId {
        TypeId(self.0 << OFFSET_BITS | if offset >> OFFSET_BITS == 0 { offset as u64 } else { 1 })
    }
}

pub(super) struct Unit<'a> {
    pub(super) key: UnitKey,
    pub(super) dwarf: Arc<Dwarf<'a>>,
    pub(super) unit: gimli::Unit<Reader<'a>>,
    pub(super) language: Language,
    /// Of an array whose bounds do not say.
    pub(super) first_index: u64,
    pub(super) is_from_gcc: bool,
    pub(super) is_assembly: bool,
    pub(super) index: OnceLock<Index<'a>>,
}

impl<'a> DwarfTypes<'a> {
    pub(super) fn unit(&self, key: UnitKey) -> Option<&Unit<'a>> {
        self.units.get_or_init(key, || self.open(key)).as_ref()
    }

    pub(super) fn unit_at(&self, address: FileAddress) -> Option<&Unit<'a>> {
        self.unit(UnitKey::new(MAIN, self.info.unit_at(address)?))
    }

    fn open(&self, key: UnitKey) -> Option<Unit<'a>> {
        let offset = (key.0 >> 2) as usize;
        let dwarf =
            if key.section() == SUPPLEMENT { self.dwarf.sup.clone()? } else { self.dwarf.clone() };
        let header = match key.section() {
            TYPES => {
                let mut rest = *dwarf.debug_types.reader();
                rest.skip(offset).ok()?;
                gimli::DebugTypes::from(rest).units().next().ok()??
            }
            section => self.info.section(section == SUPPLEMENT)?.header(offset)?,
        };
        let abbreviations = self.abbreviations(key.section(), &dwarf, &header)?;
        let unit = gimli::Unit::new_with_abbreviations(&dwarf, header, abbreviations).ok()?;
        let (dwarf, unit) = match self.info.split_unit(&dwarf, &unit) {
            Some((dwarf, split)) => (Arc::new(dwarf), split),
            None => (dwarf, unit),
        };
        let root = unit.entry(unit.header.root_offset()).ok()?;
        let producer =
            root.attr_value(gimli::DW_AT_producer).and_then(|it| dwarf.attr_string(&unit, it).ok());
        let stated = match root.attr_value(gimli::DW_AT_language) {
            Some(AttributeValue::Language(language)) => Some(language),
            _ => None,
        };
        let language = stated.map_or_else(|| self.unstated_language(&unit), language_of);
        let first_index = stated.and_then(|it| it.default_lower_bound()).unwrap_or(0) as u64;
        let is_from_gcc = producer.is_some_and(|producer| producer.starts_with(b"GNU"));
        let is_assembly = stated == Some(gimli::DW_LANG_Mips_Assembler);
        let index = OnceLock::new();
        Some(Unit { key, dwarf, unit, language, first_index, is_from_gcc, is_assembly, index })
    }

    fn abbreviations(
        &self,
        section: u64,
        dwarf: &Dwarf<'a>,
        header: &gimli::UnitHeader<Reader<'a>>,
    ) -> Option<Arc<gimli::Abbreviations>> {
        let table = UnitKey::new(section & SUPPLEMENT, header.debug_abbrev_offset().0);
        self.abbreviations.get_or_init(table, || dwarf.abbreviations(header).ok()).clone()
    }

    /// dwz's partial units state no language, so a sample of the file's other units stands in.
    fn unstated_language(&self, unit: &gimli::Unit<Reader<'a>>) -> Language {
        const SAMPLE: usize = 16;
        let stated = |header: gimli::UnitHeader<Reader<'a>>| {
            let abbreviations = self.abbreviations(MAIN, &self.dwarf, &header)?;
            let root = header.entry(&abbreviations, header.root_offset()).ok()?;
            match root.attr_value(gimli::DW_AT_language)? {
                AttributeValue::Language(language) => Some(language_of(language)),
                _ => None,
            }
        };
        let usual = self.usual_language.get_or_init(|| {
            let sample: Vec<_> =
                self.info.units.headers().filter_map(stated).take(SAMPLE).collect();
            let count = |language: &Language| sample.iter().filter(|&it| it == language).count();
            sample.iter().copied().max_by_key(count).unwrap_or_default()
        });
        if *usual == Language::C && has_namespaces(unit) { Language::Cpp } else { *usual }
    }

    /// A unit, and then those that it imports, which count as part of it.
    pub(super) fn with_imports<'s>(
        &'s self,
        unit: &'s Unit<'a>,
    ) -> impl Iterator<Item = &'s Unit<'a>> {
        let (mut pending, mut seen) = (vec![unit.key], FxHashSet::default());
        std::iter::from_fn(move || {
            let unit = std::iter::from_fn(|| pending.pop()).find_map(|key| self.unit(key))?;
            let imported =
                |&offset: &usize| self.reference(&unit.entry(offset)?, gimli::DW_AT_import);
            let imports = unit.index().imports.iter().filter_map(imported).map(UnitKey::of);
            pending.extend(imports.filter(|&key| seen.insert(key)));
            Some(unit)
        })
    }

    /// Those of the searched units that may state this address. Looking through their bytes takes
    /// a small part of the time that opening them would.
    pub(super) fn units_with_address(&self, address: u64) -> impl Iterator<Item = &Unit<'a>> {
        let is_spelled =
            self.dwarf.debug_addr.reader().is_empty() && self.info.elf.endian == Endian::Little;
        let low_bytes = (address as u32).to_le_bytes();
        let may_state = move |header: &gimli::UnitHeader<Reader<'_>>| {
            let bytes = header.range_from(header.root_offset()..);
            !is_spelled || bytes.is_ok_and(|it| memchr::memmem::find(&it, &low_bytes).is_some())
        };
        let headers = self.is_searched().then(|| self.info.units.headers());
        let headers = headers.into_iter().flatten().filter(may_state);
        headers.filter_map(|header| self.unit(UnitKey::new(MAIN, header.offset().0)))
    }

    pub(super) fn all_units(&self) -> &(Vec<UnitKey>, FxHashMap<u64, TypeId>) {
        self.all_units.get_or_init(|| {
            let (mut keys, mut signatures) = (Vec::new(), FxHashMap::default());
            let main = self.info.units.headers().map(|header| (MAIN, header));
            for (section, header) in main.chain(type_units(&self.dwarf).map(|it| (TYPES, it))) {
                let key = UnitKey::new(section, header.offset().0);
                if let UnitType::Type { type_signature, type_offset } = header.type_() {
                    signatures.insert(type_signature.0, key.id(type_offset.0));
                }
                keys.push(key);
            }
            (keys, signatures)
        })
    }

    pub(super) fn entry(&self, id: TypeId) -> Option<Entry<'_, 'a>> {
        self.unit(UnitKey::of(id))?.entry((id.0 & ((1 << OFFSET_BITS) - 1)) as usize)
    }

    /// The entry that an attribute refers to.
    pub(super) fn reference(&self, entry: &Entry<'_, 'a>, name: DwAt) -> Option<TypeId> {
        let key = entry.unit.key;
        let in_section = |section, offset: usize| {
            let start = self.info.unit_containing(offset, section == SUPPLEMENT)?;
            Some(UnitKey::new(section, start).id(offset - start))
        };
        match entry.value(name)? {
            AttributeValue::UnitRef(UnitOffset(offset)) => Some(key.id(offset)),
            // Offsets in a split unit count from its own file, which holds no other.
            AttributeValue::DebugInfoRef(offset) if entry.unit.unit.dwo_id.is_some() => {
                Some(key.id(offset.to_unit_offset(&entry.unit.unit.header)?.0))
            }
            AttributeValue::DebugInfoRef(offset) => {
                in_section(key.section() & SUPPLEMENT, offset.0)
            }
            AttributeValue::DebugInfoRefSup(offset) => in_section(SUPPLEMENT, offset.0),
            AttributeValue::DebugTypesRef(signature) => {
                self.all_units().1.get(&signature.0).copied()
            }
            _ => None,
        }
    }

    /// An entry, and then those that it completes or is an instance of.
    pub(super) fn with_origins<'s>(
        &'s self,
        entry: Entry<'s, 'a>,
    ) -> impl Iterator<Item = Entry<'s, 'a>> {
        const MOST_REFERENCES: usize = 8;
        let origin = |entry: &Entry<'s, 'a>| {
            let origin = self.reference(entry, gimli::DW_AT_abstract_origin);
            self.entry(origin.or_else(|| self.reference(entry, gimli::DW_AT_specification))?)
        };
        std::iter::successors(Some(entry), origin).take(MOST_REFERENCES)
    }
}

fn type_units<'a>(
    dwarf: &Dwarf<'a>,
) -> impl Iterator<Item = gimli::UnitHeader<Reader<'a>>> + use<'a> {
    dwarf.type_units().map_while(Result::ok)
}

fn language_of(language: gimli::DwLang) -> Language {
    let name = language.static_string().unwrap_or_default();
    match language {
        gimli::DW_LANG_Rust => Language::Rust,
        gimli::DW_LANG_Go => Language::Go,
        _ if name.contains("_plus_plus") => Language::Cpp,
        _ => Language::C,
    }
}

fn has_namespaces(unit: &gimli::Unit<Reader<'_>>) -> bool {
    let Ok(mut entries) = unit.entries_raw(None) else { return false };
    let mut tags = std::iter::from_fn(|| {
        let abbreviation = entries.read_abbreviation().ok()?;
        entries.skip_attributes(abbreviation.map_or(&[], |it| it.attributes())).ok()?;
        Some(abbreviation.map(gimli::Abbreviation::tag))
    });
    tags.any(|tag| matches!(tag, Some(gimli::DW_TAG_namespace | gimli::DW_TAG_class_type)))
}
