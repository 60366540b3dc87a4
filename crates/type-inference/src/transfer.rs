//! The effect of each operation on a state.

use heatline_disasm::lift::{Op, Register, Sum};
use heatline_type_graph::Global;

use crate::arithmetic::{self, ALIGNED_FRAME};
use crate::join::Meeting;
use crate::resolve::Content;
use crate::solver::Solver;
use crate::state::{Slot, State};
use crate::value::{Address, Number, Origin, Pointer, Value};
use crate::{Evidence, Space, Unknown, Word};

/// Where x86 keeps the thread pointer's own value and the canary, from that pointer.
pub(crate) const THREAD_SELF: i64 = 0;
pub(crate) const THREAD_CANARY: i64 = 0x28;
pub(crate) const CANARY: &str = "__stack_chk_guard";
/// The kernel's variables that hold a per-CPU base, which counts as zero.
const PER_CPU_BASES: [&str; 2] = ["__per_cpu_offset", "this_cpu_off"];

impl Solver<'_, '_> {
    pub(crate) fn evaluate(&mut self, state: &State, sum: Sum, fresh: Origin) -> Value {
        let read = |register| state.get(register).unwrap_or(Value::unknown(Origin::Anonymous));
        let space = sum.space.or_else(|| {
            // No linker puts data this low, so most offsets need no looking up.
            (sum.constant.unsigned_abs() >= 1 << 20 && self.program.is_address(sum.constant))
                .then_some(Space::Static)
        });
        let mut value = match (space, sum.base) {
            (None, None) => Value::constant(sum.constant),
            (None, Some(base)) => {
                arithmetic::plus(read(base), Number::constant(sum.constant), fresh)
            }
            (Some(space), None) => Value::address(space, sum.constant),
            (Some(space), Some(base)) => arithmetic::add(
                self.shapes,
                Value::address(space, sum.constant),
                read(base),
                1,
                fresh,
            ),
        };
        if let Some(index) = sum.index {
            value = arithmetic::add(self.shapes, value, read(index), sum.scale, fresh);
            if let Some(declared) = self.indexed.declared(self.step, sum) {
                value = self.shapes.refine(value, Content::Pointer(declared));
            }
        }
        match value {
            Value::Number(number @ Number { origin: Origin::Anonymous, .. })
                if number.factor != 0 =>
            {
                Value::Number(Number { origin: fresh, ..number })
            }
            _ => value,
        }
    }

    pub(crate) fn apply(&mut self, state: &mut State, block: usize, step: usize, op: Op) {
        let fresh = Origin::Op(self.op as u32, op.written().unwrap_or_default());
        let read =
            |register: Register| state.get(register).unwrap_or(Value::unknown(Origin::Anonymous));
        let (to, value) = match op {
            Op::Assign { to, value: sum, narrow } => {
                let value = self.evaluate(state, sum, fresh);
                // Position-dependent code loads addresses as 32-bit constants.
                let is_narrow = narrow && (sum.base.is_some() || sum.index.is_some());
                match value {
                    _ if is_narrow => (to, arithmetic::narrowed(value, fresh)),
                    Value::Pointer(it) if sum.index.is_some() && self.shapes.has_left(it) => {
                        (to, Value::unknown(fresh))
                    }
                    _ => (to, value),
                }
            }
            Op::Multiply { to, left, right } => {
                (to, arithmetic::multiply(read(left), read(right), fresh))
            }
            Op::Mask { to, from, mask } => (to, arithmetic::mask(read(from), mask, fresh)),
            Op::Select { to, left, right } => {
                let meeting = Meeting { state, code: self.code(step), closes_loop: false };
                (to, self.join(read(left), read(right), fresh, meeting))
            }
            Op::Load { to, address, size, .. } => {
                (to, self.load(state, step, address, size, fresh))
            }
            Op::Extend { to, .. } | Op::Integer(to) => (to, Value::integer(fresh)),
            Op::Clobber(to) => (to, Value::unknown(fresh)),
            Op::Store { value, address, size } => {
                let value = self.stored(state, value, fresh);
                return self.store(state, (block, step), value, address, size);
            }
            Op::Call(target) => {
                let target = self.evaluate(state, target, fresh);
                return self.call(state, block, step, target);
            }
            Op::Compare(_) | Op::Jump(_) => return,
        };
        let mut value = self.filled(value, fresh);
        if to == self.lifted.convention.stack_pointer {
            // Past an `alloca`, or at the end of one, nothing is at a fixed distance any more.
            value = match (value.within(Space::Frame), op) {
                (Some(offset), _) => Value::address(Space::Frame, offset),
                (None, Op::Assign { .. }) if state.get(to) == Some(Value::Nothing) => {
                    Value::Nothing
                }
                (None, _) => Value::address(Space::Frame, 2 * ALIGNED_FRAME),
            };
        }
        state.set(to, value);
    }

    /// A constant gets an origin when it is stored, by which a later use can give it a type.
    pub(crate) fn stored(&mut self, state: &State, value: Sum, fresh: Origin) -> Value {
        match self.evaluate(state, value, fresh) {
            Value::Number(number @ Number { factor: 0, .. }) => {
                Value::Number(Number { origin: fresh, ..number })
            }
            value => self.filled(value, fresh),
        }
    }

