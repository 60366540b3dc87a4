//! From an offset and a width to the fields that an access touches.

use crate::graph::MOST_MEMBERS;
use crate::{Kind, Language, MAX_DEPTH, Member, Record, RecordKind, Role, TypeGraph, TypeId};

/// The bytes from `offset + k * stride` on, for some whole `k`. `offset` is where the steps
/// start, which tells one array from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub offset: u64,
    pub stride: u64,
    pub size: u64,
}

/// A scalar or a pointer that an access overlaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// `limits.ceiling`, or `slots[].key` through an array. Empty if the type is no record.
    pub path: String,
    pub ty: TypeId,
    pub offset: u64,
    pub size: u64,
    /// The records around it, from the outermost.
    pub holders: Vec<TypeId>,
    /// Leaves that share this number are alternatives: they lie in one union or enum.
    pub choice: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The stride is not that of any array at the offset.
    Stride,
    /// No member is there.
    Padding,
    /// The type is not described, or its description has no end.
    Undescribed,
}

impl dyn TypeGraph + '_ {
    /// Where members overlap, those that fit the access exactly are preferred.
    pub fn touched(&self, id: TypeId, span: Span) -> Result<Vec<Leaf>, Miss> {
        let mut walk = Walk::new(self);
        walk.visit(id, 0, span, true)?;
        if walk.leaves.is_empty() { Err(Miss::Padding) } else { Ok(walk.leaves) }
    }

    /// Whether an object for which `is_wanted` holds starts at the span.
    pub fn holds(&self, id: TypeId, span: Span, is_wanted: &mut dyn FnMut(TypeId) -> bool) -> bool {
        let mut pending = vec![(id, span.offset, span.stride)];
        for _ in 0..MOST_MEMBERS {
            let Some((id, offset, stride)) = pending.pop() else { break };
            if offset == 0 && stride == 0 && is_wanted(id) {
                return true;
            }
            match self.kind(id) {
                Kind::Record(record) => pending.extend(
                    (record.members.iter())
                        .filter(|member| self.reaches(record, member, offset, offset + 1))
                        .map(|member| (member.ty, offset - member.offset(), stride)),
                ),
                &Kind::Array { element, .. } => {
                    let size = self.size(element).unwrap_or(0).max(1);
                    pending.push((
                        element,
                        offset % size,
                        if stride % size == 0 { 0 } else { stride },
                    ));
                }
                _ => {}
            }
        }
        false
    }

    /// Whether a type ends in an array that may run past its size.
    pub fn is_open_ended(&self, mut id: TypeId) -> bool {
        for _ in 0..MAX_DEPTH {
            let ty = self.peel(id).1;
            match &ty.kind {
                Kind::Array { count, .. } => {
                    return count.is_none_or(|count| count <= 1 && ty.language != Language::Rust);
                }
                Kind::Record(Record { members, kind, .. }) if !kind.overlaps() => {
                    let Some(last) = members.last() else { break };
                    id = last.ty;
                }
                _ => break,
            }
        }
        false
    }

    /// What a wrapper of Rust's own library holds, such as `NonNull`, `Cell` or `MaybeUninit`.
    pub fn unwrapped(&self, id: TypeId) -> Option<TypeId> {
        let ty = self.peel(id).1;
        let Kind::Record(record) = &ty.kind else { return None };
        let is_library = ty.language == Language::Rust && ty.name.as_ref()?.starts_with("core::");
        let mut filled = record.members.iter().filter(|it| self.size(it.ty) != Some(0));
        let only = filled.next().filter(|_| is_library && record.kind != RecordKind::Variants)?;
        filled.next().is_none().then_some(only.ty)
    }

    /// Whether a member overlaps the bytes from `start` to `end`.
    fn reaches(&self, record: &Record, member: &Member, start: u64, end: u64) -> bool {
        if member.offset() >= end {
            return false;
        }
        let last = match member.bit_size {
            Some(bits) => member.bit_offset.saturating_add(bits.into()).div_ceil(8),
            None => member.offset().saturating_add(self.size(member.ty).unwrap_or(0)),
        };
        let is_last = record.members.last().is_some_and(|last| std::ptr::eq(last, member));
        start < last && last > member.offset() || is_last && self.is_open_ended(member.ty)
    }
}

struct Walk<'a> {
    types: &'a dyn TypeGraph,
    path: String,
    holders: Vec<TypeId>,
    leaves: Vec<Leaf>,
    fuel: usize,
}

impl<'a> Walk<'a> {
    fn new(types: &'a dyn TypeGraph) -> Self {
        Walk {
            types,
            path: String::new(),
            holders: Vec::new(),
            leaves: Vec::new(),
            fuel: MOST_MEMBERS,
        }
    }

