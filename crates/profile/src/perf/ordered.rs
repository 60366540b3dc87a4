//! Samples in order of time, for the tools that list them rather than sum them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use heatline_perf_data::{PerfData, Sample, kind};

use super::Timeline;

impl Timeline {
    /// Visits what `keep` makes of each sample and its moment. At most `waiting_limit` wait to be
    /// sorted, which matters in a recording that is not divided into rounds.
    pub fn samples_in_order<T, B>(
        &self,
        data: &PerfData,
        waiting_limit: usize,
        mut keep: impl FnMut(Sample<'_>, u64) -> Option<T>,
        mut visit: impl FnMut(T) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut waiting = BTreeMap::new();
        // No record is older than the newest of the round before the last.
        let (mut settled, mut newest) = (0, 0);
        for chunk in self.chunks() {
            let mut flow = ControlFlow::Continue(());
            data.read_chunk(chunk, |record| {
                let mut until = 0;
                if record.kind == kind::FINISHED_ROUND {
                    until = std::mem::replace(&mut settled, newest);
                } else if record.kind == kind::SAMPLE
                    && let Some(sample) = data.events.sample(record)
                    && let moment = self.moment(sample.time, record)
                    && let Some(kept) = keep(sample, moment)
                {
                    newest = newest.max(moment);
                    waiting.insert((moment, record.sequence), kept);
                }
                while flow.is_continue()
                    && (waiting.len() > waiting_limit
                        || waiting.keys().next().is_some_and(|&(moment, _)| moment < until))
                    && let Some((_, kept)) = waiting.pop_first()
                {
                    flow = visit(kept);
                }
                if flow.is_continue() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            flow?;
        }
        waiting.into_values().try_for_each(visit)
    }
}
