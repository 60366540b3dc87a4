//! Parts of a recording's time.

use std::ops::RangeInclusive;

use heatline_perf_data::{PerfData, kind};

/// Spans of nanoseconds on the recording's clock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimeRange(pub Vec<RangeInclusive<u64>>);

impl TimeRange {
    /// `shares` go from 0 at the first sample to 1 at the last. A span leaves its end to the next,
    /// so that slices add up to the whole. `None` if no sample has a time.
    pub fn of_shares(data: &PerfData, shares: &[RangeInclusive<f64>]) -> Option<TimeRange> {
        let (mut first, mut last) = (u64::MAX, 0);
        data.scan(|record| {
            if record.kind == kind::SAMPLE
                && let Some(time) = data.events.sample(record).and_then(|sample| sample.time)
            {
                (first, last) = (first.min(time), last.max(time));
            }
        });
        let length = last.checked_sub(first)?;
        let at = |share: &f64| first.saturating_add((length as f64 * share).round() as u64);
        let span = |share: &RangeInclusive<f64>| match at(share.end()) {
            end if end >= last => at(share.start())..=last,
            end => at(share.start())..=end.saturating_sub(1),
        };
        Some(TimeRange(shares.iter().map(span).collect()))
    }

    #[inline]
    pub fn contains(&self, time: &u64) -> bool {
        self.0.iter().any(|span| span.contains(time))
    }

    pub fn start(&self) -> &u64 {
        self.0.iter().map(RangeInclusive::start).min().unwrap_or(&u64::MAX)
    }

    pub fn end(&self) -> &u64 {
        self.0.iter().map(RangeInclusive::end).max().unwrap_or(&0)
    }
}
