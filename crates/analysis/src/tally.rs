//! Self and total cost for any way of keying frames: by function, by line, by instruction.

use std::hash::Hash;

use heatline_base::{Cost, Id, Interner};
use heatline_profile::{Entry, Location, Profile};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Costs {
    /// Samples whose innermost frame is here.
    #[serde(rename = "self")]
    pub own: Cost,
    /// Samples with any frame here, each counted once.
    pub total: Cost,
}

/// The keys of each location's frames, innermost first. A frame may have none.
pub(crate) struct Keys<K> {
    pub(crate) distinct: Interner<K>,
    ends: Vec<u32>,
    keys: Vec<Option<Id<K>>>,
}

impl<K: Hash + Eq> Keys<K> {
    /// Takes one list of keys for each location of the profile, in order.
    pub(crate) fn new(
        locations: impl Iterator<Item = impl IntoIterator<Item = Option<K>>>,
    ) -> Keys<K> {
        let (mut distinct, mut ends, mut keys) = (Interner::default(), vec![0], Vec::new());
        for frames in locations {
            keys.extend(frames.into_iter().map(|key| Some(distinct.intern(key?))));
            ends.push(keys.len() as u32);
        }
        Keys { distinct, ends, keys }
    }

    pub(crate) fn of(&self, location: Id<Location>) -> &[Option<Id<K>>] {
        &self.keys[self.ends[location.index()] as usize..self.ends[location.index() + 1] as usize]
    }

    /// The keys of all frames of a sample, innermost first.
    pub(crate) fn along<'a>(
        &'a self,
        profile: &'a Profile,
        entry: &Entry,
    ) -> impl DoubleEndedIterator<Item = Id<K>> + use<'a, K> {
        profile.stack_of(entry).flat_map(|location| self.of(location)).flatten().copied()
    }

    /// The costs of the keys that `entries` reach. It is fastest with them in order of stack.
    pub(crate) fn tally(
        &self,
        profile: &Profile,
        entries: &[(Entry, Cost)],
    ) -> Vec<(Id<K>, Costs)> {
        let mut costs = vec![Costs::default(); self.distinct.len()];
        // The last turn in which each key was counted, so that recursion counts once.
        let mut counted = vec![0; self.distinct.len()];
        let mut turn = 0;
        for same_stack in entries.chunk_by(|a, b| a.0.stack == b.0.stack) {
            turn += 1;
            let callers_turn = turn;
            let sum = same_stack.iter().map(|&(_, cost)| cost).sum();
            let callers = profile.stacks[same_stack[0].0.stack].callers.iter();
            for key in callers.flat_map(|&caller| self.of(caller)).flatten() {
                if std::mem::replace(&mut counted[key.index()], turn) != turn {
                    costs[key.index()].total += sum;
                }
            }
            for &(entry, cost) in same_stack {
                turn += 1;
                let keys = self.of(entry.leaf);
                if let Some(Some(innermost)) = keys.first() {
                    costs[innermost.index()].own += cost;
                }
                for key in keys.iter().flatten() {
                    if ![callers_turn, turn].contains(&counted[key.index()]) {
                        counted[key.index()] = turn;
                        costs[key.index()].total += cost;
                    }
                }
            }
        }
        let reached = costs.into_iter().enumerate().filter(|(_, costs)| !costs.total.is_zero());
        reached.map(|(index, costs)| (Id::new(index), costs)).collect()
    }
}
