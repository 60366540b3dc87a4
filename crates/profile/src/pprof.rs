//! From pprof's messages to a profile.

use std::sync::Arc;

use heatline_base::{BuildId, Cost, FileOffset, FxHashMap, Id};
use heatline_pprof as pprof;

use crate::{
    DescribedFrame, Description, Entry, Event, Label, LabelValue, Location, Module, ModuleKind,
    Profile, Stack, StackEnd, Thread, Unit,
};

/// The name of a type that counts the samples of the type after it. With several such pairs, the
/// others' names end with it.
pub const SAMPLES: &str = "samples";

/// The labels that fill in a sample's thread and CPU.
pub mod keys {
    pub const COMM: &str = "comm";
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
    pub const CPU: &str = "cpu";
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a damaged pprof profile: it refers to a {0} that it does not have")]
    Dangling(&'static str),
    #[error("a damaged pprof profile: a sample has {0} values for {1} types")]
    Values(usize, usize),
    #[error(
        "the profile is a difference, with negative values; pass its two sides with -i and --baseline"
    )]
    Negative,
}

type Result<T> = std::result::Result<T, Error>;

pub fn lower(source: &pprof::Profile) -> Result<Profile> {
    let strings = source.strings.iter().map(|it| String::from_utf8_lossy(it).into()).collect();
    let mut reader = Reader { source, strings, profile: Profile::default() };
    let columns = reader.columns()?;
    let locations = reader.locations()?;
    let program = reader.profile.modules.values().next().map(Module::name).unwrap_or_default();
    let has_stacks = source.samples.iter().any(|sample| sample.locations.len() > 1);
    let end = if has_stacks { StackEnd::Root } else { StackEnd::NotRecorded };

    let module = reader.profile.modules.intern(Module::unknown(false));
    let nowhere = reader.profile.locations.intern(Location { module, offset: FileOffset(0) });

    let mut threads = FxHashMap::default();
    for sample in &source.samples {
        if sample.values.len() != source.sample_types.len() {
            return Err(Error::Values(sample.values.len(), source.sample_types.len()));
        }
        if sample.values.iter().any(|&value| value < 0) {
            return Err(Error::Negative);
        }
        let (thread, cpu) = match threads.get(&sample.labels) {
            Some(&known) => known,
            None => *threads.entry(&sample.labels).or_insert(reader.thread(sample, &program)?),
        };
        let profile = &mut reader.profile;
        let find = |id| locations.get(id).copied().ok_or(Error::Dangling("location"));
        let leaf = sample.locations.first().map_or_else(|| Ok(nowhere), find)?;
        let callers = sample.locations.iter().skip(1).map(find).collect::<Result<_>>()?;
        let stack = profile.stacks.intern(Stack { callers, end });
        for column in &columns {
            let cost = column.cost(&sample.values);
            if !cost.is_zero() {
                let event = column.event;
                profile.add(Entry { leaf, stack, event, thread, cpu, skids: false }, cost);
            }
        }
    }
    Ok(reader.profile)
}

/// Where a sample's values hold one event.
struct Column {
    event: Id<Event>,
    value: usize,
    /// From the file's unit to the event's.
    scale: u64,
    count: Count,
}

enum Count {
    At(usize),
    /// One sample for each so much of the value.
    Every(u64),
    /// Nothing tells, so each record is one sample.
    Once,
}

impl Column {
    fn cost(&self, values: &[i64]) -> Cost {
        let value = values[self.value] as u64;
        let samples = match self.count {
            Count::At(index) => values[index] as u64,
            Count::Every(period) => value.div_ceil(period),
            Count::Once => value.min(1),
        };
        Cost { samples, period: value.saturating_mul(self.scale) }
    }
}

struct Reader<'a> {
    source: &'a pprof::Profile,
    strings: Vec<Arc<str>>,
    profile: Profile,
}

