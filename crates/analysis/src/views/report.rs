//! Tables of self and total cost.

use std::cmp::Reverse;

use heatline_base::{Cost, FxIndexMap};
use heatline_profile::{Entry, Label, Profile};

use super::overview::overview;
use super::places::Places;
use crate::frames::frames;
use crate::loaded::loaded;
use crate::selected::selected;
use crate::{Columns, Costs, Database, Overview, Place, Result, Selection};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReportRequest {
    pub columns: Columns,
    pub comm: bool,
    pub pid: bool,
    pub tid: bool,
    pub cpu: bool,
    pub labels: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub overview: Overview,
    pub request: ReportRequest,
    /// By self cost and then total cost, descending.
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub comm: Option<String>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
    pub labels: Vec<Label>,
    pub place: Place,
    pub costs: Costs,
}

impl Row {
    /// As `key=value key=value`.
    pub fn labels_text(&self) -> String {
        let pairs: Vec<_> =
            self.labels.iter().map(|it| format!("{}={}", it.key, it.value)).collect();
        pairs.join(" ")
    }
}

impl Report {
    /// Keeps the first `limit` rows whose total reaches a share, by total cost if asked. Returns
    /// how many rows the limit cut.
    pub fn trim(&mut self, by_total: bool, percent_limit: f64, limit: Option<usize>) -> usize {
        self.rows.retain(|row| row.costs.total.percent_of(self.overview.whole) >= percent_limit);
        if by_total {
            self.rows.sort_by_key(|row| Reverse(row.costs.total));
        }
        self.rows.drain(limit.unwrap_or(usize::MAX).min(self.rows.len())..).count()
    }
}

impl Database {
    pub fn report(&self, selection: &Selection, request: ReportRequest) -> Result<Report> {
        let view = selection.view_with(self, request.pid || request.tid || request.labels);
        let profile = &loaded(self, view.source(self))?.profile;
        let selected = selected(self, view)?;
        let detail = request.columns.detail();
        let places =
            Places::new(profile, frames(self, view.source(self), detail)?, request.columns);

        let mut rows = Vec::new();
        for (group, entries) in groups(profile, &selected.entries, request) {
            let tallied = places.keys.tally(profile, &entries).into_iter();
            rows.extend(tallied.map(|(key, costs)| group.row(places.describe(key), costs)));
        }
        rows.sort_by_cached_key(|row| Reverse(row.costs));
        Ok(Report { overview: overview(self, view, detail)?.clone(), request, rows })
    }
}

/// What a row says of its samples besides their place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Group<'a> {
    comm: Option<&'a str>,
    pid: Option<i32>,
    tid: Option<i32>,
    cpu: Option<u32>,
    labels: &'a [Label],
}

impl Group<'_> {
    pub(crate) fn row(self, place: Place, costs: Costs) -> Row {
        let Group { comm, pid, tid, cpu, labels } = self;
        Row { comm: comm.map(str::to_owned), pid, tid, cpu, labels: labels.to_vec(), place, costs }
    }
}

pub(crate) fn groups<'a>(
    profile: &'a Profile,
    entries: &[(Entry, Cost)],
    request: ReportRequest,
) -> FxIndexMap<Group<'a>, Vec<(Entry, Cost)>> {
    let mut groups = FxIndexMap::<_, Vec<_>>::default();
    for &(entry, cost) in entries {
        let thread = &profile.threads[entry.thread];
        let group = Group {
            comm: request.comm.then_some(&thread.comm),
            pid: request.pid.then_some(thread.pid),
            tid: request.tid.then_some(thread.tid),
            cpu: entry.cpu.filter(|_| request.cpu),
            labels: if request.labels { &thread.labels } else { &[] },
        };
        groups.entry(group).or_default().push((entry, cost));
    }
    groups
}
