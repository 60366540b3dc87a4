//! What the debug info says that registers hold, and how that meets what has flowed there.

use std::ops::Range;

use heatline_base::FileAddress;
use heatline_disasm::lift::{Convention, Lifted, Op, Register};
use heatline_type_graph::{Base, Location, Variable};

use crate::flow_graph::FlowGraph;
use crate::resolve::Content;
use crate::shapes::{Class, Shapes};
use crate::solver::Solver;
use crate::state::State;
use crate::value::{Address, Extent, Nature, Number, Offset, Origin, Pointer, Value};
use crate::{Evidence, Space};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seed {
    pub(crate) register: Register,
    pub(crate) content: Content,
    /// The variable is what the register points to. On the stack it is known by its address.
    pub(crate) is_object: bool,
}

/// A seed holds at every address of its range, but can tell something new only at the first, at
/// the start of a block, and after a write to its register.
pub(crate) struct Seeds {
    seeds: Vec<Seed>,
    /// (step, index of seed), sorted.
    uses: Vec<(u32, u32)>,
    /// For each register, the pointers that it holds, each with its steps.
    pointers: Vec<Vec<(Range<u32>, Pointer)>>,
}

impl Seeds {
    pub(crate) fn new(
        shapes: &mut Shapes<'_>,
        variables: &[Variable],
        lifted: &Lifted,
        graph: &FlowGraph,
    ) -> Seeds {
        let convention = lifted.convention;
        // For each register, the steps before which it may have changed.
        let mut changes = vec![Vec::new(); convention.names.len()];
        for block in &graph.blocks {
            changes.iter_mut().for_each(|steps| steps.push(block.steps.start as u32));
            for step in block.steps.start + 1..block.steps.end {
                for op in lifted.ops_of(step - 1) {
                    let is_call = matches!(op, Op::Call(_));
                    let clobbered = (0..if is_call { changes.len() as Register } else { 0 })
                        .filter(|&register| !convention.preserves(register));
                    for register in clobbered.chain(op.written()) {
                        changes[usize::from(register)].push(step as u32);
                    }
                }
            }
        }
        let (mut seeds, mut uses) = (Vec::new(), Vec::new());
        let mut pointers = vec![Vec::new(); changes.len()];
        for variable in variables {
            let Some(seed) = Seed::new(shapes, variable, convention) else { continue };
            let [first, end] = [variable.code.start, variable.code.end]
                .map(|address| lifted.first_from(FileAddress(address)) as u32);
            // An instant may lie before a label, and then says nothing of the other ways there.
            let is_instant = variable.code.is_empty()
                && lifted
                    .step_at(FileAddress(variable.code.start))
                    .is_some_and(|it| graph.is_only_run_into(it));
            let (changes, end) =
                (&changes[usize::from(seed.register)], end + u32::from(is_instant));
            let later = changes[changes.partition_point(|&step| step <= first)..].iter().copied();
            let steps = [first].into_iter().chain(later).take_while(|&step| step < end);
            uses.extend(steps.map(|step| (step, seeds.len() as u32)));
            seeds.push(seed);
            if let Content::Pointer(pointer) = seed.content {
                pointers[usize::from(seed.register)].push((first..end, pointer));
            }
        }
        // Inner scopes come first, so that the name that stays is the one in the user's function.
        uses.sort_unstable_by_key(|&(step, seed)| (step, std::cmp::Reverse(seed)));
        Seeds { seeds, uses, pointers }
    }

    pub(crate) fn pointers_in(
        &self,
        register: Register,
        step: usize,
    ) -> impl Iterator<Item = Pointer> {
        let held = self.pointers[usize::from(register)].iter();
        held.filter(move |(steps, _)| steps.contains(&(step as u32))).map(|&(_, pointer)| pointer)
    }

    /// A position from which [`Self::take`] gives the seeds of `step`.
    pub(crate) fn position(&self, step: usize) -> usize {
        self.uses.partition_point(|&(at, _)| (at as usize) < step)
    }

    pub(crate) fn take(&self, position: &mut usize, step: usize) -> Option<Seed> {
        let &(_, seed) = self.uses.get(*position).filter(|&&(at, _)| at as usize == step)?;
        *position += 1;
        Some(self.seeds[seed as usize])
    }
}

impl Seed {
    pub(crate) fn new(
        shapes: &mut Shapes<'_>,
        variable: &Variable,
        convention: &Convention,
    ) -> Option<Seed> {
        let (Location::Value(Base::Register(register), offset)
        | Location::Memory(Base::Register(register), offset)) = variable.location
        else {
            return None;
        };
        let register = Register::try_from(register).ok().filter(|&register| {
            usize::from(register) + 1 < convention.names.len()
                && register != convention.stack_pointer
        })?;
        let is_object = matches!(variable.location, Location::Memory(..));
        let content = if is_object {
            if register == convention.frame_pointer && offset < 0 {
                return None;
            }
            let start = variable.piece.as_ref().map_or(0, |piece| piece.start.cast_signed());
            let at = Offset::exact(start.wrapping_sub(offset));
            Content::Pointer(shapes.within(variable.ty, variable.name.as_ref(), at).ok()?)
        } else {
            match shapes.declared(variable) {
                Content::Pointer(pointer) => Content::Pointer(pointer.moved(offset.wrapping_neg())),
                number => number,
            }
        };
        // A variable that is a mere copy of something in memory says little of what is around it.
        let is_copy =
            is_object && matches!(content, Content::Pointer(it) if shapes[it.shape].size <= 8);
        (content != Content::UNKNOWN && !is_copy).then_some(Seed { register, content, is_object })
    }
}

