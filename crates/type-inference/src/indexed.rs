//! Pointer variables that no register holds, because they are the sum of two.

use heatline_base::FxHashMap;
use heatline_disasm::lift::{Lifted, Op, Register, Sum};
use heatline_type_graph::{Location, Variable};

use crate::resolve::Content;
use crate::shapes::{Class, Shapes};
use crate::value::Pointer;

/// The two registers of a sum, and the scale of the second.
type Terms = (Register, Register, i64);

/// By step, what the sum of some terms points to there.
#[derive(Default)]
pub(crate) struct Indexed(FxHashMap<(usize, Terms), Pointer>);

fn ordered(base: Register, index: Register, scale: i64) -> Terms {
    if scale == 1 { (base.min(index), base.max(index), 1) } else { (base, index, scale) }
}

fn terms(sum: Sum) -> Option<Terms> {
    sum.space.is_none().then_some(ordered(sum.base?, sum.index?, sum.scale))
}

impl Indexed {
    pub(crate) fn new(shapes: &mut Shapes<'_>, variables: &[Variable], lifted: &Lifted) -> Indexed {
        let mut by_terms = FxHashMap::<Terms, Vec<_>>::default();
        for variable in variables {
            if let Location::Indexed { base, index, scale, offset } = variable.location
                && let (Ok(base), Ok(index)) = (base.try_into(), index.try_into())
                && let Content::Pointer(pointer) = shapes.declared(variable)
                && shapes[pointer.shape].class > Class::Byte
            {
                let seed = (&variable.code, pointer.moved(offset.wrapping_neg()));
                by_terms.entry(ordered(base, index, scale)).or_default().push(seed);
            }
        }
        let mut indexed = Indexed::default();
        for (index, step) in lifted.steps.iter().enumerate().filter(|_| !by_terms.is_empty()) {
            let ops = lifted.ops_of(index);
            let assigned = ops.iter().filter_map(|op| match op {
                Op::Assign { value, .. } => Some(*value),
                _ => None,
            });
            for terms in assigned.chain(step.memory.map(|it| it.address)).filter_map(terms) {
                // A location may start only after the instruction that computes the sum.
                let keeps = |op: &Op| op.written().is_none_or(|it| it != terms.0 && it != terms.1);
                let (here, next) = (step.instruction.address.0, step.instruction.end().0);
                let runs_on =
                    step.instruction.flow == heatline_disasm::Flow::Next && ops.iter().all(keeps);
                let seed = by_terms.get(&terms).into_iter().flatten().find(|(code, _)| {
                    code.contains(&here) || runs_on && code.start == next && !code.is_empty()
                });
                indexed.0.extend(seed.map(|&(_, pointer)| ((index, terms), pointer)));
            }
        }
        indexed
    }

    /// What a variable says that a sum in this step points to.
    pub(crate) fn declared(&self, step: usize, sum: Sum) -> Option<Pointer> {
        Some(self.0.get(&(step, terms(sum)?))?.moved(sum.constant))
    }
}
