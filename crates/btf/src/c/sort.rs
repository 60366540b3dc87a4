//! The order of a whole header's roots. It goes by names and contents rather than by ids, so the
//! header changes little from one build of a kernel to the next.

use super::inner;
use crate::{Btf, Kind, Type, TypeId};

const LAST_GROUP: u8 = 5;

pub(super) fn roots(btf: &Btf) -> Vec<TypeId> {
    let has_no_definition = |ty: &Type| {
        matches!(ty.kind(), Kind::Function | Kind::Variable | Kind::Section | Kind::DeclTag)
    };
    // Most comparisons are settled by an integer: the group, the start of the name, then the id.
    let key = |ty: Type| {
        let mut key = [0; 16];
        let subject = subject(ty).as_bytes();
        let kept = subject.len().min(11);
        key[0] = group(ty);
        key[1..][..kept].copy_from_slice(&subject[..kept]);
        u128::from_be_bytes(key) | u128::from(ty.id().0)
    };
    let mut keys: Vec<u128> = btf.types().filter(|ty| !has_no_definition(ty)).map(key).collect();
    keys.sort_unstable();
    let mut ties = Vec::new();
    let mut roots = Vec::with_capacity(keys.len());
    for run in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
        let ids = run.iter().map(|&key| TypeId(key as u32));
        if run.len() == 1 {
            roots.extend(ids);
            continue;
        }
        ties.clear();
        ties.extend(ids.map(|id| (subject(btf.type_at(id)), btf.type_at(id).name(), id)));
        ties.sort_by_key(|&(subject, name, _)| (subject, name));
        for namesakes in ties.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let start = roots.len();
            roots.extend(namesakes.iter().map(|&(.., id)| id));
            roots[start..].sort_by_cached_key(|&id| fingerprint(btf.type_at(id), true));
        }
    }
    // bpftool starts at the second, so the first is defined only if something else needs it.
    if keys.first().is_some_and(|key| key.to_be_bytes()[0] < LAST_GROUP) {
        roots.remove(0);
    }
    roots
}

fn is_wrapper(ty: Type) -> bool {
    ty.kind().is_qualifier() || matches!(ty.kind(), Kind::Typedef | Kind::Pointer | Kind::Array)
}

fn unwrapped(mut ty: Type) -> Type {
    while is_wrapper(ty) {
        ty = inner(ty);
    }
    ty
}

/// Anonymous enums, then what is named for an enum, a number, a struct or a function, then the rest.
fn group(ty: Type) -> u8 {
    match (unwrapped(ty).kind(), ty.is_anonymous()) {
        (_, true) if ty.kind().is_enum() => 0,
        (_, true) if is_wrapper(ty) => LAST_GROUP,
        (Kind::Enum | Kind::Enum64, _) => 1,
        (Kind::Int | Kind::Float, _) => 2,
        (Kind::Struct | Kind::Union, false) => 3,
        (Kind::Prototype, false) => 4,
        _ => LAST_GROUP,
    }
}

/// The name that a type is filed under, which keeps typedefs near what they stand for.
fn subject(ty: Type<'_>) -> &str {
    let first_constant = ty.is_anonymous().then(|| ty.enumerators().next()).flatten();
    first_constant.map_or_else(|| unwrapped(ty).name(), |it| it.name)
}

/// Tells namesakes apart. The formula is part of the format, since it decides which of them keeps
/// the plain name.
fn fingerprint(ty: Type, with_members: bool) -> u64 {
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
