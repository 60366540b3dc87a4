//! The loop that steps every thread of a program and of its children.

mod journal;
mod proc;
mod ptrace;
mod signals;
mod spawn;
mod stop;

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, user_regs_struct};

use self::journal::Journal;
use self::ptrace::{BREAKPOINTS, Pace, Tracee};
use self::signals::Signals;
use self::spawn::Child;
use self::stop::Stop;
use crate::{Client, Error, Launch, Outcome, Record};

/// Makes the CPU trap after each instruction.
const TRAP_FLAG: u64 = 1 << 8;

/// Runs a program to its end. It waits for any child of this process, so there must be no other.
pub fn trace(launch: &Launch, client: &mut dyn Client) -> Result<Outcome, Error> {
    let child = Child::spawn(launch)?;
    let signals = Signals::catch();
    let mut tracer = Tracer {
        launch,
        journal: Journal::new(client),
        root: child.tracee,
        status: None,
        threads: HashMap::from([(child.tracee, Thread::new(child.tracee))]),
        early: HashSet::new(),
        phase: Phase::Launching,
        error: None,
    };
    tracer.run(&signals);
    let Tracer { mut journal, root, mut status, phase, error, .. } = tracer;
    if phase == Phase::Releasing {
        journal.record(&Record::Released);
    }
    journal.flush();
    child.check_started()?;
    while status.is_none() && !journal.is_closed && !signals.must_end() {
        let Ok(change) = ptrace::wait(root.0, 0) else { break };
        status = change.map(|(_, status)| ExitStatus::from_raw(status));
    }
    error.map_or(Ok(Outcome { steps: journal.steps, status }), Err)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The child has not yet become the program.
    Launching,
    /// At full speed, until the function to start at.
    Waiting,
    Stepping,
    /// Each thread is let go as it next stops.
    Releasing,
}

struct Thread {
    pid: i32,
    comm: Option<String>,
    /// Where it was when it was last sent on by a step.
    before: Option<Position>,
    breakpoints: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Position {
    rip: u64,
    rsp: u64,
    instruction: u64,
}

impl Thread {
    fn new(tracee: Tracee) -> Thread {
        Thread { pid: tracee.pid(), comm: None, before: None, breakpoints: Vec::new() }
    }
}

struct Tracer<'a> {
    launch: &'a Launch,
    journal: Journal<'a>,
    root: Tracee,
    status: Option<ExitStatus>,
    threads: HashMap<Tracee, Thread>,
    /// Threads that stopped before their parent reported them, and may be gone by the time it does.
    early: HashSet<Tracee>,
    phase: Phase,
    error: Option<Error>,
}

