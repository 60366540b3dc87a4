//! What goes with every answer: the events, the whole that shares refer to, and the caveats.

use std::cmp::Reverse;

use heatline_base::{Cost, Id};
use heatline_profile::{Module, ModuleKind};

use crate::db::Db;
use crate::frames::{Detail, Frames, FunctionKind, frames};
use crate::loaded::{Loaded, loaded};
use crate::selected::{Selected, selected};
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
    warnings.extend(module_warnings(
        loaded,
        selected,
        frames(db, view.source(db), detail)?,
        detail,
    ));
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

/// What is lacking for the modules that matter, the costliest first.
fn module_warnings(
    loaded: &Loaded,
    selected: &Selected,
    frames: &Frames,
    detail: Detail,
) -> Vec<String> {
    const MOST: usize = 5;
    const NOTABLE_PERCENT: f64 = 1.0;
    // Most profiles have some time in a kernel whose lines nobody is after.
    const NOTABLE_KERNEL_PERCENT: f64 = 10.0;
    let mut costs = vec![(Cost::ZERO, Cost::ZERO); loaded.found.len()];
    for &(entry, cost) in &selected.entries {
        let (all, nameless) = &mut costs[loaded.module_of(entry.leaf).index()];
        *all += cost;
        let real =
            frames.chain(entry.leaf).last().map(|frame| frames.functions[frame.function].kind);
        if let Some(FunctionKind::Unknown { .. }) = real {
            *nameless += cost;
        }
    }
    let mut modules: Vec<(Id<Module>, &Module)> = loaded.profile.modules.iter().collect();
    modules.sort_by_key(|(id, _)| Reverse(costs[id.index()]));
    let warning = |(id, module): (Id<Module>, &Module)| {
        let (cost, nameless) = costs[id.index()];
        let percent = cost.percent_of(selected.whole);
        let lacks_lines = detail == Detail::Lines && !frames.has_lines[id.index()];
        let lack = match &loaded.found[id.index()].problem {
            Some(problem) if problem.is_refusal => &problem.message,
            _ if percent < NOTABLE_PERCENT => return None,
            Some(problem) => &problem.message,
            None if module.in_kernel() && nameless == cost => {
                "the kernel's symbols are hidden or from another boot; run as root, or pass --kallsyms or -k"
            }
            None if module.in_kernel() && lacks_lines && percent >= NOTABLE_KERNEL_PERCENT => {
                "no source lines; pass -k with a vmlinux that has debug info"
            }
            None if module.in_kernel() || module.kind == ModuleKind::Vdso => return None,
            None if lacks_lines => {
                "no debug info, so no source lines; build with -g (Rust: debug = true) or install its debug package"
            }
            None if nameless.percent_of(selected.whole) >= NOTABLE_PERCENT => {
                "some symbols were stripped; use an unstripped build or install its debug package"
            }
            None => return None,
        };
        Some(format!("{} ({percent:.1}%): {lack}", module.name()))
    };
    let mut warnings: Vec<String> = modules.into_iter().filter_map(warning).collect();
    if warnings.len() > MOST + 1 {
        let more = warnings.drain(MOST..).count();
        warnings.push(format!("{more} more binaries lack symbols or lines"));
    }
    warnings
}
