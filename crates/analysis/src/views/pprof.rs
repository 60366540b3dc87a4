//! A selection as pprof's messages, with its inline frames, lines and labels.

use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;
use std::time::UNIX_EPOCH;

use heatline_base::{Cost, FxHashMap, FxIndexMap, Id, Interner};
use heatline_pprof as pprof;
use heatline_profile::pprof::{SAMPLES, keys};
use heatline_profile::{LabelValue, Location, Module, ModuleKind, Profile, Thread};

use super::overview::overview;
use super::places::shown;
use crate::frames::{Detail, Frame, Frames, Function, frames};
use crate::loaded::loaded;
use crate::recording::recorded;
use crate::selected::{Selected, selected};
use crate::selection::View;
use crate::sources::SourceFile;
use crate::{Columns, Database, Filter, Overview, Result, Selection, Unit};

pub struct PprofExport {
    pub overview: Overview,
    pub profile: pprof::Profile,
}

impl Database {
    /// Holds every event, unless the selection names one.
    pub fn pprof(&self, selection: &Selection, inline: bool) -> Result<PprofExport> {
        let view = selection.view(self);
        let source = view.source(self);
        let profile = &loaded(self, source)?.profile;
        let mut events = vec![selected(self, view)?];
        for (id, event) in profile.events.iter().filter(|_| selection.filter.event.is_none()) {
            if !events[0].events.contains(&id) && !events[0].event_costs[id.index()].is_zero() {
                let filter = Filter { event: Some(event.name.clone()), ..selection.filter.clone() };
                events.push(selected(self, View::new(self, source, filter))?);
            }
        }
        let frames = frames(self, source, Detail::Lines)?;
        frames.prepare_names();
        let mut writer = Writer {
            profile,
            frames,
            columns: Columns { inline, ..Columns::default() },
            out: pprof::Profile::default(),
            strings: Interner::default(),
            mappings: Vec::new(),
            locations: vec![0; profile.locations.len()],
            functions: FxHashMap::default(),
        };
        writer.string("");
        writer.add_types(&events);
        writer.add_mappings(events[0]);
        writer.add_samples(&events);
        let origins = recorded(self, source.recordings(self))?.origins.iter();
        let since_epoch =
            origins.filter_map(|it| it.written?.duration_since(UNIX_EPOCH).ok()).min();
        writer.out.time_nanos = signed(since_epoch.unwrap_or_default().as_nanos() as u64);
        writer.out.strings = writer.strings.values().map(|it| it.to_vec()).collect();
        Ok(PprofExport {
            overview: overview(self, view, Detail::Lines)?.clone(),
            profile: writer.out,
        })
    }
}

struct Writer<'a> {
    profile: &'a Profile,
    frames: &'a Frames,
    columns: Columns,
    out: pprof::Profile,
    strings: Interner<Box<[u8]>>,
    /// By module.
    mappings: Vec<pprof::Mapping>,
    /// By location: its id, or 0 until it is used.
    locations: Vec<u64>,
    /// pprof gives a function one file, so code from another file makes another function.
    functions: FxHashMap<(Id<Function>, Option<Id<SourceFile>>), u64>,
}

