//! Costs by stack, event, thread and CPU.

use heatline_base::{Cost, FileOffset, FxHashMap, FxIndexMap, Id, Interner};

use crate::{Description, Label, Module};

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub events: Interner<Event>,
    pub modules: Interner<Module>,
    pub threads: Interner<Thread>,
    pub locations: Interner<Location>,
    /// The frames of those locations that the recording names itself, as a pprof file does.
    pub descriptions: FxHashMap<Id<Location>, Description>,
    pub stacks: Interner<Stack>,
    pub costs: FxIndexMap<Entry, Cost>,
    /// Those of the samples that say something of memory, with their latency as the period.
    pub memory: FxIndexMap<(Entry, crate::MemoryAccess), Cost>,
    pub warnings: Vec<String>,
    /// How many events were added under each name.
    pub(crate) namesakes: FxHashMap<String, usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub name: String,
    pub unit: Unit,
}

/// What a period counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    Count,
}

/// A thread under one name. A renamed thread is another `Thread`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    pub comm: String,
    /// In order of key.
    pub labels: Vec<Label>,
}

impl Thread {
    /// Stands for a process or thread id that is not known, as in perf.
    pub const NO_ID: i32 = -1;

    pub fn new(pid: i32, tid: i32, comm: String) -> Thread {
        Thread { pid, tid, comm, labels: Vec::new() }
    }
}

/// A byte of an instruction. A return address has been stepped back into its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: Id<Module>,
    pub offset: FileOffset,
}

/// The callers of a sampled instruction. Leaves are kept apart from them because many leaves
/// share one list of callers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Innermost first.
    pub callers: Box<[Id<Location>]>,
    pub end: StackEnd,
}

/// Why a stack has no further frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum StackEnd {
    /// The recording has no call graphs.
    NotRecorded,
    /// There is no caller.
    Root,
    /// The kernel's walk of frame pointers stopped. Only the last frame's unwind rule can tell
    /// whether that was the root.
    FramePointers,
    /// The LBR holds no more, with the same doubt.
    Lbr,
    /// An instruction trace knows no call that was made before it began.
    TraceStart,
    /// The caller's frame lies beyond the part of the stack that was copied.
    CopyTooSmall,
    /// The kernel could not copy the stack, as when its top page is not present.
    CopyFailed,
    MissingBinary,
    NoUnwindRule,
    /// The rule gave a return address that is in no code.
    StrayReturnAddress,
    /// The callers are on another stack than the one that was copied.
    SwitchedStack,
    UnsupportedArch,
}

/// What the samples that are summed together have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub leaf: Id<Location>,
    pub stack: Id<Stack>,
    pub event: Id<Event>,
    pub thread: Id<Thread>,
    pub cpu: Option<u32>,
    /// An interrupt took the sample, so `leaf` is the instruction after the costly one.
    pub skids: bool,
}

impl Profile {
    /// The leaf and then its callers.
    pub fn stack_of(
        &self,
        entry: &Entry,
    ) -> impl DoubleEndedIterator<Item = Id<Location>> + use<'_> {
        std::iter::once(entry.leaf).chain(self.stacks[entry.stack].callers.iter().copied())
    }

    pub fn add(&mut self, entry: Entry, cost: Cost) {
        *self.costs.entry(entry).or_default() += cost;
    }

    /// Two events can share a name and differ in a filter or a period. They are never summed.
    pub fn add_distinct_event(&mut self, name: &str, unit: Unit) -> Id<Event> {
        let count = self.namesakes.entry(name.to_owned()).or_default();
        *count += 1;
        let name = if *count > 1 { format!("{name} #{count}") } else { name.to_owned() };
        self.events.intern(Event { name, unit })
    }

    /// Adds all of `other`. Events of different names stay apart.
    pub fn absorb(&mut self, other: &Profile) {
        self.absorb_as(other, Module::clone, |location| location.offset, Thread::clone);
    }

    /// Like [`Self::absorb`], with what the modules, offsets and threads of `other` become here.
    pub fn absorb_as(
        &mut self,
        other: &Profile,
        module: impl Fn(&Module) -> Module,
        offset: impl Fn(Location) -> FileOffset,
        thread: impl Fn(&Thread) -> Thread,
    ) {
        fn translate<T: std::hash::Hash + Eq, I: Iterator<Item = T>>(
            ours: &mut Interner<T>,
            theirs: I,
        ) -> impl Fn(Id<T>) -> Id<T> + use<T, I> {
            let ids: Vec<_> = theirs.map(|value| ours.intern(value)).collect();
            move |id| ids[id.index()]
        }
        let event = translate(&mut self.events, other.events.values().cloned());
        let module = translate(&mut self.modules, other.modules.values().map(module));
        let thread = translate(&mut self.threads, other.threads.values().map(thread));
        let locations: Vec<_> = (other.locations.iter())
            .map(|(id, &theirs)| {
                let ours = Location { module: module(theirs.module), offset: offset(theirs) };
                match other.descriptions.get(&id) {
                    Some(description) => self.describe(ours, description),
                    None => self.locations.intern(ours),
                }
            })
            .collect();
        let location = |id: Id<Location>| locations[id.index()];
        let stacks = other.stacks.values().map(|stack| Stack {
            callers: stack.callers.iter().map(|&caller| location(caller)).collect(),
            end: stack.end,
        });
        let stack = translate(&mut self.stacks, stacks);
        let ours = |entry: Entry| Entry {
            leaf: location(entry.leaf),
            stack: stack(entry.stack),
            event: event(entry.event),
            thread: thread(entry.thread),
            ..entry
        };
        for (&entry, &cost) in &other.costs {
            *self.costs.entry(ours(entry)).or_default() += cost;
        }
        for (&(entry, access), &latency) in &other.memory {
            *self.memory.entry((ours(entry), access)).or_default() += latency;
        }
        self.warnings.extend_from_slice(&other.warnings);
    }
}
