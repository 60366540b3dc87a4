//! Tables of self and total cost.

use std::cmp::Reverse;

use heatline_base::FxIndexMap;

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
    pub place: Place,
    pub costs: Costs,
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
        let view = selection.view(self);
        let profile = &loaded(self, view.source(self))?.profile;
        let selected = selected(self, view)?;
        let detail = request.columns.detail();
        let places =
            Places::new(profile, frames(self, view.source(self), detail)?, request.columns);

        let mut groups = FxIndexMap::<_, Vec<_>>::default();
        for &(entry, cost) in &selected.entries {
            let thread = &profile.threads[entry.thread];
            let comm = request.comm.then_some(&thread.comm);
            let ids = (request.pid.then_some(thread.pid), request.tid.then_some(thread.tid));
            groups
                .entry((comm, ids, entry.cpu.filter(|_| request.cpu)))
                .or_default()
                .push((entry, cost));
        }
        let mut rows = Vec::new();
        for ((comm, (pid, tid), cpu), entries) in groups {
            let row = |(key, costs)| Row {
                comm: comm.cloned(),
                pid,
                tid,
                cpu,
                place: places.describe(key),
                costs,
            };
            rows.extend(places.keys.tally(profile, &entries).into_iter().map(row));
        }
        rows.sort_by_cached_key(|row| Reverse(row.costs));
        Ok(Report { overview: overview(self, view, detail)?.clone(), request, rows })
    }
}
