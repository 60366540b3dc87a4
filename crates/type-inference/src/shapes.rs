//! Types as inference sees them: one handle for all copies of each, and answers that are kept.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use heatline_base::{FxHashMap, Id, Interner};
use heatline_type_graph::{Global, Kind, Language, MAX_DEPTH, Span, TypeGraph, TypeId};

use crate::resolve::Resolved;
use crate::value::{Extent, Offset, Pointer};
use crate::{Evidence, Unknown};

pub(crate) struct Shape {
    pub(crate) id: TypeId,
    pub(crate) identity: u64,
    pub(crate) size: u64,
    pub(crate) class: Class,
    pub(crate) language: Language,
    pub(crate) is_open_ended: bool,
    name: OnceCell<Arc<str>>,
    has_array: OnceCell<bool>,
}

/// In rising order of how much a pointer to it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// `void`, or a type without data.
    Empty,
    /// Declared and never defined.
    Opaque,
    Byte,
    Scalar,
    Function,
    Record,
}

pub(crate) type Question = (Id<Shape>, Offset, Extent, u16);

pub(crate) struct Shapes<'a> {
    pub(crate) types: &'a dyn TypeGraph,
    pub(crate) names: Interner<Arc<str>>,
    pub(crate) resolved: FxHashMap<Question, Result<Rc<Resolved>, Unknown>>,
    shapes: Vec<Shape>,
    /// With whether the type is an array of that shape.
    by_id: FxHashMap<TypeId, (Id<Shape>, bool)>,
    by_identity: FxHashMap<u64, Id<Shape>>,
    holds: FxHashMap<(Id<Shape>, Offset, Id<Shape>), bool>,
}

impl std::ops::Index<Id<Shape>> for Shapes<'_> {
    type Output = Shape;

    fn index(&self, shape: Id<Shape>) -> &Shape {
        &self.shapes[shape.index()]
    }
}

impl<'a> Shapes<'a> {
    pub(crate) fn new(types: &'a dyn TypeGraph) -> Self {
        let (names, resolved, shapes, by_id, by_identity, holds) = Default::default();
        Shapes { types, names, resolved, shapes, by_id, by_identity, holds }
    }

    /// An array has the shape of its elements, and a wrapper that of what it holds.
    pub(crate) fn of(&mut self, id: TypeId) -> (Id<Shape>, bool) {
        if let Some(&known) = self.by_id.get(&id) {
            return known;
        }
        let (types, mut inner, mut is_array) = (self.types, id, false);
        for _ in 0..MAX_DEPTH {
            match (types.kind(inner), types.unwrapped(inner)) {
                (&Kind::Array { element, .. }, _) => (inner, is_array) = (element, true),
                (_, Some(held)) => inner = held,
                _ => break,
            }
        }
        let identity = types.identity(inner);
        let shape = *self.by_identity.entry(identity).or_insert_with(|| {
            self.shapes.push(Shape::new(types, inner, identity));
            Id::new(self.shapes.len() - 1)
        });
        self.by_id.insert(id, (shape, is_array));
        (shape, is_array)
    }

    pub(crate) fn name(&self, shape: Id<Shape>) -> Arc<str> {
        let shape = &self[shape];
        shape.name.get_or_init(|| self.types.plain_name(shape.id).into()).clone()
    }

    pub(crate) fn pointer_to(&mut self, target: TypeId, extent: Extent) -> Pointer {
        let (shape, is_array) = self.of(target);
        Pointer {
            shape,
            offset: Offset::default(),
            extent: if is_array && extent != Extent::Table { Extent::Many } else { extent },
            evidence: Evidence::Derived,
            name: None,
            is_variable: false,
        }
    }

