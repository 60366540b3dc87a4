//! How many stacks reach their root, and why the others do not.

use std::collections::BTreeMap;

use heatline_base::{FxHashMap, Id};
use heatline_profile::{Location, StackEnd};

use crate::loaded::Loaded;
use crate::lost_callers::UNKNOWN_CALLER_OFFSET;
use crate::selected::Selected;

/// Counts of samples. Both are zero for a recording without call graphs.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Stacks {
    pub complete: u64,
    pub truncated: u64,
    pub reasons: BTreeMap<Truncation, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Truncation {
    /// It reaches `main` or a thread's start, and lacks only the C library's frames above.
    InStartUpCode,
    NoFramePointer,
    LbrDepth,
    TraceStart,
    CopyTooSmall,
    CopyFailed,
    MissingBinary,
    NoUnwindRule,
    StrayReturnAddress,
    SwitchedStack,
    UnsupportedArch,
}

impl Truncation {
    fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Truncation::InStartUpCode => return None,
            Truncation::NoFramePointer => {
                "they pass through code without frame pointers; build with -fno-omit-frame-pointer or record with --call-graph dwarf"
            }
            Truncation::LbrDepth => "the LBR holds no more calls; record with --call-graph dwarf",
            Truncation::TraceStart => {
                "their outer calls were made before the trace began, or before a switch between coroutines"
            }
            Truncation::CopyTooSmall => {
                "they are deeper than the copy of the stack; record with --call-graph dwarf,65528"
            }
            Truncation::CopyFailed => {
                "the kernel could not copy the stack, as when it faults in a new page of it"
            }
            Truncation::MissingBinary => {
                "they pass through a binary that was not found; pass --symfs"
            }
            Truncation::NoUnwindRule => {
                "they pass through code without unwind tables; build with -fasynchronous-unwind-tables"
            }
            Truncation::StrayReturnAddress => {
                "a return address led to no code; if the program switches stacks, record with -g, and if the event is precise, without :p"
            }
            Truncation::SwitchedStack => {
                "Go's runtime left their callers on another stack; record with -g"
            }
            Truncation::UnsupportedArch => {
                "DWARF stacks are unwound only on x86-64 and aarch64; record with frame pointers"
            }
        })
    }
}

impl Stacks {
    pub fn are_recorded(&self) -> bool {
        self.complete + self.truncated > 0
    }

    /// The samples whose truncation can hide a caller that matters.
    pub fn cut_short(&self) -> u64 {
        self.truncated - self.reasons.get(&Truncation::InStartUpCode).unwrap_or(&0)
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.reasons.iter().filter_map(|(reason, &samples)| {
            let percent = 100.0 * samples as f64 / (self.complete + self.truncated) as f64;
            let remedy = reason.remedy().filter(|_| percent >= 1.0)?;
            Some(format!("{percent:.0}% of the stacks are truncated: {remedy}"))
        })
    }

    pub(super) fn count(loaded: &Loaded, selected: &Selected) -> Stacks {
        let mut stacks = Stacks::default();
        let mut roles = FxHashMap::default();
        let mut role = |location| *roles.entry(location).or_insert_with(|| role(loaded, location));
        for (entry, cost) in &selected.entries {
            let stack = &loaded.profile.stacks[entry.stack];
            let reason = match stack.end {
                StackEnd::NotRecorded => continue,
                StackEnd::Root => None,
                StackEnd::FramePointers => Some(Truncation::NoFramePointer),
                StackEnd::Lbr => Some(Truncation::LbrDepth),
                StackEnd::TraceStart => Some(Truncation::TraceStart),
                StackEnd::CopyTooSmall => Some(Truncation::CopyTooSmall),
                StackEnd::CopyFailed => Some(Truncation::CopyFailed),
                StackEnd::MissingBinary => Some(Truncation::MissingBinary),
                StackEnd::NoUnwindRule => Some(Truncation::NoUnwindRule),
                StackEnd::StrayReturnAddress => Some(Truncation::StrayReturnAddress),
                StackEnd::SwitchedStack => Some(Truncation::SwitchedStack),
                StackEnd::UnsupportedArch => Some(Truncation::UnsupportedArch),
            };
            // Start-up code keeps no frame pointer, so a stray frame can follow it.
            let is_known = |it: &&_| loaded.profile.locations[**it].offset != UNKNOWN_CALLER_OFFSET;
            let outermost =
                stack.callers.iter().rev().chain([&entry.leaf]).filter(is_known).take(2);
            let reason = reason.and_then(|reason| match outermost.map(|&it| role(it)).max() {
                Some(Role::Root) => None,
                Some(Role::StartUp) => Some(Truncation::InStartUpCode),
                _ => Some(reason),
            });
            match reason {
                None => stacks.complete += cost.samples,
                Some(reason) => {
                    stacks.truncated += cost.samples;
                    *stacks.reasons.entry(reason).or_default() += cost.samples;
                }
            }
        }
        stacks
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Ordinary,
    StartUp,
    Root,
}

fn role(loaded: &Loaded, location: Id<Location>) -> Role {
    const START_UP: [&[u8]; 7] = [
        b"main",
        b"start_thread",
        b"__libc_start_call_main",
        b"clone",
        b"__clone",
        b"clone3",
        b"__clone3",
    ];
    let Location { module, offset } = loaded.profile.locations[location];
    let in_process = loaded.code(module).filter(|_| !loaded.profile.modules[module].in_kernel());
    let role = in_process.and_then(|code| {
        let (image, address) = (code.image()?, code.address_of(offset)?);
        if image.is_root(address) {
            return Some(Role::Root);
        }
        match image.symbol_at(address)?.name {
            // Every goroutine starts as if this had called it.
            b"runtime.goexit.abi0" => Some(Role::Root),
            name => START_UP.contains(&name).then_some(Role::StartUp),
        }
    });
    role.unwrap_or(Role::Ordinary)
}
