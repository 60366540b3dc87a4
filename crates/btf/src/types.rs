//! Borrowed views of type records.

use std::fmt;

use crate::{Btf, Kind};

/// A little-endian 32-bit word at any alignment. Records are made of nothing else.
pub(crate) type Word = [u8; 4];

/// Each record starts with a name, an info word, and a size or a type id.
pub(crate) const HEAD_WORDS: usize = 3;

#[inline]
pub(crate) fn kind_number(info: u32) -> u32 {
    (info >> 24) & 0x7f
}

#[inline]
pub(crate) fn member_count(info: u32) -> usize {
    (info & 0xff_ffff) as usize
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u32);

impl TypeId {
    pub const VOID: TypeId = TypeId(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for TypeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One type. An accessor that does not apply to its kind gives nothing, zero or `void`.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    btf: &'a Btf,
    id: TypeId,
    kind: Kind,
    words: &'a [Word],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int {
    /// A set of [`Int::SIGNED`], [`Int::CHAR`] and [`Int::BOOL`].
    pub encoding: u8,
    pub bit_offset: u8,
    pub bits: u8,
}

impl Int {
    pub const SIGNED: u8 = 1;
    pub const CHAR: u8 = 2;
    pub const BOOL: u8 = 4;
}

#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub element: TypeId,
    pub index: TypeId,
    pub length: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    pub ty: TypeId,
    pub bit_offset: u32,
    /// The width of a bit field, else 0.
    pub bits: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Enumerator<'a> {
    pub name: &'a str,
    /// Sign-extended if the enum [`Type::is_signed`].
    pub value: u64,
}

/// A last parameter of type `void` stands for `...`.
#[derive(Clone, Copy, Debug)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub ty: TypeId,
}

/// Where a variable lies in its section.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub variable: TypeId,
    pub offset: u32,
    pub size: u32,
}

impl<'a> Type<'a> {
    #[inline]
    pub(crate) fn new(btf: &'a Btf, id: TypeId, words: &'a [Word]) -> Self {
        let kind = Kind::from_number(kind_number(u32::from_le_bytes(words[1])));
        Type { btf, id, kind, words }
    }

    #[inline]
    pub(crate) fn void(btf: &'a Btf) -> Self {
        Type::new(btf, TypeId::VOID, &[[0; 4]; HEAD_WORDS])
    }

    #[inline]
    pub(crate) fn word(self, index: usize) -> u32 {
        u32::from_le_bytes(self.words[index])
    }

