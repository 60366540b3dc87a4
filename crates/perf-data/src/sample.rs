//! Sample records. Variable-length fields stay borrowed and are decoded only when asked for.

use heatline_base::{Cursor, Endian, RuntimeAddress};

use crate::attr::{Attr, Events, field};
use crate::record::{CpuMode, RawRecord};

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// An index into [`Events`].
    pub event: usize,
    pub mode: CpuMode,
    /// The hardware vouches that `ip` is the instruction that caused the event.
    pub is_exact: bool,
    pub ip: RuntimeAddress,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub data_address: Option<u64>,
    pub cpu: Option<u32>,
    pub period: u64,
    counters: Counters<'a>,
    chain: Cursor<'a>,
    pub raw: &'a [u8],
    pub branches: Branches<'a>,
    pub user_registers: Option<Registers<'a>>,
    /// The top of the user stack, starting at the stack pointer.
    pub user_stack: &'a [u8],
    /// The recorder's size limit cut `user_stack`, rather than the stack's end.
    pub user_stack_is_full: bool,
    /// The latency of a memory access, in cycles.
    pub weight: Option<u64>,
    pub data_source: Option<u64>,
}

impl Events {
    /// Decodes a record of [`crate::kind::SAMPLE`]. `None` if it is too short for its fields or
    /// names no known event.
    #[inline(always)]
    pub fn sample<'a>(&self, record: &RawRecord<'a>) -> Option<Sample<'a>> {
        let mut body = record.body;
        let event = self.index_of_sample(body)?;
        let attr = &self[event].attr;
        let word = |body: &mut Cursor<'_>, field| match attr.has(field) {
            true => body.u64().map(Some),
            false => Some(None),
        };
        let (mode, is_exact) = (record.mode(), record.misc & 1 << 14 != 0);
        let mut sample = Sample { event, mode, is_exact, pid: -1, tid: -1, ..Sample::default() };

        word(&mut body, field::IDENTIFIER)?;
        sample.ip = RuntimeAddress(word(&mut body, field::IP)?.unwrap_or(0));
        if attr.has(field::TID) {
            (sample.pid, sample.tid) = (body.i32()?, body.i32()?);
        }
        sample.time = word(&mut body, field::TIME)?;
        sample.data_address = word(&mut body, field::ADDR)?;
        word(&mut body, field::ID)?;
        word(&mut body, field::STREAM_ID)?;
        if attr.has(field::CPU) {
            sample.cpu = Some(body.take(8)?.u32()?);
        }
        sample.period = word(&mut body, field::PERIOD)?.unwrap_or_else(|| attr.fixed_period());
        if attr.sample_type < field::RAW && !attr.has(field::READ | field::CALLCHAIN) {
            return Some(sample);
        }
        if attr.has(field::READ) {
            sample.counters = Counters::parse(&mut body, attr.read_format)?;
        }
        if let Some(length) = word(&mut body, field::CALLCHAIN)? {
            sample.chain = body.take(length.checked_mul(8)?)?;
        }
        if attr.has(field::RAW) {
            let size = body.u32()?;
            sample.raw = body.bytes(size.into())?;
            if self[event].measures_waits() {
                return sample.with_wait(Cursor::new(sample.raw, body.endian()));
            }
        }
        if attr.has(field::BRANCH_STACK) {
            sample.branches = Branches::parse(&mut body, attr)?;
        }
        if attr.has(field::REGS_USER) {
            sample.user_registers = Registers::parse(&mut body, attr.user_registers)?;
        }
        if let Some(size @ 1..) = word(&mut body, field::STACK_USER)? {
            let mut copy = body.take(size)?;
            let filled = body.u64()?;
            sample.user_stack = copy.bytes(filled.min(size))?;
            sample.user_stack_is_full = filled >= size;
        }
        sample.weight = word(&mut body, field::WEIGHT | field::WEIGHT_STRUCT)?.map(|weight| {
            if attr.has(field::WEIGHT_STRUCT) { weight & 0xffff_ffff } else { weight }
        });
        sample.data_source = word(&mut body, field::DATA_SRC)?;
        // Nothing uses the fields that may follow, from the transaction to the AUX data.
        Some(sample)
    }
}

