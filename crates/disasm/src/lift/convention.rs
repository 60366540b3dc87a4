//! What the ABI of each lifted architecture says of its registers.

use heatline_base::Arch;

use super::Register;

#[derive(Debug, PartialEq, Eq)]
pub struct Convention {
    pub arch: Arch,
    /// By DWARF number. The scratch register is last.
    pub names: &'static [&'static str],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Holds the return address on entry. Without one, a call pushes it.
    pub link: Option<Register>,
    pub arguments: &'static [Register],
    pub results: [Register; 2],
    /// Points to where a large result goes.
    pub result_address: Register,
    /// A bit for each register that a call preserves.
    pub preserved: u64,
    pub goroutine: Option<Register>,
}

impl Convention {
    pub fn of(arch: Arch) -> Option<&'static Convention> {
        match arch {
            Arch::X86_64 => Some(&X86_64),
            Arch::Aarch64 => Some(&AARCH64),
            _ => None,
        }
    }

    /// Go's own, in which a call preserves no register of the caller's.
    pub fn of_go(arch: Arch) -> Option<&'static Convention> {
        [&GO_X86_64, &GO_AARCH64].into_iter().find(|it| it.arch == arch)
    }

    pub fn preserves(&self, register: Register) -> bool {
        self.preserved.checked_shr(register.into()).is_some_and(|bits| bits & 1 == 1)
    }

    /// The stack pointer on entry, from the canonical frame address.
    pub fn entry_offset(&self) -> i64 {
        if self.link.is_some() { 0 } else { -8 }
    }
}

static X86_64: Convention = Convention {
    arch: Arch::X86_64,
    names: &[
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
        "r13", "r14", "r15", "",
    ],
    stack_pointer: 7,
    frame_pointer: 6,
    link: None,
    arguments: &[5, 4, 1, 2, 8, 9],
    results: [0, 1],
    result_address: 5,
    preserved: 0xf0c8,
    goroutine: None,
};

static AARCH64: Convention = Convention {
    arch: Arch::Aarch64,
    names: &[
        "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
        "x27", "x28", "x29", "x30", "sp", "",
    ],
    stack_pointer: 31,
    frame_pointer: 29,
    link: Some(30),
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    results: [0, 1],
    result_address: 8,
    preserved: 0xbff8_0000,
    goroutine: None,
};

static GO_X86_64: Convention = Convention {
    arguments: &[0, 3, 2, 5, 4, 8, 9, 10, 11],
    results: [0, 3],
    preserved: 1 << 6 | 1 << 7 | 1 << 14,
    goroutine: Some(14),
    ..X86_64
};

static GO_AARCH64: Convention = Convention {
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    preserved: 1 << 28 | 1 << 29 | 1 << 31,
    goroutine: Some(28),
    ..AARCH64
};
