//! Variables, and where each is kept while its code runs.

use std::ops::Range;
use std::sync::Arc;

use crate::{Signature, TypeId};

/// One home of a variable, or of a piece of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: Option<Arc<str>>,
    pub ty: TypeId,
    /// The addresses of the instructions before which it is there. With an empty range, it is
    /// there only on arrival from the instruction before.
    pub code: Range<u64>,
    pub location: Location,
    /// The bytes of the variable that are there, unless all are.
    pub piece: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Its value is the base plus the offset.
    Value(Base, i64),
    /// It lies at that address.
    Memory(Base, i64),
    /// A pointer to it lies at that address.
    Indirect(Base, i64),
    /// Its value is `base + index * scale + offset`, of two registers.
    Indexed { base: u16, index: u16, scale: i64, offset: i64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// By DWARF number.
    Register(u16),
    /// The canonical frame address: the stack pointer before the call.
    Frame,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Callee {
    pub signature: Signature,
    pub arguments: Arguments,
    /// The register in which its first parameter starts.
    pub first_argument: Option<u16>,
}

/// Where a function takes its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arguments {
    /// Where the C ABI puts those of its signature.
    ByAbi,
    /// Its language or an optimiser chose. These are the ones that are known.
    Located(Vec<Variable>),
}

/// A variable that has one address, in the image or in each thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    pub name: Arc<str>,
    pub ty: TypeId,
    pub start: i64,
}

/// What a function's call-frame information says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameRules {
    /// Over each range of code, the frame address is this register plus this offset.
    pub addresses: Vec<(Range<u64>, u16, i64)>,
    /// Each register that is saved, and where from the frame address.
    pub saved: Vec<(u16, i64)>,
}

impl FrameRules {
    /// The register and the offset that give the frame address, for the instruction at `code`.
    pub fn address_at(&self, code: u64) -> Option<(u16, i64)> {
        let later = self.addresses.partition_point(|(range, ..)| range.end <= code);
        let (range, register, offset) = self.addresses.get(later)?;
        range.contains(&code).then_some((*register, *offset))
    }
}
