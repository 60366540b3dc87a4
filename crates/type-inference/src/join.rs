//! What is known where paths meet.

use std::rc::Rc;

use heatline_disasm::lift::Register;

use crate::seeds::widest;
use crate::shapes::{Class, Shapes};
use crate::solver::Solver;
use crate::state::{Slot, State};
use crate::value::{Address, Extent, Nature, Number, Offset, Origin, Pointer, Value};
use crate::{Evidence, erased};

/// An address that moves further than this in one turn of a loop is taken to be another object's.
const LONGEST_STEP: u64 = 256;

/// The circumstances of a join.
#[derive(Clone, Copy)]
pub(crate) struct Meeting<'a> {
    pub(crate) state: &'a State,
    pub(crate) code: u64,
    /// The second value comes round a loop, so a difference between the two is a stride.
    pub(crate) closes_loop: bool,
}

impl Solver<'_, '_> {
    pub(crate) fn join_states(
        &mut self,
        block: usize,
        ours: &mut State,
        theirs: &State,
        closes_loop: bool,
    ) {
        let code = self.code(self.graph.blocks[block].steps.start);
        let (block, meeting) = (block as u32, Meeting { state: theirs, code, closes_loop });
        for (register, (our, &their)) in
            ours.registers.iter_mut().zip(&theirs.registers).enumerate()
        {
            if *our != their {
                *our =
                    self.join(*our, their, Origin::Register(block, register as Register), meeting);
            }
        }
        if ours.is_orphan && !theirs.is_orphan {
            let orphan = State { registers: Box::default(), ..ours.clone() };
            (ours.slots, ours.is_orphan) = (theirs.slots.clone(), false);
            return self.join_slots(block, ours, &orphan, meeting);
        }
        self.join_slots(block, ours, theirs, meeting);
    }

    fn join_slots(&mut self, block: u32, ours: &mut State, theirs: &State, meeting: Meeting<'_>) {
        if Rc::ptr_eq(&ours.slots, &theirs.slots) || ours.slots == theirs.slots {
            return;
        }
        let mut others = theirs.slots.iter().peekable();
        let mut joined = Vec::with_capacity(ours.slots.len());
        for &our in ours.slots.iter() {
            while others.next_if(|their| their.offset < our.offset).is_some() {}
            match others.peek().filter(|their| their.offset == our.offset) {
                Some(their) if **their == our => joined.push(our),
                Some(their) if their.size == our.size && !their.is_object && !our.is_object => {
                    let origin = Origin::Slot(block, our.offset as i32);
                    joined.push(Slot {
                        value: self.join(our.value, their.value, origin, meeting),
                        ..our
                    });
                }
                None if theirs.is_orphan => joined.push(our),
                _ => {}
            }
        }
        if joined != *ours.slots {
            ours.slots = Rc::new(joined);
        }
    }

    pub(crate) fn join(
        &mut self,
        ours: Value,
        theirs: Value,
        origin: Origin,
        meeting: Meeting<'_>,
    ) -> Value {
        use Value::{Address as At, Number as Num, Pointer as Ptr};
        let joined = match (ours, theirs) {
            _ if ours == theirs => return ours,
            (Value::Nothing, other) | (other, Value::Nothing) => return other,
            (Num(a), Num(b)) => Some(Num(join_numbers(self.shapes, a, b, origin))),
            (Num(null), Ptr(pointer)) | (Ptr(pointer), Num(null)) if null.is_null() => {
                Some(Ptr(pointer))
            }
            (Num(null), At(address)) | (At(address), Num(null)) if null.is_null() => {
                Some(At(address))
            }
            (At(a), At(b)) if self.is_one_object(a, b, meeting) => {
                let view = a.view.filter(|_| a.view == b.view || a.offset != b.offset);
                Some(At(Address { offset: a.offset.join(b.offset), view, ..a }))
            }
            (At(_) | Ptr(_), At(_) | Ptr(_)) => {
                let [a, b] =
                    [ours, theirs].map(|it| self.target(meeting.state, meeting.code, it).ok());
                let joined = |(a, b)| {
                    self.join_pointers(a, b, meeting.closes_loop)
                        .or_else(|| self.common_scalar(a, b))
                };
                a.zip(b).and_then(joined).map(Ptr)
            }
            (Value::Distance, _) | (_, Value::Distance) => Some(Value::Distance),
            _ => None,
        };
        let joined = joined.unwrap_or(Value::unknown(origin));
        self.fills.note_join(self.shapes, joined, [ours, theirs]);
        self.filled(joined, origin)
    }

