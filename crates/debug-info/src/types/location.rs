//! The location expressions that say something about a register or a stack slot.

use std::ops::Range;

use gimli::{Expression, Operation};
use heatline_type_graph::{Base, Location};

use crate::dwarf::Reader;

/// What `DW_OP_fbreg` counts from.
pub(super) type FrameBase = Option<(Base, i64)>;

pub(super) fn frame_base(
    expression: Expression<Reader<'_>>,
    encoding: gimli::Encoding,
) -> FrameBase {
    let mut operations = expression.operations(encoding);
    let base = match operations.next().ok()?? {
        Operation::CallFrameCFA => (Base::Frame, 0),
        Operation::Register { register } => (Base::Register(register.0), 0),
        Operation::RegisterOffset { register, offset, .. } => (Base::Register(register.0), offset),
        _ => return None,
    };
    operations.next().ok()?.is_none().then_some(base)
}

/// Calls `found` with each piece whose place is simple, and with the bytes of the variable that
/// it holds unless that is all of them.
pub(super) fn for_each_piece(
    expression: Expression<Reader<'_>>,
    encoding: gimli::Encoding,
    frame_base: FrameBase,
    mut found: impl FnMut(Location, Option<Range<u64>>),
) {
    let mut operations = expression.operations(encoding);
    let (mut piece, mut bits) = (Some(Piece::default()), 0u64);
    loop {
        match operations.next() {
            Err(_) => return,
            Ok(None) => break,
            Ok(Some(Operation::Piece { size_in_bits, bit_offset })) => {
                let end = bits.saturating_add(size_in_bits);
                let is_whole_bytes = (bits | end) % 8 == 0 && bit_offset.unwrap_or(0) == 0;
                if let Some(location) = piece.filter(|_| is_whole_bytes).and_then(Piece::location) {
                    found(location, Some(bits / 8..end / 8));
                }
                (piece, bits) = (Some(Piece::default()), end);
            }
            Ok(Some(operation)) => {
                piece = piece.and_then(|it| it.after(operation, encoding, frame_base));
            }
        }
    }
    if let Some(location) = piece.and_then(Piece::location) {
        found(location, None);
    }
}

/// A sum of at most two multiples of registers, and a constant.
#[derive(Clone, Copy, Default)]
struct Linear {
    terms: [Option<(Base, i64)>; 2],
    constant: i64,
    /// What the whole is divided by. LLVM recovers a loop's counter so, and then scales it again.
    divisor: Option<i64>,
}

impl Linear {
    fn at(base: Base, constant: i64) -> Linear {
        Linear { terms: [Some((base, 1)), None], constant, divisor: None }
    }

    fn constant(constant: i64) -> Linear {
        Linear { constant, ..Linear::default() }
    }

    fn as_constant(self) -> Option<i64> {
        (self.terms[0].is_none() && self.divisor.is_none()).then_some(self.constant)
    }

    fn plus(self, other: Linear) -> Option<Linear> {
        let mut all = self.terms.into_iter().chain(other.terms).flatten();
        let (terms, constant) =
            ([all.next(), all.next()], self.constant.wrapping_add(other.constant));
        let is_whole = self.divisor.or(other.divisor).is_none();
        (is_whole && all.next().is_none()).then_some(Linear { terms, constant, divisor: None })
    }

    fn times(self, factor: i64) -> Option<Linear> {
        let divisor = self.divisor.unwrap_or(1);
        let factor = factor.checked_div(divisor).filter(|it| it * divisor == factor)?;
        let terms = self.terms.map(|term| term.map(|(base, by)| (base, by.wrapping_mul(factor))));
        Some(Linear { terms, constant: self.constant.wrapping_mul(factor), divisor: None })
    }
}

/// The evaluation of one piece so far.
#[derive(Clone, Copy, Default)]
struct Piece {
    /// From the top.
    stack: [Option<Linear>; 4],
    /// The word at the address on top has been read.
    is_loaded: bool,
    /// The result is the variable's value, and not its address.
    is_value: bool,
}

impl Piece {
    fn pop(&mut self) -> Option<Linear> {
        let top = self.stack[0].take();
        self.stack.rotate_left(1);
        top
    }

    fn after(
        mut self,
        operation: Operation<Reader<'_>>,
        encoding: gimli::Encoding,
        frame_base: FrameBase,
    ) -> Option<Piece> {
        let result = match operation {
            Operation::Uninitialized | Operation::Nop => return Some(self),
            Operation::StackValue => return Some(Piece { is_value: true, ..self }),
            _ if self.is_loaded || self.is_value => return None,
            // A narrower read is widened, so the variable is not what lies there.
            Operation::Deref { size, space: false, .. } if size == encoding.address_size => {
                return Some(Piece { is_loaded: true, ..self });
            }
            Operation::Register { register } => {
                self.is_value = true;
                Linear::at(Base::Register(register.0), 0)
            }
            Operation::RegisterOffset { register, offset, .. } => {
                Linear::at(Base::Register(register.0), offset)
            }
            Operation::CallFrameCFA => Linear::at(Base::Frame, 0),
            Operation::FrameOffset { offset } => {
                frame_base.map(|(base, start)| Linear::at(base, start.wrapping_add(offset)))?
            }
            Operation::UnsignedConstant { value } => Linear::constant(value.cast_signed()),
            Operation::SignedConstant { value } => Linear::constant(value),
            Operation::PlusConstant { value } => {
                self.pop()?.plus(Linear::constant(value.cast_signed()))?
            }
            Operation::Plus => self.pop()?.plus(self.pop()?)?,
            Operation::Minus => self.pop()?.times(-1)?.plus(self.pop()?)?,
            Operation::Mul => {
                let factor = self.pop()?.as_constant()?;
                self.pop()?.times(factor)?
            }
            Operation::Div => {
                let divisor = Some(self.pop()?.as_constant()?);
                Linear { divisor, ..self.pop().filter(|it| it.divisor.is_none())? }
            }
            Operation::Shl => {
                let bits = self.pop()?.as_constant().filter(|bits| (0..63).contains(bits))?;
                self.pop()?.times(1 << bits)?
            }
            _ => return None,
        };
        self.stack.rotate_right(1);
        self.stack[0].replace(result).is_none().then_some(self)
    }

    fn location(self) -> Option<Location> {
        use Base::Register;
        let Linear { terms, constant, divisor: None } = self.stack[0]? else { return None };
        Some(match (terms, self.is_loaded, self.is_value) {
            ([Some((base, 1)), None], false, true) => Location::Value(base, constant),
            ([Some((base, 1)), None], true, false) => Location::Indirect(base, constant),
            ([Some((base, 1)), None], ..) => Location::Memory(base, constant),
            (
                [Some((Register(base), 1)), Some((Register(index), scale))]
                | [Some((Register(index), scale)), Some((Register(base), 1))],
                false,
                true,
            ) => Location::Indexed { base, index, scale, offset: constant },
            _ => return None,
        })
    }
}
