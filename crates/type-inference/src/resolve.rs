//! From a typed pointer and a width to fields, and to what a load from there yields.

use std::rc::Rc;
use std::sync::Arc;

use heatline_base::Id;
use heatline_type_graph::{Kind, Language, Leaf, Miss, Span, TypeId};

use crate::erased::{self, Pointee};
use crate::shapes::{Class, Shape, Shapes};
use crate::value::{Extent, Nature, Offset, Pointer};
use crate::{DataType, Touched, Unknown, Via};

pub(crate) struct Resolved {
    offset: u64,
    fields: Arc<[Touched]>,
    pub(crate) content: Content,
    /// The type of the one scalar that starts there.
    pub(crate) scalar: Option<TypeId>,
}

impl Resolved {
    /// Whether it lists alternatives.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.fields.iter().any(|field| field.paths.len() > 1)
    }
}

/// What a place is declared to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Pointer(Pointer),
    Number(Nature, Option<Id<Shape>>),
}

impl Content {
    pub(crate) const UNKNOWN: Content = Content::Number(Nature::Unknown, None);
}

impl Shapes<'_> {
    pub(crate) fn data_type(&mut self, pointer: Pointer, size: u16) -> Result<DataType, Unknown> {
        if pointer.extent == Extent::Table && pointer.offset.start >= 0 {
            return Ok(DataType::plain("hashbrown::control::tag::Tag".into(), 1, pointer.evidence));
        }
        let resolved = self.resolve(pointer, size.max(1))?;
        let shape = &self[pointer.shape];
        let via = if pointer.is_variable { Via::Variable } else { Via::Pointer };
        Ok(DataType {
            name: self.name(pointer.shape),
            id: Some(shape.id),
            identity: shape.identity,
            size: shape.size,
            offset: resolved.offset,
            fields: if size == 0 { Arc::default() } else { resolved.fields.clone() },
            via: pointer.name.map(|name| via(self.names[name].clone())),
            evidence: pointer.evidence,
        })
    }

    pub(crate) fn content(&mut self, pointer: Pointer, size: u16) -> Content {
        self.resolve(pointer, size).map_or(Content::UNKNOWN, |resolved| resolved.content)
    }

    /// What the bytes of a value of this type hold, from `offset` on.
    pub(crate) fn content_of(&mut self, ty: TypeId, offset: u64, size: u64) -> Content {
        let object = self.pointer_to(ty, Extent::One).moved(offset.cast_signed());
        self.content(object, size.min(8) as u16)
    }

    pub(crate) fn resolve(&mut self, pointer: Pointer, size: u16) -> Result<Rc<Resolved>, Unknown> {
        let question = (pointer.shape, pointer.offset, pointer.extent, size);
        if let Some(known) = self.resolved.get(&question) {
            return known.clone();
        }
        let resolved =
            self.place(pointer, size.into()).and_then(|at| self.touch(pointer, at, size.into()));
        self.resolved.entry(question).insert_entry(resolved.map(Rc::new)).get().clone()
    }

    /// The offset within one object.
    fn place(&self, pointer: Pointer, size: u64) -> Result<Offset, Unknown> {
        let shape = &self[pointer.shape];
        let Offset { start, stride } = pointer.offset;
        let whole = shape.size.cast_signed();
        match shape.class {
            _ if pointer.extent == Extent::Table && start >= 0 => Err(Unknown::ErasedPointer),
            Class::Empty | Class::Function => Err(Unknown::UntypedPointer),
            Class::Opaque => Err(Unknown::Undescribed),
            // Rust's containers keep their elements behind byte pointers.
            Class::Byte
                if shape.language == Language::Rust
                    && pointer.extent == Extent::Unknown
                    && matches!(size, 2 | 4 | 8)
                    && stride > 1 =>
            {
                Err(Unknown::ErasedPointer)
            }
            Class::Byte | Class::Scalar => {
                let is_within = stride == 0 && (0..whole).contains(&start);
                let covers_elements = size.is_multiple_of(shape.size) && start % whole == 0;
                let is_aligned = i64::from(stride) % whole == 0;
                match pointer.extent {
                    _ if is_within => Ok(pointer.offset),
                    Extent::One => Err(Unknown::OutOfBounds),
                    _ if covers_elements => Ok(Offset::exact(0)),
                    Extent::Many if is_aligned => Ok(Offset::exact(start.rem_euclid(whole))),
                    _ if is_aligned && size < shape.size && stride != 0 => {
                        Ok(Offset::exact(start.rem_euclid(whole)))
                    }
                    _ => Err(Unknown::Stride),
                }
            }
            Class::Record => {
                let at = self.wrapped(pointer);
                let is_within = at.start >= 0 && (at.start < whole || shape.is_open_ended);
                // An access as wide as the record is of a whole one, however its address came about.
                let is_whole =
                    size == shape.size && start % whole == 0 && pointer.extent == Extent::Many;
                match (is_whole, is_within) {
                    (true, _) => Ok(Offset::exact(0)),
                    (_, true) => Ok(at),
                    _ => Err(Unknown::OutOfBounds),
                }
            }
        }
    }

    fn touch(&mut self, pointer: Pointer, at: Offset, size: u64) -> Result<Resolved, Unknown> {
        let offset = at.start.cast_unsigned();
        let span = Span { offset, stride: at.stride.into(), size };
        let leaves = match self.types.touched(self[pointer.shape].id, span) {
            Ok(leaves) => leaves,
            // A copy of a whole object touches its padding too.
            Err(Miss::Padding) if at.stride == 0 => {
                return Ok(Resolved {
                    offset,
                    fields: Arc::default(),
                    scalar: None,
                    content: Content::UNKNOWN,
                });
            }
            Err(Miss::Padding | Miss::Stride) => return Err(Unknown::Stride),
            Err(Miss::Undescribed) => return Err(Unknown::Undescribed),
        };
        let together = |a: &Leaf, b: &Leaf| a.choice.is_some() && a.choice == b.choice;
        let fields =
            leaves.chunk_by(together).filter(|group| !group[0].path.is_empty()).map(|group| {
                // A future has a parameter and its copy under one name.
                let mut paths: Vec<_> = group.iter().map(|leaf| leaf.path.clone()).collect();
                paths.dedup();
                Touched { paths, offset: group[0].offset, size: group[0].size }
            });
        let fields = fields.collect();
        let scalar =
            Some(&leaves[0]).filter(|it| leaves.len() == 1 && it.offset == offset).map(|it| it.ty);
        Ok(Resolved { offset, fields, scalar, content: self.loaded(&leaves, offset, size) })
    }

    /// Of alternatives, a pointer is passed on only if all that are pointers agree.
    fn loaded(&mut self, leaves: &[Leaf], offset: u64, size: u64) -> Content {
        if leaves.iter().any(|leaf| (leaf.offset, leaf.size) != (offset, size)) {
            return Content::Number(if size < 8 { Nature::Integer } else { Nature::Unknown }, None);
        }
        let contents: Vec<_> = leaves.iter().map(|leaf| self.leaf_content(leaf)).collect();
        let is_integer = |it: &&Content| matches!(it, Content::Number(Nature::Integer, _));
        let mut others = contents.iter().filter(|it| !is_integer(it));
        match others.next() {
            None if contents.iter().all(|it| *it == contents[0]) => contents[0],
            None => Content::Number(Nature::Integer, None),
            Some(first) if others.all(|other| other == first) => *first,
            Some(_) => Content::Number(Nature::Polymorphic, None),
        }
    }

    fn leaf_content(&mut self, leaf: &Leaf) -> Content {
        let own = Some(self.of(leaf.ty).0);
        let &Kind::Pointer { target, .. } = self.types.kind(leaf.ty) else {
            return Content::Number(Nature::Integer, own);
        };
        let Some(Pointee { target, extent }) = erased::pointee(self.types, leaf, target) else {
            return Content::Number(Nature::Unknown, own);
        };
        let pointer = self.pointer_to(target, extent);
        match self[pointer.shape].class {
            Class::Empty if extent != Extent::Table => Content::Number(Nature::Polymorphic, own),
            _ => Content::Pointer(pointer),
        }
    }
}
