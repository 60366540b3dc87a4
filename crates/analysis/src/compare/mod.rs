//! Before and after: a selection against a baseline, across a rebuild and edits of the source.

mod check;
mod drift;
mod fields;
mod identity;
mod lines;
mod noise;
mod source;
mod table;

use std::path::PathBuf;

pub use check::{Bound, Check, Outcome};
pub use fields::{ComparedPart, ComparedType, Part, TypeComparison};
pub use noise::{Change, Verdict};
pub(crate) use noise::{Sampling, Scale};
pub use source::{ComparedAnnotation, previous_path};
pub use table::{ComparedRow, Comparison, Edit, RowChange};

use crate::db::Db;
use crate::frames::{Detail, Frames, frames};
use crate::loaded::{Loaded, loaded};
use crate::recording::recorded;
use crate::selected::{Selected, selected};
use crate::selection::View;
use crate::views::overview::overview;
use crate::{Error, Filter, Overview, Result, Selection, Unit};

/// What to compare with.
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    /// Several are averaged.
    pub recordings: Vec<PathBuf>,
    /// How far two runs may differ for no reason, in percent, on top of sampling noise.
    pub tolerance: f64,
}

impl Baseline {
    pub const DEFAULT_TOLERANCE: f64 = 10.0;
}

/// What goes with every comparison.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Contrast {
    #[serde(flatten)]
    pub baseline: Overview,
    /// How many recordings the baseline and the selection are averaged over.
    pub runs: [usize; 2],
    /// Of all selected samples.
    pub change: Change,
}

pub(crate) struct Side<'db> {
    pub(crate) view: View<'db>,
    pub(crate) loaded: &'db Loaded,
    pub(crate) selected: &'db Selected,
    pub(crate) frames: &'db Frames,
    pub(crate) overview: &'db Overview,
    runs: usize,
}

impl<'db> Side<'db> {
    pub(crate) fn new(db: &'db dyn Db, view: View<'db>, detail: Detail) -> Result<Side<'db>> {
        let (source, selected) = (view.source(db), selected(db, view)?);
        let runs = &recorded(db, source.recordings(db))?.runs;
        let runs = selected.events.iter().filter_map(|event| runs.get(event.index())).max();
        Ok(Side {
            view,
            loaded: loaded(db, source)?,
            selected,
            frames: frames(db, source, detail)?,
            overview: overview(db, view, detail)?,
            runs: runs.copied().unwrap_or(1),
        })
    }

    fn sampling(&self) -> Sampling {
        Sampling { whole: self.selected.whole, runs: self.runs }
    }
}

pub(crate) struct Pair<'db> {
    pub(crate) before: Side<'db>,
    pub(crate) after: Side<'db>,
    pub(crate) scale: Scale,
}

impl<'db> Pair<'db> {
    pub(crate) fn new(
        db: &'db dyn Db,
        selection: &Selection,
        baseline: &Baseline,
        detail: Detail,
    ) -> Result<Pair<'db>> {
        let filter = &selection.filter;
        if selection.time.is_some() || !filter.pids.is_empty() || !filter.tids.is_empty() {
            return Err(Error(
                "ids and times differ from run to run; with a baseline, filter by --comm".into(),
            ));
        }
        let after = Side::new(db, selection.view(db), detail)?;
        let in_baseline = |error: Error| Error(format!("baseline: {error}"));
        let side = |event: Option<String>| {
            let filter = Filter { event, ..filter.clone() };
            let selection =
                Selection { recordings: baseline.recordings.clone(), filter, ..selection.clone() };
            Side::new(db, selection.view(db), detail)
        };
        let measure = |side: &Side<'_>| (side.overview.event.clone(), side.overview.unit);
        let default = side(None).map_err(in_baseline)?;
        let is_like = |side: &Side<'_>| measure(side) == measure(&after);
        let unlike = || {
            let names: Vec<_> = default.overview.events.iter().map(|it| &*it.name).collect();
            Error(format!(
                "unlike events cannot be compared: the recording has {}, and the baseline {}",
                after.overview.event.as_deref().unwrap_or("none"),
                names.join(", ")
            ))
        };
        let named = [None, after.overview.event.clone(), filter.event.clone()];
        let before = named
            .into_iter()
            .filter_map(|event| side(event).ok())
            .find(is_like)
            .ok_or_else(unlike)?;
        for (side, name) in [(&before, "baseline"), (&after, "recording")] {
            if side.selected.whole.is_zero() {
                return Err(Error(format!("the {name} has no samples to compare")));
            }
        }
        let scale = Scale {
            before: before.sampling(),
            after: after.sampling(),
            tolerance: baseline.tolerance,
        };
        Ok(Pair { before, after, scale })
    }

    /// Total cost includes callees only where there are call graphs.
    pub(crate) fn has_like_totals(&self) -> bool {
        self.before.overview.stacks.are_recorded() == self.after.overview.stacks.are_recorded()
    }

    /// The selection's overview, with the warnings of both sides and of the comparison.
    pub(crate) fn overview(&self) -> Overview {
        let mut overview = self.after.overview.clone();
        let theirs = self.before.overview.warnings.iter();
        // What both sides lack differs only in the share that follows the binary's name.
        let gist =
            |warning: &str| warning.split_once("%): ").map_or(warning, |(_, rest)| rest).to_owned();
        let theirs = theirs
            .filter(|it| self.after.overview.warnings.iter().all(|ours| gist(ours) != gist(it)));
        overview.warnings.extend(theirs.map(|warning| format!("baseline: {warning}")));
        if !self.has_like_totals() {
            overview
                .warnings
                .push("only one side has call graphs, so total costs are not compared".into());
        }
        if overview.unit == Unit::Bytes {
            overview.warnings.push("a heap profile's counts are scaled up from fewer samples, so the noise is understated".into());
        }
        overview
    }

    pub(crate) fn contrast(&self) -> Contrast {
        let runs = [self.before.runs, self.after.runs];
        Contrast { baseline: self.before.overview.clone(), runs, change: self.scale.whole() }
    }
}
