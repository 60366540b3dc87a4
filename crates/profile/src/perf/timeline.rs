//! The first pass: threads and address spaces over time.

use std::ops::Range;

use heatline_base::{BuildId, FileOffset, FxHashMap, Id, Interner, RuntimeAddress, Task};
use heatline_perf_data::{
    Chunk, Comm, CpuMode, Feature, Fork, Ksymbol, Mmap, PerfData, RawRecord, Record, kind,
};

use super::address_space::{AddressSpace, Contents};
use super::losses::Losses;
use super::off_cpu::{Absences, Switches};
use super::programs::Programs;
use crate::{Anchor, Machine, Module, ModuleKind, Thread};

const KERNEL_SPACE: usize = 0;
const EMPTY_SPACE: usize = 1;

/// The state of the system as one thread saw it at one time. Addresses mean the same wherever
/// their contexts are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    space: u32,
    version: u32,
    kernel_version: u32,
    /// How many functions of generated code have been replaced.
    replacements: u32,
}

/// One mapping of code, as its record states it.
#[derive(Clone, Copy, Debug)]
pub struct Mapped {
    pub pid: i32,
    pub module: Id<Module>,
    pub start: RuntimeAddress,
    pub offset: u64,
}

/// Values that succeed one another, with the time from which each holds.
type History<T> = Vec<(u64, T)>;

#[derive(Debug, Default)]
pub struct Timeline {
    pub modules: Interner<Module>,
    pub machine: Machine,
    pub programs: Programs,
    pub warnings: Vec<String>,
    pub mappings: Vec<Mapped>,
    pub(super) absences: Absences,
    pub(super) chunks: Vec<Chunk>,
    /// Call chains that the kernel wrote after their samples, by cookie.
    deferred: FxHashMap<u64, Id<Box<[u64]>>>,
    deferred_chains: Interner<Box<[u64]>>,
    is_timed: bool,
    spaces: Vec<AddressSpace>,
    /// By space. Kept apart, because a compiler keeps mapping the memory around its code anew.
    replaced_code: FxHashMap<u32, AddressSpace>,
    processes: FxHashMap<i32, History<usize>>,
    names: FxHashMap<i32, History<Option<String>>>,
}