impl Tracer<'_> {
    fn run(&mut self, signals: &Signals) {
        let mut changes = Vec::new();
        while !self.threads.is_empty() {
            let Ok(first) = ptrace::wait_for_any() else { break };
            changes.extend(first);
            // The kernel reports threads in a fixed order, so one that spins could starve the rest.
            if self.threads.len() > 1 {
                changes.extend(std::iter::from_fn(|| ptrace::wait(-1, libc::WNOHANG).ok()?));
            }
            changes.drain(..).for_each(|(tracee, status)| self.handle(tracee, status));
            if signals.take_tick() {
                self.journal.flush();
                self.threads
                    .iter_mut()
                    .for_each(|(&it, thread)| rename(&mut self.journal, it, thread));
            }
            if signals.must_end() || self.journal.is_closed {
                self.enter(Phase::Releasing, None);
            }
        }
    }

    /// Stops all threads but one that is stopped already, so that they take up the new phase.
    fn enter(&mut self, phase: Phase, stopped: Option<Tracee>) {
        if std::mem::replace(&mut self.phase, phase) != phase {
            self.threads.keys().filter(|&&it| Some(it) != stopped).for_each(|it| it.interrupt());
        }
    }

    fn handle(&mut self, tracee: Tracee, status: c_int) {
        if !libc::WIFSTOPPED(status) {
            if tracee == self.root {
                self.status = Some(ExitStatus::from_raw(status));
            }
            return self.forget(tracee);
        }
        let (Some(stop), Some(registers)) = (Stop::of(tracee, status), tracee.registers()) else {
            return;
        };
        // After a `popf` the kernel takes the flag for the program's own, and would leave it set.
        if registers.eflags & TRAP_FLAG != 0 {
            tracee.set_flags(registers.eflags & !TRAP_FLAG);
        }
        let is_unstarted = self.phase == Phase::Launching;
        if stop != Stop::Stepped {
            self.follow_threads(tracee, stop, &registers);
        }
        if self.phase == Phase::Stepping {
            self.account(tracee, stop, &registers);
        } else if let Some(before) = self.threads.get(&tracee).and_then(|thread| thread.before) {
            // Its last step was under way when the trace ended.
            hide_trap_flag(tracee, before, &registers);
        }
        match self.phase {
            Phase::Waiting if stop == Stop::Breakpoint => self.enter(Phase::Stepping, Some(tracee)),
            Phase::Waiting if stop != Stop::Exiting => self.watch_for_start(tracee),
            _ => {}
        }
        // The user would otherwise have to sit through a run that is not traced.
        if is_unstarted && self.error.is_some() {
            tracee.kill();
        }
        if self.launch.limit.is_some_and(|limit| self.journal.steps >= limit)
            && self.phase == Phase::Stepping
        {
            self.enter(Phase::Releasing, Some(tracee));
        }
        match self.phase {
            _ if stop == Stop::Exiting => self.release(tracee, stop),
            // Once untraced, a thread would die of the trap that its last step left queued.
            Phase::Releasing
                if matches!(stop, Stop::Interrupted | Stop::Suspended)
                    && tracee.has_queued_trap() =>
            {
                tracee.resume(Pace::Free, 0);
            }
            Phase::Releasing => self.release(tracee, stop),
            _ if stop == Stop::Suspended => tracee.listen(),
            Phase::Launching => tracee.resume(Pace::Free, stop.signal()),
            Phase::Waiting => {
                let is_settled = self.journal.process(self.threads[&tracee].pid).starts_in_program;
                tracee.resume(
                    if is_settled { Pace::Free } else { Pace::ToSystemCall },
                    stop.signal(),
                );
            }
            Phase::Stepping => self.step(tracee, stop, &registers),
        }
    }

    /// Notes new threads, new programs, new names and new mappings.
    fn follow_threads(&mut self, tracee: Tracee, stop: Stop, registers: &user_regs_struct) {
        match (
            stop,
            matches!(stop, Stop::Spawned | Stop::Exec).then(|| tracee.event_thread()).flatten(),
        ) {
            (Stop::Spawned, Some(child)) if !self.early.remove(&child) => {
                self.threads.insert(child, Thread::new(child));
            }
            // Whichever thread calls `exec` takes over the process's id.
            (Stop::Exec, Some(caller)) => {
                let before = self.threads.remove(&caller).and_then(|thread| thread.before);
                if let Some(before) = before.filter(|_| self.phase == Phase::Stepping) {
                    self.journal.step(caller, before.instruction);
                }
                self.threads.insert(tracee, Thread::new(tracee));
                self.journal.processes.remove(&tracee.0);
                self.journal.record(&Record::Exec { tid: tracee.0 });
                if self.phase == Phase::Launching {
                    self.phase = if self.launch.start_at.is_some() {
                        Phase::Waiting
                    } else {
                        Phase::Stepping
                    };
                }
            }
            _ => {}
        }
        let thread = self.threads.entry(tracee).or_insert_with(|| {
            self.early.insert(tracee);
            Thread::new(tracee)
        });
        if stop::may_have_mapped(registers) {
            self.journal.process(thread.pid).is_current = false;
        }
        if thread.comm.is_none() || stop::system_call(registers) == Some(libc::SYS_prctl) {
            rename(&mut self.journal, tracee, thread);
        }
    }

    /// Records the instruction that the thread was sent on to run, if it did.
    fn account(&mut self, tracee: Tracee, stop: Stop, registers: &user_regs_struct) {
        let Some(thread) = self.threads.get_mut(&tracee) else { return };
        let Some(before) = thread.before.take() else { return };
        let has_moved = registers.rip != before.rip;
        let has_run = match stop {
            Stop::Handler => {
                self.journal.record(&Record::Signal { tid: tracee.0, resume: before.instruction });
                false
            }
            Stop::Stepped if !has_moved => {
                let length = stop::repeated_length(&tracee.code(registers.rip));
                // A long copy would take a step for each byte.
                if let Some(length) = length.filter(|_| registers.rcx > 8) {
                    let end = registers.rip + length;
                    if tracee.set_breakpoints(&[end]).is_ok() {
                        thread.breakpoints = vec![end];
                        thread.before = Some(before);
                    }
                }
                length.is_none()
            }
            Stop::SteppedSystemCall => has_moved || before.instruction != before.rip,
            // The trap that follows will report the step.
            Stop::Interrupted | Stop::Suspended if has_moved && tracee.has_queued_trap() => {
                thread.before = Some(before);
                false
            }
            _ => has_moved,
        };
        if has_run {
            self.journal.step(tracee, before.instruction);
            hide_trap_flag(tracee, before, registers);
        }
    }

    fn step(&mut self, tracee: Tracee, stop: Stop, registers: &user_regs_struct) {
        let Some(thread) = self.threads.get_mut(&tracee) else { return };
        if thread.before.is_some() && stop == Stop::Stepped {
            return tracee.resume(Pace::Free, 0);
        }
        if !std::mem::take(&mut thread.breakpoints).is_empty() {
            let _ = tracee.set_breakpoints(&[]);
        }
        let instruction = stop::next_instruction(registers);
        thread.before.get_or_insert(Position {
            rip: registers.rip,
            rsp: registers.rsp,
            instruction,
        });
        self.journal.prepare(tracee, thread.pid, instruction);
        // A step's trap while SIGTRAP is blocked makes the kernel discard the program's handler.
        if stop != Stop::Stepped {
            tracee.unblock(libc::SIGTRAP);
        }
        let pace = match may_block_trap(tracee, stop, registers) {
            true => Pace::ToSystemCall,
            false => Pace::Step,
        };
        tracee.resume(pace, stop.signal());
    }

    /// Keeps the thread's breakpoints on the function to start at, as libraries come and go.
    fn watch_for_start(&mut self, tracee: Tracee) {
        let pid = self.threads[&tracee].pid;
        let earlier = self.journal.process(pid).starts.clone();
        if !self.journal.process(pid).is_current {
            self.journal.read_mappings(tracee, pid);
        }
        let starts = self.journal.process(pid).starts.clone();
        if starts != earlier {
            let siblings =
                self.threads.iter().filter(|(it, thread)| thread.pid == pid && **it != tracee);
            siblings.for_each(|(sibling, _)| sibling.interrupt());
        }
        let Some(thread) = self.threads.get_mut(&tracee).filter(|it| it.breakpoints != starts)
        else {
            return;
        };
        self.error = match starts.len() {
            ..=BREAKPOINTS => (tracee.set_breakpoints(&starts).err())
                .filter(|error| error.raw_os_error() != Some(libc::ESRCH))
                .map(Error::Breakpoint),
            count => Some(Error::TooManyStarts(count)),
        };
        thread.breakpoints = starts;
        if self.error.is_some() {
            self.enter(Phase::Releasing, Some(tracee));
        }
    }

    fn release(&mut self, tracee: Tracee, stop: Stop) {
        if self.threads.get(&tracee).is_some_and(|thread| !thread.breakpoints.is_empty()) {
            let _ = tracee.set_breakpoints(&[]);
        }
        tracee.detach(stop.signal());
        self.forget(tracee);
    }

    fn forget(&mut self, tracee: Tracee) {
        if let Some(Thread { pid, .. }) = self.threads.remove(&tracee)
            && self.threads.values().all(|thread| thread.pid != pid)
        {
            self.journal.processes.remove(&pid);
        }
    }
}

