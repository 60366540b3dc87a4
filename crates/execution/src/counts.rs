//! A trace as a profile, in which each instruction that ran is one sample.

use std::ops::Range;

use heatline_base::{Cost, FxHashMap, FxIndexMap, Id, Interner};
use heatline_profile::{Entry, Location, Profile, Stack, StackEnd, Thread, Unit};

use crate::{Block, CallStack, Event, Moment};

/// The event of every profile whose samples are exact counts.
pub const EVENT_NAME: &str = "executed-instructions";

/// Recursion makes new stacks without end. Past either limit, a call site that is already on the
/// stack is not added again, which changes no self or total cost.
const STACK_LIMIT: usize = 1 << 14;
const DEPTH_LIMIT: usize = 128;

/// A call site, and the stack that it was reached by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    parent: Option<Id<Call>>,
    site: Id<Location>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    stack: Option<Id<Call>>,
    block: Id<Block>,
    range: (u8, u8),
    thread: Id<Thread>,
    cpu: Option<u32>,
}

#[derive(Default)]
struct ThreadState {
    calls: CallStack,
    stacks: Vec<Id<Call>>,
}

#[derive(Default)]
pub struct Counts {
    profile: Profile,
    /// By block, the location of each instruction.
    locations: Vec<Box<[Id<Location>]>>,
    /// By the stream's thread ids, the profile's id and an index into `states`.
    threads: Vec<Option<(Id<Thread>, usize)>>,
    states: FxIndexMap<i32, ThreadState>,
    calls: Interner<Call>,
    /// Where each call leads once recursion is folded.
    folded: FxHashMap<Call, Id<Call>>,
    has_folded: bool,
    runs: FxIndexMap<Key, u64>,
}

impl Counts {
    /// An instruction that `is_counted` rules out still moves the stack.
    #[inline]
    pub fn add(&mut self, moment: &Moment, event: Event<'_>, is_counted: bool) {
        let (thread, state) = self.thread(moment);
        match event {
            Event::Run { block, range, .. } => {
                let stack = self.follow(state, block, &range);
                if is_counted {
                    let range = (range.start as u8, range.end as u8);
                    *self
                        .runs
                        .entry(Key { stack, block: block.id, range, thread, cpu: moment.cpu })
                        .or_default() += 1;
                }
            }
            Event::Interrupt(resume) => self.states[state].calls.interrupt(resume),
            Event::Gap(_) | Event::Untraced => self.states[state].calls.gap(),
            Event::Exec | Event::Sample(_) => self.states[state] = ThreadState::default(),
        }
    }

    #[inline]
    fn thread(&mut self, moment: &Moment) -> (Id<Thread>, usize) {
        let index = moment.thread_id.index();
        if self.threads.len() <= index {
            self.threads.resize(index + 1, None);
        }
        *self.threads[index].get_or_insert_with(|| {
            let state = self.states.entry(moment.thread.tid);
            let index = state.index();
            state.or_default();
            (self.profile.threads.intern(Thread::clone(&moment.thread)), index)
        })
    }

    #[inline]
    fn follow(&mut self, state: usize, block: &Block, range: &Range<usize>) -> Option<Id<Call>> {
        if self.locations.get(block.id.index()).is_none_or(|it| it.is_empty()) {
            self.locate(block);
        }
        let ThreadState { calls, stacks } = &mut self.states[state];
        let transfer = calls.run(block, range);
        stacks.truncate(stacks.len() - transfer.left);
        let parent = stacks.last().copied();
        let Some((block, index)) = transfer.caller else { return parent };
        let stack = self.enter(Call { parent, site: self.locations[block.index()][index] });
        self.states[state].stacks.push(stack);
        Some(stack)
    }

    fn enter(&mut self, call: Call) -> Id<Call> {
        *self.folded.entry(call).or_insert_with(|| {
            let is_large = self.calls.len() >= STACK_LIMIT
                || sites(&self.calls, call.parent).count() >= DEPTH_LIMIT;
            match call.parent {
                Some(parent)
                    if is_large && sites(&self.calls, call.parent).any(|it| it == call.site) =>
                {
                    self.has_folded = true;
                    parent
                }
                _ => self.calls.intern(call),
            }
        })
    }

    #[cold]
    fn locate(&mut self, block: &Block) {
        let module = self.profile.modules.intern(block.module.as_ref().clone());
        let location = |index| {
            self.profile.locations.intern(Location { module, offset: block.offset_of(index) })
        };
        let locations = (0..block.instructions.len()).map(location).collect();
        self.locations.resize_with(self.locations.len().max(block.id.index() + 1), Box::default);
        self.locations[block.id.index()] = locations;
    }

    pub fn into_profile(self) -> Profile {
        let Counts { mut profile, locations, calls, runs, has_folded, .. } = self;
        let event = profile
            .events
            .intern(heatline_profile::Event { name: EVENT_NAME.into(), unit: Unit::Count });
        let mut stacks = FxHashMap::default();
        for (Key { stack, block, range, thread, cpu }, count) in runs {
            let stack = *stacks.entry(stack).or_insert_with(|| {
                profile.stacks.intern(Stack {
                    callers: sites(&calls, stack).collect(),
                    end: StackEnd::TraceStart,
                })
            });
            for &leaf in &locations[block.index()][range.0.into()..range.1.into()] {
                let entry = Entry { leaf, stack, event, thread, cpu, skids: false };
                profile.add(entry, Cost { samples: count, period: count });
            }
        }
        if has_folded {
            profile
                .warnings
                .push("deep recursion is folded in call trees; self and total are exact".into());
        }
        profile
    }
}

/// Innermost first.
fn sites(calls: &Interner<Call>, stack: Option<Id<Call>>) -> impl Iterator<Item = Id<Location>> {
    std::iter::successors(stack, |&call| calls[call].parent).map(|call| calls[call].site)
}