impl<'a> Sample<'a> {
    /// The BPF program runs on whichever thread gives up the CPU, so the thread that waited, its
    /// time and its stack are in the raw data.
    fn with_wait(mut self, mut raw: Cursor<'a>) -> Option<Sample<'a>> {
        (self.pid, self.tid, self.period) = (raw.i32()?, raw.i32()?, raw.u64()?);
        let length = raw.u64()?;
        self.chain = raw.take(length.checked_mul(8)?)?;
        self.ip = RuntimeAddress(self.chain.words().nth(1).unwrap_or(0));
        Some(Sample { mode: CpuMode::User, ..self })
    }

    /// The call chain, innermost first.
    #[inline]
    pub fn chain(&self) -> impl Iterator<Item = ChainEntry> + use<'a> {
        let mut words = self.chain;
        std::iter::from_fn(move || {
            let word = words.u64()?;
            Some(match word.cast_signed() {
                -32 => ChainEntry::Context(CpuMode::Hypervisor),
                -128 => ChainEntry::Context(CpuMode::Kernel),
                -512 => ChainEntry::Context(CpuMode::User),
                -640 => ChainEntry::Deferred { cookie: words.u64()? },
                -2048 | -2176 | -2560 => ChainEntry::Context(CpuMode::Guest),
                -4095..0 => ChainEntry::Context(CpuMode::Unknown),
                _ => ChainEntry::Address(RuntimeAddress(word)),
            })
        })
    }

    /// The running totals of the group's counters, under leader sampling.
    pub fn counters(&self) -> impl Iterator<Item = Counter> + use<'a> {
        let Counters { mut entries, stride, id_offset } = self.counters;
        std::iter::from_fn(move || {
            let mut entry = entries.take(stride)?;
            Some(Counter { id: entry.at(id_offset?)?.u64()?, value: entry.u64()? })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainEntry {
    /// The addresses that follow belong to this mode. The first is no return address.
    Context(CpuMode),
    Address(RuntimeAddress),
    /// The user half is in the [`crate::Record::DeferredChain`] with this cookie.
    Deferred {
        cookie: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub id: u64,
    pub value: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counters<'a> {
    entries: Cursor<'a>,
    stride: u64,
    id_offset: Option<u64>,
}

impl<'a> Counters<'a> {
    /// A group is `count, times, (value, id, lost)…`; a lone counter is `value, times, id, lost`.
    fn parse(body: &mut Cursor<'a>, format: u64) -> Option<Self> {
        let size = |bits: u64| 8 * u64::from((format & bits).count_ones());
        let (times, id, is_group, lost) =
            (size(0b11), size(1 << 2), format & 1 << 3 != 0, size(1 << 4));
        let (count, id_offset) = match is_group {
            true => (body.take(8 + times)?.u64()?, 8),
            false => (1, 8 + times),
        };
        let stride = id_offset + id + lost;
        let entries = body.take(count.checked_mul(stride)?)?;
        Some(Counters { entries, stride, id_offset: (id != 0).then_some(id_offset) })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    pub is_64_bit: bool,
    mask: u64,
    values: Cursor<'a>,
}

impl<'a> Registers<'a> {
    /// `Some(None)` for a task that has no such registers, as a kernel thread.
    #[inline]
    fn parse(body: &mut Cursor<'a>, mask: u64) -> Option<Option<Self>> {
        let abi = body.u64()?;
        if abi == 0 {
            return Some(None);
        }
        let values = body.take(8 * u64::from(mask.count_ones()))?;
        Some(Some(Registers { is_64_bit: abi & 2 != 0, mask, values }))
    }

    /// The register with this number in the kernel's `perf_regs.h`, if it was sampled.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number).filter(|bit| self.mask & bit != 0)?;
        self.values.at(8 * u64::from((self.mask & (bit - 1)).count_ones()))?.u64()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub from: RuntimeAddress,
    pub to: RuntimeAddress,
    pub mispredicted: bool,
    pub predicted: bool,
    /// Cycles since the branch before, or zero if the CPU does not count them.
    pub cycles: u16,
    /// The CPU took it on a guess that proved wrong, so it never ran. AMD's records include these.
    pub is_wrong_path: bool,
}

/// Branch records, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Branches<'a>(Cursor<'a>);

impl<'a> Branches<'a> {
    fn parse(body: &mut Cursor<'a>, attr: &Attr) -> Option<Self> {
        let has = |bit: u32| attr.branch_sample_type >> bit & 1;
        let (hardware_index, counters) = (has(17), has(19));
        let count = body.take(8 + 8 * hardware_index)?.u64()?;
        let entries = body.take(count.checked_mul(24)?)?;
        body.bytes(8 * count * counters)?;
        Some(Branches(entries))
    }
}

impl Iterator for Branches<'_> {
    type Item = Branch;

    #[inline]
    fn next(&mut self) -> Option<Branch> {
        let (from, to, flags) = (self.0.u64()?, self.0.u64()?, self.0.u64()?);
        let bits = |start: u32, width: u32| {
            let shift = if self.0.endian() == Endian::Big { 64 - start - width } else { start };
            flags >> shift & ((1 << width) - 1)
        };
        Some(Branch {
            from: RuntimeAddress(from),
            to: RuntimeAddress(to),
            mispredicted: bits(0, 1) != 0,
            predicted: bits(1, 1) != 0,
            cycles: bits(4, 16) as u16,
            is_wrong_path: bits(24, 2) == 1,
        })
    }
}
