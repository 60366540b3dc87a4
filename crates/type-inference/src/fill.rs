//! Backward fill: a value that is given a type further on has had it since it was made. This
//! recovers locations that start late, and what `malloc` returns.

use heatline_base::FxHashMap;

use crate::Evidence;
use crate::resolve::Content;
use crate::shapes::Shapes;
use crate::solver::Solver;
use crate::value::{Nature, Number, Origin, Pointer, Value};

#[derive(Default)]
pub(crate) struct Fills {
    /// Facts are gathered only once the forward pass has settled.
    pub(crate) is_gathering: bool,
    /// `None` where facts disagree.
    gathered: FxHashMap<Origin, Option<Content>>,
    /// The unknowns that meet in each joined one, with how far each is from it.
    joins: FxHashMap<Origin, Vec<(Origin, i64)>>,
    adopted: FxHashMap<Origin, Option<Content>>,
}

impl Fills {
    pub(crate) fn note_join(&mut self, shapes: &mut Shapes<'_>, joined: Value, inputs: [Value; 2]) {
        for input in inputs {
            let (true, Value::Number(input)) = (self.is_gathering, input) else { continue };
            if input.origin == Origin::Anonymous || input.nature == Nature::Polymorphic {
                continue;
            }
            match joined {
                Value::Pointer(pointer) => _ = self.add(shapes, input.origin, back_filled(pointer)),
                Value::Number(joined)
                    if joined.origin != input.origin && matches!(input.factor, 0 | 1) =>
                {
                    if joined.ty.is_some() {
                        self.add(shapes, input.origin, Content::Number(Nature::Unknown, joined.ty));
                    }
                    if joined.factor == 1 || input.factor == 0 {
                        let distance = joined.constant.wrapping_sub(input.constant);
                        self.joins.entry(joined.origin).or_default().push((input.origin, distance));
                    }
                }
                _ => {}
            }
        }
    }

    /// What is said further on of the value that was made at `origin`.
    pub(crate) fn later(&self, origin: Origin) -> Option<Content> {
        *self.adopted.get(&origin)?
    }

    /// Returns whether that changed anything.
    fn add(&mut self, shapes: &mut Shapes<'_>, origin: Origin, new: Content) -> bool {
        let merged = match (self.gathered.get(&origin), new) {
            (None, _) | (Some(Some(Content::Number(..))), Content::Pointer(_)) => Some(new),
            (Some(&Some(Content::Pointer(old))), Content::Pointer(new)) => {
                let (first, second) = (shapes.prefer(old, new), shapes.prefer(new, old));
                let place = |it: Pointer| (it.shape, it.offset);
                let agreed = if place(first) == place(old) { old } else { first };
                (place(first) == place(second)).then_some(Content::Pointer(agreed))
            }
            (Some(_), _) => return false,
        };
        self.gathered.insert(origin, merged) != Some(merged)
    }

    /// Passes what was gathered up through the joins, and returns whether there is any.
    pub(crate) fn adopt(&mut self, shapes: &mut Shapes<'_>) -> bool {
        let mut pending: Vec<_> = self.gathered.keys().copied().collect();
        let mut fuel = 8 * (pending.len() + self.joins.len());
        while let Some(joined) = pending.pop().filter(|_| fuel > 0) {
            fuel -= 1;
            let Some(&Some(content)) = self.gathered.get(&joined) else { continue };
            for (origin, distance) in self.joins.get(&joined).cloned().unwrap_or_default() {
                if self.add(shapes, origin, moved(content, distance)) {
                    pending.push(origin);
                }
            }
        }
        self.adopted = std::mem::take(&mut self.gathered);
        !self.adopted.is_empty()
    }
}

fn back_filled(pointer: Pointer) -> Content {
    Content::Pointer(Pointer { evidence: Evidence::BackFilled, ..pointer })
}

fn moved(content: Content, by: i64) -> Content {
    match content {
        Content::Pointer(pointer) => Content::Pointer(pointer.moved(by)),
        number => number,
    }
}

impl Solver<'_, '_> {
    /// Notes that `value` is used as `content` in this block.
    pub(crate) fn gather(&mut self, block: usize, value: Value, content: Content) {
        let (true, Value::Number(number)) = (self.fills.is_gathering, value) else { return };
        let first_op = self.lifted.steps[self.graph.blocks[block].steps.start].ops.start;
        let is_made_here = match number.origin {
            Origin::Anonymous => return,
            Origin::Entry(_) => self.graph.blocks[block].is_root,
            Origin::Op(op, _) => (first_op..=self.op).contains(&(op as usize)),
            Origin::Register(at, _) | Origin::Slot(at, _) => at as usize == block,
        };
        let content = match (content, number.nature) {
            (Content::Number(_, None), _) => return,
            (Content::Pointer(_), Nature::Integer) if !number.is_null() => return,
            (Content::Pointer(_), Nature::Polymorphic) if !is_made_here => return,
            (Content::Pointer(pointer), _) => {
                back_filled(pointer.moved(number.constant.wrapping_neg()))
            }
            (Content::Number(_, ty), _) => Content::Number(Nature::Unknown, ty),
        };
        if matches!(number.factor, 0 | 1) {
            self.fills.add(self.shapes, number.origin, content);
        }
    }

    /// `value`, with the type that it is given further on if it has just been made at `origin`.
    pub(crate) fn filled(&mut self, value: Value, origin: Origin) -> Value {
        let Value::Number(number @ Number { factor: 1, .. }) = value else { return value };
        match self.fills.adopted.get(&origin).filter(|_| number.origin == origin) {
            Some(Some(Content::Pointer(pointer))) => Value::Pointer(pointer.moved(number.constant)),
            Some(Some(Content::Number(_, ty))) => {
                Value::Number(Number { ty: number.ty.or(*ty), ..number })
            }
            _ => value,
        }
    }
}