    /// A pointer to `offset` in a variable.
    pub(crate) fn within(
        &mut self,
        ty: TypeId,
        name: Option<&Arc<str>>,
        offset: Offset,
    ) -> Result<Pointer, Unknown> {
        let object = self.pointer_to(ty, Extent::One);
        // `next[i - 1]` starts its steps in the last element of the array before it.
        let (whole, element) = (self.types.size(ty).unwrap_or(0), self[object.shape].size);
        let last = whole.saturating_sub(element).cast_signed();
        if offset.stride != 0 && last > 0 && offset.start >= last {
            return Err(Unknown::Stride);
        }
        let name = name.map(|name| self.names.intern(name.clone()));
        Ok(Pointer { offset, evidence: Evidence::Declared, name, is_variable: true, ..object })
    }

    pub(crate) fn within_global(
        &mut self,
        global: &Global,
        at: Offset,
    ) -> Result<Pointer, Unknown> {
        self.within(global.ty, Some(&global.name), at.moved(global.start.wrapping_neg()))
    }

    /// The offset within one object, where the pointer is known to range over an array of them.
    pub(crate) fn wrapped(&self, pointer: Pointer) -> Offset {
        let Pointer { offset, extent, .. } = pointer;
        let shape = &self[pointer.shape];
        let size = shape.size.cast_signed();
        if size <= 0 || shape.is_open_ended && offset.start >= 0 && extent != Extent::Many {
            return offset;
        }
        match (i64::from(offset.stride) % size, extent) {
            (_, Extent::One) => offset,
            (0, Extent::Unknown) if offset.stride == 0 => offset,
            (0, _) => Offset::exact(offset.start.rem_euclid(size)),
            (_, Extent::Many) => Offset { start: offset.start.rem_euclid(size), ..offset },
            _ => offset,
        }
    }

    /// Whether some count of bytes has taken a pointer to another object, as from one chunk of an
    /// allocator to the next.
    pub(crate) fn has_left(&self, pointer: Pointer) -> bool {
        let shape = &self[pointer.shape];
        (shape.class, pointer.extent) == (Class::Record, Extent::Unknown)
            && self.wrapped(pointer).stride != 0
            && !shape.has_array.get_or_init(|| self.types.has_array(shape.id))
    }

    /// Whether the object that `inner` points into is part of the one that `outer` points into,
    /// given that they are the same address.
    pub(crate) fn holds(&mut self, outer: Pointer, inner: Pointer) -> bool {
        let at = self.wrapped(outer.moved(self.wrapped(inner).start.wrapping_neg()));
        let key = (outer.shape, at, inner.shape);
        if let Some(&known) = self.holds.get(&key) {
            return known;
        }
        let (types, id) = (self.types, self[outer.shape].id);
        let holds = u64::try_from(at.start).is_ok_and(|offset| {
            let (span, size) =
                (Span { offset, stride: at.stride.into(), size: 1 }, self[inner.shape].size);
            types.holds(id, span, &mut |id| {
                types.size(id) == Some(size) && self.of(id).0 == inner.shape
            })
        });
        self.holds.insert(key, holds);
        holds
    }
}

impl Shape {
    fn new(types: &dyn TypeGraph, id: TypeId, identity: u64) -> Shape {
        let ty = types.peel(id).1;
        let size = types.size(id).unwrap_or(0);
        let class = match &ty.kind {
            Kind::Function(_) => Class::Function,
            Kind::Declaration(_) | Kind::Unknown => Class::Opaque,
            // C++ gives a class without data one byte.
            Kind::Record(_) if size == 1 => {
                let span = Span { offset: 0, stride: 0, size };
                if types.touched(id, span).is_ok() { Class::Record } else { Class::Empty }
            }
            Kind::Record(record) if !record.members.is_empty() => {
                if size > 0 || types.is_open_ended(id) { Class::Record } else { Class::Empty }
            }
            Kind::Scalar { size: 1, .. } => Class::Byte,
            Kind::Scalar { size: 2.., .. } | Kind::Pointer { .. } => Class::Scalar,
            _ => Class::Empty,
        };
        let (language, is_open_ended) = (ty.language, types.is_open_ended(id));
        let (name, has_array) = Default::default();
        Shape { id, identity, size, class, language, is_open_ended, name, has_array }
    }
}
