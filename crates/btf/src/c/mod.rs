//! Types as C. A whole header is bpftool's `vmlinux.h` to the byte, so that either tool can
//! refresh one that is checked in.

mod body;
mod declarator;
mod header;
mod order;
mod sort;

use self::declarator::{Speller, Style};
pub use self::header::header;
use crate::{Kind, Type};

/// `ty` declaring `name`, on one line. With an empty name, the type as a cast spells it.
pub fn declaration(ty: Type, name: &str) -> String {
    let mut speller = Speller::new(ty.btf(), Style::Brief);
    speller.declare(ty.id(), name, 0);
    speller.text.into_string()
}

/// What `ty` stands for: a body, a typedef, a prototype or a variable. It has no semicolon.
pub fn definition(ty: Type) -> String {
    let mut speller = Speller::new(ty.btf(), Style::Readable);
    speller.define(ty);
    speller.text.into_string()
}

fn keyword(ty: Type) -> &'static str {
    match ty.kind() {
        Kind::Enum | Kind::Enum64 => "enum",
        Kind::Union => "union",
        Kind::Forward if ty.flag() => "union",
        _ => "struct",
    }
}

/// What an array is of, or else the target.
#[inline]
fn inner(ty: Type) -> Type {
    ty.btf().type_at(ty.array().map_or(ty.target_id(), |array| array.element))
}
