//! What goes with every answer: the events, the whole that shares refer to, and the caveats.

use heatline_base::Cost;

use crate::db::Db;
use crate::frames::Detail;
use crate::loaded::loaded;
use crate::selected::selected;
use crate::selection::View;
use crate::{Database, Result, Selection, Stacks, Unit};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Overview {
    /// All that were recorded, unfiltered.
    pub events: Vec<EventCost>,
    /// The one that the costs describe.
    pub event: Option<String>,
    #[serde(skip)]
    pub unit: Unit,
    /// The cost of all selected samples.
    #[serde(rename = "selected")]
    pub whole: Cost,
    pub stacks: Stacks,
    pub skid_corrected: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct EventCost {
    pub name: String,
    #[serde(flatten)]
    pub cost: Cost,
}

impl Database {
    pub fn overview(&self, selection: &Selection) -> Result<Overview> {
        Ok(overview(self, selection.view(self), Detail::Lines)?.clone())
    }
}

#[salsa::tracked(returns(as_ref))]
pub(crate) fn overview<'db>(db: &'db dyn Db, view: View<'db>, detail: Detail) -> Result<Overview> {
    let loaded = loaded(db, view.source(db))?;
    let (profile, selected) = (&loaded.profile, selected(db, view)?);
    let stacks = Stacks::count(loaded, selected);

    let mut warnings = profile.warnings.clone();
    if selected.whole.is_zero() {
        let lacks_cpus = !view.filter(db).cpus.is_empty()
            && profile.costs.keys().all(|entry| entry.cpu.is_none());
        warnings.push(match (profile.costs.is_empty(), lacks_cpus) {
            (true, _) if view.source(db).recordings(db).time(db).is_none() => {
                "the recording has no samples".into()
            }
            (false, true) => {
                "the samples do not say which CPU they ran on; record with --sample-cpu".into()
            }
            _ => "no sample passes the filters".into(),
        });
    }
    warnings.extend(super::binaries::warnings(db, view, detail)?);
    warnings.extend(stacks.warnings());

    let events = profile.events.values().zip(&selected.event_costs);
    let names: Vec<_> = selected.events.iter().map(|&event| &*profile.events[event].name).collect();
    Ok(Overview {
        events: events.map(|(event, &cost)| EventCost { name: event.name.clone(), cost }).collect(),
        event: (!names.is_empty()).then(|| names.join(" + ")),
        unit: selected.events.first().map_or(Unit::Count, |&event| profile.events[event].unit),
        whole: selected.whole,
        stacks,
        skid_corrected: loaded.is_skid_corrected,
        warnings,
    })
}
