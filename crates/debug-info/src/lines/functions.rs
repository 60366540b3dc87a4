//! Which of a unit's functions, and which calls inlined into it, cover an address.

use std::ops::Range;

use gimli::{Abbreviation, DwAt, UnitOffset};
use heatline_base::FxHashMap;

use super::units::{Entry, Unit};
use crate::DebugInfo;
use crate::spans::Spans;

/// Calls that are inlined deeper than this count as their caller's code.
const DEPTH_LIMIT: usize = 1024;
/// In one unit's functions, or in one function's inlined calls.
const RANGE_LIMIT: usize = 1 << 22;

/// Ranges of addresses, each with the number of what covers it.
type Ranges = Vec<(Range<u64>, usize)>;

#[derive(Default)]
pub(super) struct Functions {
    /// The offsets of the functions' entries.
    by_address: Spans,
    searched: Option<Search>,
    inlined: FxHashMap<usize, InlinedCalls>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    /// Leaps over what is in functions and types, which is most of a unit. Only nested functions
    /// and lambdas are missed.
    Leaping,
    Complete,
}

struct InlinedCalls {
    /// Each call's entry, and the index of the call that it is in.
    calls: Vec<(UnitOffset, Option<usize>)>,
    by_address: Spans,
}

impl Functions {
    /// The entries of the inlined calls at `address`, innermost first, and then the function's.
    pub(super) fn chain(
        &mut self,
        info: &DebugInfo,
        unit: &Unit<'_>,
        address: u64,
    ) -> Option<impl Iterator<Item = UnitOffset>> {
        while self.by_address.at(address).is_none() && self.searched != Some(Search::Complete) {
            let search = self.searched.map_or(Search::Leaping, |_| Search::Complete);
            let mut ranges = Vec::new();
            let searched = info.sound(find_functions(info, unit, search, &mut ranges));
            self.searched = searched.or(Some(search));
            self.by_address = Spans::of_copies(ranges);
        }
        let function = self.by_address.at(address)?;
        let InlinedCalls { calls, by_address } =
            &*self.inlined.entry(function).or_insert_with(|| {
                let (mut calls, mut ranges) = Default::default();
                info.sound(find_calls(info, unit, UnitOffset(function), &mut calls, &mut ranges));
                InlinedCalls { calls, by_address: Spans::of_tree(ranges) }
            });
        let around = std::iter::successors(by_address.at(address), |&call| calls[call].1);
        Some(around.map(|call| calls[call].0).chain([UnitOffset(function)]))
    }
}

/// Returns the kind of search that it turned out to be, since only gcc says where to leap to.
/// `None` at damage.
fn find_functions(
    info: &DebugInfo,
    unit: &Unit<'_>,
    search: Search,
    ranges: &mut Ranges,
) -> Option<Search> {
    let (mut entries, mut entry) = (unit.raw.entries_raw(None).ok()?, Entry::null());
    let mut searched = Search::Complete;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        let has_code = abbreviation.tag() == gimli::DW_TAG_subprogram
            && has(abbreviation, &[gimli::DW_AT_low_pc, gimli::DW_AT_ranges]);
        let leaps = search == Search::Leaping
            && abbreviation.has_children()
            && abbreviation.tag() != gimli::DW_TAG_namespace
            && has(abbreviation, &[gimli::DW_AT_sibling]);
        if !has_code && !leaps {
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            continue;
        }
        entries.read_attributes(abbreviation.attributes(), &mut entry.attrs).ok()?;
        if has_code {
            add_ranges(info, unit, &entry, offset.0, ranges)?;
        }
        if leaps
            && let Some(gimli::AttributeValue::UnitRef(sibling)) =
                entry.attr_value(gimli::DW_AT_sibling)
            && sibling > offset
            && let Ok(rest) = unit.raw.entries_raw(Some(sibling))
        {
            (entries, searched) = (rest, Search::Leaping);
        }
    }
    Some(searched)
}

/// `None` at damage.
fn find_calls(
    info: &DebugInfo,
    unit: &Unit<'_>,
    function: UnitOffset,
    calls: &mut Vec<(UnitOffset, Option<usize>)>,
    ranges: &mut Ranges,
) -> Option<()> {
    let (mut entries, mut entry) = (unit.raw.entries_raw(Some(function)).ok()?, Entry::null());
    entries.read_entry(&mut entry).ok()?;
    // The calls that are open, each with its depth, and the depth of an open nested function.
    let (mut open, mut nested) = (Vec::<(isize, usize)>::new(), None);
    while entries.next_depth() > 0 {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        while open.pop_if(|(opened, _)| *opened >= depth).is_some() {}
        let is_function = abbreviation.tag() == gimli::DW_TAG_subprogram;
        nested = nested.filter(|&opened| opened < depth).or(is_function.then_some(depth));
        let is_call = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
        if is_call && nested.is_none() && open.len() < DEPTH_LIMIT {
            entries.read_attributes(abbreviation.attributes(), &mut entry.attrs).ok()?;
            let index = calls.len();
            calls.push((offset, open.last().map(|&(_, caller)| caller)));
            open.push((depth, index));
            add_ranges(info, unit, &entry, index, ranges)?;
        } else {
            entries.skip_attributes(abbreviation.attributes()).ok()?;
        }
    }
    Some(())
}

fn add_ranges<'a>(
    info: &DebugInfo,
    unit: &Unit<'a>,
    entry: &Entry<'a>,
    number: usize,
    ranges: &mut Ranges,
) -> Option<()> {
    let mut stated = unit.dwarf.die_ranges(&unit.raw, entry).ok()?;
    while let Some(range) = stated.next().ok()? {
        ranges.extend(info.linked(range.begin, range.end).map(|range| (range, number)));
    }
    (ranges.len() <= RANGE_LIMIT).then_some(())
}

fn has(abbreviation: &Abbreviation, names: &[DwAt]) -> bool {
    abbreviation.attributes().iter().any(|attribute| names.contains(&attribute.name()))
}
