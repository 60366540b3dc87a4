//! The instruction sets that heatline can decode.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
    Arm,
    S390x,
}

impl Arch {
    pub fn is_x86(self) -> bool {
        matches!(self, Arch::X86_64 | Arch::X86)
    }
}
