//! What a call does to registers and to the stack.

use std::rc::Rc;
use std::sync::Arc;

use heatline_base::{Arch, FileAddress, FxHashMap};
use heatline_disasm::Flow;
use heatline_disasm::lift::{Convention, Lifted, Op, Register, Sum};
use heatline_type_graph::{
    Arguments, Base, Callee, Encoding, Kind, Language, Leaf, Location, Record, Signature, Span,
    TypeGraph, TypeId, Variable,
};

use crate::Space;
use crate::resolve::Content;
use crate::seeds::Seed;
use crate::shapes::Class;
use crate::solver::Solver;
use crate::state::{Slot, State};
use crate::value::{Address, Extent, Nature, Origin, Pointer, Value};

/// What a callee's signature says of the registers.
#[derive(Default)]
pub(crate) struct Contract {
    arguments: Vec<(Register, Content)>,
    results: Vec<(Register, Content)>,
    /// A bit for each register that keeps its value.
    preserved: u64,
}

/// A function's arguments as variables on entry, for debug info that gives types but no locations.
pub fn argument_variables(
    types: &dyn TypeGraph,
    arch: Arch,
    entry: FileAddress,
    parameters: &[(Option<Arc<str>>, TypeId)],
) -> Vec<Variable> {
    let registers = Convention::of(arch).map_or(&[][..], |convention| convention.arguments);
    let placed = place(types, registers, parameters.iter().map(|&(_, ty)| ty));
    let variable = |(index, register): (usize, Register)| Variable {
        name: parameters[index].0.clone(),
        ty: parameters[index].1,
        code: entry.0..entry.0.saturating_add(1),
        location: Location::Value(Base::Register(register.into()), 0),
        piece: None,
    };
    placed.into_iter().map(variable).collect()
}

/// The object that a function fills and returns, unless that comes back in registers.
pub fn result_variable(
    types: &dyn TypeGraph,
    arch: Arch,
    entry: FileAddress,
    ty: TypeId,
    first_argument: Option<u16>,
) -> Option<Variable> {
    let convention = Convention::of(arch)?;
    let base = Base::Register(convention.result_address.into());
    let (code, location) = (entry.0..entry.0.saturating_add(1), Location::Memory(base, 0));
    is_returned_in_memory(types, convention, ty, first_argument).then_some(Variable {
        name: None,
        ty,
        code,
        location,
        piece: None,
    })
}

/// The goroutine, which Go keeps in a register.
pub fn goroutine_variable(arch: Arch, entry: FileAddress, ty: TypeId) -> Option<Variable> {
    let base = Base::Register(Convention::of_go(arch)?.goroutine?.into());
    let (code, location) = (entry.0..entry.0.saturating_add(1), Location::Memory(base, 0));
    Some(Variable { name: Some("g".into()), ty, code, location, piece: None })
}

/// A small record's type does not say how it is returned, since that depends on its constructors
/// or on rustc. But the address of a result takes the first argument's register on x86-64.
fn is_returned_in_memory(
    types: &dyn TypeGraph,
    convention: &Convention,
    ty: TypeId,
    first_argument: Option<u16>,
) -> bool {
    let Some(&Record { size, .. }) = types.record(ty) else { return false };
    if convention.arguments[0] != convention.result_address {
        // aarch64 returns up to four floating-point numbers of one size in registers.
        let leaves = types.touched(ty, Span { offset: 0, stride: 0, size }).unwrap_or_default();
        let is_uniform = |it: &Leaf| is_float(types, it.ty) && it.size == leaves[0].size;
        let fits = leaves.first().is_some_and(|first| size / 4 <= first.size);
        return size > 16 && !(fits && leaves.iter().all(is_uniform));
    }
    let is_shifted = first_argument == Some(convention.arguments[1].into());
    size > 16
        || match types.peel(ty).1.language {
            Language::Cpp => is_shifted,
            Language::Rust => is_shifted && size > 8,
            Language::C | Language::Go => false,
        }
}

/// The register of each parameter by its index, up to the first whose passing is not simple.
fn place(
    types: &dyn TypeGraph,
    registers: &[Register],
    parameters: impl Iterator<Item = TypeId>,
) -> Vec<(usize, Register)> {
    let is_simple = |ty| {
        matches!(types.kind(ty), Kind::Pointer { size: 8, .. } | Kind::Scalar { size: ..=8, .. })
    };
    let simple = parameters.enumerate().take_while(|&(_, ty)| is_simple(ty));
    let general = simple.filter(|&(_, ty)| !is_float(types, ty));
    general.map(|(index, _)| index).zip(registers.iter().copied()).collect()
}

