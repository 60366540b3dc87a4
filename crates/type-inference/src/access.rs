//! The answers.

use std::sync::Arc;

use heatline_base::FileAddress;
use heatline_type_graph::{TypeId, identity};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: FileAddress,
    /// Zero if it is not known until run time.
    pub size: u16,
    pub reads: bool,
    pub writes: bool,
    pub on_stack: bool,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Data(DataType),
    Machinery(Machinery),
    Unknown(Unknown),
}

/// A place in an object of the source program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataType {
    pub name: Arc<str>,
    /// `None` for a pointer that was computed, whose type the program need not declare.
    pub id: Option<TypeId>,
    /// The same for all copies of the type.
    pub identity: u64,
    pub size: u64,
    pub offset: u64,
    /// Empty if the type has no members, only padding is touched, or the access has no fixed width.
    pub fields: Arc<[Touched]>,
    pub via: Option<Via>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touched {
    /// One path, or several for overlapping members that the code does not tell apart.
    pub paths: Vec<String>,
    pub offset: u64,
    pub size: u64,
}

/// The variable behind an access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    /// The object is this variable, or part of it.
    Variable(Arc<str>),
    /// This variable points to the object.
    Pointer(Arc<str>),
}

/// From the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The hardware recorded the address.
    Sampled,
    /// The debug info declares the object or the pointer to it.
    Declared,
    /// Followed from a declaration, through loads, calls or arithmetic.
    Derived,
    /// The value is given its type further on.
    BackFilled,
}

/// Memory that the compiler keeps for itself. Offsets are from the canonical frame address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Machinery {
    /// One register, or a pair.
    SavedRegisters {
        names: Vec<&'static str>,
        offset: i64,
    },
    ReturnAddress {
        offset: Option<i64>,
    },
    Canary,
    /// A push or a pop that only moves the stack pointer.
    Alignment,
    ThreadPointer,
    /// What the C library keeps at the thread pointer.
    ThreadBlock,
    JumpTable,
    /// An entry of the global offset table.
    Linkage,
    /// Read-only data that is no variable.
    Literal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unknown {
    NoDebugInfo,
    NoCode,
    Architecture,
    Undecodable,
    TooComplex,
    Assembly,
    UntypedPointer,
    ErasedPointer,
    OutOfBounds,
    Stride,
    Undescribed,
    NoGlobal,
    Temporary,
    SharedSlot,
}

impl DataType {
    /// A type without members, which the program need not declare.
    pub(crate) fn plain(name: Arc<str>, size: u64, evidence: Evidence) -> DataType {
        let (identity, fields) = (identity(&name, Some(size), &[]), Arc::default());
        DataType { name, id: None, identity, size, offset: 0, fields, via: None, evidence }
    }
}

impl Evidence {
    pub fn label(self) -> &'static str {
        match self {
            Evidence::Sampled => "sampled address",
            Evidence::Declared => "declared",
            Evidence::Derived => "derived",
            Evidence::BackFilled => "back-filled",
        }
    }
}

impl Machinery {
    pub fn label(&self) -> &'static str {
        match self {
            Machinery::SavedRegisters { .. } => "(saved register)",
            Machinery::ReturnAddress { .. } => "(return address)",
            Machinery::Canary => "(stack canary)",
            Machinery::Alignment => "(stack alignment)",
            Machinery::ThreadPointer => "(thread pointer)",
            Machinery::ThreadBlock => "(thread control block)",
            Machinery::JumpTable => "(jump table)",
            Machinery::Linkage => "(GOT entry)",
            Machinery::Literal => "(literal)",
        }
    }
}

impl Unknown {
    pub fn reason(self) -> &'static str {
        match self {
            Unknown::NoDebugInfo => "no debug info describes the function's variables",
            Unknown::NoCode => "the code is not at hand",
            Unknown::Architecture => "types are inferred for x86-64 and aarch64 only",
            Unknown::Undecodable => "the bytes are no instruction",
            Unknown::TooComplex => "the function is too large to analyse",
            Unknown::Assembly => "the function is in assembly, which declares no types",
            Unknown::UntypedPointer => "nothing gives the pointer a type",
            Unknown::ErasedPointer => "the pointer's type is erased",
            Unknown::OutOfBounds => "the offset is outside the object",
            Unknown::Stride => "the index fits no array in the object",
            Unknown::Undescribed => "the type's description is incomplete",
            Unknown::NoGlobal => "no variable is declared at the address",
            Unknown::Temporary => "the stack slot holds a temporary",
            Unknown::SharedSlot => "several variables share the stack slot",
        }
    }
}

impl Touched {
    /// `next`, or `curr | donor`.
    pub fn label(&self) -> String {
        const MOST: usize = 4;
        let more = if self.paths.len() > MOST { " | …" } else { "" };
        self.paths[..self.paths.len().min(MOST)].join(" | ") + more
    }
}

impl From<Result<DataType, Unknown>> for Target {
    fn from(result: Result<DataType, Unknown>) -> Target {
        result.map_or_else(Target::Unknown, Target::Data)
    }
}
