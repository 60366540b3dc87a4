//! What memory samples add: where the data was, and how long it took to come.

use std::fmt;

use heatline_base::Cost;
use heatline_perf_data::Sample;

/// What the memory samples that are summed together have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryAccess {
    /// From the instruction to the data, if that is near enough to be in the same file. Keeping
    /// heap addresses would make a profile grow with its samples.
    pub distance: Option<i32>,
    pub level: Option<CacheLevel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheLevel {
    name: &'static str,
    is_miss: bool,
    is_remote: bool,
    /// Another core had modified the line.
    is_contended: bool,
}

impl MemoryAccess {
    /// With the sample's latency as its period. `None` if the sample says nothing of memory.
    #[inline]
    pub(crate) fn of(sample: &Sample<'_>) -> Option<(MemoryAccess, Cost)> {
        let address = sample.data_address.filter(|&address| address != 0);
        let distance =
            address.and_then(|it| it.wrapping_sub(sample.ip.0).cast_signed().try_into().ok());
        let access =
            MemoryAccess { distance, level: sample.data_source.and_then(CacheLevel::decode) };
        let latency = sample.weight.unwrap_or(0);
        (access != MemoryAccess::default() || latency > 0)
            .then_some((access, Cost::sample(latency)))
    }
}

impl CacheLevel {
    /// From `perf_mem_data_src`, whose numbered level replaces its older flags.
    fn decode(source: u64) -> Option<CacheLevel> {
        const NUMBERED: [&str; 16] = [
            "",
            "L1",
            "L2",
            "L3",
            "L4",
            "L2 miss buffer",
            "memory-side cache",
            "",
            "uncached",
            "CXL",
            "I/O",
            "cache",
            "fill buffer",
            "RAM",
            "persistent memory",
            "",
        ];
        const FLAGGED: [&str; 11] = [
            "L1",
            "fill buffer",
            "L2",
            "L3",
            "RAM",
            "RAM",
            "RAM",
            "cache",
            "cache",
            "I/O",
            "uncached",
        ];
        let (flags, bit) = (source >> 8 & 0x7ff, |position: u32| source >> position & 1 == 1);
        let numbered = Some(NUMBERED[(source >> 33 & 15) as usize]).filter(|name| !name.is_empty());
        Some(CacheLevel {
            name: numbered.or_else(|| FLAGGED.get(flags.trailing_zeros() as usize).copied())?,
            is_miss: bit(7) && !bit(6),
            is_remote: bit(37) || flags & 0x1e0 != 0,
            is_contended: bit(23),
        })
    }
}

impl fmt::Display for CacheLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |is_so, word| if is_so { word } else { "" };
        let (remote, miss) = (word(self.is_remote, "remote "), word(self.is_miss, " miss"));
        write!(f, "{remote}{}{miss}{}", self.name, word(self.is_contended, " HITM"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn levels_by_flag_and_by_number() {
        let name = |source| super::CacheLevel::decode(source).map(|level| level.to_string());
        assert_eq!(name(0x142).as_deref(), Some("L1"));
        assert_eq!(name(0x184).as_deref(), Some("L1 miss"));
        assert_eq!(name(0x80_0842).as_deref(), Some("L3 HITM"));
        assert_eq!(name(1 << 37 | 13 << 33 | 0x42).as_deref(), Some("remote RAM"));
        assert_eq!(name(0x1e_0508_0021), None);
    }
}