fn is_float(types: &dyn TypeGraph, ty: TypeId) -> bool {
    matches!(types.kind(ty), Kind::Scalar { encoding: Encoding::Float, .. })
}

/// For each direct callee, a bit for each register that is used after some call to it. gcc keeps
/// values in any register that it knows a callee to leave alone.
pub(crate) fn spared_registers(lifted: &Lifted) -> FxHashMap<u64, u64> {
    let bit = |register: Option<Register>| {
        register.and_then(|it| 1u64.checked_shl(it.into())).unwrap_or(0)
    };
    let bits = |sum: Sum| bit(sum.base) | bit(sum.index);
    let mut spared = FxHashMap::default();
    for (call, step) in lifted.steps.iter().enumerate() {
        let Flow::Call(Some(target)) = step.instruction.flow else { continue };
        let (read, mut written) = (spared.entry(target.0).or_default(), 0);
        let runs_on = |&later: &usize| lifted.steps[later].instruction.flow == Flow::Next;
        for later in (call + 1..lifted.steps.len()).take_while(runs_on) {
            *read |= lifted.steps[later].memory.map_or(0, |it| bits(it.address)) & !written;
            for &op in lifted.ops_of(later) {
                if let Op::Assign { value, .. } = op {
                    *read |= bits(value) & !written;
                }
                written |= bit(op.written());
            }
        }
    }
    spared
}

impl Solver<'_, '_> {
    pub(crate) fn call(&mut self, state: &mut State, block: usize, step: usize, target: Value) {
        let convention = self.lifted.convention;
        let (code, first) = (self.code(step), convention.results[0]);
        // A TLS descriptor is called with its own address, and preserves all else.
        let descriptor = |register| {
            let address = state.get(register)?.within(Space::Static)?;
            self.program.thread_variable(address.cast_unsigned())
        };
        let is_direct = target.within(Space::Static).is_some();
        if let Some(offset) = descriptor(first).filter(|_| !is_direct) {
            return state.set(first, Value::constant(offset));
        }
        let thread_variable = descriptor(convention.arguments[0]);

        let contract = self.contract(step, target);
        let mut objects = Vec::new();
        for &(register, content) in &contract.arguments {
            let value = state.registers[usize::from(register)];
            self.gather(block, value, content);
            if let (Some(offset), Content::Pointer(object)) = (value.within(Space::Frame), content)
            {
                state.set(register, self.shapes.refine(value, content));
                objects.push((offset, object));
            }
        }
        // An object keeps its type when a callee writes to it, but it may be given to be built anew.
        let mut keeps_objects = true;
        for &register in convention.arguments.iter().chain([&convention.result_address]) {
            let value = state.registers[usize::from(register)];
            if let Value::Address(address @ Address { space: Space::Frame, .. }) = value {
                keeps_objects &= self.object(state, code, address).is_ok();
                self.escape(state, code, value);
                let bytes = self.reach(state, code, address);
                state.forget(&bytes);
            }
        }
        for bytes in &self.frame.escaped {
            if keeps_objects { state.forget_values(bytes) } else { state.forget(bytes) }
        }
        for &(offset, object) in &objects {
            self.keep_object(state, offset, object);
        }
        if !objects.is_empty() {
            self.frame.passed.insert(step, objects);
        }

        for register in
            (0..convention.names.len() as Register).filter(|&it| contract.preserved >> it & 1 == 0)
        {
            let origin = Origin::Op(self.op as u32, register);
            let declared = contract.results.iter().find(|(it, _)| *it == register);
            let value = match declared {
                Some(&(_, content)) => self.made(content, origin),
                None if convention.results.contains(&register) => {
                    self.made(Content::UNKNOWN, origin)
                }
                None => Value::unknown(origin),
            };
            state.set(register, value);
        }
        if let Some(offset) = thread_variable {
            state.set(first, Value::address(Space::Thread, offset));
        }
    }

    pub(crate) fn escape(&mut self, state: &State, code: u64, value: Value) {
        if let Value::Address(address @ Address { space: Space::Frame, .. }) = value {
            let bytes = self.reach(state, code, address);
            if !self.frame.escaped.contains(&bytes) {
                self.frame.escaped.push(bytes);
            }
        }
    }

    fn keep_object(&mut self, state: &mut State, offset: i64, object: Pointer) {
        let shape = &self.shapes[object.shape];
        if let (Class::Scalar | Class::Record, Ok(size @ 1..)) =
            (shape.class, shape.size.try_into())
        {
            let value = Value::Pointer(Pointer { extent: Extent::One, ..object });
            state.store(Slot { offset, size, value, is_object: true });
        }
    }

