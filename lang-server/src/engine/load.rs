//! Loading a recording, whatever state it is in.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use heatline_analysis::{Database, Heat, Result, Selection};

use crate::server::Answer;

pub(crate) struct Shown {
    pub(crate) selection: Selection,
    pub(crate) heat: Arc<Heat>,
}

/// `None` if it is interrupted.
pub(super) fn load(
    db: Database,
    selection: Selection,
    earlier: Option<Arc<Heat>>,
) -> Option<Answer<Shown>> {
    let work = || db.unless_interrupted(|db| loosening_filter(db, selection));
    let Ok(outcome) = catch_unwind(AssertUnwindSafe(work)) else {
        return Some(Err("loading failed through a fault in heatline; its log says where".into()));
    };
    Some(outcome?.map_err(|error| error.to_string()).map(|(selection, mut heat)| {
        earlier.inspect(|earlier| heat.remember(earlier));
        Shown { selection, heat: Arc::new(heat) }
    }))
}

/// An event or thread that was chosen for the last recording may be missing from this one.
fn loosening_filter(db: &Database, mut selection: Selection) -> Result<(Selection, Heat)> {
    let mut heat = match db.heat(&selection) {
        Err(error) if selection.filter.event.take().is_some() => {
            let mut heat = db.heat(&selection)?;
            heat.problems.push(error.to_string());
            heat
        }
        other => other?,
    };
    let filter = &mut selection.filter;
    if heat.overview.whole.is_zero() && !(filter.tids.is_empty() && filter.comms.is_empty()) {
        (filter.tids, filter.comms) = Default::default();
        heat = db.heat(&selection)?;
    }
    Ok((selection, heat))
}
