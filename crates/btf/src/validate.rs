//! The checks that let every reader index and recurse without checks of its own.

use heatline_base::parallel;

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
    const WORTH_A_THREAD: usize = 20_000;
    let records = || {
        let mut nesting = Depths::new(btf);
        btf.own_types().try_for_each(|ty| {
            check_ranges(ty)?;
            if ty.kind().is_composite() {
                nesting.of_nesting(ty.id(), 0)?;
            }
            Ok(())
        })
    };
    let chains = || {
        let mut chains = Depths::new(btf);
        btf.own_types().try_for_each(|ty| match ty.kind() {
            // Half of a kernel's types are functions, and their prototypes get their own turn.
            Kind::Function => check_function(ty),
            _ => chains.of_chain(ty.id(), 0).map(drop).map_err(Error::from),
        })
    };
    let (records, chains) = match btf.own_ids().len() {
        ..WORTH_A_THREAD => (records(), chains()),
        _ => parallel::join(records, chains),
    };
    records.and(chains)
}

#[inline]
fn check_function(ty: Type) -> Result<(), Error> {
    match ty.btf().get(ty.target_id()).map(Type::kind) {
        Some(Kind::Prototype) => Ok(()),
        _ => Err(Error::NoPrototype(ty.id())),
    }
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

/// Smaller than an [`Error`], so that the search's results stay in registers.
#[derive(Clone, Copy)]
enum Fault {
    Cycle(TypeId),
    TooDeep(TypeId),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Cycle(id) => Error::Cycle(id),
            Fault::TooDeep(id) => Error::TooDeep(id),
        }
    }
}

const UNSEEN: u8 = 0;
const ON_PATH: u8 = u8::MAX;

impl<'a> Depths<'a> {
    fn new(btf: &'a Btf) -> Self {
        let mut depths = vec![UNSEEN; btf.id_count() as usize];
        depths[TypeId::VOID.index()] = 1;
        Depths { btf, depths }
    }

    /// Follows every reference, but not into a struct, which may well point to itself.
    #[inline(always)]
    fn of_chain(&mut self, id: TypeId, above: u8) -> Result<u8, Fault> {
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
    #[inline(always)]
    fn of_nesting(&mut self, id: TypeId, above: u8) -> Result<u8, Fault> {
        self.measure(id, above, |this, ty| match ty.kind() {
            Kind::Struct | Kind::Union => ty.rows(true).try_fold(0, |deepest: u8, [_, ty, _]| {
                Ok(deepest.max(this.of_nesting(TypeId(ty), above + 1)?))
            }),
            Kind::Pointer | Kind::Prototype => Ok(0),
            _ => this.of_nesting(ty.array().map_or(ty.target_id(), |it| it.element), above + 1),
        })
    }

    #[inline(always)]
    fn measure(
        &mut self,
        id: TypeId,
        above: u8,
        below: impl FnOnce(&mut Self, Type<'a>) -> Result<u8, Fault>,
    ) -> Result<u8, Fault> {
        // An id that is out of range is reported by the check of its record.
        match self.depths.get(id.index()).copied().unwrap_or(1) {
            ON_PATH => Err(Fault::Cycle(id)),
            UNSEEN if above >= MAX_DEPTH => Err(Fault::TooDeep(id)),
            UNSEEN => self.descend(id, below),
            depth => Ok(depth),
        }
    }

    /// Apart from [`Self::measure`], so that the common case of a known depth costs no call.
    #[inline(never)]
    fn descend(
        &mut self,
        id: TypeId,
        below: impl FnOnce(&mut Self, Type<'a>) -> Result<u8, Fault>,
    ) -> Result<u8, Fault> {
        self.depths[id.index()] = ON_PATH;
        let depth = below(self, self.btf.type_at(id))? + 1;
        self.depths[id.index()] = depth;
        if depth > MAX_DEPTH { Err(Fault::TooDeep(id)) } else { Ok(depth) }
    }
}
