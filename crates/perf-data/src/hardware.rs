//! Hardware traces, and the records that say whose they are.

use heatline_base::Bytes;

use crate::attr::field;
use crate::{Attr, PerfData, RawRecord, kind};

const AUX: u32 = 11;
const ITRACE_START: u32 = 12;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;
const AUXTRACE_INFO: u32 = 70;

#[derive(Clone, Debug)]
pub enum AuxRecord {
    /// Which hardware wrote the trace, and that hardware's own settings.
    Info {
        hardware: Hardware,
        settings: Vec<u64>,
    },
    /// Part of one ring buffer. `offset` counts all that the ring has held.
    Data {
        ring: u32,
        offset: u64,
        reference: u64,
        tid: i32,
        cpu: Option<u32>,
        bytes: Bytes,
    },
    /// The ring filled up at this offset, and tracing paused.
    Truncated {
        offset: u64,
    },
    Started {
        pid: i32,
        tid: i32,
    },
    SwitchedIn,
    /// Only a CPU-wide record names the next thread, as (pid, tid).
    SwitchedOut {
        next: Option<(i32, i32)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hardware {
    IntelPt,
    IntelBts,
    CoreSight,
    ArmSpe,
    Other,
}

impl PerfData {
    /// Whether any event is on a PMU of its own, as all trace hardware is.
    pub fn may_hold_trace(&self) -> bool {
        self.events.iter().any(|event| event.attr.kind > Attr::BREAKPOINT)
    }

    /// `None` for other types of record and for one that is too short.
    pub fn aux_record(&self, record: &RawRecord<'_>) -> Option<AuxRecord> {
        let mut body = record.body;
        let is_out = record.misc & 1 << 13 != 0;
        Some(match record.kind {
            AUXTRACE_INFO => AuxRecord::Info {
                hardware: match body.take(8)?.u32()? {
                    1 => Hardware::IntelPt,
                    2 => Hardware::IntelBts,
                    3 => Hardware::CoreSight,
                    4 => Hardware::ArmSpe,
                    _ => Hardware::Other,
                },
                settings: body.words().collect(),
            },
            kind::AUXTRACE => {
                let (_size, offset, reference) = (body.u64()?, body.u64()?, body.u64()?);
                let (ring, tid, cpu) = (body.u32()?, body.i32()?, body.i32()?.try_into().ok());
                AuxRecord::Data {
                    ring,
                    offset,
                    reference,
                    tid,
                    cpu,
                    bytes: self.share(record.payload),
                }
            }
            AUX => {
                let (offset, size, flags) = (body.u64()?, body.u64()?, body.u64()?);
                (flags & 1 != 0)
                    .then_some(AuxRecord::Truncated { offset: offset.checked_add(size)? })?
            }
            ITRACE_START => AuxRecord::Started { pid: body.i32()?, tid: body.i32()? },
            SWITCH | SWITCH_CPU_WIDE if !is_out => AuxRecord::SwitchedIn,
            SWITCH => AuxRecord::SwitchedOut { next: None },
            SWITCH_CPU_WIDE => AuxRecord::SwitchedOut { next: Some((body.i32()?, body.i32()?)) },
            _ => return None,
        })
    }

    /// Copies only what came out of a compressed record.
    fn share(&self, part: &[u8]) -> Bytes {
        let stream =
            self.streams.iter().find(|it| it.bytes.as_ptr_range().contains(&part.as_ptr()));
        stream.map_or_else(|| Bytes::copy_from_slice(part), |stream| stream.bytes.slice_ref(part))
    }
}

impl Attr {
    /// Whether each sample holds a piece of a hardware trace.
    pub fn samples_trace(&self) -> bool {
        self.has(field::AUX)
    }

    pub fn has_branches(&self) -> bool {
        self.has(field::BRANCH_STACK)
    }

    /// Whether no kind of taken branch is left out, so that the code between two ran straight.
    pub fn records_every_branch(&self) -> bool {
        const ANY: u64 = 1 << 3;
        let is_unfiltered = self.branch_sample_type == 0 || self.branch_sample_type & ANY != 0;
        self.has_branches() && is_unfiltered && !self.branches_are_call_stack()
    }
}
