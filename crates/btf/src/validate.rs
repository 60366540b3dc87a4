//! The checks that let every reader index and recurse without checks of its own.

use crate::{Btf, Error, Kind, Type, TypeId};

/// The longest chain of pointers, typedefs, qualifiers, arrays and prototypes, and also the
/// deepest nesting of structs. The kernel itself accepts 32.
pub const MAX_DEPTH: u8 = 128;

pub(crate) fn check(btf: &Btf) -> Result<(), Error> {
    if btf.base().is_none() {
        return check_soundness(btf);
    }
    // Nothing in split BTF identifies its base, but with another one ids and names land wrongly.
    check_fit(btf).map_err(Error::WrongBase)?;
    check_soundness(btf).map_err(|error| Error::WrongBase(format!("with it, {error}")))
}

fn check_soundness(btf: &Btf) -> Result<(), Error> {
    btf.own_types().try_for_each(check_ranges)?;
    let mut chains = Depths::new(btf);
    let mut nesting = Depths::new(btf);
    for ty in btf.own_types() {
        match ty.kind() {
            Kind::Function if ty.target().kind() != Kind::Prototype => {
                let (id, target) = (ty.id(), ty.target_id());
                return Err(Error::WrongKind { id, target, expected: "a prototype" });
            }
            Kind::Struct | Kind::Union => {}
            _ => drop(chains.of_chain(ty.id(), 0)?),
        }
    }
    let mut composites = btf.own_types().filter(|ty| ty.kind().is_composite());
    composites.try_for_each(|ty| nesting.of_nesting(ty.id(), 0).map(drop))
}

#[inline]
fn check_ranges(ty: Type) -> Result<(), Error> {
    let (mut target, mut offset) = (TypeId::VOID, 0);
    ty.for_each_reference(|id| target = target.max(id));
    ty.for_each_name_word(|index| offset = offset.max(ty.word(index)));
    let last = TypeId(ty.btf().id_count() - 1);
    if target > last {
        return Err(Error::IdOutOfRange { id: ty.id(), target, last });
    }
    if offset >= ty.btf().string_range().end {
        return Err(Error::NameOutOfRange { id: ty.id(), offset });
    }
    Ok(())
}

fn check_fit(btf: &Btf) -> Result<(), String> {
    for ty in btf.own_types() {
        check_ranges(ty).map_err(|error| format!("with it, {error}"))?;
        let mut whole = true;
        ty.for_each_name_word(|index| {
            let (strings, start) = btf.locate_string(ty.word(index));
            whole &= start == 0 || strings.as_bytes()[start - 1] == 0;
        });
        if !whole {
            return Err(format!("with it, a name in type [{}] starts inside a word", ty.id()));
        }
        let is_value = |id| {
            use Kind::*;
            btf.get(id).is_none_or(|ty| !matches!(ty.kind(), Function | Variable | Section))
        };
        if !ty.members().map(|it| it.ty).chain(ty.parameters().map(|it| it.ty)).all(is_value) {
            return Err(format!("with it, a member of type [{}] has no data type", ty.id()));
        }
    }
    Ok(())
}

/// A memoized depth-first search that finds cycles and overlong paths.
struct Depths<'a> {
    btf: &'a Btf,
    depths: Vec<u8>,
}

const UNSEEN: u8 = 0;
const ON_PATH: u8 = u8::MAX;

impl<'a> Depths<'a> {
    fn new(btf: &'a Btf) -> Self {
        Depths { btf, depths: vec![UNSEEN; btf.id_count() as usize] }
    }

    /// Follows every reference, but not into a struct, which may well point to itself.
    #[inline]
    fn of_chain(&mut self, id: TypeId, above: u8) -> Result<u8, Error> {
        self.measure(id, above, |this, ty| {
            let mut deepest = Ok(0);
            if !ty.kind().is_composite() {
                ty.for_each_reference(|next| {
                    if let Ok(so_far) = deepest {
                        deepest = this.of_chain(next, above + 1).map(|depth| depth.max(so_far));
                    }
                });
            }
            deepest
        })
    }

    /// Follows what a type holds by value.
    #[inline]
    fn of_nesting(&mut self, id: TypeId, above: u8) -> Result<u8, Error> {
        self.measure(id, above, |this, ty| match ty.kind() {
            Kind::Struct | Kind::Union => ty.rows(true).try_fold(0, |deepest: u8, [_, ty, _]| {
                Ok(deepest.max(this.of_nesting(TypeId(ty), above + 1)?))
            }),
            Kind::Pointer | Kind::Prototype => Ok(0),
            _ => this.of_nesting(ty.array().map_or(ty.target_id(), |it| it.element), above + 1),
        })
    }

    #[inline]
    fn measure(
        &mut self,
        id: TypeId,
        above: u8,
        below: impl FnOnce(&mut Self, Type<'a>) -> Result<u8, Error>,
    ) -> Result<u8, Error> {
        match self.depths[id.index()] {
            ON_PATH => Err(Error::Cycle(id)),
            UNSEEN if id == TypeId::VOID => Ok(0),
            UNSEEN if above >= MAX_DEPTH => Err(Error::TooDeep(id)),
            UNSEEN => {
                self.depths[id.index()] = ON_PATH;
                let depth = below(self, self.btf.type_at(id))? + 1;
                self.depths[id.index()] = depth;
                if depth > MAX_DEPTH { Err(Error::TooDeep(id)) } else { Ok(depth) }
            }
            depth => Ok(depth),
        }
    }
}
