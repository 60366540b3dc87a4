//! Why bytes are not usable BTF.

use crate::{MAX_DEPTH, TypeId};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not BTF: the magic number is missing")]
    NotBtf,
    #[error("BTF version {0} is not supported")]
    Version(u8),
    #[error("truncated BTF: its {part} ends at byte {needed}, but there are only {present}")]
    Truncated { part: &'static str, needed: u64, present: u64 },
    #[error("truncated BTF: the type section ends inside type [{0}]")]
    TruncatedType(TypeId),
    #[error("malformed BTF: {0}")]
    Malformed(&'static str),
    #[error("type [{id}] is of the unknown BTF kind {kind}")]
    UnknownKind { id: TypeId, kind: u32 },
    #[error("type [{id}] refers to type id {target}, which is out of range: the last is {last}")]
    IdOutOfRange { id: TypeId, target: TypeId, last: TypeId },
    #[error("type [{id}] has the name offset {offset}, which is out of range of the strings")]
    NameOutOfRange { id: TypeId, offset: u32 },
    #[error("type [{0}] is a function, but what it refers to is no prototype")]
    NoPrototype(TypeId),
    #[error("type cycle: type [{0}] is defined in terms of itself")]
    Cycle(TypeId),
    #[error("type [{0}] is nested more than {MAX_DEPTH} types deep")]
    TooDeep(TypeId),
    #[error("type [{0}] expands to more C than any real type does")]
    TooLarge(TypeId),
    #[error("this is split BTF, which cannot be read without its base")]
    NeedsBase,
    #[error("the base BTF does not fit: {0}")]
    WrongBase(String),
}
