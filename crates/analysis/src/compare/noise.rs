//! Whether a difference between two costs means anything.
//!
//! Samples fall on a place as a Poisson process does, so a count of n is uncertain by √n. On top
//! of that, two runs of one program never take quite the same time, which the tolerance allows for.

use heatline_base::Cost;

/// A table has thousands of rows, and at two standard deviations one in twenty would be marked.
const DEVIATIONS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Grew,
    Shrank,
    /// The difference is within the noise.
    Noise,
}

/// A cost against its baseline. Amounts are periods, for one run.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    pub difference: f64,
    /// Of `before`, so `None` for what is new.
    pub percent: Option<f64>,
    /// The difference between the two shares of their wholes, in percentage points.
    pub share_points: f64,
    /// The largest difference that chance explains.
    pub noise: f64,
    pub verdict: Verdict,
}

impl Change {
    pub fn is_beyond_noise(&self) -> bool {
        self.verdict != Verdict::Noise
    }
}

/// How one side was sampled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampling {
    pub(crate) whole: Cost,
    pub(crate) runs: usize,
}

impl Sampling {
    fn per_run(self, cost: Cost) -> f64 {
        cost.period as f64 / self.runs as f64
    }

    /// What one sample adds to the cost of a run. Where the period adapts, a place's own samples
    /// may weigh more than the average.
    fn grain(self, cost: Cost) -> f64 {
        let mean = |cost: Cost| self.per_run(cost) / cost.samples.max(1) as f64;
        mean(self.whole).max(mean(cost)).max(f64::EPSILON)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) before: Sampling,
    pub(crate) after: Sampling,
    /// How far two runs may differ for no reason, in percent.
    pub(crate) tolerance: f64,
}

impl Scale {
    pub(crate) fn change(&self, old: Cost, new: Cost) -> Change {
        let (before, after) = (self.before.per_run(old), self.after.per_run(new));
        let (old_grain, new_grain) = (self.before.grain(old), self.after.grain(new));
        // If nothing changed, both sides measure one cost, and the finer side says more about it.
        let pooled = (before * new_grain + after * old_grain) / (old_grain + new_grain);
        let sampling = DEVIATIONS * (pooled * (old_grain + new_grain)).sqrt();
        // A count near zero is skewed, so it gets a further sample's worth.
        let sampling = sampling + old_grain.max(new_grain);
        let noise = sampling + before.min(after) * self.tolerance / 100.0;
        let difference = after - before;
        Change {
            before,
            after,
            difference,
            percent: (before > 0.0).then(|| 100.0 * difference / before),
            share_points: new.percent_of(self.after.whole) - old.percent_of(self.before.whole),
            noise,
            verdict: match difference {
                _ if difference.abs() <= noise => Verdict::Noise,
                0.0.. => Verdict::Grew,
                _ => Verdict::Shrank,
            },
        }
    }

    pub(crate) fn whole(&self) -> Change {
        self.change(self.before.whole, self.after.whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each side is (samples, period of one sample, runs).
    fn verdict(before: (u64, u64, usize), after: (u64, u64, usize), tolerance: f64) -> Verdict {
        let cost = |samples, period| Cost { samples, period: samples * period };
        let sampling = |(_, period, runs)| Sampling { whole: cost(100_000, period), runs };
        let scale = Scale { before: sampling(before), after: sampling(after), tolerance };
        scale.change(cost(before.0, before.1), cost(after.0, after.1)).verdict
    }

    #[test]
    fn the_same_ratio_needs_enough_samples() {
        assert_eq!(verdict((10, 1, 1), (15, 1, 1), 0.0), Verdict::Noise);
        assert_eq!(verdict((1000, 1, 1), (1500, 1, 1), 0.0), Verdict::Grew);
        assert_eq!(verdict((1000, 1, 1), (1500, 1, 1), 50.0), Verdict::Noise);
        assert_eq!(verdict((40, 1, 1), (0, 1, 1), 10.0), Verdict::Shrank);
    }

    #[test]
    fn rates_and_numbers_of_runs_may_differ() {
        assert_eq!(verdict((1000, 20, 1), (20_000, 1, 1), 0.0), Verdict::Noise);
        assert_eq!(verdict((0, 20, 1), (30, 1, 1), 0.0), Verdict::Noise);
        assert_eq!(verdict((5000, 1, 5), (1000, 1, 1), 0.0), Verdict::Noise);
        assert_eq!(verdict((5000, 1, 5), (1500, 1, 1), 0.0), Verdict::Grew);
    }
}
