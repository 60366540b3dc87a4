//! The container: where a file or a pipe keeps its events, features and records.

use heatline_base::{Bytes, Cursor, Endian, FxHashMap, text_until_nul};

use crate::attr::{Attr, Events, field};
use crate::features::{BuildIdEntry, Feature, Features};
use crate::record::{RawRecord, kind};
use crate::stream::Stream;
use crate::{Error, Warning, names};

const PIPE_HEADER_SIZE: u64 = 16;

/// A recording whose header has been read.
#[derive(Clone, Debug, Default)]
pub struct PerfData {
    pub endian: Endian,
    pub events: Events,
    pub features: Features,
    pub build_ids: Vec<BuildIdEntry>,
    pub(crate) streams: Vec<Stream>,
    pub(crate) warnings: Vec<Warning>,
}

impl PerfData {
    /// `thread_files` are the `data.N` files of a `perf record --threads` directory in order of N, beside the
    /// `data` file that is `bytes`.
    pub fn parse(bytes: Bytes, thread_files: Vec<(u32, Bytes)>) -> Result<PerfData, Error> {
        let endian = match bytes.get(..8) {
            Some(b"PERFILE2" | b"PERFFILE") => Endian::Little,
            Some(b"2ELIFREP") => Endian::Big,
            _ if bytes.is_empty() => return Err(Error::Empty),
            _ => return Err(Error::Foreign),
        };
        let mut data = PerfData { endian, ..PerfData::default() };
        data.features.endian = endian;
        let header_size = Cursor::new(&bytes[8..], endian).u64().ok_or(Error::Damaged("header"))?;
        let names_by_config = match header_size {
            PIPE_HEADER_SIZE => data.read_pipe(&bytes),
            _ => data.read_file(&bytes, header_size)?,
        };
        if data.events.is_empty() {
            return Err(Error::NoEvents);
        }
        if data.events.iter().any(|event| event.attr.has(field::UNKNOWN)) {
            data.warnings.push(Warning::UnknownFields);
        }
        if data.features.bytes(Feature::FOLDER).is_some() || !thread_files.is_empty() {
            let present = (0..).zip(&thread_files).take_while(|(n, file)| *n == file.0).count();
            if present < thread_files.len().max(data.buffer_count()) {
                data.warnings.push(Warning::MissingThreadFile(present));
            }
        }
        data.streams.extend(thread_files.into_iter().map(|(_, bytes)| Stream { bytes, start: 0 }));
        data.build_ids.extend(data.features.build_ids());
        data.name_events(&names_by_config);
        Ok(data)
    }

    /// Names the tracepoints that the recording left nameless, as older pipes do. `name_of` looks
    /// their number up in [`Feature::TRACING_DATA`].
    pub fn name_tracepoints(&mut self, name_of: impl Fn(&Bytes, u64) -> Option<String>) {
        let Some(formats) = self.features.bytes(Feature::TRACING_DATA) else { return };
        for event in &mut self.events.list {
            if event.attr.kind == Attr::TRACEPOINT
                && event.name == names::from_attr(&event.attr)
                && let Some(name) = name_of(formats, event.attr.config)
            {
                event.name = name;
            }
        }
    }

    /// How many ring buffers the recorder read, if it says. With `--threads`, each has a file.
    fn buffer_count(&self) -> usize {
        let mut count = 0;
        self.scan(|record| {
            // A count, and then each event's id, buffer, CPU and thread.
            let mut body = record.body;
            for _ in 0..body.u64().filter(|_| record.kind == kind::ID_INDEX).unwrap_or(0) {
                let Some(buffer) = body.take(32).and_then(|it| it.at(8)?.u64()) else { break };
                count = count.max(buffer.saturating_add(1) as usize);
            }
        });
        count
    }

    fn read_file(&mut self, bytes: &Bytes, header_size: u64) -> Result<NamesByConfig, Error> {
        let file = Cursor::new(bytes, self.endian);
        let header = FileHeader::parse(file, header_size).ok_or(Error::Damaged("header"))?;
        self.read_attrs(file, &header).ok_or(Error::Damaged("list of events"))?;

        let length = bytes.len() as u64;
        let Section { offset: start, size } = header.data;
        if start > length {
            return Err(Error::Damaged("header"));
        }
        let mut end = start.saturating_add(size);
        if size == 0 && start < length {
            // The size and the features are the last things that perf writes.
            self.warnings.push(Warning::Unfinished);
            end = length;
        } else if self.read_features(bytes, end, &header.features).is_none() || end > length {
            self.warnings.push(Warning::CutShort);
        }
        let bytes = bytes.slice(..end.min(length) as usize);
        self.streams.push(Stream { bytes, start: start as usize });

        let mut event_types = header.event_types.within(file).unwrap_or_default();
        Ok(std::iter::from_fn(|| event_type(event_types.take(72)?)).collect())
    }

    fn read_attrs(&mut self, file: Cursor<'_>, header: &FileHeader) -> Option<()> {
        let mut attrs = header.attrs.within(file)?;
        let mut ids_left = file.rest().len();
        while !attrs.rest().is_empty() {
            let entry = attrs.take(header.attr_size)?;
            let ids = Section::parse(&mut entry.at(header.attr_size.checked_sub(16)?)?)?;
            let ids = ids.within(file)?;
            // Lists that overlap would make the work quadratic.
            ids_left = ids_left.checked_sub(ids.rest().len())?;
            self.events.push(Attr::parse(&mut { entry })?, ids.words());
        }
        Some(())
    }

