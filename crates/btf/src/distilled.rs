//! Moving split BTF from a distilled base onto a real one.
//!
//! A module built apart from its kernel carries a distilled base: just the names and sizes of the
//! kernel's types that it mentions. Those find their full counterparts in any kernel that fits.

use std::sync::Arc;

use heatline_base::FxHashSet;

use crate::{Btf, Error, Kind, Type, TypeId, c};

impl Btf {
    /// The same types, continuing `kernel` rather than their present base.
    pub fn rebased(&self, kernel: Arc<Btf>) -> Result<Btf, Error> {
        let distilled = self.base().ok_or(Error::Malformed("only split BTF has a base"))?;
        let embedded = self.embedded_types();
        let counterpart = |ty: Type| counterpart(ty, &kernel, embedded.contains(&ty.id()));
        let moved: Vec<u32> = distilled.types().map(counterpart).collect::<Result<_, _>>()?;
        let new_id = |id: u32| match id.checked_sub(distilled.id_count()) {
            Some(index) => kernel.id_count() + index,
            None => id.checked_sub(1).map_or(0, |index| moved[index as usize]),
        };
        // The distilled strings come along, so every name moves by the same distance.
        let new_name = |at: u32| if at == 0 { 0 } else { at + kernel.string_range().end };
        let strings = [distilled.own_strings(), self.own_strings()].concat();

        let mut records = Vec::new();
        for ty in self.own_types() {
            let start = records.len();
            records.extend_from_slice(ty.words());
            let record = &mut records[start..];
            ty.for_each_id_word(|index| record[index] = new_id(ty.word(index)).to_le_bytes());
            ty.for_each_name_word(|index| record[index] = new_name(ty.word(index)).to_le_bytes());
        }
        Btf::assemble(
            Some(kernel),
            self.endian(),
            records.into_flattened().into(),
            &[],
            strings.into(),
        )
    }

    /// What the table's structs hold by value, and whose size therefore must not change.
    fn embedded_types(&self) -> FxHashSet<TypeId> {
        let element = |(id, ..): (TypeId, u32, u32)| {
            let mut ty = self.type_at(id).resolved();
            while let Some(array) = ty.array() {
                ty = self.type_at(array.element).resolved();
            }
            ty.id()
        };
        self.own_types().flat_map(Type::member_places).map(element).collect()
    }
}

fn counterpart(ty: Type, kernel: &Btf, is_embedded: bool) -> Result<u32, Error> {
    let is_union = |ty: Type| ty.kind() == Kind::Union || (ty.kind() == Kind::Forward && ty.flag());
    let is_like = |other: &Type| match (ty.kind(), other.kind()) {
        (Kind::Forward, Kind::Forward | Kind::Struct | Kind::Union) => {
            is_union(ty) == is_union(*other)
        }
        (Kind::Struct | Kind::Union, kind) => kind == ty.kind(),
        (Kind::Enum | Kind::Enum64, kind) => kind.is_enum() && ty.size() == other.size(),
        (ours, theirs) => {
            ours == theirs && ty.size() == other.size() && ty.is_signed() == other.is_signed()
        }
    };
    let mut candidates: Vec<_> = kernel.named(ty.name()).filter(is_like).collect();
    if candidates.iter().any(|it| it.kind() != Kind::Forward) {
        candidates.retain(|it| it.kind() != Kind::Forward);
    }
    let had_any = !candidates.is_empty();
    if ty.kind().is_composite() && (is_embedded || candidates.len() > 1) {
        candidates.retain(|it| it.size() == ty.size());
    }
    let problem = match candidates[..] {
        [only] => return Ok(only.id().0),
        [] if had_any => "another size for",
        [] => "no",
        _ => "more than one",
    };
    Err(Error::WrongBase(format!("it has {problem} {}", c::declaration(ty, ""))))
}
