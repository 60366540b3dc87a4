//! The samples that pass a view's filter.

use heatline_base::{Cost, Id};
use heatline_profile::{Entry, Event, Module, Profile, Thread};

use crate::db::Db;
use crate::loaded::loaded;
use crate::selection::View;
use crate::{Error, Filter, Result};

pub(crate) struct Selected {
    /// In order of stack, so that work on the callers is done once for all their leaves.
    pub(crate) entries: Vec<(Entry, Cost)>,
    /// One event, or its parts on the PMUs of a hybrid CPU.
    pub(crate) events: Vec<Id<Event>>,
    /// By event, before filtering.
    pub(crate) event_costs: Vec<Cost>,
    pub(crate) whole: Cost,
}

#[salsa::tracked(no_eq, returns(as_ref), lru = 8)]
pub(crate) fn selected<'db>(db: &'db dyn Db, view: View<'db>) -> Result<Selected> {
    let profile = &loaded(db, view.source(db))?.profile;
    let filter = view.filter(db);
    let mut event_costs = vec![Cost::ZERO; profile.events.len()];
    profile.costs.iter().for_each(|(entry, &cost)| event_costs[entry.event.index()] += cost);
    let events = choose_events(profile, &event_costs, filter.event.as_deref())?;

    let passes = passes(profile, filter);
    let mut entries: Vec<_> = (profile.costs.iter())
        .filter(|(entry, _)| events.contains(&entry.event) && passes(entry))
        .map(|(&entry, &cost)| (entry, cost))
        .collect();
    entries.sort_unstable_by_key(|(entry, _)| entry.stack);
    let whole = entries.iter().map(|&(_, cost)| cost).sum();
    Ok(Selected { entries, events, event_costs, whole })
}

fn allows<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}

impl Filter {
    pub(crate) fn allows_thread(&self, thread: &Thread) -> bool {
        let has_wanted = |key: &String| {
            let mut values = thread.labels.iter().filter(|label| label.key == *key);
            values.any(|label| self.labels.contains(&(key.clone(), label.value.to_string())))
        };
        allows(&self.pids, &thread.pid)
            && allows(&self.tids, &thread.tid)
            && allows(&self.comms, &thread.comm)
            && self.labels.iter().all(|(key, _)| has_wanted(key))
    }

    pub(crate) fn allows_module(&self, module: &Module) -> bool {
        allows(&self.dsos, &module.path) || allows(&self.dsos, &module.name())
    }

    pub(crate) fn allows_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty()
            || cpu.is_some_and(|cpu| self.cpus.iter().any(|range| range.contains(&cpu)))
    }
}

fn passes<'a>(profile: &'a Profile, filter: &'a Filter) -> impl Fn(&Entry) -> bool + 'a {
    let threads: Vec<bool> = profile.threads.values().map(|it| filter.allows_thread(it)).collect();
    let modules: Vec<bool> = profile.modules.values().map(|it| filter.allows_module(it)).collect();
    move |entry| {
        threads[entry.thread.index()]
            && modules[profile.locations[entry.leaf].module.index()]
            && filter.allows_cpu(entry.cpu)
    }
}

fn choose_events(
    profile: &Profile,
    costs: &[Cost],
    wanted: Option<&str>,
) -> Result<Vec<Id<Event>>> {
    let events = || profile.events.iter().map(|(id, event)| (id, &*event.name));
    let family = |name| {
        events()
            .filter(|(_, other)| without_pmu(other) == without_pmu(name))
            .map(|(id, _)| id)
            .collect()
    };
    let Some(wanted) = wanted else {
        let first = events().find(|(id, _)| !costs[id.index()].is_zero()).or(events().next());
        return Ok(first.map(|(_, name)| family(name)).unwrap_or_default());
    };
    if let Some((id, _)) = events().find(|&(_, name)| name == wanted) {
        return Ok(vec![id]);
    }
    // Modifiers, and a hybrid CPU's PMU, may be left out.
    let is_meant = |name: &str| {
        without_pmu(name)
            .strip_prefix(wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
    };
    let meant: Vec<_> = events().filter(|(_, name)| is_meant(name)).map(|(_, name)| name).collect();
    match meant.first() {
        Some(first) if meant.iter().all(|name| without_pmu(name) == without_pmu(first)) => {
            Ok(family(first))
        }
        Some(_) => {
            Err(Error(format!("'{wanted}' could be any of these events: {}", meant.join(", "))))
        }
        None => {
            let names: Vec<_> = events().map(|(_, name)| name).collect();
            Err(Error(format!(
                "the recording has no event '{wanted}'; it has: {}",
                names.join(", ")
            )))
        }
    }
}

/// `cpu_core/cycles/P` and `cpu_atom/cycles/P` are one event on two kinds of core.
fn without_pmu(name: &str) -> &str {
    match name.split_once('/') {
        Some((pmu, event)) if ["cpu_", "armv", "apple_"].iter().any(|it| pmu.starts_with(it)) => {
            event
        }
        _ => name,
    }
}
