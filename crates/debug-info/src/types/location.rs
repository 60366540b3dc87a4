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
    use Location::{Indirect, Memory, Value};
    let mut operations = expression.operations(encoding);
    let (mut location, mut constant, mut is_first, mut bits) = (None, None, true, 0u64);
    loop {
        let Ok(next) = operations.next() else { return };
        let Some(operation) = next else { break };
        let operand: Option<i64> = constant.take();
        location = match (operation, location) {
            (Operation::Piece { size_in_bits, bit_offset }, _) => {
                let end = bits.saturating_add(size_in_bits);
                let is_whole_bytes = (bits | end) % 8 == 0 && bit_offset.unwrap_or(0) == 0;
                if let Some(location) = location.filter(|_| is_whole_bytes) {
                    found(location, Some(bits / 8..end / 8));
                }
                (location, is_first, bits) = (None, true, end);
                continue;
            }
            (Operation::Register { register }, _) if is_first => {
                Some(Value(Base::Register(register.0), 0))
            }
            (Operation::RegisterOffset { register, offset, .. }, _) if is_first => {
                Some(Memory(Base::Register(register.0), offset))
            }
            (Operation::FrameOffset { offset }, _) if is_first => {
                frame_base.map(|(base, start)| Memory(base, start.wrapping_add(offset)))
            }
            (Operation::Plus, Some(Memory(base, offset))) => {
                operand.map(|by| Memory(base, offset.wrapping_add(by)))
            }
            (Operation::Minus, Some(Memory(base, offset))) => {
                operand.map(|by| Memory(base, offset.wrapping_sub(by)))
            }
            _ if operand.is_some() => None,
            (Operation::UnsignedConstant { value }, _) => {
                constant = Some(value.cast_signed());
                location
            }
            (Operation::PlusConstant { value }, Some(Memory(base, offset))) => {
                Some(Memory(base, offset.wrapping_add_unsigned(value)))
            }
            (Operation::Deref { .. }, Some(Memory(base, offset))) => Some(Indirect(base, offset)),
            (Operation::StackValue, Some(Memory(base, offset))) => Some(Value(base, offset)),
            (Operation::StackValue, Some(Indirect(base, offset))) => Some(Memory(base, offset)),
            (Operation::Uninitialized, _) => location,
            _ => None,
        };
        is_first = false;
    }
    if let Some(location) = location {
        found(location, None);
    }
}
