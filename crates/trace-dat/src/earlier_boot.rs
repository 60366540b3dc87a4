//! A persistent ring buffer outlives a crash, and is saved by the next boot. The file then has that
//! boot's symbols, strings and task names, but the events have the earlier one's addresses and ids.

use std::sync::OnceLock;

use heatline_base::FxHashMap;

use crate::Kernel;
use crate::kernel::Constant;

impl Kernel {
    /// `None` if `info`, the buffer's `last_boot_info`, is about this boot. `modules` is this boot's
    /// `/proc/modules`. The formats stay with `self`.
    pub(crate) fn in_earlier_boot(&self, info: &str, modules: &[u8]) -> Option<Kernel> {
        let modules = String::from_utf8_lossy(modules);
        let mut earlier: FxHashMap<&str, u64> =
            info.lines().filter_map(|line| placed(line, 1, 0)).collect();
        let now: FxHashMap<&str, u64> = modules.lines().filter_map(|it| placed(it, 0, 5)).collect();
        let shift = match earlier.remove("[kernel]") {
            Some(text) => self.symbols.address_of("_text").map(|now| text.wrapping_sub(now)),
            // Before Linux 6.15, only how far the kernel proper has moved since.
            None => {
                let delta = info.strip_prefix("text delta:")?.split_whitespace().next()?;
                Some(delta.parse::<i64>().ok().filter(|&it| it != 0)?.wrapping_neg() as u64)
            }
        };
        let shift_of = |module: Option<&[u8]>| match module {
            None => shift,
            Some(name) => {
                let name = str::from_utf8(name).ok()?;
                Some(earlier.get(name)?.wrapping_sub(*now.get(name)?))
            }
        };
        let moved = |(address, constant): (&u64, &Constant)| {
            let module = self.symbols.at(*address).and_then(|it| it.module);
            // A module's data does not move with its code.
            let address = address.wrapping_add(shift.filter(|_| module.is_none())?);
            Some((address, Constant { text: constant.text.clone(), template: OnceLock::new() }))
        };
        let mut kernel = Kernel::new(self.layout);
        kernel.set_symbols(self.symbols.moved(shift_of, earlier.values().copied()));
        kernel.constants = self.constants.iter().filter_map(moved).collect();
        Some(kernel)
    }
}

/// The name and the address in these columns.
fn placed(line: &str, name: usize, address: usize) -> Option<(&str, u64)> {
    let column = |index| line.split_whitespace().nth(index);
    Some((column(name)?, u64::from_str_radix(column(address)?.trim_start_matches("0x"), 16).ok()?))
}
