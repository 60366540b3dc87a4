//! The options that mean the same in every version.

use heatline_base::{Cursor, FxHashMap, text_until_nul};

pub(super) mod id {
    pub(in crate::file) const DONE: u16 = 0;
    pub(in crate::file) const DATE: u16 = 1;
    pub(in crate::file) const CPU_STATISTICS: u16 = 2;
    pub(in crate::file) const BUFFER: u16 = 3;
    pub(in crate::file) const CLOCK: u16 = 4;
    pub(in crate::file) const UNAME: u16 = 5;
    pub(in crate::file) const OFFSET: u16 = 7;
    pub(in crate::file) const CPU_COUNT: u16 = 8;
    pub(in crate::file) const HOST_OFFSETS: u16 = 12;
    pub(in crate::file) const TSC_SCALE: u16 = 14;
    pub(in crate::file) const PAGE_HEADER: u16 = 16;
    pub(in crate::file) const FTRACE_FORMATS: u16 = 17;
    pub(in crate::file) const EVENT_FORMATS: u16 = 18;
    pub(in crate::file) const SYMBOLS: u16 = 19;
    pub(in crate::file) const CONSTANTS: u16 = 20;
    pub(in crate::file) const TASK_NAMES: u16 = 21;
    pub(in crate::file) const LATENCY_TEXT: u16 = 22;
    pub(in crate::file) const BTF: u16 = 23;
    pub(in crate::file) const EARLIER_BOOT: u16 = 24;
    pub(in crate::file) const MODULES: u16 = 25;
}

#[derive(Debug, Default)]
pub(super) struct Options {
    pub(super) uname: Option<String>,
    pub(super) clock: Option<String>,
    pub(super) cpu_count: Option<u32>,
    /// The kernel's `stats` files, with a `Buffer:` line before those of each instance.
    pub(super) statistics: String,
    /// The factor and the shift that turn cycles into nanoseconds.
    pub(super) scale: Option<(u32, u32)>,
    pub(super) time_offset: i64,
    pub(super) has_host_offsets: bool,
    /// The `last_boot_info` file of each persistent instance, by its name.
    pub(super) earlier_boots: FxHashMap<String, String>,
}

impl Options {
    pub(super) fn note(&mut self, option: u16, mut body: Cursor<'_>) -> Option<()> {
        let text = text_until_nul(body.rest());
        match option {
            id::DATE | id::OFFSET => {
                let amount = match text.trim().strip_prefix("0x") {
                    Some(digits) => u64::from_str_radix(digits, 16).ok()? as i64,
                    None => text.trim().parse().ok()?,
                };
                let unit = if option == id::DATE { 1000 } else { 1 };
                self.time_offset = self.time_offset.wrapping_add(amount.wrapping_mul(unit));
            }
            id::CPU_STATISTICS => self.statistics.extend([&*text, "\n"]),
            id::CLOCK => self.clock = self.clock.take().or(chosen_clock(&text)),
            id::UNAME => self.uname = Some(text.into()),
            id::CPU_COUNT => self.cpu_count = body.u32(),
            id::HOST_OFFSETS => self.has_host_offsets = true,
            id::EARLIER_BOOT => {
                let (instance, info) = text.split_once(':')?;
                self.earlier_boots.insert(instance.into(), info.into());
            }
            id::TSC_SCALE => {
                self.scale = Some((body.u32()?, body.u32()?)).filter(|it| it.0 > 0 && it.1 < 64)
            }
            _ => {}
        }
        Some(())
    }
}

/// The one in brackets, in the list of the kernel's `trace_clock` file.
pub(super) fn chosen_clock(list: &str) -> Option<String> {
    Some(list.split_once('[')?.1.split_once(']')?.0.to_owned())
}
