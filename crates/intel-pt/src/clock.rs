//! Time from TSC packets, refined by the crystal clock's MTC and by cycle counts.

use crate::Config;
use crate::packet::Timing;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    config: Config,
    /// A full TSC near the trace's, since packets lack the top byte.
    reference: u64,
    /// The TSC now. It never goes back, although an estimate from cycles can run ahead.
    pub(crate) now: Option<u64>,
    /// The last time that was stated rather than estimated, and the cycles since.
    stated: Option<u64>,
    cycles: u64,
    ratio: u64,
    crystal: Option<Crystal>,
}

#[derive(Clone, Copy, Debug)]
struct Crystal {
    /// The TSC at an MTC boundary, and the crystal's ticks since.
    base: u64,
    ticks: u64,
    last_mtc: u64,
    /// Which bits of `last_mtc` are known. A TMA packet may hold fewer than eight.
    mask: u64,
}

impl Clock {
    pub(crate) fn new(config: Config, reference: u64) -> Clock {
        Clock { config, reference, now: None, stated: None, cycles: 0, ratio: 0, crystal: None }
    }

    pub(crate) fn apply(&mut self, timing: Timing) {
        let shift = self.config.mtc_shift.min(15);
        match timing {
            Timing::Tsc(low) => {
                self.crystal = None;
                self.state(nearest(low, self.reference));
            }
            Timing::Tma { crystal, fast } => {
                let since_boundary = self.in_tsc(crystal & ((1 << shift) - 1));
                self.crystal = self.stated.zip(since_boundary).map(|(tsc, since)| Crystal {
                    base: tsc.wrapping_sub(fast).wrapping_sub(since),
                    ticks: 0,
                    last_mtc: crystal >> shift,
                    mask: 0xffff >> shift & 0xff,
                });
            }
            Timing::Mtc(mtc) => {
                let Some(old) = self.crystal else { return };
                let periods = u64::from(mtc).wrapping_sub(old.last_mtc) & old.mask;
                let ticks = old.ticks.wrapping_add(periods << shift);
                self.crystal = Some(Crystal { ticks, last_mtc: mtc.into(), mask: 0xff, ..old });
                self.state(old.base.wrapping_add(self.in_tsc(ticks).unwrap_or(0)));
            }
            Timing::Cyc(cycles) => {
                self.cycles = self.cycles.saturating_add(cycles);
                self.now = self.now.max(self.estimate());
            }
            Timing::Cbr(ratio) => {
                (self.stated, self.cycles) = (self.estimate().or(self.stated), 0);
                self.ratio = ratio.into();
            }
        }
    }

    /// An overflow drops MTC packets, perhaps a whole turn of their counter.
    pub(crate) fn lose_crystal(&mut self) {
        self.crystal = None;
    }

    fn state(&mut self, tsc: u64) {
        (self.stated, self.cycles) = (Some(tsc), 0);
        self.now = self.now.max(self.stated);
    }

    fn estimate(&self) -> Option<u64> {
        let ticks = self.cycles.checked_mul(self.config.nominal_ratio)?.checked_div(self.ratio)?;
        self.stated?.checked_add(ticks)
    }

    fn in_tsc(&self, crystal_ticks: u64) -> Option<u64> {
        let (numerator, denominator) = self.config.tsc_per_crystal;
        crystal_ticks.checked_mul(numerator)?.checked_div(denominator)
    }
}

/// The value nearest to `reference` that has these low 56 bits.
fn nearest(low: u64, reference: u64) -> u64 {
    let distance = (low.wrapping_sub(reference) << 8).cast_signed() >> 8;
    reference.checked_add_signed(distance).unwrap_or(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mtc_and_cycles_refine_the_tsc() {
        let config = Config {
            mtc_shift: 3,
            tsc_per_crystal: (100, 1),
            nominal_ratio: 30,
            ..Config::default()
        };
        let top = 5 << 56;
        let mut clock = Clock::new(config, top + 99_000);
        let mut after = |timing| {
            clock.apply(timing);
            clock.now.unwrap() - top
        };
        assert_eq!(after(Timing::Tsc(10_000)), 10_000);
        assert_eq!(after(Timing::Tma { crystal: 0xff << 3 | 2, fast: 10 }), 10_000);
        assert_eq!(after(Timing::Cbr(15)), 10_000);
        assert_eq!(after(Timing::Cyc(50)), 10_100);
        // The counter wraps: one period of 8 ticks after the boundary at 9,790.
        assert_eq!(after(Timing::Mtc(0)), 10_590);
        assert_eq!(after(Timing::Cyc(5)), 10_600);
    }
}
