//! The answer for one access, given the state before it.

use std::borrow::Cow;

use heatline_disasm::Flow;
use heatline_disasm::lift::{Memory, Op, Register, Step};
use heatline_type_graph::Language;

use crate::resolve::Content;
use crate::shapes::Class;
use crate::solver::Solver;
use crate::state::State;
use crate::transfer::{CANARY, THREAD_CANARY, THREAD_SELF};
use crate::value::{Address, Extent, Number, Origin, Pointer, Value};
use crate::{Access, DataType, Evidence, Machinery, Space, Target, Unknown, Via};

impl Solver<'_, '_> {
    pub(crate) fn abstain(&self, why: Unknown) -> Vec<Access> {
        let unknown = |step: &Step| Some(self.access(step, step.memory?, Target::Unknown(why)));
        self.lifted.steps.iter().filter_map(unknown).collect()
    }

    fn access(&self, step: &Step, memory: Memory, target: Target) -> Access {
        let Memory { address, size, reads, writes } = memory;
        let on_stack = address.base == Some(self.lifted.convention.stack_pointer);
        Access { address: step.instruction.address, size, reads, writes, on_stack, target }
    }

    pub(crate) fn describe(&mut self, state: &State, step: usize, memory: Memory) -> Access {
        let (code, lifted) = (self.code(step), self.lifted);
        let address = self.evaluate(state, memory.address, Origin::Anonymous);
        let on_stack = matches!(address, Value::Address(Address { space: Space::Frame, .. }));
        let target = if let Some(machinery) = self.machinery(state, step, memory, address) {
            Target::Machinery(machinery)
        } else if let (Value::Address(address), true) = (address, on_stack) {
            self.on_stack(state, step, memory, address).into()
        } else {
            let object = self.target(state, code, address);
            let found = object.and_then(|object| self.shapes.data_type(object, memory.size));
            let other = match (&found, address) {
                (
                    Err(Unknown::NoGlobal),
                    Value::Address(Address { space: Space::Static, offset, .. }),
                ) => self.program.machinery(offset.start.cast_unsigned()),
                _ => None,
            };
            other.map_or_else(|| found.into(), Target::Machinery)
        };
        let access = self.access(&lifted.steps[step], memory, target);
        Access { on_stack: on_stack || access.on_stack, ..access }
    }

    fn machinery(
        &mut self,
        state: &State,
        step: usize,
        memory: Memory,
        address: Value,
    ) -> Option<Machinery> {
        let convention = self.lifted.convention;
        let offset = address.within(Space::Frame);
        let is_x86 = convention.link.is_none();
        match self.lifted.steps[step].instruction.flow {
            Flow::Return => return Some(Machinery::ReturnAddress { offset: Some(-8) }),
            Flow::Call(_) if memory.writes => {
                let offset = offset.filter(|&it| it > crate::arithmetic::ALIGNED_FRAME / 2);
                return Some(Machinery::ReturnAddress { offset });
            }
            _ if self.graph.table_readers.contains(&step) => return Some(Machinery::JumpTable),
            _ => {}
        }
        let Some(offset) = offset else {
            let Value::Address(Address { space, offset, .. }) = address else { return None };
            return match (space, offset.start) {
                (Space::Thread, THREAD_SELF) if is_x86 => Some(Machinery::ThreadPointer),
                (Space::Thread, THREAD_CANARY) if is_x86 => Some(Machinery::Canary),
                // Thread-local variables lie below the pointer.
                (Space::Thread, 1..) if is_x86 && offset.stride == 0 => {
                    Some(Machinery::ThreadBlock)
                }
                (Space::Frame, _) => None,
                _ => (&*self.global(space, offset.start)?.name == CANARY)
                    .then_some(Machinery::Canary),
            };
        };
        if is_x86 && offset == convention.entry_offset() {
            return Some(Machinery::ReturnAddress { offset: Some(offset) });
        }
        match self.moved_value(state, step, offset, memory) {
            Some(Value::Canary) => return Some(Machinery::Canary),
            // LLVM pushes rax, which holds nothing on entry, to move the stack by one word.
            Some(Value::Number(Number { origin: Origin::Entry(register), .. }))
                if register == convention.results[0]
                    && !convention.arguments.contains(&register)
                    && self.moves_stack(step) =>
            {
                return Some(Machinery::Alignment);
            }
            _ => {}
        }
        let names = self.saved_registers(state, step, offset)?;
        Some(match names[..] {
            [only] if Some(only) == convention.link => {
                Machinery::ReturnAddress { offset: Some(offset) }
            }
            _ => {
                let name = |register| match Some(register) == convention.link {
                    true => "return address",
                    false => convention.names[usize::from(register)],
                };
                Machinery::SavedRegisters { names: names.into_iter().map(name).collect(), offset }
            }
        })
    }

