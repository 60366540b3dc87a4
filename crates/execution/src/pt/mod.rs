//! Intel PT in perf.data.

mod merge;
mod plan;
mod program;
mod rings;
mod schedule;

use heatline_intel_pt::Config;
use heatline_perf_data::{AuxRecord, Hardware, PerfData, Record, kind};

use self::rings::{Ring, Rings};
use self::schedule::Schedule;

/// What a recording holds besides samples.
pub enum HardwareTrace {
    None,
    Pt(Box<PtTrace>),
    /// With a sentence that says why.
    Undecoded(String),
}

pub struct PtTrace {
    config: Config,
    conversion: Option<TscConversion>,
    /// Time moves only at sync points, so it says little of what was mapped by then.
    is_coarse: bool,
    /// Whether the side-band records can be placed by time.
    is_timed: bool,
    rings: Vec<Ring>,
    schedule: Schedule,
}

#[derive(Clone, Copy)]
struct TscConversion {
    shift: u64,
    multiplier: u64,
    zero: u64,
}

impl HardwareTrace {
    pub fn read(data: &PerfData) -> HardwareTrace {
        if !data.may_hold_trace() {
            return HardwareTrace::None;
        }
        let (mut info, mut rings, mut schedule) = (None, Rings::default(), Schedule::default());
        data.scan(|record| {
            if matches!(record.kind, kind::COMM | kind::FORK) {
                match record.decode() {
                    Some(Record::Comm(comm)) => schedule.note_thread(comm.pid, comm.tid),
                    Some(Record::Fork(fork)) => schedule.note_thread(fork.pid, fork.tid),
                    _ => {}
                }
            }
            match data.aux_record(record) {
                Some(AuxRecord::Info { hardware, settings }) => info = Some((hardware, settings)),
                Some(aux) => {
                    let origin = data.events.origin(record);
                    schedule.note(&aux, origin);
                    rings.note(aux, origin);
                }
                None => {}
            }
        });
        let name = match info {
            None => return HardwareTrace::None,
            Some((Hardware::IntelPt, _))
                if data.events.iter().any(|it| it.attr.samples_trace()) =>
            {
                "--aux-sample"
            }
            Some((Hardware::IntelPt, settings)) => {
                return PtTrace::set_up(data, &settings, rings, schedule);
            }
            Some((Hardware::CoreSight, _)) => "Arm CoreSight",
            Some((Hardware::ArmSpe, _)) => "Arm SPE",
            Some((Hardware::IntelBts, _)) => "Intel BTS",
            Some((Hardware::Other, _)) => "hardware",
        };
        HardwareTrace::Undecoded(format!(
            "the recording's {name} trace is not decoded, only its ordinary samples; perf inject --itrace turns it into samples"
        ))
    }
}

impl PtTrace {
    fn set_up(
        data: &PerfData,
        settings: &[u64],
        rings: Rings,
        mut schedule: Schedule,
    ) -> HardwareTrace {
        const EXPLICIT: u64 = 1;
        const BRANCHES: u64 = 1 << 13;
        const NO_TNT: u64 = 1 << 55;
        // Older recorders wrote fewer settings. The `_bit` ones say where the event's config has them.
        let [
            pmu,
            shift,
            multiplier,
            zero,
            has_zero,
            tsc_bit,
            no_compression_bit,
            _,
            is_snapshot,
            _,
            mtc_bit,
            mtc_period_bits,
            tsc_ticks,
            crystal_ticks,
            _,
            nominal_ratio,
        ] = std::array::from_fn(|index| settings.get(index).copied().unwrap_or(0));
        let event = data.events.iter().find(|event| u64::from(event.attr.kind) == pmu);
        let flags = event.map_or(0, |event| event.attr.config);
        if flags & (EXPLICIT | BRANCHES) == EXPLICIT || flags & NO_TNT != 0 {
            let why = "the Intel PT trace leaves out branches; record without branch=0 and notnt";
            return HardwareTrace::Undecoded(why.to_owned());
        }
        schedule.seal();
        let has_time = has_zero != 0 && flags & tsc_bit != 0 && shift < 64;
        HardwareTrace::Pt(Box::new(PtTrace {
            config: Config {
                compresses_returns: flags & no_compression_bit == 0,
                mtc_shift: (flags & mtc_period_bits).unbounded_shr(mtc_period_bits.trailing_zeros())
                    as u32,
                tsc_per_crystal: (tsc_ticks, crystal_ticks),
                nominal_ratio,
            },
            conversion: has_time.then_some(TscConversion { shift, multiplier, zero }),
            is_coarse: flags & mtc_bit == 0 || crystal_ticks == 0,
            is_timed: data.events.are_timed(),
            rings: rings.join(is_snapshot != 0),
            schedule,
        }))
    }

    /// In bytes of packets.
    pub fn size(&self) -> u64 {
        self.rings
            .iter()
            .flat_map(|ring| &ring.buffers)
            .map(|(buffer, _)| buffer.size() as u64)
            .sum()
    }

    #[inline]
    fn nanoseconds(&self, tsc: u64) -> Option<u64> {
        let TscConversion { shift, multiplier, zero } = self.conversion?;
        Some(zero.wrapping_add(((u128::from(tsc) * u128::from(multiplier)) >> shift) as u64))
    }
}