/// A side-band record that outlives the buffer it was read from.
enum Change {
    Mmap(Mmap<'static>),
    Comm(Comm<'static>),
    Fork(Fork),
    Ksymbol(Ksymbol<'static>),
}

impl Timeline {
    pub fn read(data: &PerfData, task: &Task) -> Timeline {
        let mut timeline = Timeline {
            is_timed: data.events.are_timed(),
            spaces: vec![AddressSpace::default(); 2],
            ..Timeline::default()
        };
        let (mut changes, mut losses) = (Vec::new(), Losses::default());
        let mut switches = Switches::default();
        let stage = task.stage("reading", 0);
        let scan = data.scan(|record| {
            if record.sequence % 65_536 == 0 {
                stage.advance(0);
            }
            switches.note(&data.events, record);
            if matches!(record.kind, kind::KSYMBOL | kind::BPF_EVENT) {
                let origin = data.events.origin(record);
                let moment = timeline.moment(origin.and_then(|origin| origin.time), record);
                timeline.programs.note(record, origin, moment);
            }
            if record.kind != kind::SAMPLE
                && let Some(change) = timeline.note(record, &mut losses)
            {
                let time = data.events.origin(record).and_then(|origin| origin.time);
                changes.push((timeline.moment(time, record), change));
            }
        });
        timeline.absences = switches.pair(&data.events);
        timeline.programs.settle();
        timeline.chunks = scan.chunks;
        timeline.warnings =
            scan.warnings.iter().map(ToString::to_string).chain(losses.warnings()).collect();

        let on_host = data.build_ids.iter().filter(|entry| entry.mode != CpuMode::Guest);
        let build_ids = on_host.map(|entry| (&*entry.path, &entry.build_id)).collect();
        timeline.machine.host_name = data.features.string(Feature::HOSTNAME);
        timeline.machine.kernel_release = data.features.string(Feature::OS_RELEASE);
        changes.sort_by_key(|&(time, _)| time);
        for (time, change) in changes {
            match change {
                Change::Mmap(mmap) => timeline.map(time, mmap, &build_ids),
                Change::Comm(comm) => timeline.rename(time, comm),
                Change::Fork(fork) => timeline.fork(time, fork),
                Change::Ksymbol(symbol) => timeline.change_kernel_symbol(time, symbol),
            }
        }
        timeline.spaces.iter_mut().for_each(AddressSpace::seal);
        timeline
    }

    /// The recording's records, in file order.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The user half of a call chain that the kernel wrote after its sample.
    pub fn deferred_chain(&self, cookie: u64) -> &[u64] {
        self.deferred.get(&cookie).map_or(&[], |&id| &self.deferred_chains[id])
    }

    /// Keeps what needs no ordering, and returns what does.
    fn note(&mut self, record: &RawRecord<'_>, losses: &mut Losses) -> Option<Change> {
        let own = |text: std::borrow::Cow<'_, str>| text.into_owned().into();
        match record.decode()? {
            Record::Mmap(mmap) if mmap.mode == CpuMode::Guest => {}
            Record::Mmap(mmap) => return Some(Change::Mmap(Mmap { path: own(mmap.path), ..mmap })),
            Record::Comm(comm) => return Some(Change::Comm(Comm { name: own(comm.name), ..comm })),
            Record::Fork(fork) => return Some(Change::Fork(fork)),
            Record::Ksymbol(it) => {
                return Some(Change::Ksymbol(Ksymbol { name: own(it.name), ..it }));
            }
            Record::Overrun { records } => {
                losses.overrun_records = losses.overrun_records.saturating_add(records)
            }
            Record::LostSamples { samples } => {
                losses.samples = losses.samples.saturating_add(samples)
            }
            Record::Throttle => losses.throttles += 1,
            Record::DeferredChain { cookie, chain } => {
                self.deferred.insert(cookie, self.deferred_chains.intern(chain.words().collect()));
            }
        }
        None
    }

    /// A record's place on this timeline: its time, or its position if some records have none.
    #[inline]
    pub fn moment(&self, time: Option<u64>, record: &RawRecord<'_>) -> u64 {
        match time {
            _ if !self.is_timed => record.sequence,
            None | Some(u64::MAX) => 0,
            Some(time) => time,
        }
    }

    fn map(&mut self, time: u64, mmap: Mmap<'_>, build_ids: &FxHashMap<&str, &BuildId>) {
        let in_kernel = mmap.mode == CpuMode::Kernel || mmap.pid == -1;
        let (kind, path) = classify(&mmap, in_kernel);
        if kind == (ModuleKind::KernelModule { start: RuntimeAddress(0) }) {
            // The recorder was not allowed to see where this module is.
            return;
        }
        let listed = || match kind {
            // With a vmlinux at hand, perf lists the kernel under that file's path.
            ModuleKind::Kernel { .. } => build_ids.get(path).or_else(|| {
                build_ids.iter().find(|(path, _)| path.contains("vmlinux")).map(|(_, id)| id)
            }),
            _ => build_ids.get(&*mmap.path),
        };
        let build_id = mmap.build_id.clone().or_else(|| listed().map(|&id| id.clone()));
        let (mut start, mut length) = (mmap.start, mmap.length);
        if let ModuleKind::Kernel { anchor } = &kind {
            self.machine.kernel_anchor = anchor.clone();
            self.machine.kernel_build_id = build_id.clone();
            if length == 0 {
                // A recorder that may not see the kernel's addresses.
                (start, length) = (RuntimeAddress(0), u64::MAX);
            }
        }
        let offset = match kind {
            ModuleKind::File => FileOffset(mmap.offset),
            ModuleKind::Vdso => FileOffset(0),
            _ => FileOffset(start.0),
        };
        let module = self.modules.intern(Module { kind, path: path.to_owned(), build_id });
        if !mmap.is_data {
            self.mappings.push(Mapped { pid: mmap.pid, module, start, offset: mmap.offset });
        }
        let space = if in_kernel { KERNEL_SPACE } else { self.current_space(mmap.pid) };
        let contents = Contents { module, offset, is_code: !mmap.is_data };
        self.spaces[space].change(time, start, length, Some(contents));
    }

    /// Takes the times, in order, at which a JIT compiler put a function where another had been:
    /// its addresses, and the offset that stands for its start from then on.
    pub fn replace_code(
        &mut self,
        pid: i32,
        replacements: impl Iterator<Item = (u64, RuntimeAddress, u64, FileOffset)>,
    ) {
        let kind = ModuleKind::Anonymous { pid };
        let module = self.modules.intern(Module { kind, path: "//anon".into(), build_id: None });
        let mut replaced = AddressSpace::default();
        for (time, start, length, offset) in replacements {
            replaced.change(time, start, length, Some(Contents { module, offset, is_code: true }));
        }
        replaced.seal();
        let space = self.current_space(pid);
        self.replaced_code.insert(space as u32, replaced);
    }

    fn change_kernel_symbol(&mut self, time: u64, symbol: Ksymbol<'_>) {
        let Ksymbol { start, length, is_unload, name, .. } = symbol;
        if is_unload {
            return self.spaces[KERNEL_SPACE].change(time, start, length, None);
        }
        let kind =
            ModuleKind::KernelSymbol { start, length, program: self.programs.owner(time, start) };
        let module = self.modules.intern(Module { kind, path: name.into_owned(), build_id: None });
        let contents = Contents { module, offset: FileOffset(start.0), is_code: true };
        self.spaces[KERNEL_SPACE].change(time, start, length, Some(contents));
    }

    fn rename(&mut self, time: u64, comm: Comm<'_>) {
        if comm.is_exec {
            self.start_space(time, comm.pid, AddressSpace::default());
        }
        self.names.entry(comm.tid).or_default().push((time, Some(comm.name.into_owned())));
    }

    fn fork(&mut self, time: u64, fork: Fork) {
        let inherited = self.names.get(&fork.parent_tid).and_then(|names| names.last()?.1.clone());
        self.names.entry(fork.tid).or_default().push((time, inherited));
        if fork.pid == fork.parent_pid || fork.pid != fork.tid {
            return;
        }
        let parent = self.current_space(fork.parent_pid);
        let space = match fork.predates_recording {
            true => AddressSpace::default(),
            false => AddressSpace::forked_from(parent, self.spaces[parent].version()),
        };
        self.start_space(time, fork.pid, space);
    }

    fn start_space(&mut self, time: u64, pid: i32, space: AddressSpace) -> usize {
        self.processes.entry(pid).or_default().push((time, self.spaces.len()));
        self.spaces.push(space);
        self.spaces.len() - 1
    }

    fn current_space(&mut self, pid: i32) -> usize {
        match self.processes.get(&pid).and_then(|spaces| spaces.last()) {
            Some(&(_, space)) => space,
            None => self.start_space(0, pid, AddressSpace::default()),
        }
    }

    /// A thread's name and context at `moment`, and the span of moments over which both hold.
    pub fn thread(&self, pid: i32, tid: i32, moment: u64) -> (Thread, Context, Range<u64>) {
        let mut span = 0..u64::MAX;
        // Before its first record, a task is as that record describes it.
        let names = self.names.get(&tid).map_or(&[][..], Vec::as_slice);
        let name = names.get(count_until(moment, names, |it| it.0, &mut span).saturating_sub(1));
        let spaces = self.processes.get(&pid).map_or(&[][..], Vec::as_slice);
        let space = spaces.get(count_until(moment, spaces, |it| it.0, &mut span).saturating_sub(1));
        let space = space.map_or(EMPTY_SPACE, |&(_, space)| space);
        let mut version_of = |space: usize| {
            count_until(moment, &self.spaces[space].times, |&it| it, &mut span) as u32
        };
        let context = Context {
            space: space as u32,
            version: version_of(space),
            kernel_version: version_of(KERNEL_SPACE),
            replacements: self.replaced_code.get(&(space as u32)).map_or(0, |replaced| {
                count_until(moment, &replaced.times, |&it| it, &mut span) as u32
            }),
        };
        let comm = match name.and_then(|(_, name)| name.clone()) {
            Some(name) => name,
            None if tid == 0 => "swapper".to_owned(),
            None => format!(":{tid}"),
        };
        (Thread::new(pid, tid, comm), context, span)
    }

    /// The module and offset of an address, if it was mapped.
    #[inline]
    pub fn resolve(
        &self,
        context: Context,
        mode: CpuMode,
        address: RuntimeAddress,
    ) -> Option<(Id<Module>, FileOffset)> {
        self.contents(context, mode, address).map(|it| (it.module, it.offset))
    }

    /// The same for an address that must be in code, which tells a caller from a stray pointer.
    #[inline]
    pub fn resolve_code(
        &self,
        context: Context,
        mode: CpuMode,
        address: RuntimeAddress,
    ) -> Option<(Id<Module>, FileOffset)> {
        self.contents(context, mode, address)
            .filter(|it| it.is_code)
            .map(|it| (it.module, it.offset))
    }

    #[inline]
    fn contents(
        &self,
        context: Context,
        mode: CpuMode,
        address: RuntimeAddress,
    ) -> Option<Contents> {
        if context.replacements > 0
            && let found @ Some(_) =
                self.replaced_code[&context.space].find(address, context.replacements)
        {
            return found;
        }
        let mut next = match mode {
            CpuMode::Kernel => Some((KERNEL_SPACE, context.kernel_version)),
            CpuMode::User | CpuMode::Unknown => Some((context.space as usize, context.version)),
            CpuMode::Hypervisor | CpuMode::Guest => None,
        };
        while let Some((space, version)) = next {
            if let found @ Some(_) = self.spaces[space].find(address, version) {
                return found;
            }
            next = self.spaces[space].parent;
        }
        None
    }
}

/// How many of `changes` have happened at `moment`. Narrows `span` to where that count holds.
fn count_until<T>(moment: u64, changes: &[T], time: fn(&T) -> u64, span: &mut Range<u64>) -> usize {
    let (past, future) = changes.split_at(changes.partition_point(|change| time(change) <= moment));
    span.start = span.start.max(past.last().map_or(0, time));
    span.end = span.end.min(future.first().map_or(u64::MAX, time));
    past.len()
}

/// The kind of module that a mapping holds, and its path.
fn classify<'a>(mmap: &'a Mmap<'_>, in_kernel: bool) -> (ModuleKind, &'a str) {
    const KERNEL: &str = "[kernel.kallsyms]";
    let path = &*mmap.path;
    if let Some(symbol) = path.strip_prefix(KERNEL) {
        let anchor = Anchor { symbol: symbol.to_owned(), address: RuntimeAddress(mmap.offset) };
        let is_known = !symbol.is_empty() && mmap.offset != 0;
        return (ModuleKind::Kernel { anchor: is_known.then_some(anchor) }, KERNEL);
    }
    let anonymous =
        ["//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "[anon:", "[heap]", "[stack"];
    let kind = match path {
        _ if in_kernel => ModuleKind::KernelModule { start: mmap.start },
        "[vdso]" => ModuleKind::Vdso,
        _ if anonymous.iter().any(|prefix| path.starts_with(prefix)) => {
            ModuleKind::Anonymous { pid: mmap.pid }
        }
        _ => ModuleKind::File,
    };
    (kind, path)
}
