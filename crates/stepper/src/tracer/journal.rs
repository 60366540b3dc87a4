//! Turns what the tracer sees into records, and keeps what it knows of each process's code.

use std::collections::HashMap;

use super::ptrace::Tracee;
use super::signals;
use crate::{Binary, Client, Mapping, Record};

#[derive(Default)]
pub(super) struct Process {
    mappings: Vec<Mapping>,
    /// No system call that maps memory has been made since they were read.
    pub(super) is_current: bool,
    copied: HashMap<u64, Vec<u8>>,
    /// Where to begin stepping.
    pub(super) starts: Vec<u64>,
    /// The program itself has the function, so its libraries need no watching.
    pub(super) starts_in_program: bool,
}

pub(super) struct Journal<'a> {
    client: &'a mut dyn Client,
    pub(super) processes: HashMap<i32, Process>,
    pub(super) steps: u64,
    /// The client wants no more.
    pub(super) is_closed: bool,
    last: (Tracee, u64, u64),
}

impl<'a> Journal<'a> {
    pub(super) fn new(client: &'a mut dyn Client) -> Journal<'a> {
        let last = (Tracee(0), 0, 0);
        Journal { client, processes: HashMap::new(), steps: 0, is_closed: false, last }
    }

    pub(super) fn record(&mut self, record: &Record) {
        self.is_closed = self.is_closed || self.client.record(record).is_break();
    }

    pub(super) fn flush(&mut self) {
        self.is_closed = self.is_closed || self.client.flush().is_break();
    }

    pub(super) fn step(&mut self, tracee: Tracee, address: u64) {
        let now = signals::now();
        let (last_tracee, last_address, then) =
            std::mem::replace(&mut self.last, (tracee, address, now));
        if tracee != last_tracee {
            self.record(&Record::Switch { tid: tracee.0 });
        }
        let distance = address.wrapping_sub(last_address).cast_signed();
        self.record(&Record::Step { distance, microseconds: now - then });
        self.steps += 1;
    }

    pub(super) fn process(&mut self, pid: i32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }

    /// Records what a reader needs to decode the instruction at `address`, before it runs.
    pub(super) fn prepare(&mut self, tracee: Tracee, pid: i32, address: u64) {
        let is_copied = |it: &Process| Mapping::find(&it.mappings, address).map(|it| it.is_copied);
        let process = self.process(pid);
        let known = is_copied(process).filter(|_| process.is_current).or_else(|| {
            self.read_mappings(tracee, pid);
            is_copied(self.process(pid))
        });
        if known == Some(true) {
            let bytes = tracee.code(address);
            if self.process(pid).copied.insert(address, bytes.clone()).as_ref() != Some(&bytes) {
                self.record(&Record::Code { pid, address, bytes });
            }
        }
    }

    pub(super) fn read_mappings(&mut self, tracee: Tracee, pid: i32) {
        let (mut mappings, program) = (tracee.mappings(), tracee.program());
        let process = self.processes.entry(pid).or_default();
        process.is_current = true;
        process.starts.clear();
        for mapping in &mut mappings {
            // A 32-bit program has another vdso than the tracer's own.
            let is_foreign = mapping.path == "[vdso]" && mapping.end <= 1 << 32;
            let binary = self.client.inspect(&mapping.path).filter(|_| !is_foreign);
            mapping.is_copied |= binary.is_none();
            let Binary { build_id, starts } = binary.unwrap_or_default();
            mapping.build_id = build_id;
            let distances = starts.into_iter().map(|offset| offset.wrapping_sub(mapping.offset));
            for distance in distances.filter(|&distance| distance < mapping.end - mapping.start) {
                process.starts.push(mapping.start + distance);
                process.starts_in_program |= program.as_ref() == Some(&mapping.path);
            }
        }
        // A thread that was killed meanwhile has none.
        if mappings != process.mappings && !mappings.is_empty() {
            process.mappings.clone_from(&mappings);
            self.record(&Record::Mappings { pid, mappings });
        }
    }
}
