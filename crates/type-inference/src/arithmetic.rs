//! Sums and products of values. `fresh` is the origin of any new unknown.

use crate::Space;
use crate::shapes::Shapes;
use crate::value::{Address, Extent, Nature, Number, Offset, Origin, Pointer, Value, gcd, small};

/// Where an aligned stack pointer is taken to be: its distance from the frame address is unknown,
/// but what it addresses is apart from the rest of the frame.
pub(crate) const ALIGNED_FRAME: i64 = -(1 << 30);

fn as_integer(value: Value, fresh: Origin) -> Number {
    match value {
        Value::Number(number) => number,
        _ => Number::new(fresh, Nature::Integer),
    }
}

fn scaled(number: Number, scale: i64, fresh: Origin) -> Number {
    if scale == 1 {
        return number;
    }
    let constant = number.constant.wrapping_mul(scale);
    let nature = if scale == -1 { number.nature } else { Nature::Integer };
    let product = i64::from(number.factor).wrapping_mul(scale);
    match i32::try_from(product) {
        Ok(factor) => Number { factor, constant, nature, ty: None, ..number },
        Err(_) => {
            let offset = Offset { start: constant, stride: small(product.unsigned_abs()) };
            Number::stepping(fresh, offset, nature)
        }
    }
}

fn sum(a: Number, b: Number, fresh: Origin) -> Number {
    let constant = a.constant.wrapping_add(b.constant);
    let is_related = a.origin == b.origin && a.origin != Origin::Anonymous;
    match a.factor.checked_add(b.factor) {
        _ if b.factor == 0 => Number { constant, ..a },
        _ if a.factor == 0 => Number { constant, ..b },
        Some(factor) if is_related => {
            Number { factor, constant, nature: Nature::Integer, ty: None, ..a }
        }
        _ => {
            let sum = Number::stepping(fresh, a.offset().plus(b.offset()), a.nature.max(b.nature));
            Number { ty: a.ty.or(b.ty).filter(|_| sum.nature == Nature::Integer), ..sum }
        }
    }
}

pub(crate) fn plus(value: Value, by: Number, fresh: Origin) -> Value {
    match value {
        _ if by.factor == 0 && by.constant == 0 => value,
        Value::Number(number) => Value::Number(sum(number, by, fresh)),
        Value::Pointer(pointer) => {
            Value::Pointer(Pointer { offset: pointer.offset.plus(by.offset()), ..pointer })
        }
        Value::Address(Address { space, offset, view }) => {
            let view = view.and_then(|(shape, at)| {
                Some((shape, at.checked_add(by.constant.try_into().ok()?)?))
            });
            Value::Address(Address { space, offset: offset.plus(by.offset()), view })
        }
        Value::Nothing | Value::Distance => value,
        Value::Canary => Value::unknown(fresh),
    }
}

/// `base + index * scale`
pub(crate) fn add(
    shapes: &Shapes<'_>,
    base: Value,
    index: Value,
    scale: i64,
    fresh: Origin,
) -> Value {
    use Value::{Address as At, Distance, Number as Num, Pointer as Ptr};
    match (base, index, scale) {
        (Num(number), Ptr(_) | At(_) | Distance, 1) => plus(index, number, fresh),
        // LLVM turns a loop's pointer into a base and an offset, and declares it in the offset.
        (Ptr(a), Ptr(b), 1) if a.shape == b.shape && a.extent == Extent::Many => {
            Ptr(Pointer { offset: a.offset.plus(b.offset), ..a })
        }
        (Ptr(_) | At(_) | Distance, Ptr(_) | At(_) | Distance, 1) => Value::unknown(fresh),
        (Ptr(a), Ptr(b), -1) if a.shape == b.shape => {
            let elements = Offset { start: 0, stride: small(shapes[a.shape].size) };
            let offset = a.offset.plus(Offset { start: b.offset.start.wrapping_neg(), ..b.offset });
            Num(Number::stepping(fresh, offset.plus(elements), Nature::Integer))
        }
        (At(a), At(b), -1) if a.space == b.space => {
            let offset = a.offset.plus(Offset { start: b.offset.start.wrapping_neg(), ..b.offset });
            Num(Number::stepping(fresh, offset, Nature::Integer))
        }
        (_, Ptr(_) | At(_) | Distance, -1) => Distance,
        (Ptr(_) | At(_), Num(Number { nature: Nature::Unknown | Nature::Polymorphic, .. }), -1) => {
            Distance
        }
        _ => plus(base, scaled(as_integer(index, Origin::Anonymous), scale, fresh), fresh),
    }
}

pub(crate) fn multiply(left: Value, right: Value, fresh: Origin) -> Value {
    let (left, right) = (as_integer(left, fresh), as_integer(right, fresh));
    Value::Number(match (left.factor, right.factor) {
        (0, _) => scaled(right, left.constant, fresh),
        (_, 0) => scaled(left, right.constant, fresh),
        _ => {
            let divisor = |it: Number| {
                u64::from(small(gcd(it.offset().stride.into(), it.constant.unsigned_abs())))
            };
            let stride = small(divisor(left) * divisor(right));
            Number::stepping(fresh, Offset { start: 0, stride }, Nature::Integer)
        }
    })
}

pub(crate) fn mask(value: Value, mask: i64, fresh: Origin) -> Value {
    let multiples = Offset { start: 0, stride: 1 << mask.trailing_zeros().min(30) };
    match value {
        Value::Address(Address { space: Space::Frame, .. }) if mask < 0 => {
            Value::address(Space::Frame, ALIGNED_FRAME)
        }
        Value::Number(Number { factor: 0, constant, .. }) => Value::constant(constant & mask),
        Value::Number(Number { nature: Nature::Integer, ty, .. }) => {
            Value::Number(Number { ty, ..Number::stepping(fresh, multiples, Nature::Integer) })
        }
        _ if (0..=0xffff_ffff).contains(&mask) => {
            Value::Number(Number::stepping(fresh, multiples, Nature::Integer))
        }
        // A pointer with its tag or its low bits cleared may be one to another object.
        _ => Value::Number(Number::new(fresh, Nature::Polymorphic)),
    }
}

/// A 32-bit result. Its constant belongs to the program's own arithmetic, as in `c - '0'`, and is
/// not the offset of an array that the compiler folded into an index.
pub(crate) fn narrowed(value: Value, fresh: Origin) -> Value {
    let number = as_integer(value, fresh);
    let constant = number.constant.checked_rem_euclid(number.factor.into());
    let constant = constant.unwrap_or(number.constant);
    let origin = if constant == number.constant { number.origin } else { fresh };
    Value::Number(Number { origin, constant, nature: Nature::Integer, ..number })
}
