//! The registers and the stack slots at one point of a function.

use std::ops::Range;
use std::rc::Rc;

use heatline_disasm::lift::Register;

use crate::value::{Pointer, Value};

/// Bounds the cost of a join. A frame with more slots forgets the newest.
const MOST_SLOTS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) registers: Box<[Value]>,
    /// By offset, and apart. Most blocks change none, and share them.
    pub(crate) slots: Rc<Vec<Slot>>,
    /// No known path leads here from the entry, so an absent slot holds [`Value::Nothing`].
    pub(crate) is_orphan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) offset: i64,
    pub(crate) size: u32,
    pub(crate) value: Value,
    /// The slot is an object that a callee filled, and the value is a pointer to it.
    pub(crate) is_object: bool,
}

impl Slot {
    fn end(&self) -> i64 {
        self.offset.saturating_add(self.size.into())
    }
}

impl State {
    pub(crate) fn get(&self, register: Register) -> Option<Value> {
        self.registers.get(usize::from(register)).copied()
    }

    pub(crate) fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    fn overlapping(&self, bytes: &Range<i64>) -> Range<usize> {
        let first = self.slots.partition_point(|slot| slot.end() <= bytes.start);
        first..first + self.slots[first..].partition_point(|slot| slot.offset < bytes.end)
    }

    fn covering(&self, offset: i64) -> Option<&Slot> {
        self.slots[self.overlapping(&(offset..offset.saturating_add(1)))].first()
    }

    pub(crate) fn slot(&self, offset: i64, size: u16) -> Option<Value> {
        let slot = self.covering(offset).filter(|slot| !slot.is_object && slot.offset == offset)?;
        let is_low_part = matches!(slot.value, Value::Number(_)) && u32::from(size) < slot.size;
        (slot.size == u32::from(size) || is_low_part).then_some(slot.value)
    }

    pub(crate) fn object(&self, offset: i64) -> Option<Pointer> {
        match *self.covering(offset)? {
            Slot { is_object: true, value: Value::Pointer(object), offset: start, .. } => {
                Some(object.moved(offset - start))
            }
            _ => None,
        }
    }

    pub(crate) fn is_vacant(&self, bytes: &Range<i64>) -> bool {
        self.overlapping(bytes).is_empty()
    }

    pub(crate) fn forget(&mut self, bytes: &Range<i64>) {
        let overlapping = self.overlapping(bytes);
        if !overlapping.is_empty() {
            Rc::make_mut(&mut self.slots).drain(overlapping);
        }
    }

    /// Objects stay.
    pub(crate) fn forget_values(&mut self, bytes: &Range<i64>) {
        let overlapping = self.overlapping(bytes);
        if self.slots[overlapping.clone()].iter().any(|slot| !slot.is_object) {
            Rc::make_mut(&mut self.slots).extract_if(overlapping, |slot| !slot.is_object).count();
        }
    }

    pub(crate) fn store(&mut self, slot: Slot) {
        let overlapping = self.overlapping(&(slot.offset..slot.end()));
        let is_full = overlapping.is_empty() && self.slots.len() >= MOST_SLOTS;
        if !is_full && self.slots[overlapping.clone()] != [slot] {
            Rc::make_mut(&mut self.slots).splice(overlapping, [slot]);
        }
    }
}
