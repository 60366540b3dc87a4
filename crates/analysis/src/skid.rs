//! Skid correction: an interrupt reports the instruction after the one that stalled, so its
//! samples move back by one.

use heatline_base::{Cost, FileAddress, FxHashMap, FxIndexMap, Id, parallel};
use heatline_disasm::{Body, Flow, Syntax};
use heatline_profile::{Entry, Event, Location, Profile};

use crate::code::{Code, Found};

/// The samples of one entry, which is known by its place in the profile.
#[derive(Clone, Copy)]
struct Sampled {
    address: FileAddress,
    entry: usize,
    event: Id<Event>,
    cost: Cost,
    skids: bool,
}

/// Some of an entry's samples, and how many bytes they move.
struct Move {
    entry: usize,
    distance: u64,
    cost: Cost,
}

/// Returns whether any sample moved. Unless `wanted` decides, only x86 is corrected, since only
/// there has the effect been measured.
pub(crate) fn correct(profile: &mut Profile, found: &[Found], wanted: Option<bool>) -> bool {
    let correctable = |found: &'_ Found| {
        found
            .code
            .as_ref()
            .and_then(|code| code.arch())
            .is_some_and(|arch| wanted.unwrap_or(arch.is_x86()))
    };
    let mut modules: Vec<Option<(&dyn Code, Vec<Sampled>)>> = found
        .iter()
        .map(|it| Some((it.code.as_deref().filter(|_| correctable(it))?, Vec::new())))
        .collect();
    for (index, (entry, &cost)) in profile.costs.iter().enumerate() {
        let Location { module, offset } = profile.locations[entry.leaf];
        if let Some((code, samples)) = &mut modules[module.index()]
            && let Some(address) = code.address_of(offset)
        {
            samples.push(Sampled {
                address,
                entry: index,
                event: entry.event,
                cost,
                skids: entry.skids,
            });
        }
    }
    let mut modules: Vec<_> = modules.into_iter().flatten().collect();
    modules.retain(|(_, samples)| samples.iter().any(|sampled| sampled.skids));
    modules
        .iter_mut()
        .for_each(|(_, samples)| samples.sort_unstable_by_key(|it| (it.address, it.entry)));
    let moves = parallel::map(&modules, |(code, samples)| moves_in_module(*code, samples));
    if moves.iter().all(Vec::is_empty) {
        return false;
    }

    let mut before = std::mem::take(&mut profile.costs);
    profile.costs = FxIndexMap::with_capacity_and_hasher(before.len(), Default::default());
    for Move { entry, distance, cost } in moves.into_iter().flatten() {
        let (&entry, left) =
            before.get_index_mut(entry).expect("moves name entries of this profile");
        *left = Cost { samples: left.samples - cost.samples, period: left.period - cost.period };
        let Location { module, offset } = profile.locations[entry.leaf];
        let leaf = profile.locations.intern(Location { module, offset: offset + distance });
        profile.add(Entry { leaf, ..entry }, cost);
    }
    before
        .into_iter()
        .filter(|(_, left)| !left.is_zero())
        .for_each(|(entry, left)| profile.add(entry, left));
    true
}

/// Samples never leave their symbol, so costs per symbol stay perf's.
fn moves_in_module(code: &dyn Code, mut samples: &[Sampled]) -> Vec<Move> {
    let mut moves = Vec::new();
    let Some(mut disassembler) = code.disassembler(Syntax::default()) else { return moves };
    while let Some(first) = samples.first() {
        let symbol = code.symbol_at(first.address);
        let same_address = samples.chunk_by(|a, b| a.address == b.address);
        let count = same_address
            .take_while(|it| code.symbol_at(it[0].address) == symbol)
            .map(<[_]>::len)
            .sum();
        let within;
        (within, samples) = samples.split_at(count);
        if let Some(body) = symbol.and_then(|symbol| code.body(symbol, &mut *disassembler)) {
            moves_in_function(&body, within, &mut moves);
        }
    }
    moves
}

