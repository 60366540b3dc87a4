//! Maps, and their definitions in BTF.

use std::sync::Arc;

use heatline_btf::{Btf, Kind, Type, TypeId, c};

use crate::kinds;

#[derive(Clone, Debug, Default)]
pub struct Map {
    pub id: Option<u32>,
    pub name: String,
    /// As bpftool spells it, such as `lru_hash`.
    pub kind: Option<&'static str>,
    pub max_entries: Option<u32>,
    pub key_size: Option<u64>,
    pub value_size: Option<u64>,
    pub btf: Option<Arc<Btf>>,
    pub key: Option<TypeId>,
    pub value: Option<TypeId>,
}

impl Map {
    pub fn key_type(&self) -> Option<String> {
        self.spelled(self.key)
    }

    /// A section of global variables is spelled as the struct that they form.
    pub fn value_type(&self) -> Option<String> {
        self.spelled(self.value)
    }

    fn spelled(&self, id: Option<TypeId>) -> Option<String> {
        let btf = self.btf.as_ref()?;
        let ty = btf.get(id.filter(|&id| id != TypeId::VOID)?)?;
        if ty.kind() != Kind::Section {
            return Some(c::declaration(ty, ""));
        }
        let member = |it: Type| c::declaration(it.target(), it.name()) + "; ";
        Some(format!("struct {{ {}}}", variables(ty).map(member).collect::<String>()))
    }
}

pub(crate) fn variables(section: Type<'_>) -> impl Iterator<Item = Type<'_>> {
    let placed = section.placements().map(move |it| section.btf().type_at(it.variable));
    placed.filter(|ty| ty.kind() == Kind::Variable)
}

/// The maps that an object's source defines, and those that hold its global variables.
pub fn declared_maps(btf: &Arc<Btf>) -> Vec<Map> {
    let (mut maps, mut globals) = (Vec::new(), Vec::new());
    for section in btf.own_types().filter(|ty| ty.kind() == Kind::Section) {
        let name = section.name();
        if name == ".maps" {
            maps.extend(variables(section).map(|variable| defined(btf, variable)));
        } else if [".bss", ".data", ".rodata"].iter().any(|it| name.starts_with(it))
            && section.placements().len() > 0
        {
            globals.push(Map {
                name: name.to_owned(),
                kind: Some("array"),
                max_entries: Some(1),
                key_size: Some(4),
                // It is the loader that fills this in.
                value_size: section.size().filter(|&size| size > 0),
                btf: Some(btf.clone()),
                value: Some(section.id()),
                ..Map::default()
            });
        }
    }
    maps.append(&mut globals);
    maps
}

/// Each member of a definition is a pointer: to the key's or value's type, or to an array whose
/// length is the number that is meant.
fn defined(btf: &Arc<Btf>, variable: Type) -> Map {
    let pointee = |name: &str| {
        let member = variable.target().resolved().members().find(|it| it.name == name)?;
        Some(btf.type_at(member.ty).resolved())
            .filter(|it| it.kind() == Kind::Pointer)
            .map(Type::target)
    };
    let number = |name| Some(pointee(name)?.resolved().array()?.length);
    let size = |ty, size| pointee(ty).and_then(Type::size).or(number(size).map(u64::from));
    Map {
        id: None,
        name: variable.name().to_owned(),
        kind: number("type").and_then(kinds::map),
        max_entries: number("max_entries"),
        key_size: size("key", "key_size"),
        value_size: size("value", "value_size"),
        btf: Some(btf.clone()),
        key: pointee("key").map(Type::id),
        value: pointee("value").map(Type::id),
    }
}
