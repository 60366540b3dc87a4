//! Record framing, and the side-band records that describe processes and the kernel.

use std::borrow::Cow;

use heatline_base::{BuildId, Cursor, RuntimeAddress, text_until_nul};

/// Record types. Those below 64 come from the kernel, the others from the recorder.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const BPF_EVENT: u32 = 18;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const ID_INDEX: u32 = 69;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const FINISHED_INIT: u32 = 82;
    pub const COMPRESSED2: u32 = 83;
    /// The first of simpleperf's own types.
    pub const SIMPLEPERF: u32 = 1 << 15;
}

/// Whose code an address belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuMode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    Guest,
}

/// A record that has been framed but not decoded.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Cursor<'a>,
    /// The bytes that follow the record without being counted in its size: a hardware trace, or
    /// a pipe's tracing data.
    pub payload: &'a [u8],
    /// Its number in file order, which stands in for time where records carry none.
    pub sequence: u64,
}

pub(crate) enum BadRecord {
    Incomplete,
    Damaged,
}

impl<'a> RawRecord<'a> {
    /// Takes the next record from `rest`, which stays as it was on failure.
    #[inline]
    pub(crate) fn split_off(rest: &mut Cursor<'a>, sequence: u64) -> Result<Self, BadRecord> {
        let mut after = *rest;
        let (Some(kind), Some(misc), Some(size)) = (after.u32(), after.u16(), after.u16()) else {
            return Err(BadRecord::Incomplete);
        };
        let mut size = u64::from(size);
        if kind >= kind::SIMPLEPERF {
            if kind >= 2 * kind::SIMPLEPERF {
                return Err(BadRecord::Damaged);
            }
            size |= u64::from(misc) << 16;
        }
        let body_size = size.checked_sub(8).ok_or(BadRecord::Damaged)?;
        let body = after.take(body_size).ok_or(BadRecord::Incomplete)?;
        let payload_size = match kind {
            kind::AUXTRACE => { body }.u64().ok_or(BadRecord::Damaged)?,
            // simpleperf once counted the data in the record's own size.
            kind::TRACING_DATA if body_size <= 8 => {
                { body }.u32().ok_or(BadRecord::Damaged)?.into()
            }
            _ => 0,
        };
        let payload = after.bytes(payload_size).ok_or(BadRecord::Incomplete)?;
        *rest = after;
        Ok(RawRecord { kind, misc, body, payload, sequence })
    }

    /// What there is of a hardware trace in which the file ends. One piece can be all of the trace.
    pub(crate) fn cut_trace(mut rest: Cursor<'a>, sequence: u64) -> Option<Self> {
        let (kind, misc, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
        let body = rest.take(u64::from(size).checked_sub(8)?)?;
        let payload = rest.rest();
        (kind == kind::AUXTRACE).then_some(RawRecord { kind, misc, body, payload, sequence })
    }

    #[inline]
    pub fn mode(&self) -> CpuMode {
        match self.misc & 7 {
            1 => CpuMode::Kernel,
            2 => CpuMode::User,
            3 => CpuMode::Hypervisor,
            4 | 5 => CpuMode::Guest,
            _ => CpuMode::Unknown,
        }
    }

    /// Decodes a side-band record. `None` for other types and for one that is too short.
    pub fn decode(&self) -> Option<Record<'a>> {
        // Each type gives these bits of `misc` a meaning of its own.
        let (bit_13, bit_14) = (self.misc & 1 << 13 != 0, self.misc & 1 << 14 != 0);
        let mut body = self.body;
        Some(match self.kind {
            kind::MMAP | kind::MMAP2 => {
                let (pid, _tid) = (body.i32()?, body.i32()?);
                let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
                let mut build_id = None;
                if self.kind == kind::MMAP2 {
                    let identity = body.bytes(32)?;
                    if bit_14 {
                        build_id = BuildId::new(&identity[4..][..identity[0].min(20).into()]);
                    }
                }
                Record::Mmap(Mmap {
                    pid,
                    mode: self.mode(),
                    start: RuntimeAddress(start),
                    length,
                    offset,
                    is_data: bit_13,
                    build_id,
                    path: text_until_nul(body.rest()),
                })
            }
            kind::COMM => Record::Comm(Comm {
                pid: body.i32()?,
                tid: body.i32()?,
                name: text_until_nul(body.rest()),
                is_exec: bit_13,
            }),
            kind::FORK => Record::Fork(Fork {
                pid: body.i32()?,
                parent_pid: body.i32()?,
                tid: body.i32()?,
                parent_tid: body.i32()?,
                predates_recording: bit_13,
            }),
            kind::KSYMBOL => Record::Ksymbol(Ksymbol {
                start: RuntimeAddress(body.u64()?),
                length: body.u32()?.into(),
                is_bpf: body.u16()? == 1,
                is_unload: body.u16()? & 1 != 0,
                name: text_until_nul(body.rest()),
            }),
            kind::LOST => Record::Overrun { records: body.at(8)?.u64()? },
            // The top bit marks samples that the user's own BPF filter dropped.
            kind::LOST_SAMPLES if self.misc & 1 << 15 == 0 => {
                Record::LostSamples { samples: body.u64()? }
            }
            kind::THROTTLE => Record::Throttle,
            kind::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (body.u64()?, body.u64()?);
                Record::DeferredChain { cookie, chain: body.take(count.checked_mul(8)?)? }
            }
            _ => return None,
        })
    }
}

/// The thread, time and CPU of a side-band record.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub event: usize,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Record<'a> {
    Mmap(Mmap<'a>),
    Comm(Comm<'a>),
    Fork(Fork),
    Ksymbol(Ksymbol<'a>),
    /// The ring buffer was full.
    Overrun {
        records: u64,
    },
    LostSamples {
        samples: u64,
    },
    Throttle,
    /// The user half of the call chains whose samples end with this cookie.
    DeferredChain {
        cookie: u64,
        chain: Cursor<'a>,
    },
}

#[derive(Clone, Debug)]
pub struct Mmap<'a> {
    pub pid: i32,
    pub mode: CpuMode,
    pub start: RuntimeAddress,
    pub length: u64,
    /// The offset in the file. For the kernel, the address of the symbol that ends its path.
    pub offset: u64,
    pub is_data: bool,
    pub build_id: Option<BuildId>,
    pub path: Cow<'a, str>,
}

#[derive(Clone, Debug)]
pub struct Comm<'a> {
    pub pid: i32,
    pub tid: i32,
    pub name: Cow<'a, str>,
    pub is_exec: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Fork {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
    /// The recorder made this record up for a task that was already running.
    pub predates_recording: bool,
}

/// Code that the kernel generated or discarded: a BPF program or a trampoline.
#[derive(Clone, Debug)]
pub struct Ksymbol<'a> {
    pub start: RuntimeAddress,
    pub length: u64,
    pub is_bpf: bool,
    pub is_unload: bool,
    pub name: Cow<'a, str>,
}
