//! What the kernel dropped while recording.

#[derive(Debug, Default)]
pub(super) struct Losses {
    pub(super) overrun_records: u64,
    pub(super) samples: u64,
    pub(super) throttles: u64,
}

impl Losses {
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        // Newer kernels report an overrun both ways, so the counts are not added.
        let lost = self.overrun_records.max(self.samples);
        let lost = (lost > 0).then(|| {
            format!("{lost} samples were lost while recording; give perf record a larger buffer (-m) or a lower rate (-F)")
        });
        let throttled = (self.throttles > 0).then(|| {
            format!(
                "the kernel throttled sampling {} times, so busy periods are under-counted; record with a lower rate (-F)",
                self.throttles
            )
        });
        lost.into_iter().chain(throttled)
    }
}
