//! Numbers as text, without `std::fmt`, which would take most of the time of a report.

/// Text that is written often. It is kept padded to `N` bytes, since a copy of fixed length is a
/// few instructions and any other is a call.
#[derive(Clone, Debug, Default)]
pub struct Snippet<const N: usize> {
    padded: Vec<u8>,
    length: usize,
}

impl<const N: usize> Snippet<N> {
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        let mut padded = text.into();
        let length = padded.len();
        padded.resize(length.max(N), 0);
        Snippet { padded, length }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.padded[..self.length]
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        match <&[u8; N]>::try_from(&self.padded[..]) {
            Ok(fixed) => out.extend_from_slice(fixed),
            Err(_) => out.extend_from_slice(&self.padded),
        }
        out.truncate(end);
    }
}

/// Any primitive integer.
pub trait Number: itoa::Integer + Copy + TryInto<u32> {}

impl<T: itoa::Integer + Copy + TryInto<u32>> Number for T {}

#[inline(always)]
pub fn decimal(out: &mut Vec<u8>, number: impl Number) {
    match number.try_into() {
        Ok(small @ ..100_000_000) => {
            let digits = decimal_digits(small);
            let zeros = (digits | 1 << 56).trailing_zeros() / 8;
            let end = out.len() + 8 - zeros as usize;
            out.extend_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes());
            out.truncate(end);
        }
        _ => any_decimal(out, number),
    }
}

#[inline(never)]
fn any_decimal(out: &mut Vec<u8>, number: impl Number) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// One digit in each byte, the first in the lowest. Each step splits all parts in two at once.
#[inline(always)]
fn decimal_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

/// In lower case, without leading zeros.
#[inline]
pub fn hex(out: &mut Vec<u8>, number: u64) {
    let zeros = (number | 1).leading_zeros() / 4;
    let leftmost = number << (4 * zeros);
    out.extend_from_slice(&hex_digits((leftmost >> 32) as u32));
    out.extend_from_slice(&hex_digits(leftmost as u32));
    out.truncate(out.len() - zeros as usize);
}

/// With `0x` before it.
#[inline]
pub fn prefixed_hex(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(b"0x");
    hex(out, number);
}

/// Two digits for each byte.
pub fn hex_bytes(out: &mut Vec<u8>, bytes: impl IntoIterator<Item = u8>, separator: &[u8]) {
    joined(out, bytes, separator, |out, byte| out.extend_from_slice(&hex_digits(byte.into())[6..]));
}

/// The last three decimal digits, with leading zeros.
#[inline]
pub fn three_digits(out: &mut Vec<u8>, number: u32) {
    static ALL: [[u8; 3]; 1000] = {
        let (mut all, mut at) = ([[0; 3]; 1000], 0);
        while at < all.len() {
            all[at] =
                [b'0' + (at / 100) as u8, b'0' + (at / 10 % 10) as u8, b'0' + (at % 10) as u8];
            at += 1;
        }
        all
    };
    out.extend_from_slice(&ALL[number as usize % 1000]);
}

#[inline]
pub fn joined<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    separator: &[u8],
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        write(out, item);
    }
}

/// Spreads the nibbles over eight bytes and converts them all at once.
#[inline]
fn hex_digits(number: u32) -> [u8; 8] {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let mut nibbles = u64::from(number);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (0xf * EACH);
    let letters = (nibbles + 6 * EACH) >> 4 & EACH;
    (nibbles + u64::from(b'0') * EACH + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimal_agrees_with_the_standard_library() {
        let both_halves = (0..=10_000).flat_map(|half| [half, half * 10_000, half * 10_001]);
        for number in both_halves.chain([-1, i64::MIN, i64::MAX]) {
            let mut out = Vec::new();
            super::decimal(&mut out, number);
            assert_eq!(out, number.to_string().as_bytes());
        }
    }

    #[test]
    fn hex_agrees_with_the_standard_library() {
        for number in (0..64).flat_map(|by| [0xfedc_ba98_7654_3210_u64 >> by, (1 << by) - 1]) {
            let mut out = Vec::new();
            super::hex(&mut out, number);
            assert_eq!(out, format!("{number:x}").as_bytes());
        }
    }
}