fn moves_in_function(body: &Body, samples: &[Sampled], moves: &mut Vec<Move>) {
    let instructions = body.instructions();
    let mut by_event = FxHashMap::<Id<Event>, Vec<Sampled>>::default();
    for same_address in samples.chunk_by(|a, b| a.address == b.address) {
        let address = same_address[0].address;
        // At the entry, the instruction before was in some caller.
        let Some(index) = body.index_at(address).filter(|&index| index > 0) else { continue };
        if instructions[index].repeats {
            continue;
        }
        // The way back from a call is the callee's `ret`, so those samples stay.
        let distance = |from: usize| match instructions[from].flow {
            Flow::Call(_) | Flow::SystemCall => 0,
            _ => instructions[from].address - address,
        };
        let mut emit = |sampled: &Sampled, from, cost: Cost| {
            if distance(from) != 0 && !cost.is_zero() {
                moves.push(Move { entry: sampled.entry, distance: distance(from), cost });
            }
        };
        let skidded = same_address.iter().filter(|sampled| sampled.skids);
        let predecessors: Vec<usize> = body.predecessors(index).collect();
        if let [only] = predecessors[..] {
            skidded.for_each(|sampled| emit(sampled, only, sampled.cost));
            continue;
        }
        skidded.for_each(|sampled| by_event.entry(sampled.event).or_default().push(*sampled));
        for (event, joined) in by_event.drain() {
            let evidence = |&from: &usize| {
                let block = body.addresses(body.block(from));
                let from_block =
                    samples[samples.partition_point(|it| it.address < block.start)..].iter();
                let in_block = from_block.take_while(|it| it.address < block.end);
                in_block.filter(|it| it.event == event).map(|it| it.cost.samples).sum()
            };
            let weights: Vec<u64> = predecessors.iter().map(evidence).collect();
            let mut quotas = apportion(joined.iter().map(|it| it.cost.samples).sum(), &weights);
            for sampled in &joined {
                let mut cost = sampled.cost;
                let shares = apportion(cost.samples, &quotas);
                for ((&from, quota), share) in predecessors.iter().zip(&mut quotas).zip(shares) {
                    *quota -= share;
                    emit(sampled, from, cost.take(share));
                }
            }
        }
    }
}

/// Splits `count` in proportion to `weights`, in whole numbers. With no weight, nothing is given.
fn apportion(mut count: u64, weights: &[u64]) -> Vec<u64> {
    let mut rest: u128 = weights.iter().map(|&weight| u128::from(weight)).sum();
    let share = |&weight: &u64| {
        let share = ((u128::from(count) * u128::from(weight) + rest / 2) / rest.max(1)) as u64;
        (count, rest) = (count - share, rest - u128::from(weight));
        share
    };
    weights.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use heatline_base::Arch;

    use super::*;

    /// Where the samples at each offset end up, as (offset, samples).
    fn check(code: &[u8], sampled: &[(u64, u64)], expected: &[(u64, u64)]) {
        let mut disassembler = heatline_disasm::disassembler(Arch::X86_64, Syntax::Att).unwrap();
        let body = Body::new(disassembler.decode_all(code, FileAddress(0x100)));
        let sample = |(entry, &(offset, samples)): (usize, &(u64, u64))| Sampled {
            address: FileAddress(0x100 + offset),
            entry,
            event: Id::new(0),
            cost: Cost { samples, period: samples },
            skids: true,
        };
        let mut moves = Vec::new();
        moves_in_function(
            &body,
            &sampled.iter().enumerate().map(sample).collect::<Vec<_>>(),
            &mut moves,
        );
        let mut after: std::collections::BTreeMap<u64, u64> = sampled.iter().copied().collect();
        for Move { entry, distance, cost } in moves {
            *after.entry(sampled[entry].0).or_default() -= cost.samples;
            *after.entry(sampled[entry].0.wrapping_add(distance)).or_default() += cost.samples;
        }
        assert_eq!(after.into_iter().filter(|it| it.1 > 0).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn samples_stay_at_the_entry_after_a_call_and_on_rep() {
        // 0: push rbp; 1: call rax; 3: nop; 4: rep movsb; 6: ret
        let code = [0x55, 0xff, 0xd0, 0x90, 0xf3, 0xa4, 0xc3];
        check(&code, &[(0, 1), (3, 2), (4, 3)], &[(0, 1), (3, 2), (4, 3)]);
        check(&code, &[(1, 5), (6, 7)], &[(0, 5), (4, 7)]);
    }

    #[test]
    fn a_join_is_split_by_the_samples_of_the_blocks_before_it() {
        // 0: push rbp; 1: je 5; 3: push rax; 4: pop rax; 5: ret
        let code = [0x55, 0x74, 0x02, 0x50, 0x58, 0xc3];
        check(&code, &[(1, 1), (4, 3), (5, 8)], &[(0, 1), (1, 2), (3, 3), (4, 6)]);
        check(&code, &[(5, 8)], &[(5, 8)]);
    }
}
