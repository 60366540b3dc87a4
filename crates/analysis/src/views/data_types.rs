//! Cost by type and field.

use std::cmp::Reverse;
use std::hash::Hash;

use heatline_base::{Cost, FxHashMap, FxIndexMap, Id, parallel};
use heatline_profile::{CacheLevel, Entry, Location, MemoryAccess};
use heatline_type_graph::{Language, Layout};
use heatline_type_inference::{Access, DataType, Target, Unknown};

use super::overview::overview;
use super::reordering::{Reordering, reordering};
use crate::db::Db;
use crate::frames::{Detail, Frames, Position, frames};
use crate::loaded::loaded;
use crate::selected::selected;
use crate::selection::View;
use crate::types::{Meaning, Typed, typed};
use crate::{Database, Error, Overview, Result, Selection, SourceLine, names};

#[derive(Clone, Debug, PartialEq)]
pub struct DataTypes {
    pub overview: Overview,
    /// Each cost's period is a sum of latencies, in cycles.
    pub is_by_latency: bool,
    /// What shares refer to.
    pub whole: Cost,
    /// The costliest first, as are the lists below.
    pub types: Vec<TypeCost>,
    /// Saved registers, return addresses and the like.
    pub machinery: Vec<(&'static str, Cost)>,
    /// By reason.
    pub untyped: Vec<(&'static str, Cost)>,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypeCost {
    pub layout: Layout,
    pub language: Language,
    pub usage: Usage,
    /// For each row of the layout. An expanded one has only what its members have.
    pub fields: Vec<Usage>,
    pub reordering: Option<Reordering>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub loads: Cost,
    /// With the instructions that both read and write.
    pub stores: Cost,
    pub levels: Vec<(CacheLevel, Cost)>,
    /// Each is the innermost line of the user's own code, if the instruction has one.
    pub lines: Vec<(SourceLine, Cost)>,
}

/// The distinct sampled instructions that access memory, in functions that have debug info.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Coverage {
    pub stack: Counts,
    pub other: Counts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    pub typed: u64,
    pub machinery: u64,
    pub unknown: u64,
}

impl Usage {
    pub fn own(&self) -> Cost {
        self.loads + self.stores
    }
}

/// Some samples of one instruction, on one field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Charge {
    pub(super) location: Id<Location>,
    /// An index into [`Typed::records`], and one into its layout.
    pub(super) record: usize,
    pub(super) row: Option<usize>,
    pub(super) cost: Cost,
    writes: bool,
    level: Option<CacheLevel>,
}

#[derive(Default, PartialEq)]
pub(super) struct Charges {
    /// In order of record and row.
    pub(super) typed: Vec<Charge>,
    pub(super) whole: Cost,
    is_by_latency: bool,
    machinery: FxIndexMap<&'static str, Cost>,
    untyped: FxIndexMap<&'static str, Cost>,
    coverage: Coverage,
}

#[salsa::tracked(returns(as_ref), lru = 8)]
pub(super) fn charges<'db>(db: &'db dyn Db, view: View<'db>) -> Result<Charges> {
    let (profile, typed) = (&loaded(db, view.source(db))?.profile, typed(db, view.source(db))?);
    let entries = &selected(db, view)?.entries;
    let mut details = FxHashMap::<&Entry, Vec<_>>::default();
    for ((entry, access), &latency) in &profile.memory {
        details.entry(entry).or_default().push((*access, latency));
    }
    let details_of = |entry| details.get(entry).map_or(&[][..], Vec::as_slice);
    let mut all_details = entries.iter().flat_map(|(entry, _)| details_of(entry));
    let is_by_latency = all_details.any(|(_, latency)| latency.period > 0);

    let mut costs = FxIndexMap::<(Id<Location>, MemoryAccess), Cost>::default();
    for (entry, cost) in entries {
        let mut rest = *cost;
        for &(access, latency) in details_of(entry) {
            let share = rest.take(latency.samples);
            *costs.entry((entry.leaf, access)).or_default() +=
                if is_by_latency { latency } else { share };
        }
        rest.period = if is_by_latency { 0 } else { rest.period };
        *costs.entry((entry.leaf, MemoryAccess::default())).or_default() += rest;
    }
    costs.retain(|_, cost| !cost.is_zero());
    costs.sort_by_key(|&(leaf, _), _| leaf);

    let mut charges =
        Charges { is_by_latency, whole: costs.values().copied().sum(), ..Charges::default() };
    let mut previous = None;
    for ((leaf, memory), cost) in costs {
        if previous.replace(leaf) != Some(leaf) {
            charges.coverage.count(&typed.meanings[&leaf]);
        }
        charges.add(typed, leaf, memory, cost);
    }
    charges.typed.sort_by_key(|charge| (charge.record, charge.row));
    Ok(charges)
}

impl Coverage {
    fn count(&mut self, meaning: &Meaning) {
        let Meaning::Access(access) = meaning else { return };
        let counts = if access.on_stack { &mut self.stack } else { &mut self.other };
        *match access.target {
            Target::Data(_) => &mut counts.typed,
            Target::Machinery(_) => &mut counts.machinery,
            Target::Unknown(_) => &mut counts.unknown,
        } += 1;
    }
}

