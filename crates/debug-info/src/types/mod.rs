//! DWARF's types and variables, lowered to the type graph as they are asked for.
//!
//! A kernel has millions of types and a function needs a few hundred, so nothing is read ahead.

mod entry;
mod function;
mod globals;
mod index;
mod location;
mod lower;
mod units;

use std::sync::{Arc, OnceLock};

use gimli::SectionId;
use heatline_base::{FxHashMap, Memo};
use heatline_type_graph::{Kind, Language, Type, TypeGraph, TypeId};

pub use self::function::FunctionInfo;
use self::units::{Unit, UnitKey};
use crate::DebugInfo;
use crate::dwarf::{Dwarf, LINE_SECTIONS};

/// What types and variables need, beyond what lines do.
const SECTIONS: [SectionId; 3] =
    [SectionId::DebugLocLists, SectionId::DebugLoc, SectionId::DebugTypes];

/// Up to this size of `.debug_info`, all units are searched for what one of them lacks.
const SEARCHED_SIZE: usize = 128 << 20;

/// Many threads can share one. An id is a place in the file, so it outlives the value.
pub struct DwarfTypes<'a> {
    info: &'a DebugInfo,
    dwarf: Arc<Dwarf<'a>>,
    units: Memo<UnitKey, Option<Unit<'a>>>,
    /// By the place of the table. rustc gives one to all units of an object file.
    abbreviations: Memo<UnitKey, Option<Arc<gimli::Abbreviations>>>,
    types: Memo<TypeId, Type>,
    definitions: Memo<TypeId, Option<TypeId>>,
    /// Those of the main file, and the type units by their signatures.
    all_units: OnceLock<(Vec<UnitKey>, FxHashMap<u64, TypeId>)>,
    usual_language: OnceLock<Language>,
}

/// Where the source declares a record or a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    pub file: String,
    pub line: u32,
}

impl DebugInfo {
    pub fn types(&self) -> DwarfTypes<'_> {
        let wanted = [&LINE_SECTIONS[..], &SECTIONS].concat();
        self.unpack_sections(&wanted);
        let (units, types, definitions, all_units, usual_language) = Default::default();
        DwarfTypes {
            abbreviations: Memo::default(),
            info: self,
            dwarf: Arc::new(self.dwarf(&wanted)),
            units,
            types,
            definitions,
            all_units,
            usual_language,
        }
    }
}

impl<'a> DwarfTypes<'a> {
    fn is_searched(&self) -> bool {
        self.info.units.size() <= SEARCHED_SIZE
    }

    /// The units in which to look for what is not in the one at hand.
    fn searched_units(&self) -> impl Iterator<Item = &Unit<'a>> {
        let keys = if self.is_searched() { &self.all_units().0[..] } else { &[] };
        keys.iter().filter_map(|&key| self.unit(key))
    }

    /// The struct that Go's runtime keeps for each goroutine.
    pub fn goroutine(&self) -> Option<TypeId> {
        self.searched_units().find_map(|unit| unit.records_named(b"runtime.g").next())
    }

    /// The record's own line, and each member's by name. Rust states neither.
    pub fn declaration(&self, id: TypeId) -> Option<(Declared, Vec<(String, Declared)>)> {
        let record = self.entry(<dyn TypeGraph>::peel(self, id).0)?;
        let mut members = Vec::new();
        let mut pending = vec![(record.clone(), 0)];
        while let Some((holder, depth)) = pending.pop() {
            for member in holder.children().filter(|it| it.tag() == gimli::DW_TAG_member) {
                match member.name() {
                    Some(name) => {
                        members.extend(member.declared().map(|at| (name.into_owned(), at)))
                    }
                    None if depth < 4 && pending.len() < 256 => {
                        let inner = self.reference(&member, gimli::DW_AT_type);
                        pending.extend(inner.and_then(|id| Some((self.entry(id)?, depth + 1))));
                    }
                    None => {}
                }
            }
        }
        Some((record.declared()?, members))
    }
}

impl TypeGraph for DwarfTypes<'_> {
    fn get(&self, id: TypeId) -> &Type {
        self.types.get_or_init(id, || self.lower(id).unwrap_or_else(|| Type::UNKNOWN.clone()))
    }

    /// C++ compilers describe a class only where its vtable or its constructor is. C code cannot
    /// reach into a struct that its own unit leaves incomplete, so there the search is spared.
    fn definition(&self, declaration: TypeId) -> Option<TypeId> {
        *self.definitions.get_or_init(declaration, || {
            let (declared, entry) = (self.get(declaration), self.entry(declaration)?);
            let name = entry.name_bytes()?;
            let is_it = |&id: &TypeId| {
                let ty = self.get(id);
                ty.name == declared.name && matches!(ty.kind, Kind::Record(_))
            };
            let others = (declared.language != Language::C).then(|| self.searched_units());
            let mut units = self.with_imports(entry.unit).chain(others.into_iter().flatten());
            units.find_map(|unit| unit.records_named(name).find(is_it))
        })
    }

    fn inner_alias(&self, class: TypeId, name: &str) -> Option<TypeId> {
        let mut aliases =
            self.entry(class)?.children().filter(|it| it.tag() == gimli::DW_TAG_typedef);
        aliases.find(|alias| alias.name_bytes() == Some(name.as_bytes())).map(|alias| alias.id())
    }
}