impl Solver<'_, '_> {
    pub(crate) fn sow(&mut self, state: &mut State, seed: Seed) {
        let flowed = state.registers[usize::from(seed.register)];
        if seed.is_object && flowed.within(Space::Frame).is_some() {
            return;
        }
        if !matches!(seed.content, Content::Pointer(it) if self.is_raw_memory(it)) {
            self.gather(self.block, flowed, seed.content);
        }
        state.set(seed.register, self.shapes.refine(flowed, seed.content));
    }
}

impl Shapes<'_> {
    /// What a variable, or a piece of one, holds.
    pub(crate) fn declared(&mut self, variable: &Variable) -> Content {
        let whole = 0..self.types.size(variable.ty).unwrap_or(0);
        let bytes = variable.piece.clone().unwrap_or(whole);
        match bytes.end - bytes.start {
            size @ 1..=8 => match self.content_of(variable.ty, bytes.start, size) {
                Content::Pointer(pointer) => {
                    let name = variable.name.as_ref().map(|name| self.names.intern(name.clone()));
                    Content::Pointer(Pointer { name, evidence: Evidence::Declared, ..pointer })
                }
                number => number,
            },
            _ => Content::UNKNOWN,
        }
    }

    /// What has flowed, in the light of what is declared.
    pub(crate) fn refine(&mut self, flowed: Value, declared: Content) -> Value {
        match (flowed, declared) {
            (Value::Pointer(flowed), Content::Pointer(seed)) => {
                Value::Pointer(self.prefer(flowed, seed))
            }
            (Value::Address(address), Content::Pointer(seed)) => {
                let seen = address.seen().map_or(seed, |seen| self.prefer(seen, seed));
                let view = i32::try_from(seen.offset.start).ok().map(|start| (seen.shape, start));
                let is_telling =
                    address.space != Space::Frame || self[seen.shape].class == Class::Record;
                Value::Address(Address { view: view.filter(|_| is_telling), ..address })
            }
            (Value::Number(number), Content::Pointer(_)) if number.is_null() => flowed,
            // A parameter that is declared as a byte pointer is no container's erased one.
            (Value::Number(Number { origin: Origin::Entry(_), .. }), Content::Pointer(seed))
                if self[seed.shape].class == Class::Byte =>
            {
                Value::Pointer(Pointer { extent: Extent::Many, ..seed })
            }
            (_, Content::Pointer(seed)) => Value::Pointer(seed),
            (Value::Number(number), Content::Number(nature, ty)) => {
                let nature = if number.nature == Nature::Integer { number.nature } else { nature };
                Value::Number(Number { nature, ty: ty.or(number.ty), ..number })
            }
            (_, Content::Number(..)) => flowed,
        }
    }

    /// The outer object says more, so it stays if it holds the declared one. Otherwise the
    /// declaration is a cast, and wins.
    pub(crate) fn prefer(&mut self, flowed: Pointer, seed: Pointer) -> Pointer {
        let (ours, theirs) = (self[flowed.shape].class, self[seed.shape].class);
        if flowed.extent == Extent::Table && (theirs != Class::Record || flowed.shape == seed.shape)
        {
            return flowed;
        }
        if flowed.shape == seed.shape && flowed.offset == seed.offset || self.holds(flowed, seed) {
            return match flowed.shape == seed.shape {
                true if flowed.is_variable => flowed,
                true => Pointer { offset: flowed.offset, extent: widest(flowed, seed), ..seed },
                false => flowed,
            };
        }
        // The variable is elsewhere in the object, and says nothing of where the register points.
        let is_beside = seed.offset.start < 0 && ours == Class::Record;
        let yields =
            is_beside || theirs < ours && (theirs != Class::Scalar || ours == Class::Record);
        let is_inside = |shapes: &mut Self| {
            let width = shapes[seed.shape].size.clamp(1, 8) as u16;
            let start = flowed.moved(seed.offset.start.wrapping_neg());
            shapes.resolve(start, width).is_ok() || ours == Class::Scalar
        };
        if yields && is_inside(self) { flowed } else { seed }
    }
}

pub(crate) fn widest(a: Pointer, b: Pointer) -> Extent {
    if a.extent == Extent::One || b.extent == Extent::Many { b.extent } else { a.extent }
}

impl Address {
    /// The object that a pointer variable saw here.
    pub(crate) fn seen(self) -> Option<Pointer> {
        let (shape, start) = self.view?;
        Some(Pointer {
            shape,
            offset: Offset { start: start.into(), stride: self.offset.stride },
            extent: if self.space == Space::Frame { Extent::One } else { Extent::Unknown },
            evidence: Evidence::Derived,
            name: None,
            is_variable: false,
        })
    }
}
