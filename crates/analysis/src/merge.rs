//! Several recordings as one. The result grows with the distinct stacks, not with the files.

use std::path::Path;
use std::sync::Arc;

use heatline_base::{FxIndexMap, Interner};
use heatline_profile::{
    Event, Label, LabelValue, Location, Module, ModuleKind, Profile, StackEnd, Thread,
};

use crate::recording::{Origin, Recorded};

pub(crate) struct Merger<'a> {
    all: Recorded,
    files: usize,
    /// How many of the files have samples without call graphs only, and how many with them.
    flat_and_stacked: [usize; 2],
    /// Whether to keep process ids, thread ids and hosts. They differ in every run, so each file
    /// would add a copy of every stack.
    by_thread: bool,
    /// Each with the first file that gave it, and the number that did.
    warnings: FxIndexMap<String, (&'a Path, usize)>,
}

impl<'a> Merger<'a> {
    pub(crate) fn new(by_thread: bool) -> Self {
        Merger {
            all: Recorded::default(),
            files: 0,
            flat_and_stacked: [0, 0],
            by_thread,
            warnings: FxIndexMap::default(),
        }
    }

    pub(crate) fn so_far(&self) -> &Recorded {
        &self.all
    }

    pub(crate) fn add(&mut self, path: &'a Path, mut profile: Profile, origin: Origin) {
        self.files += 1;
        let has_stacks = profile.stacks.values().any(|stack| stack.end != StackEnd::NotRecorded);
        self.flat_and_stacked[usize::from(has_stacks)] += usize::from(!profile.costs.is_empty());
        for warning in profile.warnings.drain(..) {
            self.warnings.entry(warning).or_insert((path, 0)).1 += 1;
        }
        let all = &mut self.all;
        profile.events = kept_apart(&profile.events, &all.profile.events);
        let known: Vec<_> =
            profile.modules.values().map(|it| same_code(it, &all.profile)).collect();
        let known_as = |module: &Module| profile.modules.find(module).map(|id| &known[id.index()]);
        let host = origin
            .machine
            .host_name
            .clone()
            .map(|name| Label { key: "host".into(), value: LabelValue::Text(name) });
        let thread = |thread: &Thread| {
            let mut thread = thread.clone();
            if self.by_thread {
                thread.labels.extend(host.clone());
                thread.labels.sort();
            } else {
                (thread.pid, thread.tid) = (Thread::NO_ID, Thread::NO_ID);
            }
            thread
        };
        all.profile.absorb_as(
            &profile,
            |module| known_as(module).map_or(module, |(known, _)| known).clone(),
            |Location { module, offset }| offset + known[module.index()].1,
            thread,
        );

        let origin = Arc::new(origin);
        all.origins.resize(all.profile.modules.len(), origin.clone());
        // Without a build id a binary is judged by its date, so the oldest recording must judge.
        let undated = profile
            .modules
            .values()
            .filter(|it| it.build_id.is_none() && it.kind == ModuleKind::File);
        for id in undated.filter_map(|module| all.profile.modules.find(module)) {
            if origin.written.is_some() && origin.written < all.origins[id.index()].written {
                all.origins[id.index()] = origin.clone();
            }
        }
        all.runs.resize(all.profile.events.len(), 0);
        for id in profile.events.values().filter_map(|event| all.profile.events.find(event)) {
            all.runs[id.index()] += 1;
        }
    }

    pub(crate) fn finish(self) -> Recorded {
        let Merger { mut all, files, flat_and_stacked, warnings, .. } = self;
        let mut warnings: Vec<_> = (warnings.into_iter())
            .map(|(warning, (path, count))| match count {
                1 => format!("{}: {warning}", path.display()),
                _ => format!("{} and {} more: {warning}", path.display(), count - 1),
            })
            .collect();
        let partial: Vec<_> = (all.profile.events.values().zip(&all.runs))
            .filter(|&(_, &runs)| runs < files)
            .map(|(event, runs)| format!("{} is in {runs}", event.name))
            .collect();
        if !partial.is_empty() {
            warnings.push(format!(
                "the {files} recordings have unlike events, which are never summed: {}; choose with -e",
                partial.join(", ")
            ));
        }
        let [flat, stacked] = flat_and_stacked;
        if flat > 0 && stacked > 0 {
            warnings.push(format!(
                "call graphs are missing from {flat} of the {files} recordings, so total is a lower bound"
            ));
        }
        warnings.extend(mixed_builds(&all.profile));
        all.profile.warnings = warnings;
        all
    }
}