    pub(crate) fn words(self) -> &'a [Word] {
        self.words
    }

    /// The members' words, if `applies`.
    #[inline]
    pub(crate) fn rows<const N: usize>(
        self,
        applies: bool,
    ) -> impl ExactSizeIterator<Item = [u32; N]> + Clone + use<'a, N> {
        let tail = if applies { &self.words[HEAD_WORDS..] } else { &[] };
        tail.as_chunks::<N>().0.iter().map(|row| row.map(u32::from_le_bytes))
    }

    #[inline]
    pub fn btf(self) -> &'a Btf {
        self.btf
    }

    #[inline]
    pub fn id(self) -> TypeId {
        self.id
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// Empty if the type has none.
    #[inline]
    pub fn name(self) -> &'a str {
        if self.is_anonymous() { "" } else { self.btf.string(self.word(0)) }
    }

    #[inline]
    pub(crate) fn name_offset(self) -> u32 {
        self.word(0)
    }

    #[inline]
    pub fn is_anonymous(self) -> bool {
        self.word(0) == 0
    }

    /// The one bit whose meaning depends on the kind: a union for a forward declaration, an
    /// attribute for a tag.
    #[inline]
    pub fn flag(self) -> bool {
        self.word(1) >> 31 != 0
    }

    /// The size that the record itself states. See [`Self::size`] for that of any type.
    #[inline]
    pub fn raw_size(self) -> u32 {
        if self.kind.has_target() { 0 } else { self.word(2) }
    }

    /// What a pointer, typedef, qualifier or tag refers to; a variable's type; a function's
    /// prototype; a prototype's result.
    #[inline]
    pub fn target_id(self) -> TypeId {
        TypeId(if self.kind.has_target() { self.word(2) } else { 0 })
    }

    #[inline]
    pub fn target(self) -> Type<'a> {
        self.btf.type_at(self.target_id())
    }

    /// The type without its qualifiers and tags.
    #[inline]
    pub fn unqualified(mut self) -> Type<'a> {
        while self.kind.is_qualifier() {
            self = self.target();
        }
        self
    }

    /// The type without its typedefs, qualifiers and tags.
    #[inline]
    pub fn resolved(mut self) -> Type<'a> {
        while self.kind.is_qualifier() || self.kind == Kind::Typedef {
            self = self.target();
        }
        self
    }

    /// The size in bytes, unless the type is `void`, incomplete or a function.
    pub fn size(self) -> Option<u64> {
        let ty = self.resolved();
        match ty.kind {
            Kind::Pointer => Some(self.btf.pointer_size().into()),
            Kind::Variable => ty.target().size(),
            Kind::Array => {
                let array = ty.array()?;
                self.btf.type_at(array.element).size()?.checked_mul(array.length.into())
            }
            Kind::Void | Kind::Forward | Kind::Unknown => None,
            kind => (!kind.has_target()).then(|| ty.raw_size().into()),
        }
    }

    /// Whether this is a signed integer or enum.
    pub fn is_signed(self) -> bool {
        match self.int() {
            Some(int) => int.encoding & Int::SIGNED != 0,
            None => self.kind.is_enum() && self.flag(),
        }
    }

    #[inline]
    pub fn int(self) -> Option<Int> {
        let [bits, _, bit_offset, encoding] =
            (self.kind == Kind::Int).then(|| self.words[HEAD_WORDS])?;
        Some(Int { encoding: encoding & 0xf, bit_offset, bits })
    }

    #[inline]
    pub fn array(self) -> Option<Array> {
        let [element, index, length] = self.rows(self.kind == Kind::Array).next()?;
        Some(Array { element: TypeId(element), index: TypeId(index), length })
    }

    #[inline]
    pub fn members(self) -> impl ExactSizeIterator<Item = Member<'a>> + Clone + use<'a> {
        self.rows(self.kind.is_composite()).map(move |[name, ty, place]| {
            let (bit_offset, bits) = self.unpack_place(place);
            Member { name: self.btf.string(name), ty: TypeId(ty), bit_offset, bits }
        })
    }

    /// Each member's type, bit offset and width, without the cost of finding its name.
    #[inline]
    pub(crate) fn member_places(self) -> impl Iterator<Item = (TypeId, u32, u32)> + use<'a> {
        self.rows(self.kind.is_composite()).map(move |[_, ty, place]| {
            let (bit_offset, bits) = self.unpack_place(place);
            (TypeId(ty), bit_offset, bits)
        })
    }

    #[inline]
    pub(crate) fn unpack_place(self, place: u32) -> (u32, u32) {
        if self.flag() { (place & 0xff_ffff, place >> 24) } else { (place, 0) }
    }

    #[inline]
    pub fn enumerators(self) -> impl ExactSizeIterator<Item = Enumerator<'a>> + Clone + use<'a> {
        self.constants().map(move |(name, value)| Enumerator { name: self.btf.string(name), value })
    }

    /// The offset of each enumerator's name, and its value.
    #[inline]
    pub(crate) fn constants(self) -> impl ExactSizeIterator<Item = (u32, u64)> + Clone + use<'a> {
        let tail = if self.kind.is_enum() { &self.words[HEAD_WORDS..] } else { &[] };
        tail.chunks_exact(if self.kind == Kind::Enum64 { 3 } else { 2 }).map(move |row| {
            let low = u32::from_le_bytes(row[1]);
            let value = match row.get(2) {
                Some(&high) => u64::from(u32::from_le_bytes(high)) << 32 | u64::from(low),
                None if self.flag() => i64::from(low as i32) as u64,
                None => low.into(),
            };
            (u32::from_le_bytes(row[0]), value)
        })
    }

    /// The parameters of a prototype. Those of a function are its [`Self::target`]'s.
    #[inline]
    pub fn parameters(self) -> impl ExactSizeIterator<Item = Parameter<'a>> + Clone + use<'a> {
        self.rows(self.kind == Kind::Prototype)
            .map(move |[name, ty]| Parameter { name: self.btf.string(name), ty: TypeId(ty) })
    }

    #[inline]
    pub fn placements(self) -> impl ExactSizeIterator<Item = Placement> + Clone + use<'a> {
        self.rows(self.kind == Kind::Section).map(|[variable, offset, size]| Placement {
            variable: TypeId(variable),
            offset,
            size,
        })
    }

    /// `static`, `global` or `extern`, for a function or a variable.
    pub fn linkage(self) -> Option<&'static str> {
        let number = match self.kind {
            Kind::Function => member_count(self.word(1)),
            Kind::Variable => self.word(HEAD_WORDS) as usize,
            _ => return None,
        };
        ["static", "global", "extern"].get(number).copied()
    }

    /// The member or parameter that a declaration tag is on; -1 for the whole declaration.
    pub fn tagged_component(self) -> i32 {
        self.rows(self.kind == Kind::DeclTag).next().map_or(-1, |[index]| index as i32)
    }

    /// Calls `visit` with each id that the record holds.
    #[inline]
    pub fn for_each_reference(self, mut visit: impl FnMut(TypeId)) {
        self.for_each_id_word(|index| visit(TypeId(self.word(index))));
    }

    #[inline]
    pub(crate) fn for_each_id_word(self, mut visit: impl FnMut(usize)) {
        if self.kind.has_target() {
            visit(2);
        }
        match self.kind {
            Kind::Array => (HEAD_WORDS..HEAD_WORDS + 2).for_each(visit),
            Kind::Struct | Kind::Union => self.column(1, 3, visit),
            Kind::Prototype => self.column(1, 2, visit),
            Kind::Section => self.column(0, 3, visit),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn for_each_name_word(self, mut visit: impl FnMut(usize)) {
        visit(0);
        match self.kind {
            Kind::Struct | Kind::Union | Kind::Enum64 => self.column(0, 3, visit),
            Kind::Prototype | Kind::Enum => self.column(0, 2, visit),
            _ => {}
        }
    }

    #[inline]
    fn column(self, column: usize, width: usize, mut visit: impl FnMut(usize)) {
        let mut index = HEAD_WORDS + column;
        while index < self.words.len() {
            visit(index);
            index += width;
        }
    }
}

impl fmt::Debug for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {} '{}'", self.id, self.kind.label(), self.name())
    }
}