    fn moves_stack(&self, step: usize) -> bool {
        let stack_pointer = Some(self.lifted.convention.stack_pointer);
        self.lifted.ops_of(step).iter().any(|op| op.written() == stack_pointer)
    }

    /// The caller's registers that a step saves or restores.
    fn saved_registers(&self, state: &State, step: usize, offset: i64) -> Option<Vec<Register>> {
        let (convention, rules) = (self.lifted.convention, &self.function.frame);
        let moves = self.lifted.ops_of(step).iter().filter_map(|op| match *op {
            Op::Load { to, size: 8, .. } => Some((Some(to), None)),
            Op::Store { value, size: 8, .. } => Some((value.as_register(), value.as_register())),
            _ => None,
        });
        let saved = |((register, stored), offset): ((Option<Register>, Option<Register>), i64)| {
            let register = register.filter(|&it| usize::from(it) < convention.names.len())?;
            let value = stored.map_or(state.slot(offset, 8), |it| state.get(it));
            let is_callers = matches!(value, Some(Value::Number(Number { origin, factor: 1, constant: 0, .. }))
                if origin == Origin::Entry(register) && convention.preserves(register));
            (is_callers || rules.saved.contains(&(register.into(), offset))).then_some(register)
        };
        let registers: Vec<_> =
            moves.zip([offset, offset.wrapping_add(8)]).filter_map(saved).collect();
        (!registers.is_empty()).then_some(registers)
    }

    /// What a step takes from a slot or puts into it.
    fn moved_value(
        &mut self,
        state: &State,
        step: usize,
        offset: i64,
        memory: Memory,
    ) -> Option<Value> {
        if memory.reads {
            return state.slot(offset, memory.size.min(8));
        }
        self.lifted.steps[step].ops.clone().find_map(|op| match self.lifted.ops[op] {
            Op::Store { value, .. } => Some(self.stored(state, value, Origin::Op(op as u32, 0))),
            _ => None,
        })
    }

    fn on_stack(
        &mut self,
        state: &State,
        step: usize,
        memory: Memory,
        address: Address,
    ) -> Result<DataType, Unknown> {
        let (code, instruction) = (self.code(step), &self.lifted.steps[step].instruction);
        // A variable's location starts after the store that fills it, and ends with that of the
        // next, unless the store also moves the stack pointer that locations count from.
        let is_plain_store = !memory.reads && !self.moves_stack(step);
        // A store may be the start of a new object in the place of one that a callee filled.
        let mut state = Cow::Borrowed(state);
        let start = address.offset.start;
        if is_plain_store && state.object(start).is_some() {
            state.to_mut().forget(&(start..start.saturating_add(1)));
        }
        let state = &*state;
        let object = match is_plain_store {
            true => self
                .object(state, instruction.end().0, address)
                .or_else(|_| self.object(state, code, address)),
            false => self.object(state, code, address),
        };
        let declared = object.and_then(|object| self.shapes.data_type(object, memory.size));
        if declared.is_ok() || address.offset.stride != 0 {
            return declared;
        }
        let moved = self.moved_value(state, step, address.offset.start, memory);
        let referred = match self.frame_content(state, code, address, memory.size) {
            Content::Pointer(pointer) => Some(Value::Pointer(pointer)),
            Content::Number(..) => None,
        };
        let values = [moved, referred].into_iter().flatten();
        let spilled =
            values.filter_map(|value| self.spilled(state, code, value, memory.size)).next();
        let early = |this: &mut Self| {
            is_plain_store.then(|| this.initialised(state, step, memory, address))?
        };
        let found = spilled.or_else(|| early(self)).or_else(|| self.float(step, memory.size));
        found.map_or(declared, Ok)
    }

