//! The order of a whole header's roots. It goes by names and contents rather than by ids, so the
//! header changes little from one build of a kernel to the next.

use super::inner;
use crate::{Btf, Kind, Type, TypeId};

const LAST_GROUP: u8 = 5;

/// The named types and the enums, in order, and then the rest, as yet in none.
pub(super) fn roots(btf: &Btf) -> (Vec<TypeId>, Vec<TypeId>) {
    let (mut leading, mut rest) = (Vec::new(), Vec::new());
    btf.types().for_each(|ty| match ty.kind() {
        Kind::Function | Kind::Variable | Kind::Section | Kind::DeclTag => {}
        _ if group(ty) == LAST_GROUP => rest.push(ty.id()),
        _ => leading.push(ty.id()),
    });
    sort(btf, &mut leading);
    // bpftool starts at the second, so the first is defined only if something else needs it.
    leading.drain(..leading.len().min(1));
    (leading, rest)
}

pub(super) fn sort(btf: &Btf, ids: &mut Vec<TypeId>) {
    // An integer settles most comparisons: the group, the start of the name, and then the id.
    let key = |id: TypeId| {
        let (ty, mut key) = (btf.type_at(id), [0; 16]);
        key[0] = group(ty);
        match subject(ty).as_bytes() {
            [] if ty.is_anonymous() => {
                key[3..11].copy_from_slice(&fingerprint(ty, true).to_be_bytes())
            }
            [] => key[2] = 1,
            name => key[1..12].iter_mut().zip(name).for_each(|(to, &from)| *to = from),
        }
        u128::from_be_bytes(key) | u128::from(id.0)
    };
    let mut keys: Vec<u128> = ids.drain(..).map(key).collect();
    keys.sort_unstable();
    let mut ties = Vec::new();
    for run in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
        let run_ids = run.iter().map(|&key| TypeId(key as u32));
        if run.len() == 1 || run[0].to_be_bytes()[1..3] == [0, 0] {
            ids.extend(run_ids);
            continue;
        }
        // glibc is very slow to compare empty strings whose pointers dangle.
        let names = |ty| [subject(ty), Type::name(ty)].map(|it| (!it.is_empty()).then_some(it));
        ties.clear();
        ties.extend(run_ids.map(|id| (names(btf.type_at(id)), id)));
        ties.sort_unstable();
        for namesakes in ties.chunk_by(|a, b| a.0 == b.0) {
            let start = ids.len();
            ids.extend(namesakes.iter().map(|&(_, id)| id));
            ids[start..].sort_by_cached_key(|&id| fingerprint(btf.type_at(id), true));
        }
    }
}

#[inline]
fn is_wrapper(ty: Type) -> bool {
    ty.kind().is_qualifier() || matches!(ty.kind(), Kind::Typedef | Kind::Pointer | Kind::Array)
}

#[inline]
fn unwrapped(mut ty: Type) -> Type {
    while is_wrapper(ty) {
        ty = inner(ty);
    }
    ty
}

/// Anonymous enums, then what is named for an enum, a number, a struct or a function, then the rest.
#[inline]
fn group(ty: Type) -> u8 {
    if ty.is_anonymous() {
        return match ty.kind() {
            Kind::Enum | Kind::Enum64 => 0,
            Kind::Int | Kind::Float => 2,
            _ => LAST_GROUP,
        };
    }
    match unwrapped(ty).kind() {
        Kind::Enum | Kind::Enum64 => 1,
        Kind::Int | Kind::Float => 2,
        Kind::Struct | Kind::Union => 3,
        Kind::Prototype => 4,
        _ => LAST_GROUP,
    }
}

/// The name that a type is filed under, which keeps typedefs near what they stand for.
#[inline]
fn subject(ty: Type<'_>) -> &str {
    let first_constant = ty.is_anonymous().then(|| ty.enumerators().next()).flatten();
    first_constant.map_or_else(|| unwrapped(ty).name(), |it| it.name)
}

/// Tells namesakes apart. The formula is part of the format, since it decides which of them keeps
/// the plain name.
fn fingerprint(ty: Type, with_members: bool) -> u64 {
    if ty.kind() == Kind::Prototype && ty.is_anonymous() {
        return 0;
    }
    let mix = |hash: u64, value: u64| hash.wrapping_mul(31).wrapping_add(value);
    let mix_name = |hash, name: &str| match name {
        "" => hash,
        _ => mix(hash, name.bytes().map(u64::from).fold(0, mix)),
    };
    let mut hash = mix_name(0, ty.name());
    hash = ty.enumerators().fold(hash, |hash, it| mix_name(hash, it.name));
    if with_members {
        for member in ty.members() {
            let inside = fingerprint(ty.btf().type_at(member.ty), false);
            hash = mix(mix_name(hash, member.name), inside);
        }
    }
    if let Some(array) = ty.array() {
        hash = mix(hash, array.length.into());
    }
    if is_wrapper(ty) { mix(hash, fingerprint(inner(ty), with_members)) } else { hash }
}
