//! A function-graph trace as a profile: each call is a sample that weighs its self time.

use heatline_base::{Cost, FileOffset, FxHashMap, Id, RuntimeAddress};
use heatline_profile::{
    Anchor, Entry, Event, Location, Machine, Module, ModuleKind, Profile, Stack, StackEnd, Thread,
    Unit,
};

use super::{Function, Question, Source, Trace, TraceRequest};
use crate::code::EmbeddedSymbols;
use crate::db::Db;
use crate::files::File;
use crate::recording::Origin;
use crate::{Error, Result, TimeRange};

pub(super) const NO_CALLS: &str =
    "it has no timed calls; record with trace-cmd record -p function_graph";

pub(crate) fn read_profile(
    db: &dyn Db,
    file: File,
    time: Option<&TimeRange>,
) -> Result<(Profile, Origin)> {
    let question = Question { time: time.cloned(), ..Question::default() };
    let trace = Trace::open(db, file, &TraceRequest { question, ..TraceRequest::default() })?;
    let mut profile = Profile::default();
    let event =
        profile.events.intern(Event { name: "function_graph".into(), unit: Unit::Nanoseconds });

    // A location's number is that of its function, which saves a lookup for every frame.
    let location = |function: Id<Function>| Id::<Location>::new(function.index());
    let (mut threads, mut instance) = (FxHashMap::default(), 0);
    let (mut callers, mut stacks) =
        (Vec::new(), FxHashMap::<Box<[Id<Location>]>, Id<Stack>>::default());
    let walked = trace.for_each_return(db, |at, call, _| {
        let Some(own_time) = call.own_time() else { return };
        callers.clear();
        callers.extend(call.callers.iter().rev().map(|frame| location(frame.function)));
        let stack = stacks.get(&callers[..]).copied().unwrap_or_else(|| {
            let stack =
                profile.stacks.intern(Stack { callers: callers[..].into(), end: StackEnd::Root });
            *stacks.entry(callers[..].into()).or_insert(stack)
        });
        instance = at.instance;
        let tid = at.common.tid;
        let thread = *(threads.entry(tid))
            .or_insert_with(|| profile.threads.intern(Thread::new(tid, tid, at.comm.to_owned())));
        let entry = Entry {
            leaf: location(call.function.id),
            stack,
            event,
            thread,
            cpu: Some(at.cpu),
            skids: false,
        };
        profile.add(entry, Cost::sample(own_time));
    });
    if profile.costs.is_empty() && time.is_none() {
        return Err(Error::in_file(file.path(db), NO_CALLS));
    }

    let (symbols, release) = match &trace.source {
        Source::Ftrace(dat, _) => {
            (&*dat.kernel_of(instance).symbols, dat.release().map(String::from))
        }
        Source::Perf(perf) => (&*perf.kernel.symbols, None),
    };
    let in_core = walked.functions.iter().filter(|it| it.module.is_none());
    let anchor = ["_stext", "_text"]
        .into_iter()
        .chain(in_core.filter_map(|it| it.name.as_deref()))
        .find_map(|name| {
            Some(Anchor { symbol: name.into(), address: RuntimeAddress(symbols.address_of(name)?) })
        });
    for function in &walked.functions {
        let (kind, path) = match &function.module {
            Some(name) => {
                (ModuleKind::KernelModule { start: RuntimeAddress(0) }, format!("[{name}]"))
            }
            None => (ModuleKind::Kernel { anchor: anchor.clone() }, "[kernel.kallsyms]".into()),
        };
        let module = profile.modules.intern(Module { kind, path, build_id: None });
        profile.locations.intern(Location { module, offset: FileOffset(function.address) });
    }
    profile.warnings = walked.warnings;

    let machine = Machine { kernel_release: release, kernel_anchor: anchor, ..Machine::default() };
    let mut origin = Origin::new(db, file, machine);
    origin.kernel_symbols =
        EmbeddedSymbols::new(symbols, walked.functions.iter().map(|it| it.address));
    Ok((profile, origin))
}
