//! The tracer's own signals: a request to end, and a tick that wakes it while the program sleeps.

use std::sync::atomic::{AtomicBool, Ordering};

use libc::c_int;

const CAUGHT: [c_int; 5] =
    [libc::SIGALRM, libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

static HAS_TICKED: AtomicBool = AtomicBool::new(false);
static MUST_END: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: c_int) {
    let flag = if signal == libc::SIGALRM { &HAS_TICKED } else { &MUST_END };
    flag.store(true, Ordering::Relaxed);
}

/// Puts the earlier handlers back when it is dropped.
pub(super) struct Signals([libc::sigaction; CAUGHT.len()]);

impl Signals {
    /// Without `SA_RESTART`, so that each signal ends a wait.
    pub(super) fn catch() -> Signals {
        MUST_END.store(false, Ordering::Relaxed);
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        action.sa_sigaction = note as extern "C" fn(c_int) as usize;
        let earlier = CAUGHT.map(|signal| {
            let earlier = replace_action(signal, &action);
            // As under nohup.
            if earlier.sa_sigaction == libc::SIG_IGN && signal == libc::SIGHUP {
                replace_action(signal, &earlier);
            }
            earlier
        });
        tick_every(100_000);
        Signals(earlier)
    }

    pub(super) fn take_tick(&self) -> bool {
        HAS_TICKED.swap(false, Ordering::Relaxed)
    }

    pub(super) fn must_end(&self) -> bool {
        MUST_END.load(Ordering::Relaxed)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        tick_every(0);
        for (signal, earlier) in CAUGHT.into_iter().zip(&self.0) {
            replace_action(signal, earlier);
        }
    }
}

fn replace_action(signal: c_int, action: &libc::sigaction) -> libc::sigaction {
    let mut earlier = *action;
    // SAFETY: the handler is `note`, which only stores to an atomic, or one that was there before.
    unsafe { libc::sigaction(signal, action, &raw mut earlier) };
    earlier
}

fn tick_every(microseconds: i64) {
    let period = libc::timeval { tv_sec: 0, tv_usec: microseconds };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: `timer` outlives the call.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &raw const timer, std::ptr::null_mut()) };
}

/// Microseconds on `CLOCK_MONOTONIC`, which `Instant` does not reveal.
pub(super) fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
