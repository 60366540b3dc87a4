//! The unit of every result.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

/// A number of samples and the sum of their periods. Shares and ranks go by the period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Cost {
    pub samples: u64,
    pub period: u64,
}

impl Cost {
    pub const ZERO: Cost = Cost { samples: 0, period: 0 };

    #[inline]
    pub fn sample(period: u64) -> Cost {
        Cost { samples: 1, period }
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self == Cost::ZERO
    }

    pub fn percent_of(self, whole: Cost) -> f64 {
        match whole {
            Cost::ZERO => 0.0,
            Cost { period: 0, samples } => 100.0 * self.samples as f64 / samples as f64,
            Cost { period, .. } => 100.0 * self.period as f64 / period as f64,
        }
    }

    /// Removes up to `samples` whole samples, with their share of the period.
    pub fn take(&mut self, samples: u64) -> Cost {
        let samples = samples.min(self.samples);
        let share = u128::from(self.period) * u128::from(samples) / u128::from(self.samples.max(1));
        let taken = Cost { samples, period: share as u64 };
        self.samples -= taken.samples;
        self.period -= taken.period;
        taken
    }
}

impl Ord for Cost {
    #[inline]
    fn cmp(&self, other: &Cost) -> std::cmp::Ordering {
        (self.period, self.samples).cmp(&(other.period, other.samples))
    }
}

impl PartialOrd for Cost {
    #[inline]
    fn partial_cmp(&self, other: &Cost) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Add for Cost {
    type Output = Cost;

    #[inline]
    fn add(self, other: Cost) -> Cost {
        Cost {
            samples: self.samples.saturating_add(other.samples),
            period: self.period.saturating_add(other.period),
        }
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Cost) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::ZERO, Add::add)
    }
}
