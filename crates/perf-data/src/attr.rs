//! Events: what was counted, and which fields their records carry.

use heatline_base::{Cursor, Endian, FxHashMap};

use crate::record::{Origin, RawRecord};

/// The bits of `perf_event_attr.sample_type`.
pub(crate) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const WEIGHT: u64 = 1 << 14;
    pub(crate) const DATA_SRC: u64 = 1 << 15;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
    pub(crate) const AUX: u64 = 1 << 20;
    pub(crate) const WEIGHT_STRUCT: u64 = 1 << 24;
    pub(crate) const UNKNOWN: u64 = u64::MAX << 25;
}

/// The parts of `perf_event_attr` that decide how records are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    /// A generic type such as [`Attr::SOFTWARE`], or the number of a PMU.
    pub kind: u32,
    pub config: u64,
    pub(crate) period_or_frequency: u64,
    pub(crate) sample_type: u64,
    pub(crate) read_format: u64,
    flags: u64,
    clock: u32,
    pub(crate) branch_sample_type: u64,
    pub(crate) user_registers: u64,
}

impl Attr {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;

    /// Reads one attr of whatever size it declares. Fields that it predates are zero.
    pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Option<Attr> {
        const FIRST_SIZE: u32 = 64;
        let size = cursor.at(4)?.u32()?.max(FIRST_SIZE);
        let mut attr = cursor.take(size.into())?;
        let word = |offset| attr.at(offset).and_then(|mut at| at.u64()).unwrap_or(0);
        Some(Attr {
            config: word(8),
            period_or_frequency: word(16),
            sample_type: word(24),
            read_format: word(32),
            // Big-endian compilers lay bit-fields out from the top.
            flags: match attr.endian() {
                Endian::Little => word(40),
                Endian::Big => word(40).reverse_bits(),
            },
            branch_sample_type: word(72),
            user_registers: word(80),
            clock: attr.at(92).and_then(|mut at| at.u32()).unwrap_or(0),
            kind: attr.u32()?,
        })
    }

    #[inline]
    pub(crate) fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    fn flag(&self, bit: u32) -> bool {
        self.flags >> bit & 1 != 0
    }

    pub fn inherits(&self) -> bool {
        self.flag(1)
    }

    pub fn excludes_user(&self) -> bool {
        self.flag(4)
    }

    pub fn excludes_kernel(&self) -> bool {
        self.flag(5)
    }

    pub(crate) fn precision(&self) -> usize {
        (self.flags >> 15 & 3) as usize
    }

    fn stamps_all_records(&self) -> bool {
        self.flag(18)
    }

    /// The weight of a sample that carries no period.
    #[inline]
    pub(crate) fn fixed_period(&self) -> u64 {
        let is_frequency = self.flag(10);
        if is_frequency { 1 } else { self.period_or_frequency.max(1) }
    }

    pub fn reads_counters(&self) -> bool {
        self.has(field::READ)
    }

    pub fn copies_user_stack(&self) -> bool {
        self.has(field::STACK_USER) && self.has(field::REGS_USER)
    }

    /// Whether the branch records are an LBR call stack rather than the latest branches.
    pub fn branches_are_call_stack(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.branch_sample_type & 1 << 11 != 0
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.kind == Attr::SOFTWARE && self.config <= 1
    }

    /// Whether its times are `CLOCK_MONOTONIC`, as with `perf record -k mono`.
    pub fn uses_monotonic_clock(&self) -> bool {
        self.flag(25) && self.clock == 1
    }

    pub fn counts_switches(&self) -> bool {
        self.kind == Attr::SOFTWARE && self.config == 3
    }

    /// Whether the event exists only to carry side-band records.
    pub fn is_dummy(&self) -> bool {
        self.kind == Attr::SOFTWARE && self.config == 9
    }

    /// Whether samples are taken by the instruction itself rather than by an interrupt.
    pub fn is_synchronous(&self) -> bool {
        matches!(self.kind, Attr::SOFTWARE | Attr::TRACEPOINT | Attr::BREAKPOINT)
            && !self.is_clock()
    }

