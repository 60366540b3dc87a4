//! A source of types, and the questions that need more than one of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Kind, MAX_DEPTH, Member, Record, Type, TypeId};

/// Bounds the members that one question visits.
pub(crate) const MOST_MEMBERS: usize = 4096;

/// What tells a type from others, whether or not a graph has it.
pub fn identity(name: &str, size: Option<u64>, members: &[Member]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (name, size).hash(&mut hasher);
    members.iter().for_each(|member| (&member.name, member.bit_offset).hash(&mut hasher));
    hasher.finish()
}

pub trait TypeGraph {
    /// [`Type::UNKNOWN`] for an id that names nothing.
    fn get(&self, id: TypeId) -> &Type;

    /// The record that a [`Kind::Declaration`] stands for.
    fn definition(&self, _declaration: TypeId) -> Option<TypeId> {
        None
    }

    /// The typedef of this name that a C++ class declares.
    fn inner_alias(&self, _class: TypeId, _name: &str) -> Option<TypeId> {
        None
    }
}

/// A graph held whole, in which an id is an index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TypeTable(pub Vec<Type>);

impl TypeTable {
    pub fn add(&mut self, name: &str, kind: Kind) -> TypeId {
        self.0.push(Type::c((!name.is_empty()).then(|| name.to_owned()), kind));
        TypeId(self.0.len() as u64 - 1)
    }
}

impl TypeGraph for TypeTable {
    fn get(&self, id: TypeId) -> &Type {
        self.0.get(id.0 as usize).unwrap_or(Type::UNKNOWN)
    }
}

impl dyn TypeGraph + '_ {
    /// What is left without typedefs and qualifiers, with a declaration completed.
    pub fn peel(&self, mut id: TypeId) -> (TypeId, &Type) {
        for _ in 0..MAX_DEPTH {
            let ty = self.get(id);
            id = match ty.kind {
                Kind::Alias(inner) | Kind::Qualified { inner, .. } => inner,
                Kind::Declaration(_) => match self.definition(id) {
                    Some(definition) => definition,
                    None => return (id, ty),
                },
                _ => return (id, ty),
            };
        }
        (id, Type::UNKNOWN)
    }

    pub fn kind(&self, id: TypeId) -> &Kind {
        &self.peel(id).1.kind
    }

    pub fn record(&self, id: TypeId) -> Option<&Record> {
        match self.kind(id) {
            Kind::Record(record) => Some(record),
            _ => None,
        }
    }

    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        match *self.kind(id) {
            Kind::Pointer { target, .. } => Some(target),
            _ => None,
        }
    }

    /// In bytes. A flexible array has none, which is not the same as an unknown size.
    pub fn size(&self, mut id: TypeId) -> Option<u64> {
        let mut copies = 1u64;
        for _ in 0..MAX_DEPTH {
            match *self.kind(id) {
                Kind::Scalar { size, .. }
                | Kind::Pointer { size, .. }
                | Kind::Record(Record { size, .. }) => return size.checked_mul(copies),
                Kind::Array { element, count } => {
                    (id, copies) = (element, copies.checked_mul(count.unwrap_or(0))?);
                }
                _ => break,
            }
        }
        None
    }

    /// The same for each copy of a type that several units describe: a hash of its qualified
    /// name and its layout.
    pub fn identity(&self, id: TypeId) -> u64 {
        let members = self.record(id).map_or(&[][..], |record| &record.members);
        identity(&self.plain_name(id), self.size(id), members)
    }

    /// Whether an index could select a part of it. Yes for a type that is too large to tell.
    pub fn has_array(&self, id: TypeId) -> bool {
        let mut pending = vec![id];
        for _ in 0..MOST_MEMBERS {
            match pending.pop().map(|id| self.kind(id)) {
                None => return false,
                Some(Kind::Array { .. }) => break,
                Some(Kind::Record(record)) => pending.extend(record.members.iter().map(|it| it.ty)),
                Some(_) => {}
            }
        }
        true
    }

    /// The declared alignment, or else the natural one.
    pub fn align(&self, id: TypeId) -> u64 {
        let (mut pending, mut align) = (vec![id], 1);
        for _ in 0..MOST_MEMBERS {
            let Some(id) = pending.pop() else { break };
            match self.kind(id) {
                Kind::Scalar { size, .. } | Kind::Pointer { size, .. } => align = align.max(*size),
                Kind::Record(Record { align: Some(declared), .. }) => align = align.max(*declared),
                Kind::Record(record) => pending.extend(record.members.iter().map(|it| it.ty)),
                Kind::Array { element, .. } => pending.push(*element),
                _ => {}
            }
        }
        align
    }
}
