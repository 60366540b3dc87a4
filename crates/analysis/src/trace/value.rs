//! What the bits in a register mean, given their type.

use std::sync::Arc;

use heatline_base::digits::{decimal, joined, prefixed_hex};
use heatline_trace_dat::{Integer, Symbols};

/// Names by value. Of several for one value, the first that was declared comes first.
#[derive(Debug, Default)]
pub(super) struct Names(Vec<(i128, Box<str>)>);

impl Names {
    pub(super) fn new<'a>(names: impl Iterator<Item = (i128, &'a str)>) -> Names {
        let mut names: Vec<_> = names.map(|(value, name)| (value, name.into())).collect();
        names.sort_by_key(|&(value, _)| value);
        Names(names)
    }

    fn of(&self, value: i128) -> Option<&str> {
        let (found, name) = self.0.get(self.0.partition_point(|(it, _)| *it < value))?;
        (*found == value).then_some(name)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (i128, &str)> {
        self.0.iter().map(|(value, name)| (*value, &**name))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Integer(Integer),
    Bool,
    Pointer(Integer),
    FunctionPointer(Integer),
    Enum(Integer, Arc<Names>),
    /// The members are empty if their places in the registers are not known.
    Struct(Vec<Member>),
    /// A result that may be one of these errors.
    Fallible(Box<Shape>, Arc<Names>),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) path: String,
    pub(super) bit_offset: u32,
    pub(super) bits: u32,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// It was passed in a way that the tracer does not capture.
    Unknown,
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
    Pointer(u64),
    /// An enum, or an error number.
    Named {
        number: i128,
        name: Option<&'a str>,
    },
    Function {
        address: u64,
        symbol: Option<&'a [u8]>,
    },
    Struct(Struct<'a>),
}

/// A struct or union that was passed in registers.
#[derive(Clone, Copy, Debug)]
pub struct Struct<'a> {
    pub registers: &'a [u64],
    bits: u128,
    members: &'a [Member],
    symbols: &'a Symbols,
}

impl<'a> Struct<'a> {
    /// Those of nested structs have paths such as `a.b`.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.members.iter().map(move |member| {
            let unused = 64 - member.bits;
            let top = ((self.bits >> member.bit_offset) as u64) << unused;
            let bits = match member.shape.is_signed() {
                true => (top as i64 >> unused) as u64,
                false => top >> unused,
            };
            (&*member.path, member.shape.scalar(bits, self.symbols))
        })
    }
}

impl Shape {
    fn is_signed(&self) -> bool {
        matches!(self, Shape::Integer(it) | Shape::Enum(it, _) if it.is_signed)
    }

    pub(super) fn names(&self) -> Option<&Names> {
        match self {
            Shape::Enum(_, names) | Shape::Fallible(_, names) => Some(names),
            _ => None,
        }
    }

    /// `bits` are those of all the `registers` together.
    #[inline(always)]
    pub(super) fn value<'a>(
        &'a self,
        registers: &'a [u64],
        bits: u128,
        symbols: &'a Symbols,
    ) -> Value<'a> {
        match self {
            Shape::Struct(members) => Value::Struct(Struct { registers, bits, members, symbols }),
            _ => self.scalar(bits as u64, symbols),
        }
    }

    /// A register's bits above the type's own are undefined, and are ignored.
    #[inline(always)]
    fn scalar<'a>(&'a self, bits: u64, symbols: &'a Symbols) -> Value<'a> {
        match self {
            Shape::Integer(integer) if integer.is_signed => {
                Value::Signed(integer.wrap(bits) as i64)
            }
            Shape::Integer(integer) => Value::Unsigned(integer.wrap(bits)),
            Shape::Bool => Value::Bool(bits as u8 != 0),
            Shape::Pointer(integer) => Value::Pointer(integer.wrap(bits)),
            Shape::FunctionPointer(integer) => {
                let address = integer.wrap(bits);
                // Thumb code is called with the lowest bit set.
                let symbol = symbols.at(address).filter(|it| it.address | 1 == address | 1);
                Value::Function { address, symbol: symbol.map(|it| it.name) }
            }
            Shape::Enum(integer, names) => {
                let number = integer.value(bits);
                Value::Named { number, name: names.of(number) }
            }
            Shape::Struct(_) => Value::Unknown,
            Shape::Fallible(shape, errors) => shape.fallible(errors, bits, symbols),
        }
    }

    #[inline(never)]
    fn fallible<'a>(&'a self, errors: &'a Names, bits: u64, symbols: &'a Symbols) -> Value<'a> {
        if let Shape::Integer(integer) | Shape::Pointer(integer) = self
            && let number @ -4095..0 = Integer::signed(integer.size).value(bits)
            && let Some(name) = errors.of(number)
            // The largest unsigned number is a mask or a limit far more often than EPERM.
            && (number != -1 || !matches!(self, Shape::Integer(it) if !it.is_signed))
        {
            return Value::Named { number, name: Some(name) };
        }
        self.scalar(bits, symbols)
    }
}

impl Value<'_> {
    /// A struct counts as a number only if it fits in one register.
    pub fn number(&self) -> Option<i128> {
        match *self {
            Value::Unknown => None,
            Value::Signed(number) => Some(number.into()),
            Value::Bool(is_true) => Some(is_true.into()),
            Value::Unsigned(bits)
            | Value::Pointer(bits)
            | Value::Function { address: bits, .. } => Some(bits.into()),
            Value::Named { number, .. } => Some(number),
            Value::Struct(it) => (it.registers.len() == 1).then_some(it.bits as i128),
        }
    }

    /// Appends the value as trace-cmd and the kernel spell it. Names are as the input has them.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Value::Unknown => out.push(b'?'),
            Value::Signed(number) => decimal(out, number),
            Value::Bool(is_true) => out.extend_from_slice(if is_true { b"true" } else { b"false" }),
            Value::Function { symbol: Some(name), .. } => out.extend_from_slice(name),
            Value::Unsigned(bits)
            | Value::Pointer(bits)
            | Value::Function { address: bits, .. } => prefixed_hex(out, bits),
            Value::Named { number, name } => {
                out.extend((number < 0).then_some(b'-'));
                decimal(out, number.unsigned_abs() as u64);
                if let Some(name) = name {
                    out.extend_from_slice(b" [");
                    out.extend_from_slice(name.as_bytes());
                    out.push(b']');
                }
            }
            Value::Struct(it) => {
                out.extend_from_slice(b"(STRUCT)[");
                joined(out, it.registers.iter().copied(), b":", prefixed_hex);
                out.push(b']');
            }
        }
    }
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
