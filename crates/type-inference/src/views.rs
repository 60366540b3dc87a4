//! Variables may see one address as different types. An access goes to the one that it suits.

use heatline_disasm::lift::{Op, Register};

use crate::shapes::{Class, Shapes};
use crate::solver::Solver;
use crate::state::State;
use crate::value::{Extent, Pointer, Value};

/// For one step, a pointer to a union stands for one to its member.
pub(crate) struct Narrowed {
    register: Register,
    whole: Pointer,
    member: Pointer,
}

impl Narrowed {
    pub(crate) fn undo(&self, state: &mut State, ops: &[Op]) {
        let is_kept = ops.iter().all(|op| op.written() != Some(self.register));
        if is_kept && state.get(self.register) == Some(Value::Pointer(self.member)) {
            state.set(self.register, Value::Pointer(self.whole));
        }
    }
}

impl Solver<'_, '_> {
    pub(crate) fn choose_view(&mut self, state: &mut State, step: usize) -> Option<Narrowed> {
        let memory = self.lifted.steps[step].memory.filter(|it| it.address.index.is_none())?;
        let (register, distance) = (memory.address.base?, memory.address.constant);
        let Value::Pointer(flowed) = state.get(register)? else { return None };
        let shapes = &mut *self.shapes;
        if shapes[flowed.shape].class != Class::Record || flowed.extent == Extent::Table {
            return None;
        }
        let mut declared = self.seeds.pointers_in(register, step);
        // A neighbour, such as the header before an object.
        if !shapes.is_in_record(flowed.moved(distance)) {
            let other = declared.find(|it| shapes.is_in_record(it.moved(distance)))?;
            state.set(register, Value::Pointer(other));
            return None;
        }
        let is_ambiguous = |shapes: &mut Shapes<'_>, it: Pointer| {
            shapes.resolve(it.moved(distance), memory.size).ok().map(|it| it.is_ambiguous())
        };
        is_ambiguous(shapes, flowed)?.then_some(())?;
        let mut members = declared.filter(|&it| {
            shapes.is_in_record(it.moved(distance))
                && is_ambiguous(shapes, it) == Some(false)
                && shapes.holds(flowed, it)
        });
        let member = members.next()?;
        members.all(|other| other.shape == member.shape).then_some(())?;
        state.set(register, Value::Pointer(member));
        Some(Narrowed { register, whole: flowed, member })
    }
}

impl Shapes<'_> {
    fn is_in_record(&self, pointer: Pointer) -> bool {
        let (shape, at) = (&self[pointer.shape], self.wrapped(pointer).start);
        shape.class == Class::Record
            && u64::try_from(at).is_ok_and(|at| at < shape.size || shape.is_open_ended)
    }
}
