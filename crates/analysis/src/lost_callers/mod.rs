//! The callers that a walk of frame pointers skips.
//!
//! The walk starts at the innermost frame that is linked. Above a function that has not linked its
//! own, as most leaves never do, it yields the caller's caller. That one's call instruction names
//! the function that was skipped, whose own calls may show the very place.

mod calls;

use std::ops::Range;

use heatline_base::{FileAddress, FileOffset, FxHashMap, FxIndexMap, Id};
use heatline_profile::{Entry, Location, Module, ModuleKind, Profile, Stack, StackEnd};

use self::calls::{Callee, Calls, Site};
use crate::code::Found;

/// The name of the frame that stands for callers that cannot be told.
pub(crate) const UNKNOWN_CALLER: &[u8] = b"[unknown caller]";

/// Offsets that lie in no file. That frame is in its callee's module.
pub(crate) const UNKNOWN_CALLER_OFFSET: FileOffset = FileOffset(1 << 60);
const SOMEWHERE_IN: u64 = 1 << 61;

/// For a caller whose place in its function is not known, where that function starts.
pub(crate) fn function_of_unplaced(offset: FileOffset) -> Option<FileOffset> {
    (offset.0 >> 60 == SOMEWHERE_IN >> 60).then(|| FileOffset(offset.0 - SOMEWHERE_IN))
}

pub(crate) fn restore(profile: &mut Profile, found: &[Found]) {
    if profile.stacks.values().all(|stack| stack.end != StackEnd::FramePointers) {
        return;
    }
    let in_process = |module: &Module| matches!(module.kind, ModuleKind::File | ModuleKind::Vdso);
    let calls: Vec<_> = (profile.modules.values().zip(found))
        .map(|(module, found)| Calls::new(found.code.as_deref().filter(|_| in_process(module))?))
        .collect();
    let unlinked = unlinked_functions(profile, &calls);
    if unlinked.iter().all(Option::is_none) {
        return;
    }
    let before = std::mem::take(&mut profile.costs);
    profile.costs = FxIndexMap::with_capacity_and_hasher(before.len(), Default::default());
    let mut restorer = Restorer { profile, calls, unlinked, skipped: FxHashMap::default() };
    let mut stacks = FxHashMap::default();
    for (entry, cost) in before {
        let leaf = restorer.unlinked[entry.leaf.index()];
        let stack =
            *stacks.entry((leaf, entry.stack)).or_insert_with(|| restorer.stack(leaf, entry.stack));
        restorer.profile.add(Entry { stack, ..entry }, cost);
    }
}

/// By its module and its start.
type Function = (Id<Module>, FileAddress);

/// By location: its function, if that has no linked frame there.
fn unlinked_functions(profile: &Profile, calls: &[Option<Calls<'_>>]) -> Vec<Option<Function>> {
    let place = |(id, location): (Id<Location>, &Location)| {
        let image = calls[location.module.index()].as_ref()?.image;
        Some((location.module, image.binary().address_of(location.offset)?, id))
    };
    let mut places: Vec<_> = profile.locations.iter().filter_map(place).collect();
    places.sort_unstable();
    let mut unlinked = vec![None; profile.locations.len()];
    for places in places.chunk_by(|a, b| a.0 == b.0) {
        let module = places[0].0;
        let Some(Calls { image, .. }) = calls[module.index()] else { continue };
        let (mut function, mut ranges) = <(Range<_>, Vec<Range<_>>)>::default();
        for &(_, address, id) in places {
            if !function.contains(&address) {
                (function, ranges) = image.call_frames().unlinked_code(address).unwrap_or_default();
            }
            let next = ranges.get(ranges.partition_point(|range| range.end <= address));
            if next.is_some_and(|range| range.contains(&address)) {
                let start = image.symbol_at(address).map_or(function.start, |it| it.start);
                unlinked[id.index()] = Some((module, start));
            }
        }
    }
    unlinked
}

struct Restorer<'a> {
    profile: &'a mut Profile,
    /// By module.
    calls: Vec<Option<Calls<'a>>>,
    unlinked: Vec<Option<Function>>,
    skipped: FxHashMap<(Function, Id<Location>), Skipped>,
}