impl Writer<'_> {
    fn string(&mut self, text: impl AsRef<[u8]>) -> i64 {
        self.strings.intern_ref(text.as_ref()).index() as i64
    }

    fn add_types(&mut self, events: &[&Selected]) {
        let profile = self.profile;
        for (index, selected) in events.iter().enumerate() {
            let parts = || selected.events.iter().map(|&event| &profile.events[event]);
            let name = parts().map(|it| &*it.name).collect::<Vec<_>>().join(" + ");
            let count = if index == 0 { SAMPLES.into() } else { format!("{name} {SAMPLES}") };
            let unit = match parts().next().map(|it| it.unit) {
                Some(Unit::Nanoseconds) => "nanoseconds",
                Some(Unit::Bytes) => "bytes",
                _ => "count",
            };
            for (name, unit) in [(count, "count"), (name, unit)] {
                let kind = pprof::ValueType { name: self.string(name), unit: self.string(unit) };
                self.out.sample_types.push(kind);
            }
        }
        let Cost { samples, period } = events[0].whole;
        self.out.default_sample_type = self.out.sample_types[1].name;
        self.out.period_type = Some(self.out.sample_types[1]);
        self.out.period = signed(period / samples.max(1));
    }

    fn add_mappings(&mut self, selected: &Selected) {
        // Profiles keep offsets in files, so each file gets a made-up range of addresses.
        const SPAN: u64 = 1 << 40;
        let profile = self.profile;
        let mut costs = vec![Cost::ZERO; profile.modules.len()];
        for (entry, cost) in &selected.entries {
            costs[profile.locations[entry.leaf].module.index()] += *cost;
        }
        let mut order: Vec<(Id<Module>, &Module)> = profile.modules.iter().collect();
        order.sort_by_key(|(id, it)| (!it.is_program(), Reverse(costs[id.index()])));
        self.mappings = vec![pprof::Mapping::default(); order.len()];
        for (id, (index, module)) in (1..).zip(order) {
            let is_file = matches!(module.kind, ModuleKind::File | ModuleKind::Vdso);
            let has_lines = self.frames.has_lines[index.index()];
            let mapping = pprof::Mapping {
                id,
                start: if is_file { id * SPAN } else { 0 },
                limit: if is_file { (id + 1) * SPAN } else { u64::MAX },
                file_offset: 0,
                path: self.string(if is_file { module.path.clone() } else { module.name() }),
                build_id: self
                    .string(module.build_id.as_ref().map(|id| id.to_string()).unwrap_or_default()),
                has_functions: true,
                has_files: has_lines,
                has_lines,
                has_inline_frames: has_lines && self.columns.inline,
            };
            self.mappings[index.index()] = mapping;
            self.out.mappings.push(mapping);
        }
    }

    fn add_samples(&mut self, events: &[&Selected]) {
        let mut samples = FxIndexMap::default();
        for (index, selected) in events.iter().enumerate() {
            for (entry, cost) in &selected.entries {
                let key = (entry.leaf, entry.stack, entry.thread, entry.cpu);
                samples.entry(key).or_insert_with(|| vec![Cost::ZERO; events.len()])[index] +=
                    *cost;
            }
        }
        let profile = self.profile;
        let threads: Vec<_> = profile.threads.values().map(|it| self.labels(it)).collect();
        for ((leaf, stack, thread, cpu), costs) in samples {
            let stack = [&leaf].into_iter().chain(&profile.stacks[stack].callers);
            let mut labels = threads[thread.index()].clone();
            labels.extend(cpu.map(|cpu| self.number(keys::CPU, cpu.into(), keys::CPU)));
            let sample = pprof::Sample {
                locations: stack.map(|&location| self.location(location)).collect(),
                values: costs.iter().flat_map(|it| [it.samples, it.period]).map(signed).collect(),
                labels,
            };
            self.out.samples.push(sample);
        }
    }

    fn labels(&mut self, thread: &Thread) -> Vec<pprof::Label> {
        let mut labels = vec![self.text(keys::COMM, &thread.comm)];
        for (key, id) in [(keys::PID, thread.pid), (keys::TID, thread.tid)] {
            labels.extend((id != Thread::NO_ID).then(|| self.number(key, id.into(), key)));
        }
        labels.extend(thread.labels.iter().map(|label| match &label.value {
            LabelValue::Text(text) => self.text(&label.key, text),
            LabelValue::Number { value, unit } => self.number(&label.key, *value, unit),
        }));
        labels
    }

    fn text(&mut self, key: &str, text: &str) -> pprof::Label {
        pprof::Label { key: self.string(key), text: self.string(text), number: 0, unit: 0 }
    }

    /// Readers drop a zero that has no unit.
    fn number(&mut self, key: &str, number: i64, unit: &str) -> pprof::Label {
        pprof::Label { key: self.string(key), text: 0, number, unit: self.string(unit) }
    }

    fn location(&mut self, location: Id<Location>) -> u64 {
        if self.locations[location.index()] == 0 {
            let Location { module, offset } = self.profile.locations[location];
            let mapping = self.mappings[module.index()];
            let frames = shown(self.frames.chain(location), self.columns);
            let lines = frames.filter_map(|frame| self.line(frame)).collect();
            let id = self.out.locations.len() as u64 + 1;
            let is_mapped = offset.0 < mapping.limit - mapping.start;
            let address = if is_mapped { mapping.start + offset.0 } else { 0 };
            self.out.locations.push(pprof::Location { id, mapping: mapping.id, address, lines });
            self.locations[location.index()] = id;
        }
        self.locations[location.index()]
    }

    fn line(&mut self, frame: Frame) -> Option<pprof::Line> {
        let frames = self.frames;
        let (name, file) = (frames.name(frame.function), frame.position.map(|it| it.file));
        if name.is_none() && file.is_none() {
            return None;
        }
        let id = self.out.functions.len() as u64 + 1;
        let function = *self.functions.entry((frame.function, file)).or_insert(id);
        if function == id {
            let path = file.map(|file| frames.file(file).path.as_os_str().as_bytes());
            let function = pprof::Function {
                id,
                name: self.string(name.map_or("", |name| name)),
                system_name: self.string(
                    frames.functions[frame.function].mangled.as_deref().unwrap_or_default(),
                ),
                file: self.string(path.unwrap_or_default()),
            };
            self.out.functions.push(function);
        }
        Some(pprof::Line { function, line: frame.position.map_or(0, |it| it.line.into()) })
    }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
