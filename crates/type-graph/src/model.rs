//! What a type is made of.

/// A handle whose meaning is its source's own: a BTF id, or the offset of a DWARF entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    /// Qualified by its namespaces, and without a `struct` keyword.
    pub name: Option<String>,
    pub language: Language,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Rust,
    Go,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    /// Its description is absent or damaged.
    Unknown,
    Scalar {
        size: u64,
        encoding: Encoding,
    },
    Pointer {
        target: TypeId,
        size: u64,
        style: Pointer,
    },
    /// A flexible array has no count.
    Array {
        element: TypeId,
        count: Option<u64>,
    },
    Record(Record),
    /// A record whose members are given elsewhere, if at all.
    Declaration(RecordKind),
    /// A typedef.
    Alias(TypeId),
    /// `const`, `volatile` and the like. The qualifier may be empty.
    Qualified {
        qualifier: &'static str,
        inner: TypeId,
    },
    Function(Signature),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Integer,
    Float,
    Enumeration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    Raw,
    Reference,
    RvalueReference,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub kind: RecordKind,
    pub size: u64,
    /// As declared, where the source states it.
    pub align: Option<u64>,
    /// By offset, and in order of declaration within one offset.
    pub members: Vec<Member>,
    /// The types given to a template or a generic.
    pub parameters: Vec<TypeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordKind {
    #[default]
    Struct,
    Class,
    Union,
    /// A Rust enum with data. Its members are the tag and the variants, which overlap.
    Variants,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// `None` for a base class and for an anonymous struct or union.
    pub name: Option<String>,
    pub ty: TypeId,
    /// From the start of the record.
    pub bit_offset: u64,
    /// The width of a bit-field.
    pub bit_size: Option<u32>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Field,
    Base,
    Variant,
    Tag,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// `None` for `void`.
    pub returns: Option<TypeId>,
    pub parameters: Vec<TypeId>,
    pub variadic: bool,
}

impl Type {
    pub const UNKNOWN: &Type = &Type::c(None, Kind::Unknown);
    pub const VOID: &Type = &Type::c(None, Kind::Void);

    pub const fn c(name: Option<String>, kind: Kind) -> Type {
        Type { name, language: Language::C, kind }
    }
}

impl Member {
    pub fn field(name: &str, ty: TypeId, offset: u64) -> Member {
        let name = (!name.is_empty()).then(|| name.to_owned());
        Member { name, ty, bit_offset: offset * 8, bit_size: None, role: Role::Field }
    }

    pub fn offset(&self) -> u64 {
        self.bit_offset / 8
    }
}

impl RecordKind {
    pub fn overlaps(self) -> bool {
        matches!(self, RecordKind::Union | RecordKind::Variants)
    }

    pub fn keyword(self) -> &'static str {
        match self {
            RecordKind::Struct => "struct",
            RecordKind::Class => "class",
            RecordKind::Union => "union",
            RecordKind::Variants => "enum",
        }
    }
}