/// Innermost first.
type Skipped = [Option<Id<Location>>; 2];

impl Restorer<'_> {
    /// `callee` is the sampled function, if it has no linked frame.
    fn stack(&mut self, mut callee: Option<Function>, id: Id<Stack>) -> Id<Stack> {
        let Stack { callers, end } = &self.profile.stacks[id];
        let is_linked = |caller: &Id<Location>| self.unlinked[caller.index()].is_none();
        let is_whole = callee.is_none() && callers.iter().rev().skip(1).all(is_linked);
        if is_whole || *end != StackEnd::FramePointers {
            return id;
        }
        let mut restored = Vec::with_capacity(callers.len() + 2);
        for caller in callers.clone() {
            if let Some(callee) = callee {
                restored.extend(self.skipped(callee, caller).into_iter().flatten());
            }
            restored.push(caller);
            callee = self.unlinked[caller.index()];
        }
        self.profile.stacks.intern(Stack { callers: restored.into(), end: StackEnd::FramePointers })
    }

    fn skipped(&mut self, callee: Function, outer: Id<Location>) -> Skipped {
        if let Some(&known) = self.skipped.get(&(callee, outer)) {
            return known;
        }
        let skipped = self.deduce(callee, self.profile.locations[outer]);
        let skipped = skipped.map(|it| Some(self.profile.locations.intern(it?)));
        *self.skipped.entry((callee, outer)).or_insert(skipped)
    }

    fn deduce(&mut self, (module, start): Function, outer: Location) -> [Option<Location>; 2] {
        let unknown = Some(Location { module, offset: UNKNOWN_CALLER_OFFSET });
        let name = self.calls[module.index()].as_ref().and_then(|it| it.image.symbol_at(start));
        let (home, caller, is_named) = match self.called_at(outer) {
            Some(caller) => (outer.module, Some(caller), true),
            None => (module, self.main_called_at(outer, module), false),
        };
        let (Some(calls), Some(caller)) = (&mut self.calls[home.index()], caller) else {
            return [unknown, None];
        };
        let binary = calls.image.binary();
        let at = |address, mark: u64| {
            Some(Location { module: home, offset: binary.offset_of(address)? + mark })
        };
        let callee = Callee {
            start: (module == home).then_some(start),
            name: name.map(|symbol| symbol.name),
        };
        match calls.site(caller, callee) {
            Site::Only(call) => [None, at(call, 0)],
            Site::Several => [None, at(caller, SOMEWHERE_IN)],
            // The kernel itself adds the caller for a probe on a function's entry.
            Site::Unknown if callee.start == Some(caller) => [None, None],
            Site::Unknown => [unknown, at(caller, SOMEWHERE_IN).filter(|_| is_named)],
        }
    }

    fn called_at(&mut self, call: Location) -> Option<FileAddress> {
        let calls = self.calls[call.module.index()].as_mut()?;
        calls.called_at(calls.image.binary().address_of(call.offset)?)
    }

    /// The C library calls `main` through a pointer.
    fn main_called_at(&self, call: Location, program: Id<Module>) -> Option<FileAddress> {
        let image = |module: Id<Module>| Some(self.calls[module.index()].as_ref()?.image);
        let library = image(call.module)?;
        let starter = library.symbol_at(library.binary().address_of(call.offset)?)?.name;
        let starts_main = matches!(starter, b"__libc_start_call_main" | b"__libc_start_main");
        let mut symbols = image(program).filter(|_| starts_main)?.symbols();
        Some(symbols.find(|symbol| symbol.name == b"main")?.start)
    }
}
