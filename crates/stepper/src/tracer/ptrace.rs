//! The ptrace requests, as safe calls.
//!
//! A thread can be killed at any moment, after which requests fail and its death is the next
//! thing that `wait` reports. So most failures need no handling.

use std::io;
use std::mem::{MaybeUninit, offset_of};

use libc::{c_int, c_long, c_uint, siginfo_t, user_regs_struct};

pub(super) const BREAKPOINTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tracee(pub(super) i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Step,
    ToSystemCall,
    Free,
}

impl Tracee {
    /// # Safety
    /// If the request takes `data` as a pointer, it must be valid for that use.
    unsafe fn request(self, request: c_uint, address: usize, data: u64) -> io::Result<()> {
        let (request, tid) = (c_long::from(request), c_long::from(self.0));
        // SAFETY: the caller vouches for `data`, and `address` is never one of this process.
        match unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// For requests that write nothing to this process.
    fn command(self, request: c_uint, address: usize, data: u64) -> io::Result<()> {
        // SAFETY: the kernel takes `data` as a number, or only reads through it.
        unsafe { self.request(request, address, data) }
    }

    /// # Safety
    /// The request must write at most one `T`, for which all zeros must be valid too.
    unsafe fn query<T>(self, request: c_uint, address: usize) -> Option<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        let pointer = value.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: there is room for the one `T`.
        unsafe { self.request(request, address, pointer) }.ok()?;
        // SAFETY: the caller vouches for both the zeros and what the kernel wrote.
        Some(unsafe { value.assume_init() })
    }

    /// If the tracer is killed outright the program dies too, rather than trap at its next step.
    pub(super) fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT
            | libc::PTRACE_O_EXITKILL;
        self.command(libc::PTRACE_SEIZE as _, 0, options as u64)
    }

    pub(super) fn resume(self, pace: Pace, signal: c_int) {
        let request = match pace {
            Pace::Step => libc::PTRACE_SINGLESTEP,
            Pace::ToSystemCall => libc::PTRACE_SYSCALL,
            Pace::Free => libc::PTRACE_CONT,
        };
        let _ = self.command(request as _, 0, signal as u64);
    }

    /// Leaves a thread in the stop that job control put it in.
    pub(super) fn listen(self) {
        let _ = self.command(libc::PTRACE_LISTEN as _, 0, 0);
    }

    pub(super) fn interrupt(self) {
        let _ = self.command(libc::PTRACE_INTERRUPT as _, 0, 0);
    }

    pub(super) fn kill(self) {
        // SAFETY: this call takes only numbers.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }

    pub(super) fn detach(self, signal: c_int) {
        let _ = self.command(libc::PTRACE_DETACH as _, 0, signal as u64);
    }

    pub(super) fn registers(self) -> Option<user_regs_struct> {
        // SAFETY: this request fills a `user_regs_struct`, which is all integers.
        unsafe { self.query(libc::PTRACE_GETREGS as _, 0) }
    }

    /// The `si_code` of the signal that stopped the thread.
    pub(super) fn signal_code(self) -> Option<c_int> {
        // SAFETY: this request fills a `siginfo_t`, which is all integers.
        unsafe { self.query::<siginfo_t>(libc::PTRACE_GETSIGINFO as _, 0) }.map(|it| it.si_code)
    }

    /// The thread that an event is about.
    pub(super) fn event_thread(self) -> Option<Tracee> {
        // SAFETY: this request fills one word.
        unsafe { self.query::<u64>(libc::PTRACE_GETEVENTMSG as _, 0) }.map(|tid| Tracee(tid as i32))
    }

    pub(super) fn peek(self, address: u64) -> Option<u64> {
        // SAFETY: as a raw system call, this request fills one word.
        unsafe { self.query(libc::PTRACE_PEEKDATA as _, address as usize) }
    }

    pub(super) fn poke(self, address: u64, word: u64) {
        let _ = self.command(libc::PTRACE_POKEDATA as _, address as usize, word);
    }

    /// Enough bytes for any instruction, or as many as are mapped.
    pub(super) fn code(self, address: u64) -> Vec<u8> {
        const LONGEST: usize = 15;
        let words = (0..3).map_while(|index| self.peek((address & !7).wrapping_add(8 * index)));
        words.flat_map(u64::to_le_bytes).skip(address as usize & 7).take(LONGEST).collect()
    }

    pub(super) fn unblock(self, signal: c_int) {
        let bit = 1_u64 << (signal - 1);
        // SAFETY: this request fills as many bytes as its address argument says.
        let mask = unsafe { self.query::<u64>(libc::PTRACE_GETSIGMASK as _, 8) };
        if let Some(mask) = mask.filter(|mask| mask & bit != 0).map(|mask| mask & !bit) {
            let mask = std::ptr::from_ref(&mask).expose_provenance() as u64;
            let _ = self.command(libc::PTRACE_SETSIGMASK as _, 8, mask);
        }
    }

    pub(super) fn set_flags(self, flags: u64) {
        let _ =
            self.command(libc::PTRACE_POKEUSER as _, offset_of!(user_regs_struct, eflags), flags);
    }

    /// Uses the debug registers, which leave the program's memory as it is.
    pub(super) fn set_breakpoints(self, addresses: &[u64]) -> io::Result<()> {
        const CONTROL: usize = 7;
        let set = |register: usize, value| {
            let offset = offset_of!(libc::user, u_debugreg) + 8 * register;
            self.command(libc::PTRACE_POKEUSER as _, offset, value)
        };
        let mut enabled = 0;
        for (register, &address) in addresses.iter().enumerate() {
            set(register, address)?;
            enabled |= 1 << (2 * register);
        }
        set(CONTROL, enabled)
    }
}

/// The next change in `pid`, or in any thread for -1. `Ok(None)` if there is none yet, or if a
/// signal came first.
pub(super) fn wait(pid: i32, flags: c_int) -> io::Result<Option<(Tracee, c_int)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match unsafe { libc::waitpid(pid, &raw mut status, libc::__WALL | flags) } {
        0 => Ok(None),
        -1 => match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::Interrupted => Ok(None),
            error => Err(error),
        },
        tid => Ok(Some((Tracee(tid), status))),
    }
}

/// Like [`wait`], for any thread. A step takes a few microseconds and waking an idle CPU takes
/// longer, so this polls for a while before it sleeps.
pub(super) fn wait_for_any() -> io::Result<Option<(Tracee, c_int)>> {
    const POLLS: usize = 200;
    for _ in 0..POLLS {
        match wait(-1, libc::WNOHANG)? {
            None => std::thread::yield_now(),
            change => return Ok(change),
        }
    }
    wait(-1, 0)
}