    /// Keeps the sections that are whole. `None` if any is not.
    fn read_features(&mut self, bytes: &Bytes, table: u64, present: &[Feature]) -> Option<()> {
        let file = Cursor::new(bytes, self.endian);
        let mut table = file.at(table)?;
        let mut whole = Some(());
        for &feature in present {
            match Section::parse(&mut table)?.within(file) {
                Some(section) => {
                    self.features.sections.insert(feature, bytes.slice_ref(section.rest()));
                }
                None => whole = None,
            }
        }
        whole
    }

    /// A pipe has no sections: the same facts arrive as records among the others.
    fn read_pipe(&mut self, bytes: &Bytes) -> NamesByConfig {
        let mut names = NamesByConfig::default();
        let mut rest = Cursor::new(&bytes[PIPE_HEADER_SIZE as usize..], self.endian);
        let (mut closes_rounds, mut has_samples, mut is_within_round) = (false, false, false);
        while let Ok(record) = RawRecord::split_off(&mut rest, 0) {
            match record.kind {
                kind::FINISHED_INIT => closes_rounds = true,
                // `perf inject` passes all the rounds on first, and then the samples.
                kind::FINISHED_ROUND => (closes_rounds, is_within_round) = (has_samples, false),
                kind::SAMPLE | kind::COMPRESSED | kind::COMPRESSED2 => {
                    (has_samples, is_within_round) = (true, true);
                }
                _ => {}
            }
            // A damaged record costs only the fact that it held.
            let _ = self.read_pipe_record(bytes, record, &mut names);
        }
        // A pipe states no size, but the recorder closes every round of samples.
        if closes_rounds && is_within_round && rest.rest().is_empty() {
            self.warnings.push(Warning::CutShort);
        }
        self.streams.push(Stream { bytes: bytes.clone(), start: PIPE_HEADER_SIZE as usize });
        names
    }

    fn read_pipe_record(
        &mut self,
        pipe: &Bytes,
        record: RawRecord<'_>,
        names: &mut NamesByConfig,
    ) -> Option<()> {
        const UPDATE_NAME: u64 = 2;
        let mut body = record.body;
        let sections = &mut self.features.sections;
        match record.kind {
            kind::ATTR => self.events.push(Attr::parse(&mut body)?, body.words()),
            kind::EVENT_TYPE => names.extend(event_type(body)),
            kind::BUILD_ID => self.build_ids.push(BuildIdEntry::parse(&record)?),
            kind::TRACING_DATA => {
                sections.insert(Feature::TRACING_DATA, pipe.slice_ref(record.payload));
            }
            kind::FEATURE => {
                sections.entry(Feature(body.u64()?)).or_insert(pipe.slice_ref(body.rest()));
            }
            kind::EVENT_UPDATE if body.u64()? == UPDATE_NAME => {
                let index = self.events.index_of_id(body.u64()?)?;
                self.events.list.get_mut(index)?.name = text_until_nul(body.rest()).into_owned();
            }
            _ => {}
        }
        Some(())
    }

    fn name_events(&mut self, names_by_config: &NamesByConfig) {
        for (position, (id, name)) in self.features.event_names().into_iter().flatten().enumerate()
        {
            let index = id.and_then(|id| self.events.index_of_id(id)).unwrap_or(position);
            if let Some(event) = self.events.list.get_mut(index) {
                event.name = name;
            }
        }
        for event in self.events.list.iter_mut().filter(|event| event.name.is_empty()) {
            let attr = &event.attr;
            let listed =
                names_by_config.get(&attr.config).filter(|_| attr.kind == Attr::TRACEPOINT);
            event.name = (listed.cloned())
                .or_else(|| {
                    self.features.simpleperf_name(attr).filter(|_| attr.kind > Attr::SOFTWARE)
                })
                .unwrap_or_else(|| names::from_attr(attr));
        }
    }
}

/// How recorders before Linux 3.11 named their tracepoints.
type NamesByConfig = FxHashMap<u64, String>;

fn event_type(mut entry: Cursor<'_>) -> Option<(u64, String)> {
    Some((entry.u64()?, text_until_nul(entry.rest()).into_owned()))
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(cursor: &mut Cursor<'_>) -> Option<Section> {
        Some(Section { offset: cursor.u64()?, size: cursor.u64()? })
    }

    fn within(self, file: Cursor<'_>) -> Option<Cursor<'_>> {
        file.at(self.offset)?.take(self.size)
    }
}

struct FileHeader {
    attr_size: u64,
    attrs: Section,
    data: Section,
    event_types: Section,
    features: Vec<Feature>,
}

impl FileHeader {
    fn parse(mut file: Cursor<'_>, size: u64) -> Option<FileHeader> {
        let mut header = file.take(size)?.at(16)?;
        Some(FileHeader {
            attr_size: header.u64()?,
            attrs: Section::parse(&mut header)?,
            data: Section::parse(&mut header)?,
            event_types: Section::parse(&mut header)?,
            features: header.take(32).map(feature_bitmap).unwrap_or_default(),
        })
    }
}

fn feature_bitmap(bitmap: Cursor<'_>) -> Vec<Feature> {
    let mut words: Vec<u64> = bitmap.words().collect();
    // The bitmap is an array of the recorder's `long`. Every recording has a host name, whose bit
    // shows whether a big-endian one used 32-bit words.
    if bitmap.endian() == Endian::Big && words[0] >> Feature::HOSTNAME.0 & 1 == 0 {
        words.iter_mut().for_each(|word| *word = word.rotate_left(32));
    }
    (0..256)
        .filter(|bit| words[bit / 64] >> (bit % 64) & 1 != 0)
        .map(|bit| Feature(bit as u64))
        .collect()
}
