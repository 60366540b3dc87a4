//! The kernel's extensions of `%p`.

use std::io::Write;
use std::net::Ipv6Addr;

use heatline_base::{Cursor, Endian};

use crate::{Kernel, Layout};
use heatline_base::digits::{decimal, hex_bytes, joined, prefixed_hex, three_digits};

/// Whether the extension prints the pointer itself, rather than what it points to.
pub(super) fn prints_address(extension: &[u8]) -> bool {
    !matches!(extension, [b'f', b'w', ..])
        && matches!(
            extension.first(),
            None | Some(b'S' | b's' | b'F' | b'f' | b'B' | b'x' | b'K' | b'e')
        )
}

pub(super) fn write_address(out: &mut Vec<u8>, kernel: &Kernel, extension: &[u8], address: u64) {
    match extension.first() {
        Some(letter @ (b'S' | b's' | b'F' | b'f' | b'B')) => match kernel.symbols.at(address) {
            Some(symbol) => {
                out.extend_from_slice(symbol.name);
                if letter.is_ascii_uppercase() {
                    out.push(b'+');
                    prefixed_hex(out, address - symbol.address);
                }
            }
            None => prefixed_hex(out, address),
        },
        _ if address == 0 => out.extend_from_slice(b"(nil)"),
        _ => prefixed_hex(out, address),
    }
}

/// `None` if the extension is unknown or the bytes are too few. `width` is a count for some.
pub(super) fn write_target(
    out: &mut Vec<u8>,
    layout: Layout,
    extension: &[u8],
    width: usize,
    bytes: &[u8],
) -> Option<()> {
    let (&letter, flags) = extension.split_first()?;
    let has = |flag| flags.contains(&flag);
    let is_reversed = has(b'l') || has(b'h') && layout.endian == Endian::Little;
    match (letter, flags.first()) {
        (b'M' | b'm', _) => {
            let separator: &[u8] = if letter == b'm' {
                b""
            } else if has(b'F') {
                b"-"
            } else {
                b":"
            };
            hex_bytes(out, ordered::<6>(bytes, has(b'R'))?, separator);
        }
        (b'I' | b'i', Some(b'4')) => ipv4(out, ordered(bytes, is_reversed)?, letter),
        (b'I' | b'i', Some(b'6')) => ipv6(out, *bytes.first_chunk()?, letter, has(b'c')),
        (b'I' | b'i', Some(b'S')) => {
            const INET: u16 = 2;
            const INET6: u16 = 10;
            let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
            match Cursor::new(bytes, layout.endian).u16()? {
                INET => ipv4(out, ordered(&bytes[4..], is_reversed)?, letter),
                INET6 => {
                    let address = *bytes.get(8..)?.first_chunk()?;
                    out.extend(has(b'p').then_some(b'['));
                    ipv6(out, address, letter, has(b'c'));
                    out.extend(has(b'p').then_some(b']'));
                }
                _ => return Some(()),
            }
            if has(b'p') {
                out.push(b':');
                decimal(out, port);
            }
        }
        (b'U', _) => {
            let (mut uuid, start) = (*bytes.first_chunk::<16>()?, out.len());
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
            if has(b'l') || has(b'L') {
                groups[..3].iter().for_each(|group| uuid[group.clone()].reverse());
            }
            joined(out, groups, b"-", |out, group| {
                hex_bytes(out, uuid[group].iter().copied(), b"")
            });
            if has(b'L') || has(b'B') {
                out[start..].make_ascii_uppercase();
            }
        }
        (b'h', separator) => {
            let separator: &[u8] = match separator {
                Some(b'C') => b":",
                Some(b'D') => b"-",
                Some(b'N') => b"",
                _ => b" ",
            };
            hex_bytes(out, bytes.iter().copied().take(width), separator);
        }
        (b'b', Some(b'l')) => bit_list(out, layout, bytes, width),
        (b'b', _) => bitmask(out, layout, bytes, width),
        (b'a', _) => {
            let address =
                crate::Integer::unsigned(bytes.len().min(8) as u8).read(bytes, layout.endian)?;
            write!(out, "0x{address:00$x}", 2 * bytes.len().min(8)).ok()?;
        }
        _ => return None,
    }
    Some(())
}

fn ordered<const N: usize>(bytes: &[u8], is_reversed: bool) -> Option<[u8; N]> {
    let mut bytes = *bytes.first_chunk()?;
    if is_reversed {
        bytes.reverse();
    }
    Some(bytes)
}

fn ipv4(out: &mut Vec<u8>, address: [u8; 4], letter: u8) {
    joined(out, address, b".", |out, byte| match letter {
        b'i' => three_digits(out, byte.into()),
        _ => decimal(out, byte),
    });
}

fn ipv6(out: &mut Vec<u8>, address: [u8; 16], letter: u8, is_compressed: bool) {
    if is_compressed && letter == b'I' {
        return out.extend(Ipv6Addr::from(address).to_string().bytes());
    }
    let separator: &[u8] = if letter == b'I' { b":" } else { b"" };
    joined(out, address.chunks(2), separator, |out, pair| {
        hex_bytes(out, pair.iter().copied(), b"")
    });
}

/// The byte that holds bits `8 * index` and up, in an array of longs.
fn mask_byte(layout: Layout, bytes: &[u8], index: usize) -> u8 {
    let flip = if layout.endian == Endian::Big { usize::from(layout.word) - 1 } else { 0 };
    bytes.get(index ^ flip).copied().unwrap_or(0)
}

/// As `00000000,0000000f`.
pub(super) fn bitmask(out: &mut Vec<u8>, layout: Layout, bytes: &[u8], bits: usize) {
    for index in (0..bits.div_ceil(8).min(bytes.len())).rev() {
        hex_bytes(out, [mask_byte(layout, bytes, index)], b"");
        out.extend((index > 0 && index % 4 == 0).then_some(b','));
    }
}

/// As `0-3,8`.
pub(super) fn bit_list(out: &mut Vec<u8>, layout: Layout, bytes: &[u8], bits: usize) {
    let is_set = |bit: &usize| mask_byte(layout, bytes, bit / 8) >> (bit % 8) & 1 != 0;
    let set: Vec<usize> = (0..bits.min(8 * bytes.len())).filter(is_set).collect();
    joined(out, set.chunk_by(|low, high| low + 1 == *high), b",", |out, run| {
        decimal(out, run[0]);
        if let [_, .., last] = *run {
            out.push(b'-');
            decimal(out, last);
        }
    });
}
