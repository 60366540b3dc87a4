//! Rows of cost, each against the same place in the baseline.

use std::ops::RangeInclusive;

use heatline_base::{FxHashMap, FxIndexMap};

use super::drift::{Drift, settled};
use super::identity::Identities;
use super::{Baseline, Change, Contrast, Pair};
use crate::db::Db;
use crate::frames::Detail;
use crate::views::report::groups;
use crate::{Costs, Database, Error, Overview, ReportRequest, Result, Row, Selection};

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub overview: Overview,
    pub contrast: Contrast,
    pub request: ReportRequest,
    /// Changes of self cost that are beyond noise come first, the largest first.
    pub rows: Vec<ComparedRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ComparedRow {
    pub row: Row,
    /// `None` if the place cannot be found in the baseline, which a warning explains.
    pub change: Option<RowChange>,
    pub edit: Option<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowChange {
    pub baseline: Costs,
    pub own: Change,
    /// `None` if only one side has call graphs.
    pub total: Option<Change>,
}

/// What happened to a row's source between the two builds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// These lines are new or replace others. They make one row, on the hottest of them.
    Rewritten(RangeInclusive<u32>),
    /// The line is gone. Its number is the baseline's, and this was its text.
    Removed(String),
}

impl RowChange {
    /// The change of total cost, or of self cost if that is the only one that stands out.
    pub fn main(&self) -> Change {
        self.total
            .filter(|it| it.is_beyond_noise() || !self.own.is_beyond_noise())
            .unwrap_or(self.own)
    }
}

impl Comparison {
    /// Keeps the first `limit` rows whose total reaches a share on either side, by the change of
    /// total cost if asked. Returns how many rows the limit cut.
    pub fn trim(&mut self, by_total: bool, percent_limit: f64, limit: Option<usize>) -> usize {
        let (old, new) = (self.contrast.baseline.whole, self.overview.whole);
        self.rows.retain(|it| {
            let before = it.change.map_or(0.0, |change| change.baseline.total.percent_of(old));
            before.max(it.row.costs.total.percent_of(new)) >= percent_limit
        });
        if by_total {
            sort(&mut self.rows, |change| change.total);
        }
        self.rows.drain(limit.unwrap_or(usize::MAX).min(self.rows.len())..).count()
    }
}

fn sort(rows: &mut [ComparedRow], by: impl Fn(RowChange) -> Option<Change>) {
    // Within the noise, the size of a difference says nothing, so those rows go by cost.
    let rank = |it: &ComparedRow| {
        let change = it.change.and_then(&by).filter(Change::is_beyond_noise);
        (change.map(|change| change.difference.abs() as u64), it.row.costs)
    };
    rows.sort_by_cached_key(|row| std::cmp::Reverse(rank(row)));
}

impl Database {
    pub fn compare(
        &self,
        selection: &Selection,
        baseline: &Baseline,
        request: ReportRequest,
    ) -> Result<Comparison> {
        compare(self, selection, baseline, request)
    }
}

pub(super) fn compare(
    db: &dyn Db,
    selection: &Selection,
    baseline: &Baseline,
    request: ReportRequest,
) -> Result<Comparison> {
    if request.pid || request.tid {
        return Err(Error("ids differ from run to run; with a baseline, sort by comm".into()));
    }
    let pair = Pair::new(db, selection, baseline, request.columns.detail())?;
    let identities = Identities::new(db, &pair, request.columns);
    // Only lines and inlined functions divide a block.
    let drift = (request.columns.detail() == Detail::Lines).then(|| Drift::new(&pair));
    let mut corrections = FxHashMap::<_, [f64; 2]>::default();
    let mut costs = FxIndexMap::<_, [Costs; 2]>::default();
    for (index, side, keys) in
        [(1, &pair.after, &identities.after), (0, &pair.before, &identities.before)]
    {
        let profile = &side.loaded.profile;
        for (group, entries) in groups(profile, &side.selected.entries, request) {
            if let Some(drift) = &drift {
                drift.corrections(index, keys, &entries, |identity, [own, total]| {
                    let sums = corrections.entry((group, identity)).or_default();
                    *sums = [sums[0] + own, sums[1] + total];
                });
            }
            for (key, tallied) in keys.tally(profile, &entries) {
                costs.entry((group, keys.distinct[key])).or_default()[index] = tallied;
            }
        }
    }

    let mut rows = Vec::new();
    for ((group, identity), [before, after]) in costs {
        let [own, total] = corrections.get(&(group, identity)).copied().unwrap_or_default();
        let change = identities.is_comparable(&identity).then(|| RowChange {
            baseline: before,
            own: settled(&pair.scale, before.own, after.own, own),
            total: pair
                .has_like_totals()
                .then(|| settled(&pair.scale, before.total, after.total, total)),
        });
        if change.is_some() || !after.total.is_zero() {
            let edit = identity.line.and_then(|line| identities.lines.edit(line));
            rows.push(ComparedRow {
                row: group.row(identities.describe(&identity), after),
                change,
                edit,
            });
        }
    }
    sort(&mut rows, |change| Some(change.own));
    let mut overview = pair.overview();
    overview.warnings.extend(identities.warnings);
    Ok(Comparison { overview, contrast: pair.contrast(), request, rows })
}