    /// How many of these fields are present, in bytes.
    fn size_of(&self, fields: u64) -> u64 {
        8 * u64::from((self.sample_type & fields).count_ones())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    pub attr: Attr,
}

impl Event {
    /// Whether these are the waits that `perf record --off-cpu` measures in a BPF program.
    #[inline]
    pub fn measures_waits(&self) -> bool {
        const BPF_OUTPUT: u64 = 10;
        (self.attr.kind, self.attr.config) == (Attr::SOFTWARE, BPF_OUTPUT)
            && self.name.starts_with("offcpu-time")
    }

    pub fn is_in_nanoseconds(&self) -> bool {
        self.attr.is_clock() || self.measures_waits()
    }

    pub fn has_call_graph(&self) -> bool {
        self.attr.has(field::CALLCHAIN)
            || self.attr.copies_user_stack()
            || self.attr.branches_are_call_stack()
            || self.measures_waits()
    }
}

/// A recording's events, and the ids by which records name them.
#[derive(Clone, Debug, Default)]
pub struct Events {
    pub(crate) list: Vec<Event>,
    by_id: FxHashMap<u64, usize>,
}

impl std::ops::Deref for Events {
    type Target = [Event];

    #[inline]
    fn deref(&self) -> &[Event] {
        &self.list
    }
}

impl Events {
    pub(crate) fn push(&mut self, attr: Attr, ids: impl Iterator<Item = u64>) {
        self.by_id.extend(ids.map(|id| (id, self.list.len())));
        self.list.push(Event { name: String::new(), attr });
    }

    #[inline]
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        // The recorder leaves the id zero in records that it makes up itself.
        if self.len() == 1 || id == 0 { Some(0) } else { self.by_id.get(&id).copied() }
    }

    /// Whether samples and side-band records all carry a time, so that they can be ordered by it.
    pub fn are_timed(&self) -> bool {
        self.iter().all(|event| event.attr.has(field::TIME) && event.attr.stamps_all_records())
    }

    /// The event of a sample. All events of a recording keep their id in the same place.
    #[inline]
    pub(crate) fn index_of_sample(&self, body: Cursor<'_>) -> Option<usize> {
        let first = &self.first()?.attr;
        if self.len() == 1 || !first.has(field::IDENTIFIER | field::ID) {
            return Some(0);
        }
        let before_id = field::IP | field::TID | field::TIME | field::ADDR;
        let offset = if first.has(field::IDENTIFIER) { 0 } else { first.size_of(before_id) };
        self.index_of_id(body.at(offset)?.u64()?)
    }

    /// Who wrote a kernel record other than a sample, and when, from the fields at its end.
    pub fn origin(&self, record: &RawRecord<'_>) -> Option<Origin> {
        let first = &self.first().filter(|event| event.attr.stamps_all_records())?.attr;
        let tail = |size| record.body.at((record.body.rest().len() as u64).checked_sub(size)?);
        let id = if first.has(field::IDENTIFIER) {
            tail(8)?.u64()?
        } else if first.has(field::ID) {
            tail(first.size_of(field::ID | field::STREAM_ID | field::CPU))?.u64()?
        } else {
            0
        };
        let event = self.index_of_id(id).unwrap_or(0);
        let attr = &self[event].attr;
        let ids = field::ID | field::STREAM_ID;
        let all = field::TID | field::TIME | ids | field::CPU | field::IDENTIFIER;
        let mut fields = tail(attr.size_of(all))?;
        let mut origin = Origin { event, pid: -1, tid: -1, time: None, cpu: None };
        if attr.has(field::TID) {
            (origin.pid, origin.tid) = (fields.i32()?, fields.i32()?);
        }
        if attr.has(field::TIME) {
            origin.time = Some(fields.u64()?);
        }
        if attr.has(field::CPU) {
            origin.cpu = Some(fields.at(attr.size_of(ids))?.u32()?);
        }
        Some(origin)
    }
}
