//! Why a thread stopped.

use libc::{SIGTRAP, c_int, user_regs_struct};

use super::ptrace::Tracee;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Stepped,
    /// A step that ended on the way out of a system call.
    SteppedSystemCall,
    /// On the way into or out of a system call, when not stepping.
    SystemCall,
    Breakpoint,
    /// At the first instruction of a signal handler.
    Handler,
    /// The program is about to get this signal of its own.
    Signal(c_int),
    /// By job control.
    Suspended,
    /// At the tracer's request, or at a new thread's start.
    Interrupted,
    Spawned,
    Exec,
    Exiting,
}

impl Stop {
    /// `None` if the thread is dead.
    pub(super) fn of(tracee: Tracee, status: c_int) -> Option<Stop> {
        libc::WIFSTOPPED(status).then_some(())?;
        Some(match (status >> 16, libc::WSTOPSIG(status)) {
            (0, SIGTRAP) => match tracee.signal_code()? {
                libc::TRAP_TRACE => Stop::Stepped,
                libc::TRAP_BRKPT => Stop::SteppedSystemCall,
                libc::TRAP_HWBKPT => Stop::Breakpoint,
                // The kernel's own notices carry the signal's number as their code.
                SIGTRAP => Stop::Handler,
                _ => Stop::Signal(SIGTRAP),
            },
            (0, signal) if signal == SIGTRAP | 0x80 => Stop::SystemCall,
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_STOP, SIGTRAP) => Stop::Interrupted,
            (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Stop::Exiting,
            _ => Stop::Spawned,
        })
    }

    /// What to pass on to the program.
    pub(super) fn signal(self) -> c_int {
        if let Stop::Signal(signal) = self { signal } else { 0 }
    }
}

/// The system call that the thread is in or has just left, by its x86-64 number.
pub(super) fn system_call(registers: &user_regs_struct) -> Option<i64> {
    Some(registers.orig_rax.cast_signed()).filter(|&number| number >= 0)
}

pub(super) fn may_have_mapped(registers: &user_regs_struct) -> bool {
    const CODE_SEGMENT_64: u64 = 0x33;
    const MAPPING: [i64; 5] = [
        libc::SYS_mmap,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_shmat,
        libc::SYS_pkey_mprotect,
    ];
    system_call(registers)
        .is_some_and(|it| MAPPING.contains(&it) || registers.cs != CODE_SEGMENT_64)
}

/// The instruction that runs next, unless a signal handler does. The kernel moves an interrupted
/// system call back to run again only after the tracer has seen it.
pub(super) fn next_instruction(registers: &user_regs_struct) -> u64 {
    let restarts = matches!(registers.rax.cast_signed(), -512 | -513 | -514 | -516);
    if restarts && system_call(registers).is_some() {
        registers.rip.wrapping_sub(2)
    } else {
        registers.rip
    }
}

/// The length of a string instruction with a `rep` prefix, which traps after each repetition.
pub(super) fn repeated_length(code: &[u8]) -> Option<u64> {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    let prefixes = code.iter().take_while(is_prefix).count();
    let is_string = matches!(code.get(prefixes)?, 0x6c..=0x6f | 0xa4..=0xa7 | 0xaa..=0xaf);
    is_string.then_some(prefixes as u64 + 1)
}