    /// A value of which only its declaration is known.
    pub(crate) fn made(&mut self, content: Content, origin: Origin) -> Value {
        match content {
            Content::Pointer(pointer) => Value::Pointer(pointer),
            Content::Number(nature, ty) => {
                self.filled(Value::Number(Number { ty, ..Number::new(origin, nature) }), origin)
            }
        }
    }

    /// The object that a value points into.
    pub(crate) fn target(
        &mut self,
        state: &State,
        code: u64,
        value: Value,
    ) -> Result<Pointer, Unknown> {
        match value {
            Value::Pointer(pointer) => Ok(pointer),
            Value::Address(address) => self.object(state, code, address),
            _ => Err(Unknown::UntypedPointer),
        }
    }

    pub(crate) fn global(&mut self, space: Space, address: i64) -> Option<Global> {
        let program = self.program;
        self.globals
            .entry((space, address))
            .or_insert_with(|| program.global(space, address))
            .clone()
    }

    fn load(
        &mut self,
        state: &mut State,
        step: usize,
        address: Sum,
        size: u16,
        fresh: Origin,
    ) -> Value {
        let code = self.code(step);
        let address = self.evaluate(state, address, Origin::Anonymous);
        let value = match address {
            Value::Nothing => return Value::Nothing,
            // The first turn of a loop may see only the null that a pointer starts as.
            Value::Number(number) if number.is_null() => return Value::Nothing,
            Value::Address(address @ Address { space: Space::Frame, .. }) => {
                self.load_from_frame(state, code, address, size, fresh)
            }
            _ => match self.special(address, size) {
                Some(value) => value,
                None => {
                    let object = self.target(state, code, address);
                    let content = object.map_or(Content::UNKNOWN, |object| {
                        match self.shapes.content(object, size) {
                            Content::Pointer(loaded) => {
                                let evidence = object.evidence.max(Evidence::Derived);
                                let is_whole =
                                    object.is_variable && self.shapes[object.shape].size == 8;
                                let name = object.name.filter(|_| is_whole);
                                Content::Pointer(Pointer { evidence, name, ..loaded })
                            }
                            number => number,
                        }
                    });
                    self.made(content, fresh)
                }
            },
        };
        if size < 8 { arithmetic::narrowed(value, fresh) } else { value }
    }

    /// What the loader, the C library or the kernel keeps at some fixed addresses.
    fn special(&mut self, address: Value, size: u16) -> Option<Value> {
        let (Value::Address(Address { space, offset, .. }), 8) = (address, size) else {
            return None;
        };
        match (space, offset.start) {
            (Space::Thread, THREAD_SELF) => return Some(address),
            (Space::Thread, THREAD_CANARY) if self.lifted.convention.link.is_none() => {
                return Some(Value::Canary);
            }
            (Space::Static, start) if offset.stride == 0 => match self
                .program
                .word(start.cast_unsigned())
            {
                Some(Word::Address(to)) => return Some(Value::address(space, to.cast_signed())),
                Some(Word::ThreadOffset(offset)) => return Some(Value::constant(offset)),
                None => {}
            },
            _ => {}
        }
        match &*self.global(space, offset.start)?.name {
            CANARY => Some(Value::Canary),
            name => PER_CPU_BASES.contains(&name).then_some(Value::constant(0)),
        }
    }

    fn load_from_frame(
        &mut self,
        state: &mut State,
        code: u64,
        address: Address,
        size: u16,
        fresh: Origin,
    ) -> Value {
        let offset = Some(address.offset.start).filter(|_| address.offset.stride == 0);
        let declared = self.frame_content(state, code, address, size);
        let stored = offset.and_then(|offset| state.slot(offset, size));
        if let Some(stored) =
            stored.or((state.is_orphan && declared == Content::UNKNOWN).then_some(Value::Nothing))
        {
            self.gather(self.block, stored, declared);
            return if declared == Content::UNKNOWN {
                stored
            } else {
                self.shapes.refine(stored, declared)
            };
        }
        // The next load of the slot gives the same value, whatever that is.
        let value = self.made(declared, fresh);
        if let Some(offset) =
            offset.filter(|&at| state.is_vacant(&(at..at.saturating_add(size.into()))))
        {
            state.store(Slot { offset, size: size.into(), value, is_object: false });
        }
        value
    }

    fn store(
        &mut self,
        state: &mut State,
        (block, step): (usize, usize),
        value: Value,
        address: Sum,
        size: u16,
    ) {
        let (code, address) = (self.code(step), self.evaluate(state, address, Origin::Anonymous));
        let slot = address.within(Space::Frame).filter(|_| size > 0);
        // A spill of a stack address does not let it out.
        if slot.is_none() {
            self.escape(state, code, value);
        }
        if self.fills.is_gathering
            && let Value::Number(_) = value
            && let Ok(object) = self.target(state, code, address)
        {
            let content = self.shapes.content(object, size);
            self.gather(block, value, content);
        }
        match (address, slot) {
            (_, Some(offset)) if size <= 8 => {
                let value =
                    if size < 8 { arithmetic::narrowed(value, Origin::Anonymous) } else { value };
                state.store(Slot { offset, size: size.into(), value, is_object: false });
            }
            (_, Some(offset)) => state.forget(&(offset..offset.saturating_add(size.into()))),
            (Value::Address(address @ Address { space: Space::Frame, .. }), None) => {
                let bytes = self.reach(state, code, address);
                state.forget(&bytes);
            }
            _ => {}
        }
    }
}