fn rename(journal: &mut Journal<'_>, tracee: Tracee, thread: &mut Thread) {
    if let Some(comm) = tracee.comm().filter(|comm| thread.comm.as_ref() != Some(comm)) {
        thread.comm = Some(comm.clone());
        journal.record(&Record::Thread { pid: thread.pid, tid: tracee.0, comm });
    }
}

/// Whether the thread is about to change its signal mask, which must be done without a trap.
fn may_block_trap(tracee: Tracee, stop: Stop, registers: &user_regs_struct) -> bool {
    const SYSCALL: u16 = 0x050f;
    let (rax, call) = (registers.rax.cast_signed(), libc::SYS_rt_sigprocmask);
    match stop {
        Stop::SystemCall => {
            stop::system_call(registers) == Some(call) && rax == -i64::from(libc::ENOSYS)
        }
        // A handler must be entered by a step, to be noticed.
        Stop::Signal(_) => false,
        _ => rax == call && tracee.peek(registers.rip).is_some_and(|word| word as u16 == SYSCALL),
    }
}

/// `pushf` shows the program the flag that makes it step, and `popf` would make that its own.
fn hide_trap_flag(tracee: Tracee, before: Position, registers: &user_regs_struct) {
    const PUSHF: u8 = 0x9c;
    if registers.rip == before.rip.wrapping_add(1)
        && registers.rsp < before.rsp
        && tracee.peek(before.rip).is_some_and(|word| word as u8 == PUSHF)
        && let Some(flags) = tracee.peek(registers.rsp)
    {
        tracee.poke(registers.rsp, flags & !TRAP_FLAG);
    }
}
