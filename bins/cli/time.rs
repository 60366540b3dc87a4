//! `--time`, in perf's two forms.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::bail;
use heatline_analysis::{Database, TimeRange};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Time {
    Clock(TimeRange),
    /// Of the time from the first sample to the last.
    Shares(Vec<RangeInclusive<f64>>),
}

impl Time {
    pub(crate) fn parse(text: &str) -> Result<Time, &'static str> {
        if text.contains('%') {
            let shares = text.split(',').map(|part| share(part.trim())).collect::<Option<_>>();
            return shares.map(Time::Shares).ok_or("expected parts of 100%, as 0%-10% or 10%/2");
        }
        let spans: Option<Vec<_>> = text.split_whitespace().map(span).collect();
        let spans = spans.filter(|spans| !spans.is_empty());
        spans
            .map(|it| Time::Clock(TimeRange(it)))
            .ok_or("expected START,STOP in seconds, as 12.5,13")
    }

    /// Inputs that are streams must have been spooled.
    pub(crate) fn on_clock(&self, db: &Database, inputs: &[PathBuf]) -> anyhow::Result<TimeRange> {
        match (self, inputs) {
            (Time::Clock(range), _) => Ok(range.clone()),
            (Time::Shares(shares), [input]) => Ok(db.time_of_shares(input, shares)?),
            _ => bail!("--time in percent takes one recording"),
        }
    }
}

/// `FROM%-TO%`, or `SIZE%/NUMBER` for one of equal slices, which count from one.
fn share(text: &str) -> Option<RangeInclusive<f64>> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok();
    let (start, end) = match text.split_once('-') {
        Some((start, end)) => (percent(start)?, percent(end)?),
        None => {
            let (size, number) = text.split_once('/').unwrap_or((text, "1"));
            let (size, number) = (percent(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
    };
    (0.0 <= start && start < end && end <= 100.0).then_some(start / 100.0..=end / 100.0)
}

fn span(text: &str) -> Option<RangeInclusive<u64>> {
    // Not through a float, which cannot hold nanoseconds since the epoch.
    let nanoseconds = |text: &str, default: u64| {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        match text {
            "" => Some(default),
            _ => format!("{seconds}{fraction:0<9.9}").parse().ok(),
        }
    };
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    Some(nanoseconds(start, 0)?..=nanoseconds(stop, u64::MAX)?).filter(|span| !span.is_empty())
}
