//! The optional sections that describe the machine and the run.

use std::collections::BTreeMap;

use heatline_base::{BuildId, Bytes, Cursor, Endian, text_until_nul};

use crate::attr::Attr;
use crate::record::{CpuMode, RawRecord};

/// The number of a feature section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature(pub u64);

impl Feature {
    pub const TRACING_DATA: Feature = Feature(1);
    pub const BUILD_IDS: Feature = Feature(2);
    pub const HOSTNAME: Feature = Feature(3);
    pub const OS_RELEASE: Feature = Feature(4);
    pub const ARCH: Feature = Feature(6);
    pub const COMMAND_LINE: Feature = Feature(11);
    pub const EVENT_NAMES: Feature = Feature(12);
    pub const FOLDER: Feature = Feature(24);
    pub const SIMPLEPERF_META: Feature = Feature(129);
}

/// The build id of a file that had samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdEntry {
    pub path: String,
    pub build_id: BuildId,
    pub mode: CpuMode,
}

impl BuildIdEntry {
    pub(crate) fn parse(record: &RawRecord<'_>) -> Option<BuildIdEntry> {
        const STATES_LENGTH: u16 = 1 << 15;
        let mut body = record.body.at(4)?;
        let id = body.bytes(24)?;
        let length = if record.misc & STATES_LENGTH != 0 { id[20].min(20) } else { 20 };
        Some(BuildIdEntry {
            path: text_until_nul(body.rest()).into_owned(),
            build_id: BuildId::new(&id[..length.into()])?,
            mode: record.mode(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Features {
    pub(crate) endian: Endian,
    pub(crate) sections: BTreeMap<Feature, Bytes>,
}

impl Features {
    pub fn bytes(&self, feature: Feature) -> Option<&Bytes> {
        self.sections.get(&feature)
    }

    pub fn cursor(&self, feature: Feature) -> Option<Cursor<'_>> {
        Some(Cursor::new(self.bytes(feature)?, self.endian))
    }

    /// A section that holds one string, such as [`Feature::HOSTNAME`].
    pub fn string(&self, feature: Feature) -> Option<String> {
        string(&mut self.cursor(feature)?)
    }

    /// The recorder's own arguments.
    pub fn command_line(&self) -> Option<Vec<String>> {
        let mut section = self.cursor(Feature::COMMAND_LINE)?;
        (0..section.u32()?).map(|_| string(&mut section)).collect()
    }

    pub(crate) fn build_ids(&self) -> impl Iterator<Item = BuildIdEntry> {
        let mut section = self.cursor(Feature::BUILD_IDS).unwrap_or_default();
        std::iter::from_fn(move || RawRecord::split_off(&mut section, 0).ok())
            .filter_map(|record| BuildIdEntry::parse(&record))
    }

    /// Each event's name, with one of its ids if it has any.
    pub(crate) fn event_names(&self) -> Option<Vec<(Option<u64>, String)>> {
        let mut section = self.cursor(Feature::EVENT_NAMES)?;
        let (count, attr_size) = (section.u32()?, section.u32()?);
        let mut next = || {
            section.bytes(attr_size.into())?;
            let ids = section.u32()?;
            let name = string(&mut section)?;
            Some((section.take(8 * u64::from(ids))?.u64(), name))
        };
        Some((0..count).map_while(|_| next()).collect())
    }

    /// simpleperf keeps `name,type,config` lines among its pairs of keys and values.
    pub(crate) fn simpleperf_name(&self, attr: &Attr) -> Option<String> {
        let mut section = self.cursor(Feature::SIMPLEPERF_META)?;
        let (_, lines) = std::iter::from_fn(|| Some((section.c_string()?, section.c_string()?)))
            .find(|(key, _)| key == b"event_type_info")?;
        let ending = format!(",{},{}", attr.kind, attr.config);
        text_until_nul(lines).lines().find_map(|line| Some(line.strip_suffix(&ending)?.to_owned()))
    }
}

fn string(section: &mut Cursor<'_>) -> Option<String> {
    let length = section.u32()?;
    Some(text_until_nul(section.bytes(length.into())?).into_owned())
}