    fn is_one_object(&mut self, a: Address, b: Address, meeting: Meeting<'_>) -> bool {
        let distance = a.offset.start.abs_diff(b.offset.start);
        if a.space != b.space || distance == 0 {
            return a.space == b.space;
        }
        if !meeting.closes_loop {
            return false;
        }
        let [a, b] = [a, b].map(|address| {
            let address =
                Address { offset: Offset::exact(address.offset.start), view: None, ..address };
            let object = self.object(meeting.state, meeting.code, address).ok()?;
            Some((address.offset.start.wrapping_sub(object.offset.start), object.offset.start))
        });
        match a.zip(b) {
            Some(((a, _), (b, _))) if a == b => true,
            // Two buffers that swap roles.
            Some(((_, 0), (_, 0))) => false,
            _ => distance <= LONGEST_STEP,
        }
    }

    /// Pointers to two fields of one type are still a pointer to that type.
    fn common_scalar(&mut self, a: Pointer, b: Pointer) -> Option<Pointer> {
        let evidence = a.evidence.max(b.evidence).max(Evidence::Derived);
        let [a, b] = [a, b].map(|it| {
            let scalar = self.shapes.resolve(it, 1).ok()?.scalar?;
            Some(self.shapes.pointer_to(scalar, Extent::One))
        });
        a.filter(|a| Some(a.shape) == b.map(|b| b.shape)).map(|it| Pointer { evidence, ..it })
    }

    fn join_pointers(&mut self, a: Pointer, b: Pointer, closes_loop: bool) -> Option<Pointer> {
        let (name, evidence) = (a.name.filter(|_| a.name == b.name), a.evidence.max(b.evidence));
        if a.shape != b.shape {
            // A container's links lead to its own nodes, or to a header that only has links.
            for (node, other) in [(a, b), (b, a)] {
                let links = erased::links_of(self.shapes.types, self.shapes[node.shape].id);
                let links = links.map(|id| self.shapes.pointer_to(id, Extent::One));
                if node.offset == Offset::default()
                    && erased::links_of(self.shapes.types, self.shapes[other.shape].id).is_none()
                    && links.is_some_and(|links| self.shapes.holds(other, links))
                {
                    return Some(Pointer { name: None, evidence, ..node });
                }
            }
            let inner = if self.shapes.holds(a, b) {
                b
            } else {
                Some(a).filter(|_| self.shapes.holds(b, a))?
            };
            return Some(Pointer { name: None, evidence, ..inner });
        }
        let extent = if a.extent == b.extent { a.extent } else { widest(a, b) };
        if (a.extent == Extent::Table) != (b.extent == Extent::Table) {
            return None;
        }
        let joined = Pointer { offset: a.offset.join(b.offset), extent, name, evidence, ..a };
        // `&s->a` or `&s->b` is no stride, unless both are in one array.
        let is_choice = !closes_loop
            && self.shapes[a.shape].class == Class::Record
            && self.shapes.wrapped(joined).stride != 0
            && joined.offset.stride != a.offset.stride;
        let mut field = |it| {
            self.shapes.data_type(it, 1).ok().map(|it| it.fields.first().map(|it| it.paths.clone()))
        };
        (!is_choice || field(a) == field(b)).then_some(joined)
    }
}

fn join_numbers(shapes: &Shapes<'_>, a: Number, b: Number, origin: Origin) -> Number {
    // Ids follow the order in which a thread met the types, so they must not decide.
    let ty = a.ty.into_iter().chain(b.ty).max_by_key(|&it| (shapes[it].size, shapes[it].identity));
    let nature = a.nature.max(b.nature);
    if (a.factor, a.constant) == (b.factor, b.constant) && (a.factor == 0 || a.origin == b.origin) {
        let nature =
            if a.nature.min(b.nature) == Nature::Integer { Nature::Integer } else { nature };
        return Number { ty, nature, ..a };
    }
    let mut offset = a.offset().join(b.offset());
    offset.stride = offset.stride.max(1);
    Number { ty, ..Number::stepping(origin, offset, nature) }
}