    /// `id` lies at `base`, and the span counts from there.
    fn visit(&mut self, id: TypeId, base: u64, span: Span, named: bool) -> Result<(), Miss> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Miss::Undescribed)?;
        if self.holders.len() > MAX_DEPTH {
            return Err(Miss::Undescribed);
        }
        match self.types.kind(id) {
            Kind::Record(record) => {
                // What is inside the library's wrappers is of no interest, unless it is a record.
                let is_wrapper = !self.holders.is_empty() && self.wraps_scalar(id);
                self.holders.push(id);
                let result = self.members(record, base, span, named && !is_wrapper);
                self.holders.pop();
                result
            }
            &Kind::Array { element, count } => self.elements(element, count, base, span, named),
            Kind::Scalar { .. } | Kind::Pointer { .. } if span.stride != 0 => Err(Miss::Stride),
            &(Kind::Scalar { size, .. } | Kind::Pointer { size, .. }) => {
                let (path, holders) = (self.path.clone(), self.holders.clone());
                self.leaves.push(Leaf { path, ty: id, offset: base, size, holders, choice: None });
                Ok(())
            }
            _ => Err(Miss::Undescribed),
        }
    }

    fn wraps_scalar(&self, id: TypeId) -> bool {
        let inner = std::iter::successors(Some(id), |&id| self.types.unwrapped(id));
        inner.take(MAX_DEPTH).last().is_some_and(|last| self.types.record(last).is_none())
    }

    fn members(&mut self, record: &Record, base: u64, span: Span, named: bool) -> Result<(), Miss> {
        let end = span.offset.saturating_add(span.size);
        let (first, mut failure) = (self.leaves.len(), None);
        let mut alternatives = Vec::new();
        for member in &record.members {
            if !self.types.reaches(record, member, span.offset, end) {
                continue;
            }
            let (length, found) = (self.path.len(), self.leaves.len());
            if let Some(name) = member.name.as_ref().filter(|_| named) {
                self.path.push_str(if length == 0 { "" } else { "." });
                self.path.push_str(name);
            }
            let start = member.offset();
            let offset = span.offset.saturating_sub(start);
            let inner = Span { offset, size: end - start - offset, ..span };
            let result = self.visit(member.ty, base.saturating_add(start), inner, named);
            self.path.truncate(length);
            match result {
                Err(miss) if record.kind.overlaps() => {
                    failure = Some(miss);
                    self.leaves.truncate(found);
                }
                result => result?,
            }
            if self.leaves.len() > found {
                alternatives.push((member.role, found..self.leaves.len()));
            }
        }
        if let (Some(miss), true) = (failure, alternatives.is_empty()) {
            return Err(miss);
        }
        if record.kind.overlaps() && alternatives.len() > 1 {
            self.choose(first, alternatives, base.saturating_add(span.offset), span.size);
        }
        Ok(())
    }

    /// Narrows the leaves from `first` on, which came from overlapping members.
    fn choose(
        &mut self,
        first: usize,
        mut alternatives: Vec<(Role, std::ops::Range<usize>)>,
        offset: u64,
        size: u64,
    ) {
        let found = self.leaves.split_off(first);
        let leaves =
            |range: &std::ops::Range<usize>| &found[range.start - first..range.end - first];
        let fits = |range: &_| matches!(leaves(range), [only] if (only.offset, only.size) == (offset, size));
        // A tag that lies within a variant's field is a niche of that field.
        let tag = alternatives.iter().position(|(role, _)| *role == Role::Tag);
        let tag = tag.map(|tag| leaves(&alternatives.remove(tag).1)[0].clone());
        self.leaves.extend(
            tag.filter(|tag| found.iter().filter(|leaf| leaf.offset == tag.offset).count() == 1),
        );
        if alternatives.iter().any(|(_, range)| fits(range)) {
            alternatives.retain(|(_, range)| fits(range));
        }
        let choice = (alternatives.len() > 1).then_some(self.fuel);
        let kept = alternatives.iter().flat_map(|(_, range)| leaves(range));
        self.leaves
            .extend(kept.map(|leaf| Leaf { choice: choice.or(leaf.choice), ..leaf.clone() }));
    }

    fn elements(
        &mut self,
        element: TypeId,
        count: Option<u64>,
        base: u64,
        span: Span,
        named: bool,
    ) -> Result<(), Miss> {
        let size = self.types.size(element).filter(|&size| size > 0).ok_or(Miss::Undescribed)?;
        // `next[i - 1]` starts its steps in the last element of the array before it.
        if span.stride != 0
            && count.is_some_and(|count| count > 1 && span.offset / size == count - 1)
        {
            return Err(Miss::Stride);
        }
        let is_record = !self.wraps_scalar(element);
        let fits = span.stride.is_multiple_of(size) || !is_record && span.size == size;
        let offset = span.offset % size;
        // Steps that suit the array only by chance are those of a neighbour with a negative index.
        let outruns = count.is_some_and(|count| count > 1 && span.stride / size >= count);
        let splits = !is_record && (offset != 0 || !span.size.is_multiple_of(size));
        if span.stride != 0 && (outruns || splits) {
            return Err(Miss::Stride);
        }
        let inner = Span { offset, stride: if fits { 0 } else { span.stride }, size: span.size };
        let length = self.path.len();
        if named && is_record {
            self.path.push_str("[]");
        }
        let result = self.visit(
            element,
            base.saturating_add(span.offset - offset),
            inner,
            named && is_record,
        );
        self.path.truncate(length);
        result
    }
}
