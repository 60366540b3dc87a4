//! The kernel's symbols, looked up as the kernel's `%ps` does: data too, and with no sizes.

use heatline_base::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
    pub address: u64,
}

/// An index into the text of `/proc/kallsyms`. Names are not copied, as few are ever asked for.
#[derive(Debug, Default)]
pub struct Symbols {
    text: Bytes,
    /// Each address, and where its name starts in the text.
    sorted: Vec<(u64, usize)>,
    /// How far the kernel proper is from where the text says.
    shift: u64,
    /// The file has symbols, but they could not be read.
    pub(crate) are_damaged: bool,
}

impl Symbols {
    pub fn new(text: Bytes) -> Symbols {
        let mut sorted = Vec::with_capacity(text.len() / 32);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text).chain([text.len()]) {
            if let Some((address, name)) = parse_line(&text[start..end]) {
                sorted.push((address, start + name));
            }
            start = end + 1;
        }
        Symbols::sorting(text, sorted)
    }

    pub(crate) fn damaged() -> Symbols {
        Symbols { are_damaged: true, ..Symbols::default() }
    }

    fn sorting(text: Bytes, mut sorted: Vec<(u64, usize)>) -> Symbols {
        // Nearly sorted already. Of several names for one address, the kernel prints the first.
        sorted.sort_by_key(|&(address, _)| address);
        sorted.dedup_by_key(|&mut (address, _)| address);
        Symbols { text, sorted, ..Symbols::default() }
    }

    /// With each symbol moved as far as its module has, or left out if that is not known. No symbol
    /// reaches across one of the `borders`.
    pub(crate) fn moved(
        &self,
        shift_of: impl Fn(Option<&[u8]>) -> Option<u64>,
        borders: impl Iterator<Item = u64>,
    ) -> Symbols {
        let moved = self.sorted.iter().filter_map(|&(address, name)| {
            let module = self.symbol(address, name)?.module;
            // A module's data does not move with its code.
            let is_code = self.text[name - 2].eq_ignore_ascii_case(&b't');
            let shift = shift_of(module).filter(|_| is_code || module.is_none())?;
            Some((address.wrapping_add(shift), name))
        });
        let nameless = borders.map(|address| (address, self.text.len()));
        let symbols = Symbols::sorting(self.text.clone(), moved.chain(nameless).collect());
        Symbols { shift: shift_of(None).unwrap_or(0), ..symbols }
    }

    pub fn text(&self) -> &Bytes {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// The last symbol at or before `address`. The very last one covers only its own address.
    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.sorted.partition_point(|&(start, _)| start <= address);
        let &(start, name) = self.sorted[..after].last()?;
        if after == self.sorted.len() && start != address {
            return None;
        }
        self.symbol(start, name)
    }

    fn symbol(&self, address: u64, name: usize) -> Option<Symbol<'_>> {
        let mut words = self.line_from(name).split(u8::is_ascii_whitespace);
        let name = words.next().filter(|name| !name.is_empty())?;
        let module = words.find_map(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        Some(Symbol { name, module, address })
    }

    /// Searches the whole text, so it is for occasional use.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let is_whole = |&at: &usize| {
            self.text[..at].ends_with(b" ")
                && self.text.get(at + name.len()).is_none_or(u8::is_ascii_whitespace)
        };
        memchr::memmem::find_iter(&self.text, name).filter(is_whole).find_map(|at| {
            let start = memchr::memrchr(b'\n', &self.text[..at]).map_or(0, |end| end + 1);
            let (address, offset) = parse_line(self.line_from(start))?;
            (start + offset == at).then_some(address.wrapping_add(self.shift))
        })
    }

    fn line_from(&self, start: usize) -> &[u8] {
        let rest = &self.text[start..];
        &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
    }
}

/// The address in `ADDRESS TYPE NAME`, and the offset of the name.
#[inline]
fn parse_line(line: &[u8]) -> Option<(u64, usize)> {
    let digits = if line.get(8) == Some(&b' ') { 8 } else { 16 };
    let (address, &[b' ', kind, b' ', first, ..]) = line.split_at_checked(digits)? else {
        return None;
    };
    let address = address.as_chunks().0.iter().fold(0, |high, &low| high << 32 | from_hex(low));
    // Absolute values, Arm's mapping symbols and hidden addresses name no place.
    (!matches!(kind, b'a' | b'A') && first != b'$' && address != 0).then_some((address, digits + 3))
}

/// Converts eight digits at once.
#[inline]
fn from_hex(digits: [u8; 8]) -> u64 {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let text = u64::from_be_bytes(digits);
    let mut number = (text & (0xf * EACH)) + 9 * (text >> 6 & EACH);
    number = (number | number >> 4) & 0x00ff_00ff_00ff_00ff;
    number = (number | number >> 8) & 0x0000_ffff_0000_ffff;
    (number | number >> 16) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_modules_and_blank_lines() {
        let text = "ffffffff810000a0 T first\nffffffff810000a0 T alias\n\n\
            ffffffffc0000100 t last\t[loop]\nffffffffc0000000 t early\t[loop]\n";
        let symbols = Symbols::new(text.into());
        let found = |address| symbols.at(address).map(|it| (it.name, it.module));
        assert_eq!(found(0xffff_ffff_8100_009f), None);
        assert_eq!(found(0xffff_ffff_8100_00a4), Some((&b"first"[..], None)));
        assert_eq!(found(0xffff_ffff_c000_0010), Some((&b"early"[..], Some(&b"loop"[..]))));
        assert_eq!(found(0xffff_ffff_c000_0101), None);
        assert_eq!(symbols.address_of("alias"), Some(0xffff_ffff_8100_00a0));
        assert_eq!(symbols.address_of("alia"), None);
    }
}