impl Reader<'_> {
    fn string(&self, index: i64) -> Result<&Arc<str>> {
        usize::try_from(index)
            .ok()
            .and_then(|it| self.strings.get(it))
            .ok_or(Error::Dangling("string"))
    }

    fn unless_empty(&self, index: i64) -> Result<Option<Arc<str>>> {
        Ok(Some(self.string(index)?.clone()).filter(|it| !it.is_empty()))
    }

    /// The default type comes first, since views show the first event.
    fn columns(&mut self) -> Result<Vec<Column>> {
        let source = self.source;
        let describe = |it: &pprof::ValueType| {
            Ok((self.string(it.name)?.clone(), unit(self.string(it.unit)?)))
        };
        let types: Vec<_> = source.sample_types.iter().map(describe).collect::<Result<_>>()?;
        let unit_at = |index: usize| types.get(index).map(|(_, (unit, _))| *unit);
        let counts_next = |index: usize| {
            let name = &types[index].0;
            let is_named = name.ends_with(SAMPLES) || name.ends_with("_sample");
            let is_measured =
                unit_at(index + 1).is_some_and(|next| is_named || next != Unit::Count);
            unit_at(index) == Some(Unit::Count) && is_measured
        };
        // Objects allocated are worth ranking by, besides counting the bytes' samples.
        let is_event = |&index: &usize| {
            !counts_next(index)
                || unit_at(index + 1) == Some(Unit::Bytes) && !types[index].0.ends_with(SAMPLES)
        };
        let default_name = self.string(source.default_sample_type)?;
        let default = types
            .iter()
            .rposition(|(name, _)| name == default_name)
            .unwrap_or(types.len().saturating_sub(1));
        let mut order: Vec<usize> = (0..types.len()).filter(is_event).collect();
        let default = order.iter().copied().find(|&index| index >= default);
        order.sort_by_key(|&index| Some(index) != default);

        let column = |value: usize| {
            let (name, (unit, scale)) = &types[value];
            let is_periodic =
                source.period > 0 && source.period_type == Some(source.sample_types[value]);
            let count = match value.checked_sub(1) {
                Some(before) if counts_next(before) => Count::At(before),
                _ if is_periodic => Count::Every(source.period as u64),
                _ if *unit == Unit::Count => Count::At(value),
                _ => Count::Once,
            };
            let event = self.profile.add_distinct_event(name, *unit);
            Column { event, value, scale: *scale, count }
        };
        Ok(order.into_iter().map(column).collect())
    }

    fn module(&self, mapping: &pprof::Mapping) -> Result<Module> {
        let Some(path) = self.unless_empty(mapping.path)? else {
            return Ok(Module::unknown(false));
        };
        let kind = match &*path {
            "[vdso]" => ModuleKind::Vdso,
            "[unknown]" => ModuleKind::Unknown { in_kernel: false },
            _ if path.starts_with("[kernel.kallsyms]") => ModuleKind::Kernel { anchor: None },
            _ => ModuleKind::File,
        };
        // Go's own build ids are not hexadecimal, and no ELF note holds them in this form.
        let digits = self.string(mapping.build_id)?.as_bytes().chunks(2);
        let bytes: Option<Vec<u8>> =
            digits.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect();
        Ok(Module {
            kind,
            path: path.to_string(),
            build_id: bytes.as_deref().and_then(BuildId::new),
        })
    }

    /// By the file's ids.
    fn locations(&mut self) -> Result<FxHashMap<u64, Id<Location>>> {
        let source = self.source;
        let mut mappings = FxHashMap::default();
        for mapping in &source.mappings {
            let module = self.module(mapping)?;
            let is_file = matches!(module.kind, ModuleKind::File | ModuleKind::Vdso);
            let shift = if is_file { mapping.file_offset.wrapping_sub(mapping.start) } else { 0 };
            mappings.insert(mapping.id, (self.profile.modules.intern(module), shift));
        }
        let unmapped = self.profile.modules.intern(Module::unknown(false));
        let functions: FxHashMap<_, _> = source.functions.iter().map(|it| (it.id, it)).collect();

        let mut locations = FxHashMap::default();
        for location in &source.locations {
            let frame = |line: &pprof::Line| {
                let function = functions.get(&line.function).ok_or(Error::Dangling("function"))?;
                Ok(DescribedFrame {
                    function: self
                        .unless_empty(function.name)?
                        .or(self.unless_empty(function.system_name)?),
                    file: self.unless_empty(function.file)?,
                    line: u32::try_from(line.line).ok().filter(|&line| line > 0),
                })
            };
            let frames: Description = location.lines.iter().map(frame).collect::<Result<_>>()?;
            let (module, shift) = mappings.get(&location.mapping).copied().unwrap_or((unmapped, 0));
            let offset = FileOffset(if location.address == 0 {
                0
            } else {
                location.address.wrapping_add(shift)
            });
            let place = Location { module, offset };
            let id = match frames.is_empty() {
                true => self.profile.locations.intern(place),
                false => self.profile.describe(place, &frames),
            };
            locations.insert(location.id, id);
        }
        Ok(locations)
    }

    fn thread(
        &mut self,
        sample: &pprof::Sample,
        program: &str,
    ) -> Result<(Id<Thread>, Option<u32>)> {
        let mut thread = Thread::new(Thread::NO_ID, Thread::NO_ID, program.to_owned());
        let mut cpu = None;
        for label in &sample.labels {
            let key = self.string(label.key)?.to_string();
            let value = match self.unless_empty(label.text)? {
                Some(text) => LabelValue::Text(text.to_string()),
                None => LabelValue::Number {
                    value: label.number,
                    unit: self.string(label.unit)?.to_string(),
                },
            };
            match (&*key, value.to_string().parse::<i32>()) {
                (keys::COMM, _) => thread.comm = value.to_string(),
                (keys::PID, Ok(id)) => thread.pid = id,
                (keys::TID, Ok(id)) => thread.tid = id,
                (keys::CPU, Ok(id @ 0..)) => cpu = Some(id as u32),
                _ => thread.labels.push(Label { key, value }),
            }
        }
        thread.labels.sort();
        Ok((self.profile.threads.intern(thread), cpu))
    }
}

/// Our unit for one of pprof's, and how many of ours it is.
fn unit(name: &str) -> (Unit, u64) {
    match name.strip_suffix('s').unwrap_or(name) {
        "nanosecond" | "n" => (Unit::Nanoseconds, 1),
        "microsecond" | "u" => (Unit::Nanoseconds, 1_000),
        "millisecond" | "m" => (Unit::Nanoseconds, 1_000_000),
        "second" => (Unit::Nanoseconds, 1_000_000_000),
        "byte" => (Unit::Bytes, 1),
        "kilobyte" => (Unit::Bytes, 1 << 10),
        "megabyte" => (Unit::Bytes, 1 << 20),
        _ => (Unit::Count, 1),
    }
}
