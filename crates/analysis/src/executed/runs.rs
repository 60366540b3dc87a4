//! How many times each source line ran, from the exact counts of its instructions.
//!
//! A line ran as often as its most-run instruction, summed over the places that it was compiled
//! into. So a loop's header counts its tests, as in gcov. A line that only calls an inlined
//! function goes by that function's first instruction, which leaves out any loop in it.

use std::cmp::Reverse;

use heatline_base::{Cost, FileOffset, FxHashMap, Id};
use heatline_profile::{Entry, Location, Profile};

use crate::Overview;
use crate::frames::{Frames, Position};

impl Overview {
    /// Whether each sample is one instruction that ran, with none left out by chance.
    pub fn is_exact(&self) -> bool {
        self.event.as_deref() == Some(heatline_execution::EVENT_NAME)
    }
}

/// The greatest speaks for its line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Inlined { first: Reverse<FileOffset>, count: u64 },
    Own { count: u64 },
}

/// Empty for events that are sampled.
pub(crate) fn line_runs(
    profile: &Profile,
    frames: &Frames,
    entries: &[(Entry, Cost)],
) -> FxHashMap<Position, u64> {
    let traced = profile
        .events
        .iter()
        .find(|(_, it)| it.name == heatline_execution::EVENT_NAME)
        .map(|it| it.0);
    let mut counts = FxHashMap::<Id<Location>, u64>::default();
    for (entry, cost) in entries.iter().filter(|(entry, _)| Some(entry.event) == traced) {
        *counts.entry(entry.leaf).or_default() += cost.samples;
    }
    let mut copies = FxHashMap::<Vec<_>, Evidence>::default();
    for (location, count) in counts {
        let chain = frames.chain(location);
        for depth in (0..chain.len()).filter(|&depth| !chain[depth].approximate) {
            let evidence = match depth {
                0 => Evidence::Own { count },
                _ => {
                    Evidence::Inlined { first: Reverse(profile.locations[location].offset), count }
                }
            };
            let copy =
                chain[depth..].iter().map(|frame| (frame.position, frame.function)).collect();
            copies.entry(copy).and_modify(|best| *best = evidence.max(*best)).or_insert(evidence);
        }
    }
    let mut runs = FxHashMap::default();
    for (copy, Evidence::Own { count } | Evidence::Inlined { count, .. }) in copies {
        if let (Some(position), _) = copy[0] {
            *runs.entry(position).or_default() += count;
        }
    }
    runs
}