    fn contract(&mut self, step: usize, target: Value) -> Rc<Contract> {
        let pointee = match target {
            Value::Pointer(pointer) => Some(self.shapes[pointer.shape].id),
            _ => None,
        };
        let address = target.within(Space::Static).map(i64::cast_unsigned);
        let key = (step, pointee, address);
        if let Some(known) = self.contracts.get(&key) {
            return known.clone();
        }
        let through_pointer = || match self.shapes.types.peel(pointee?).1 {
            heatline_type_graph::Type { kind: Kind::Function(signature), language, .. } => {
                Some(Callee {
                    signature: signature.clone(),
                    first_argument: None,
                    arguments: match language {
                        Language::C | Language::Cpp => Arguments::ByAbi,
                        _ => Arguments::Located(Vec::new()),
                    },
                })
            }
            _ => None,
        };
        let return_address = self.lifted.steps[step].instruction.end().0;
        let callee = self.program.callee(return_address, address).or_else(through_pointer);
        let mut contract =
            callee.as_ref().map(|callee| self.read_signature(callee)).unwrap_or_default();
        let [first, second] = self.lifted.convention.results.map(|register| 1u64 << register);
        let fits_one = |ty| self.shapes.types.size(ty).is_some_and(|size| size <= 8);
        let returns_one = callee.is_some_and(|it| it.signature.returns.is_none_or(fits_one));
        let results = if returns_one { first } else { first | second };
        let spared = address.and_then(|it| self.spared.get(&it)).map_or(0, |bits| bits & !results);
        contract.preserved = self.lifted.convention.preserved | spared;
        let contract = Rc::new(contract);
        self.contracts.insert(key, contract.clone());
        contract
    }

    fn read_signature(&mut self, callee: &Callee) -> Contract {
        let (convention, types) = (self.lifted.convention, self.shapes.types);
        let Signature { returns, ref parameters, .. } = callee.signature;
        let mut contract = Contract::default();
        let mut registers = convention.arguments;
        if let Arguments::Located(variables) = &callee.arguments {
            let seeds = variables.iter().filter_map(|it| Seed::new(self.shapes, it, convention));
            let nameless = |content| match content {
                Content::Pointer(it) => {
                    Content::Pointer(Pointer { name: None, is_variable: false, ..it })
                }
                number => number,
            };
            contract.arguments.extend(seeds.map(|seed| (seed.register, nameless(seed.content))));
            contract.arguments.retain(|&(register, content)| {
                registers.contains(&register)
                    && !matches!(content, Content::Pointer(it) if self.is_raw_memory(it))
            });
            registers = &[];
        }
        if let Some(ty) = returns {
            let size = types.size(ty).unwrap_or(0);
            let (is_record, language) = (types.record(ty).is_some(), types.peel(ty).1.language);
            let leaves = types.touched(ty, Span { offset: 0, stride: 0, size: size.min(16) });
            let has_float = leaves.iter().flatten().any(|leaf| is_float(types, leaf.ty));
            if is_returned_in_memory(types, convention, ty, callee.first_argument) {
                let object = Content::Pointer(self.shapes.pointer_to(ty, Extent::One));
                contract.arguments.push((convention.result_address, object));
                registers =
                    registers.strip_prefix(&[convention.result_address]).unwrap_or(registers);
            } else if is_record && language == Language::Cpp {
                // Whether it comes back in registers depends on its constructors.
                registers = &[];
            } else if !has_float {
                let words = [(0, size.min(8)), (8, size.saturating_sub(8))];
                for (register, (offset, size)) in convention.results.into_iter().zip(words) {
                    match self.shapes.content_of(ty, offset, size) {
                        // What an allocator returns has one type, though it is not declared.
                        Content::Number(Nature::Polymorphic, _) if !is_record => {}
                        Content::Pointer(pointer) if self.is_raw_memory(pointer) => {}
                        content if size > 0 => contract.results.push((register, content)),
                        _ => {}
                    }
                }
            }
        }
        for (index, register) in place(types, registers, parameters.iter().copied()) {
            let ty = parameters[index];
            contract
                .arguments
                .push((register, self.shapes.content_of(ty, 0, types.size(ty).unwrap_or(0))));
        }
        contract
    }

    /// Rust's `*mut u8` is its `void *`.
    pub(crate) fn is_raw_memory(&self, pointer: Pointer) -> bool {
        let shape = &self.shapes[pointer.shape];
        (shape.class, shape.language, pointer.extent)
            == (Class::Byte, Language::Rust, Extent::Unknown)
    }
}