impl Charges {
    fn add(&mut self, typed: &Typed, location: Id<Location>, memory: MemoryAccess, cost: Cost) {
        let meaning = &typed.meanings[&location];
        let sampled = memory.distance.and_then(|distance| typed.globals.get(&(location, distance)));
        let writes = matches!(meaning, Meaning::Access(Access { writes: true, .. }));
        let (list, label) = match (sampled, meaning) {
            (Some(data), _) | (_, Meaning::Access(Access { target: Target::Data(data), .. })) => {
                let charge =
                    Charge { location, record: 0, row: None, cost, writes, level: memory.level };
                return self.split(typed, data, charge);
            }
            (_, Meaning::Access(Access { target: Target::Machinery(machinery), .. })) => {
                (&mut self.machinery, machinery.label())
            }
            (
                _,
                Meaning::Unknown(why)
                | Meaning::Access(Access { target: Target::Unknown(why), .. }),
            ) => (&mut self.untyped, why.reason()),
            (_, Meaning::NoMemory) => (&mut self.untyped, "the instruction touches no memory"),
        };
        *list.entry(label).or_default() += cost;
    }

    /// An access that covers several fields shares its samples evenly among them.
    fn split(&mut self, typed: &Typed, data: &DataType, charge: Charge) {
        let Some((record, _, known)) = typed.records.get_full(&data.identity) else { return };
        let mut rows: Vec<_> =
            data.fields.iter().map(|field| known.rows.get(field).copied()).collect();
        rows.dedup();
        rows.resize(rows.len().max(1), None);
        let mut rest = charge.cost;
        for (index, &row) in rows.iter().enumerate() {
            let cost = rest.take(rest.samples.div_ceil((rows.len() - index) as u64));
            self.typed.extend((!cost.is_zero()).then_some(Charge { record, row, cost, ..charge }));
        }
    }
}

impl Database {
    /// `name` is a type's full name, or the same without its keyword, qualifiers or arguments.
    pub fn data_types(&self, selection: &Selection, name: Option<&str>) -> Result<DataTypes> {
        let view = selection.view(self);
        loaded(self, view.source(self))?;
        // One large function can hold up inference, so lines are looked up meanwhile.
        let (db, beside) = (self.clone(), selection.clone());
        parallel::join(|| _ = charges(self, view), move || _ = db.overview(&beside));
        let (charges, typed) = (charges(self, view)?, typed(self, view.source(self))?);
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let overview = overview(self, view, Detail::Lines)?.clone();

        let by_type = charges.typed.chunk_by(|a, b| a.record == b.record);
        let chosen = names::best(by_type.map(|charges| {
            let layout = &typed.records[charges[0].record].layout;
            (charges, name.map_or(Some(names::Fit::Exact), |name| names::fit(&layout.name, name)))
        }));
        if let (Some(name), true) = (name, chosen.is_empty()) {
            let lacks_info =
                charges.untyped.get(Unknown::NoDebugInfo.reason()) == Some(&charges.whole);
            let hint = overview.warnings.first().filter(|_| lacks_info);
            let hint = hint.map_or("annotate --data-type lists those that have samples", |it| it);
            return Err(Error(format!("no sample is on a type named '{name}'; {hint}")));
        }
        let mut types: Vec<_> =
            chosen.into_iter().map(|charges| type_cost(typed, frames, charges)).collect();
        types.sort_by(|a, b| (b.usage.own(), &a.layout.name).cmp(&(a.usage.own(), &b.layout.name)));
        Ok(DataTypes {
            overview,
            is_by_latency: charges.is_by_latency,
            whole: charges.whole,
            types,
            machinery: ranked(charges.machinery.clone()),
            untyped: ranked(charges.untyped.clone()),
            coverage: charges.coverage,
        })
    }
}

/// `charges` are all those of one type.
pub(super) fn type_cost(typed: &Typed, frames: &Frames, charges: &[Charge]) -> TypeCost {
    let record = &typed.records[charges[0].record];
    let mut fields = vec![Usage::default(); record.layout.fields.len()];
    for same in charges.chunk_by(|a, b| a.row == b.row) {
        if let Some(row) = same[0].row {
            fields[row] = usage(frames, same);
        }
    }
    let costs: Vec<_> = fields.iter().map(Usage::own).collect();
    TypeCost {
        layout: record.layout.clone(),
        language: record.language,
        usage: usage(frames, charges),
        reordering: reordering(&record.layout, &record.alignments, &costs),
        fields,
    }
}

fn usage(frames: &Frames, charges: &[Charge]) -> Usage {
    let sum = |writes| charges.iter().filter(|it| it.writes == writes).map(|it| it.cost).sum();
    let own_line = |charge: &Charge| -> Option<Position> {
        let positions = frames.chain(charge.location).iter().filter_map(|frame| frame.position);
        positions.min_by_key(|position| frames.file(position.file).owner)
    };
    let lines = ranked(charges.iter().filter_map(|it| Some((own_line(it)?, it.cost))));
    Usage {
        loads: sum(false),
        stores: sum(true),
        levels: ranked(charges.iter().filter_map(|it| Some((it.level?, it.cost)))),
        lines: lines.into_iter().map(|(at, cost)| (frames.source_line(at), cost)).collect(),
    }
}

/// The sum for each key, the costliest first.
pub(super) fn ranked<K: Hash + Eq>(costs: impl IntoIterator<Item = (K, Cost)>) -> Vec<(K, Cost)> {
    let mut sums = FxIndexMap::<K, Cost>::default();
    costs.into_iter().for_each(|(key, cost)| *sums.entry(key).or_default() += cost);
    sums.sort_by_key(|_, &cost| Reverse(cost));
    sums.into_iter().collect()
}
