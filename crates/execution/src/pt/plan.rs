//! The segments of all rings in order of their start, found as they are needed.

use std::collections::BTreeMap;

use heatline_intel_pt::Segment;
use heatline_profile::perf::TimeRange;

use super::PtTrace;

/// Large enough to be worth a thread's while, small enough to give the first lines at once.
const SEGMENT_SIZE: usize = 8 << 10;

/// The order of playing. Without time, one ring follows another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) time: u64,
    pub(super) ring: usize,
    buffer: usize,
    start: usize,
}

pub(super) struct Planned {
    pub(super) key: Key,
    pub(super) end_time: u64,
    pub(super) segment: Segment,
    /// Data was lost after it.
    pub(super) is_cut: bool,
}

pub(super) struct Plan<'a> {
    trace: &'a PtTrace,
    time: Option<TimeRange>,
    /// The next segment of each ring.
    heads: BTreeMap<Key, Segment>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(trace: &'a PtTrace, time: Option<TimeRange>) -> Plan<'a> {
        let mut plan = Plan { trace, time, heads: BTreeMap::new() };
        for ring in 0..trace.rings.len() {
            plan.add(Key { ring, ..Key::default() });
        }
        plan
    }

    /// Adds the ring's first segment from this place on, and gives its time.
    fn add(&mut self, mut key: Key) -> Option<u64> {
        let buffer = loop {
            let (buffer, _) = self.trace.rings[key.ring].buffers.get(key.buffer)?;
            match buffer.sync_point(key.start) {
                Some(start) => key.start = start,
                None => {
                    key = Key { buffer: key.buffer + 1, start: 0, ..key };
                    continue;
                }
            }
            break buffer;
        };
        let segment = buffer.segment(key.start, SEGMENT_SIZE, self.trace.config);
        let time = segment.time.and_then(|tsc| self.trace.nanoseconds(tsc));
        key.time = key.time.max(time.unwrap_or(0));
        self.heads.insert(key, segment);
        Some(key.time)
    }
}

impl Iterator for Plan<'_> {
    type Item = Planned;

    fn next(&mut self) -> Option<Planned> {
        loop {
            let (key, segment) = self.heads.pop_first()?;
            let (buffer, is_cut) = &self.trace.rings[key.ring].buffers[key.buffer];
            let start = segment.next.unwrap_or(buffer.size());
            let end_time = self.add(Key { start, ..key }).unwrap_or(u64::MAX);
            if self.time.as_ref().is_some_and(|range| key.time > *range.end()) {
                return None;
            }
            if self.time.as_ref().is_none_or(|range| end_time >= *range.start()) {
                return Some(Planned {
                    key,
                    end_time,
                    is_cut: *is_cut && segment.next.is_none(),
                    segment,
                });
            }
        }
    }
}
