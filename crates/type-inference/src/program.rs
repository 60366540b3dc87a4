//! What inference is told of a function and of the program around it.

use heatline_base::{Arch, FileAddress};
use heatline_type_graph::{Callee, FrameRules, Global, Language, Variable};

use crate::{Machinery, Space};

pub struct Function<'a> {
    pub arch: Arch,
    pub entry: FileAddress,
    /// All of its code, cold parts included, in order of address.
    pub parts: Vec<(FileAddress, &'a [u8])>,
    /// From the outermost scope in.
    pub variables: Vec<Variable>,
    pub frame: FrameRules,
}

/// By default nothing is known.
pub trait Program {
    fn language(&self) -> Language {
        Language::C
    }

    /// The variable that covers an address, or an offset from the thread pointer.
    fn global(&self, _space: Space, _address: i64) -> Option<Global> {
        None
    }

    /// Whether a constant in an instruction is the address of data. In position-independent code
    /// none is.
    fn is_address(&self, _constant: i64) -> bool {
        false
    }

    /// What is at an address that no variable covers.
    fn machinery(&self, _address: u64) -> Option<Machinery> {
        None
    }

    /// The image from `address` on.
    fn bytes(&self, _address: u64) -> Option<&[u8]> {
        None
    }

    /// What the loader leaves in a word that the program never changes.
    fn word(&self, _address: u64) -> Option<Word> {
        None
    }

    /// Where from the thread pointer the variable lies that a TLS index or descriptor stands for.
    fn thread_variable(&self, _descriptor: u64) -> Option<i64> {
        None
    }

    fn callee(&self, _return_address: u64, _target: Option<u64>) -> Option<Callee> {
        None
    }

    /// Whether a call may come back. `target` is a function, or the word that points to one.
    fn returns(&self, _target: u64) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Address(u64),
    ThreadOffset(i64),
}
