//! An order of members that puts a record's hot fields on fewer cache lines.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use heatline_base::Cost;
use heatline_type_graph::{CACHE_LINE, Field, Layout, Role};

/// The hot fields are the fewest that have this share of the record's cost.
const HOT_PERCENT: f64 = 90.0;
/// With fewer samples, which fields are hot is mostly chance.
const FEWEST_SAMPLES: u64 = 20;

/// Lines are counted for an object that starts on one.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Reordering {
    pub cache_lines_now: usize,
    pub cache_lines_after: usize,
    /// The members to declare first. The others follow in any order.
    pub first: Vec<String>,
}

/// What moves as one: a member with all that it holds, or members that share bytes.
struct Unit<'a> {
    head: &'a Field,
    names: Vec<&'a str>,
    align: u64,
    /// From the unit's start.
    hot_bytes: Vec<Range<u64>>,
    cost: Cost,
}

/// `alignments` and `costs` go with the layout's rows.
pub(super) fn reordering(
    layout: &Layout,
    alignments: &[u64],
    costs: &[Cost],
) -> Option<Reordering> {
    let whole: Cost = costs.iter().copied().sum();
    if whole.samples < FEWEST_SAMPLES {
        return None;
    }
    let mut ranked = costs.to_vec();
    ranked.sort_by_key(|&cost| Reverse(cost));
    let mut covered = Cost::ZERO;
    let coolest = ranked.into_iter().find(|&cost| {
        covered += cost;
        covered.percent_of(whole) >= HOT_PERCENT
    })?;

    let mut units: Vec<Unit<'_>> = Vec::new();
    for ((field, &align), &cost) in layout.fields.iter().zip(alignments).zip(costs) {
        let shares_bytes = units
            .last()
            .is_some_and(|it| field.offset < it.head.offset.saturating_add(it.head.size));
        if field.depth == 0 && !shares_bytes {
            units.push(Unit {
                head: field,
                names: Vec::new(),
                align,
                hot_bytes: Vec::new(),
                cost: Cost::ZERO,
            });
        }
        let unit = units.last_mut()?;
        if field.depth == 0 {
            unit.names.push(&field.path);
        }
        if cost >= coolest && !cost.is_zero() {
            // Which lines of a large array are hot is not known, and a flexible one cannot move.
            (1..=CACHE_LINE).contains(&field.size).then_some(())?;
            let start = field.offset.checked_sub(unit.head.offset)?;
            unit.hot_bytes.push(start..start + field.size);
            unit.cost += cost;
        }
    }
    let now = cache_lines(units.iter().map(|unit| (unit.head.offset, unit)));

    // Bases and the pointer to the vtable stay where the compiler puts them.
    let is_fixed =
        |unit: &&Unit<'_>| unit.head.role == Role::Base || unit.head.path.starts_with("_vptr");
    let (fixed, mut moved): (Vec<_>, Vec<_>) = units.iter().partition(is_fixed);
    moved.retain(|unit| !unit.hot_bytes.is_empty());
    moved.sort_by_key(|it| (it.head.size > CACHE_LINE, Reverse(it.align), Reverse(it.cost)));
    let mut placed: Vec<_> = fixed.iter().map(|&unit| (unit.head.offset, unit)).collect();
    for &unit in &moved {
        let free = placed.last().map_or(Some(0), |(at, last)| at.checked_add(last.head.size))?;
        placed.push((free.checked_next_multiple_of(unit.align)?, unit));
    }
    let after = cache_lines(placed.into_iter());
    let first = moved.iter().flat_map(|unit| &unit.names).map(|&name| name.to_owned()).collect();
    (after < now).then_some(Reordering { cache_lines_now: now, cache_lines_after: after, first })
}

fn cache_lines<'a>(placed: impl Iterator<Item = (u64, &'a Unit<'a>)>) -> usize {
    let lines = placed.flat_map(|(at, unit)| {
        let line = move |offset: u64| at.saturating_add(offset) / CACHE_LINE;
        unit.hot_bytes.iter().flat_map(move |bytes| [line(bytes.start), line(bytes.end - 1)])
    });
    lines.collect::<BTreeSet<_>>().len()
}
