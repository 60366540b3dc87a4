//! What is known of the contents of a register or a stack slot.

use std::sync::Arc;

use heatline_base::Id;
use heatline_disasm::lift::Register;

use crate::shapes::Shape;
use crate::{Evidence, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    /// No known path brings a value here, so it gives way to any other at a join.
    Nothing,
    Number(Number),
    Address(Address),
    Pointer(Pointer),
    /// The distance between unrelated objects, which makes a pointer to one point to the other.
    Distance,
    Canary,
}

/// `constant + factor * x`, where `x` is the unknown that `origin` gave. Knowing `x` by its origin
/// is what makes `8x - x` a multiple of seven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub(crate) origin: Origin,
    pub(crate) factor: i32,
    pub(crate) constant: i64,
    pub(crate) nature: Nature,
    pub(crate) ty: Option<Id<Shape>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Nature {
    Integer,
    /// It may be a pointer.
    Unknown,
    /// It may point to a different type on each path, as a `void *` does.
    Polymorphic,
}

/// `start + k * stride` for some whole `k`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Offset {
    pub(crate) start: i64,
    pub(crate) stride: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) space: Space,
    pub(crate) offset: Offset,
    /// The type that a pointer variable saw here, and the offset into it.
    pub(crate) view: Option<(Id<Shape>, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub(crate) shape: Id<Shape>,
    pub(crate) offset: Offset,
    pub(crate) extent: Extent,
    pub(crate) evidence: Evidence,
    pub(crate) name: Option<Id<Arc<str>>>,
    /// The name is the object's own, and not that of a pointer to it.
    pub(crate) is_variable: bool,
}

/// What lies around the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    /// Something else.
    One,
    /// Perhaps more of the same, as with any C pointer.
    Unknown,
    /// More of the same.
    Many,
    /// Elements below it and control bytes from it on, as in Rust's hash tables.
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// Equal to no other, not even itself.
    Anonymous,
    Entry(Register),
    Op(u32, Register),
    /// Where paths meet: a block, and a register or a frame offset.
    Register(u32, Register),
    Slot(u32, i32),
}

pub(crate) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// A stride that is too large to keep is replaced by one that divides it.
pub(crate) fn small(stride: u64) -> u32 {
    i32::try_from(stride).map_or_else(|_| 1 << stride.trailing_zeros().min(30), i32::unsigned_abs)
}

impl Offset {
    pub(crate) fn exact(start: i64) -> Offset {
        Offset { start, stride: 0 }
    }

    pub(crate) fn plus(self, other: Offset) -> Offset {
        let stride = gcd(self.stride.into(), other.stride.into()) as u32;
        Offset { start: self.start.wrapping_add(other.start), stride }
    }

    pub(crate) fn moved(self, by: i64) -> Offset {
        Offset { start: self.start.wrapping_add(by), ..self }
    }

    /// Covers both, and starts where `self` does.
    pub(crate) fn join(self, other: Offset) -> Offset {
        let strides = gcd(self.stride.into(), other.stride.into());
        Offset { stride: small(gcd(strides, self.start.abs_diff(other.start))), ..self }
    }
}

impl Number {
    pub(crate) fn constant(constant: i64) -> Number {
        Number { origin: Origin::Anonymous, factor: 0, constant, nature: Nature::Integer, ty: None }
    }

    pub(crate) fn new(origin: Origin, nature: Nature) -> Number {
        Number { origin, factor: 1, constant: 0, nature, ty: None }
    }

    pub(crate) fn stepping(origin: Origin, offset: Offset, nature: Nature) -> Number {
        let factor = offset.stride.cast_signed();
        Number { factor, constant: offset.start, ..Number::new(origin, nature) }
    }

    pub(crate) fn offset(self) -> Offset {
        Offset { start: self.constant, stride: small(self.factor.unsigned_abs().into()) }
    }

    /// Null, or a constant that stands for "no object" as an error code or a dangling pointer does.
    pub(crate) fn is_null(self) -> bool {
        self.factor == 0 && self.constant.unsigned_abs() < 4096
    }
}

impl Pointer {
    pub(crate) fn moved(self, by: i64) -> Pointer {
        Pointer { offset: self.offset.moved(by), ..self }
    }
}

impl Value {
    pub(crate) fn unknown(origin: Origin) -> Value {
        Value::Number(Number::new(origin, Nature::Unknown))
    }

    pub(crate) fn integer(origin: Origin) -> Value {
        Value::Number(Number::new(origin, Nature::Integer))
    }

    pub(crate) fn constant(constant: i64) -> Value {
        Value::Number(Number::constant(constant))
    }

    pub(crate) fn address(space: Space, start: i64) -> Value {
        Value::Address(Address { space, offset: Offset::exact(start), view: None })
    }

    /// The address, if it is exact and in that space.
    pub(crate) fn within(self, wanted: Space) -> Option<i64> {
        match self {
            Value::Address(Address { space, offset: Offset { start, stride: 0 }, .. }) => {
                (space == wanted).then_some(start)
            }
            _ => None,
        }
    }
}
