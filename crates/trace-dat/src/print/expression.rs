//! The arguments of a print format, and their values by the rules of C.

use heatline_base::Endian;

use crate::{Field, Integer};

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Number(Number),
    Text(Vec<u8>),
    /// An enumerator or a variable that the kernel left unresolved.
    Unknown,
    Field(Box<Field>),
    /// The number of bytes in a dynamic array.
    Length(Box<Field>),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    Index(Box<[Expression; 2]>),
    /// A call that gives text.
    Helper(Helper, Vec<Expression>),
}

#[derive(Clone, Debug)]
pub(super) enum Helper {
    Symbolic(Names),
    Flags(Names),
    Hex { separator: &'static [u8] },
    Array,
    Bitmask,
    CpuList,
}

pub(super) type Names = Vec<(u64, Vec<u8>)>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Unary {
    Negate,
    Not,
    Complement,
    Cast(Integer),
    /// To a pointer to this type.
    PointerCast(Integer),
    SwapBytes(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Number {
    /// Extended to 64 bits as its type demands.
    pub(super) bits: u64,
    pub(super) integer: Integer,
}

impl Number {
    pub(super) fn new(bits: u64, integer: Integer) -> Number {
        Number { bits: integer.wrap(bits), integer }
    }

    pub(super) fn truth(is_true: bool) -> Number {
        Number::new(is_true.into(), Integer::INT)
    }

    /// Without the bits that extending the sign added.
    pub(super) fn own_bits(self) -> u64 {
        Integer::unsigned(self.integer.size).wrap(self.bits)
    }

    fn promoted(self) -> Integer {
        if self.integer.size < 4 { Integer::INT } else { self.integer }
    }

    fn combine(self, operator: Binary, other: Number) -> Option<Number> {
        use Binary::*;
        let wider =
            std::cmp::max_by_key(self.promoted(), other.promoted(), |it| (it.size, !it.is_signed));
        let integer =
            if matches!(operator, ShiftLeft | ShiftRight) { self.promoted() } else { wider };
        let (left, right) = (integer.value(self.bits), integer.value(other.bits));
        let shift = u32::try_from(other.bits).ok().filter(|&bits| bits < 64);
        let result = match operator {
            Multiply => left.wrapping_mul(right),
            Divide => left.checked_div(right)?,
            Remainder => left.checked_rem(right)?,
            Add => left + right,
            Subtract => left - right,
            ShiftLeft => left << shift?,
            ShiftRight => left >> shift?,
            BitAnd => left & right,
            BitXor => left ^ right,
            BitOr => left | right,
            Less => return Some(Number::truth(left < right)),
            LessOrEqual => return Some(Number::truth(left <= right)),
            Greater => return Some(Number::truth(left > right)),
            GreaterOrEqual => return Some(Number::truth(left >= right)),
            Equal => return Some(Number::truth(left == right)),
            NotEqual => return Some(Number::truth(left != right)),
            And | Or => return Some(Number::truth(right != 0)),
        };
        Some(Number::new(result as u64, integer))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Number(Number),
    /// A pointer into the record or a literal, and the type that it points to.
    Memory(&'a [u8], Integer),
}

/// The record that `REC` stands for.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) record: &'a [u8],
    pub(super) endian: Endian,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(super) fn number(self, expression: &'a Expression) -> Option<Number> {
        match self.value(expression)? {
            Value::Number(number) => Some(number),
            Value::Memory(..) => None,
        }
    }

    pub(super) fn bytes(self, expression: &'a Expression) -> Option<&'a [u8]> {
        match (expression, self.value(expression)?) {
            (_, Value::Memory(bytes, _)) => Some(bytes),
            // Its address was taken.
            (Expression::Field(field), _) => field.bytes(self.record),
            _ => None,
        }
    }

    pub(super) fn is_true(self, expression: &'a Expression) -> Option<bool> {
        Some(!matches!(self.value(expression)?, Value::Number(Number { bits: 0, .. })))
    }

    /// `None` if it cannot be known, or is undefined in C.
    #[inline(always)]
    pub(super) fn value(self, expression: &'a Expression) -> Option<Value<'a>> {
        // Most expressions are one of these, which then cost no call.
        Some(Value::Number(match expression {
            Expression::Number(number) => *number,
            Expression::Field(field) if field.is_scalar() => {
                Number::new(field.number(self.record)?, field.integer)
            }
            _ => return self.work_out(expression),
        }))
    }

    fn work_out(self, expression: &'a Expression) -> Option<Value<'a>> {
        Some(Value::Number(match expression {
            Expression::Number(number) => *number,
            Expression::Text(text) => return Some(Value::Memory(text, Integer::unsigned(1))),
            Expression::Unknown | Expression::Helper(..) => return None,
            Expression::Field(field) => {
                return Some(Value::Memory(field.bytes(self.record)?, field.integer));
            }
            Expression::Length(field) => {
                Number::new(field.bytes(self.record)?.len() as u64, Integer::unsigned(4))
            }
            Expression::Unary(operator, operand) => return self.unary(*operator, operand),
            Expression::Binary(operator, operands) => return self.binary(*operator, operands),
            Expression::Choice(parts) => {
                return self.value(&parts[if self.is_true(&parts[0])? { 1 } else { 2 }]);
            }
            Expression::Index(operands) => match self.binary(Binary::Add, operands)? {
                Value::Memory(bytes, integer) => {
                    Number::new(integer.read(bytes, self.endian)?, integer)
                }
                Value::Number(_) => return None,
            },
        }))
    }

    fn unary(self, operator: Unary, operand: &'a Expression) -> Option<Value<'a>> {
        Some(Value::Number(match (operator, self.value(operand)?) {
            (Unary::PointerCast(target), Value::Memory(bytes, _)) => {
                return Some(Value::Memory(bytes, target));
            }
            (Unary::Not, Value::Memory(..)) => Number::truth(false),
            (_, Value::Memory(..)) => return None,
            (Unary::PointerCast(_), Value::Number(it)) => it,
            (Unary::Cast(integer), Value::Number(it)) => Number::new(it.bits, integer),
            (Unary::Not, Value::Number(it)) => Number::truth(it.bits == 0),
            (Unary::Negate, Value::Number(it)) => {
                Number::new(it.bits.wrapping_neg(), it.promoted())
            }
            (Unary::Complement, Value::Number(it)) => Number::new(!it.bits, it.promoted()),
            (Unary::SwapBytes(size), Value::Number(it)) => {
                Number::new(it.bits.swap_bytes() >> (64 - 8 * size), Integer::unsigned(size))
            }
        }))
    }

    fn binary(self, operator: Binary, [left, right]: &'a [Expression; 2]) -> Option<Value<'a>> {
        if let Binary::And | Binary::Or = operator {
            let first = self.is_true(left)?;
            let is_true =
                if first == (operator == Binary::Or) { first } else { self.is_true(right)? };
            return Some(Value::Number(Number::truth(is_true)));
        }
        match (self.value(left)?, self.number(right)?) {
            (Value::Number(left), right) => left.combine(operator, right).map(Value::Number),
            (Value::Memory(bytes, integer), steps) if operator == Binary::Add => {
                let offset = usize::try_from(steps.bits).ok()?.checked_mul(integer.size.into())?;
                Some(Value::Memory(bytes.get(offset..)?, integer))
            }
            (Value::Memory(..), _) => None,
        }
    }
}

impl Expression {
    /// The field that this is, looking through casts.
    pub(super) fn as_field(&self) -> Option<&Field> {
        match self {
            Expression::Field(field) => Some(field),
            Expression::Unary(Unary::Cast(_) | Unary::PointerCast(_), inner) => inner.as_field(),
            _ => None,
        }
    }

    pub(super) fn operands(&self) -> &[Expression] {
        match self {
            Expression::Unary(_, operand) => std::slice::from_ref(operand),
            Expression::Binary(_, operands) | Expression::Index(operands) => &operands[..],
            Expression::Choice(parts) => &parts[..],
            Expression::Helper(_, arguments) => arguments,
            _ => &[],
        }
    }

    /// The first table of names for the values of a field, or for some of its bits.
    pub(super) fn names_for(&self, field: &str) -> Option<&Names> {
        let is_field = |it: &Expression| it.as_field().is_some_and(|it| it.name == field);
        let is_masked = |it: &Expression| matches!(it, Expression::Binary(Binary::BitAnd, operands) if is_field(&operands[0]));
        match self {
            Expression::Helper(Helper::Symbolic(names) | Helper::Flags(names), arguments)
                if arguments.first().is_some_and(|it| is_field(it) || is_masked(it)) =>
            {
                Some(names)
            }
            _ => self.operands().iter().find_map(|operand| operand.names_for(field)),
        }
    }
}
