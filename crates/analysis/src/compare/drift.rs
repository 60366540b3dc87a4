//! Cost that only moved within a block of straight code.
//!
//! A block's instructions all run equally often, but which of them the CPU waits on can flip from
//! one run to the next. If a block's code and its sum are the same on both sides, a line of it that
//! gained what its neighbour lost has not changed.

use heatline_base::{Cost, FxHashMap, Id};
use heatline_disasm::{Body, Flow, Syntax};
use heatline_profile::{Entry, Location};

use super::identity::Identity;
use super::{Change, Pair, Scale, Side, Verdict};
use crate::tally::Keys;

/// The name of its symbol, its offset in that, and its code.
type Block<'a> = (&'a [u8], u64, &'a [u8]);

/// For each side, the sampled locations in blocks that did not change, with the ratio of the
/// block's cost to the baseline's.
pub(super) struct Drift([FxHashMap<Id<Location>, f64>; 2]);

impl Drift {
    pub(super) fn new(pair: &Pair<'_>) -> Drift {
        let sides = [&pair.before, &pair.after].map(|side| (side, blocks(side)));
        let mut sums = FxHashMap::<Block<'_>, [Cost; 2]>::default();
        for (index, (side, blocks)) in sides.iter().enumerate() {
            for (entry, cost) in &side.selected.entries {
                if let Some(block) = blocks.get(&entry.leaf) {
                    sums.entry(*block).or_default()[index] += *cost;
                }
            }
        }
        let ratio = |block: &Block<'_>| {
            let [old, new] = sums[block];
            let is_steady = old.period > 0 && !pair.scale.change(old, new).is_beyond_noise();
            is_steady.then(|| new.period as f64 / old.period as f64)
        };
        Drift(sides.map(|(_, blocks)| {
            blocks.iter().filter_map(|(&leaf, block)| Some((leaf, ratio(block)?))).collect()
        }))
    }

    /// What one side's entries add to a place's self and total period, to give today's periods as
    /// they would be had each steady block kept the baseline's split.
    pub(super) fn corrections(
        &self,
        side: usize,
        keys: &Keys<Identity>,
        entries: &[(Entry, Cost)],
        mut add: impl FnMut(Identity, [f64; 2]),
    ) {
        for (entry, cost) in entries {
            let Some(&ratio) = self.0[side].get(&entry.leaf) else { continue };
            let period = cost.period as f64 * if side == 0 { ratio } else { -1.0 };
            let chain = keys.of(entry.leaf);
            for (depth, key) in chain.iter().enumerate() {
                if let Some(id) = key.filter(|_| !chain[..depth].contains(key)) {
                    add(keys.distinct[id], [if depth == 0 { period } else { 0.0 }, period]);
                }
            }
        }
    }
}

/// The change from `old` to `new`, which is noise if it vanishes with the correction.
pub(super) fn settled(scale: &Scale, old: Cost, new: Cost, correction: f64) -> Change {
    let mut change = scale.change(old, new);
    let period = (new.period as f64 + correction) as u64;
    let corrected = Cost { samples: new.samples.max(old.samples), period };
    if correction != 0.0 && !scale.change(old, corrected).is_beyond_noise() {
        (change.noise, change.verdict) =
            (change.noise.max(change.difference.abs()), Verdict::Noise);
    }
    change
}

fn blocks<'a>(side: &Side<'a>) -> FxHashMap<Id<Location>, Block<'a>> {
    let loaded = side.loaded;
    let place = |leaf: Id<Location>| {
        let Location { module, offset } = loaded.profile.locations[leaf];
        (module, offset, leaf)
    };
    let mut leaves: Vec<_> = side.selected.entries.iter().map(|(it, _)| place(it.leaf)).collect();
    leaves.sort_unstable();
    leaves.dedup();

    let mut blocks = FxHashMap::default();
    for leaves in leaves.chunk_by(|a, b| a.0 == b.0) {
        let Some(code) = loaded.code(leaves[0].0) else { continue };
        let Some(mut disassembler) = code.disassembler(Syntax::default()) else { continue };
        let addresses = leaves.iter().filter_map(|&(_, offset, leaf)| {
            let address = code.address_of(offset)?;
            Some((code.symbol_at(address)?, address, leaf))
        });
        for within in addresses.collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
            let symbol = within[0].0;
            let body = code.body(symbol, &mut *disassembler).unwrap_or_default();
            let sampled =
                within.iter().filter_map(|&(_, address, _)| body.index_containing(address));
            let starts = block_starts(&body, sampled);
            blocks.extend(within.iter().filter_map(|&(_, address, leaf)| {
                let index = body.index_containing(address)?;
                let next = starts.partition_point(|&start| start <= index);
                let range = body.addresses(starts[next - 1]..starts[next]);
                let bytes =
                    code.bytes_from(range.start)?.get(..(range.end - range.start) as usize)?;
                Some((leaf, (symbol.name, range.start - symbol.start, bytes)))
            }));
        }
    }
    blocks
}

/// The indices at which blocks start, in order, and then the end. A way out of a block does not end
/// it, and nor does a way in from code without samples, as with the error path of `sqrt`.
fn block_starts(body: &Body, sampled: impl Iterator<Item = usize>) -> Vec<usize> {
    let instructions = body.instructions();
    let mut starts = vec![0, instructions.len()];
    let mut end = 0;
    for index in sampled {
        if index >= end {
            end = body.block(index).end;
            let last = instructions[end - 1];
            starts.extend(last.target().and_then(|target| body.index_at(target)));
        }
    }
    for (index, it) in instructions.iter().enumerate() {
        let loops = matches!(it.flow, Flow::Branch(target) if target <= it.address);
        starts.extend((loops || !it.flow.falls_through()).then_some(index + 1));
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}