    /// An object is built before its variable comes into scope, or for a callee. This looks ahead
    /// as far as the next call, unless something else uses the slot first.
    fn initialised(
        &mut self,
        state: &State,
        step: usize,
        memory: Memory,
        address: Address,
    ) -> Option<DataType> {
        let (lifted, end) = (self.lifted, self.graph.blocks[self.block].steps.end);
        let stops = |&later: &usize| {
            let Step { instruction, memory: other, .. } = &lifted.steps[later];
            instruction.flow != Flow::Next
                || other.is_some_and(|other| other.address == memory.address)
                || self.moves_stack(later)
        };
        let stop = (step + 1..end).find(stops).unwrap_or(end - 1);
        let declared = self.object(state, self.code(stop), address).ok();
        let passed = |&(start, object): &(i64, Pointer)| {
            let (shape, at) = (
                &self.shapes[object.shape],
                object.moved(address.offset.start.wrapping_sub(start)),
            );
            let is_inside = (0..shape.size.cast_signed()).contains(&at.offset.start);
            (is_inside && shape.class > Class::Byte)
                .then_some(Pointer { extent: Extent::One, ..at })
        };
        let object = declared.or_else(|| self.frame.passed.get(&stop)?.iter().find_map(passed))?;
        self.shapes
            .data_type(Pointer { evidence: Evidence::BackFilled, ..object }, memory.size)
            .ok()
    }

    /// The type of a value that is kept on the stack under no variable's name.
    fn spilled(&mut self, state: &State, code: u64, value: Value, size: u16) -> Option<DataType> {
        let value = match value {
            Value::Number(Number { ty: None, factor: 0, origin, .. }) => {
                self.made(self.fills.later(origin)?, origin)
            }
            _ => value,
        };
        if let Value::Number(Number { ty: Some(shape), .. }) = value {
            let id = self.shapes[shape].id;
            let scalar = self.shapes.pointer_to(id, Extent::One);
            return self.shapes.data_type(scalar, 1).ok();
        }
        let pointer = self.target(state, code, value).ok().filter(|_| size >= 8)?;
        let (target, language) =
            (self.shapes.name(pointer.shape), self.shapes[pointer.shape].language);
        let name = match (self.shapes.wrapped(pointer).start, language) {
            (0, Language::Rust) => format!("*const {target}"),
            (0, Language::Go) => format!("*{target}"),
            (0, _) if target.ends_with('*') => format!("{target}*"),
            (0, _) if !target.ends_with(')') => format!("{target} *"),
            (0, _) => format!("pointer to {target}"),
            _ => format!("pointer into {target}"),
        };
        let Pointer { is_variable, evidence, .. } = pointer;
        let variable = pointer.name.filter(|_| !is_variable && pointer.offset.start == 0);
        let via = variable.map(|name| Via::Variable(self.shapes.names[name].clone()));
        Some(DataType { via, ..DataType::plain(name.into(), 8, evidence.max(Evidence::Derived)) })
    }

    /// Vector registers are not followed, but the instruction says what it moves.
    fn float(&self, step: usize, size: u16) -> Option<DataType> {
        let names = match self.program.language() {
            Language::C | Language::Cpp => ["float", "double"],
            Language::Rust => ["f32", "f64"],
            Language::Go => ["float32", "float64"],
        };
        let name = names[usize::from(size == 8)];
        let is_float = self.lifted.steps[step].is_float;
        is_float.then(|| DataType::plain(name.into(), size.into(), Evidence::Derived))
    }
}