/// Events are chosen by name, so one that has a known name but another unit needs a new name.
fn kept_apart(events: &Interner<Event>, known: &Interner<Event>) -> Interner<Event> {
    let mut renamed = Interner::default();
    for Event { name, unit } in events.values() {
        let mut name = name.clone();
        while known.values().any(|it| it.name == name && it.unit != *unit)
            || renamed.values().any(|it: &Event| it.name == name)
        {
            name += &format!(" ({unit:?})").to_lowercase();
        }
        renamed.intern(Event { name, unit: *unit });
    }
    renamed
}

/// The module already seen that holds the same code, perhaps under another path or, for a kernel,
/// at another address; and what to add to offsets to get there.
fn same_code(module: &Module, known: &Profile) -> (Module, u64) {
    let same_build =
        known.modules.values().filter(|it| it.build_id.is_some() && it.build_id == module.build_id);
    let mut shifted = same_build.filter_map(|known| match (&known.kind, &module.kind) {
        (ModuleKind::File, ModuleKind::File) => Some((known, 0)),
        (
            ModuleKind::Kernel { anchor: Some(ours) },
            ModuleKind::Kernel { anchor: Some(theirs) },
        ) => {
            let is_shown = ours.address.0 != 0 && theirs.address.0 != 0;
            (is_shown && ours.symbol == theirs.symbol)
                .then_some((known, ours.address - theirs.address))
        }
        _ => None,
    });
    let (module, shift) = shifted.next().unwrap_or((module, 0));
    (module.clone(), shift)
}

fn mixed_builds(profile: &Profile) -> impl Iterator<Item = String> {
    let mut is_sampled = vec![false; profile.modules.len()];
    profile
        .costs
        .keys()
        .for_each(|entry| is_sampled[profile.locations[entry.leaf].module.index()] = true);
    let mut builds = FxIndexMap::<String, Vec<_>>::default();
    for (id, module) in profile.modules.iter() {
        if let Some(build_id) = module
            .build_id
            .as_ref()
            .filter(|_| is_sampled[id.index()] && module.kind != ModuleKind::Vdso)
        {
            let ids = builds.entry(module.name()).or_default();
            ids.extend((!ids.contains(&build_id)).then_some(build_id));
        }
    }
    builds.into_iter().filter(|(_, ids)| ids.len() > 1).map(|(name, ids)| {
        format!(
            "{name} comes in {} builds; lines are summed by number, which is right only where their sources agree",
            ids.len()
        )
    })
}

#[cfg(test)]
mod tests {
    use heatline_base::{BuildId, Cost, FileOffset, RuntimeAddress, Task};
    use heatline_profile::{Anchor, Entry, Machine, Stack, Unit};

    use super::*;
    use crate::{Config, Database, files};

    /// One sample in the kernel and one in a program, on a host where both lie somewhere else.
    fn run_on(host: u64) -> Profile {
        let address = RuntimeAddress(0xffff_8000_0000_0000 + (host << 21));
        let kernel =
            ModuleKind::Kernel { anchor: Some(Anchor { symbol: "_text".into(), address }) };
        let mut profile = Profile::default();
        let event = profile.add_distinct_event("cycles", Unit::Count);
        let thread = profile.threads.intern(Thread::new(host as i32, host as i32, "app".into()));
        let stack = profile.stacks.intern(Stack { callers: [].into(), end: StackEnd::NotRecorded });
        for (id, kind, start) in [(1, kernel, address.0), (2, ModuleKind::File, 0)] {
            let module =
                Module { kind, path: format!("/srv/{host}/{id}"), build_id: BuildId::new(&[id]) };
            let module = profile.modules.intern(module);
            let leaf =
                profile.locations.intern(Location { module, offset: FileOffset(start + 0x40) });
            profile.add(
                Entry { leaf, stack, event, thread, cpu: None, skids: false },
                Cost::sample(1),
            );
        }
        profile
    }

    fn merged(by_thread: bool) -> Profile {
        let (db, path) =
            (Database::new(Config::default(), Task::default()), Path::new("perf.data"));
        let mut merger = Merger::new(by_thread);
        for host in 1..=100 {
            let machine = Machine { host_name: Some(format!("web{host}")), ..Machine::default() };
            merger.add(path, run_on(host), Origin::new(&db, files::file(&db, path), machine));
        }
        merger.finish().profile
    }

    #[test]
    fn a_hundred_hosts_take_the_room_of_one() {
        let profile = merged(false);
        assert_eq!(
            [profile.modules.len(), profile.locations.len(), profile.threads.len()],
            [2, 2, 1]
        );
        assert_eq!(profile.costs.values().map(|cost| cost.samples).collect::<Vec<_>>(), [100, 100]);
        assert_eq!(profile.warnings, [""; 0]);
    }

    #[test]
    fn hosts_are_labels_when_asked_for() {
        let profile = merged(true);
        assert_eq!(profile.costs.len(), 200);
        assert_eq!(profile.threads.values().last().unwrap().labels[0].value.to_string(), "web100");
    }
}
