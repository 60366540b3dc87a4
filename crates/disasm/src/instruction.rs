//! What is known of an instruction on every architecture.

use heatline_base::FileAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: FileAddress,
    pub length: u8,
    pub flow: Flow,
    /// It runs many times and can be interrupted between them, as x86's `rep movs`.
    pub repeats: bool,
    /// It does nothing, and may be there only to align what follows.
    pub is_nop: bool,
}

impl Instruction {
    pub fn end(&self) -> FileAddress {
        self.address + self.length.into()
    }

    /// Where a direct branch or call goes.
    pub fn target(&self) -> Option<FileAddress> {
        match self.flow {
            Flow::Branch(target) => Some(target),
            Flow::Jump(target) | Flow::Call(target) => target,
            _ => None,
        }
    }
}

/// Where execution goes next. A target of `None` is computed at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// To the target or on to the next instruction.
    Branch(FileAddress),
    Jump(Option<FileAddress>),
    Call(Option<FileAddress>),
    SystemCall,
    Return,
    /// Nowhere: a deliberate trap.
    Stop,
    Invalid,
}

impl Flow {
    pub fn falls_through(self) -> bool {
        matches!(self, Flow::Next | Flow::Branch(_) | Flow::Call(_) | Flow::SystemCall)
    }
}
