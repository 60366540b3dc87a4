//! The header, which says where the types and the strings are.

use std::ops::Range;

use heatline_base::{Cursor, Endian};

use crate::Error;

const MAGIC: u16 = 0xeb9f;
const SHORTEST: u32 = 24;
/// From this length on, a header also locates the sizes of each kind's records.
const WITH_KIND_SIZES: u32 = 32;

pub(crate) struct Header {
    pub(crate) endian: Endian,
    pub(crate) types: Range<usize>,
    pub(crate) strings: Range<usize>,
    pub(crate) kind_sizes: Range<usize>,
}

/// Whether the bytes begin as BTF does.
pub fn is_btf(bytes: &[u8]) -> bool {
    byte_order(bytes).is_some()
}

/// Whether the bytes are BTF that continues a base, as a kernel module's does.
pub fn is_split(bytes: &[u8]) -> bool {
    // Only the first table of a chain holds the empty name.
    Header::parse(bytes).is_ok_and(|header| bytes[header.strings].first() != Some(&0))
}

pub(crate) fn byte_order(bytes: &[u8]) -> Option<Endian> {
    [Endian::Little, Endian::Big]
        .into_iter()
        .find(|&endian| Cursor::new(bytes, endian).u16() == Some(MAGIC))
}

/// `start..start + length`, if the bytes reach that far.
pub(crate) fn part_of(
    bytes: &[u8],
    part: &'static str,
    start: u64,
    length: u32,
) -> Result<Range<usize>, Error> {
    let (needed, present) = (start + u64::from(length), bytes.len() as u64);
    if needed > present {
        return Err(Error::Truncated { part, needed, present });
    }
    Ok(start as usize..needed as usize)
}

impl Header {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Header, Error> {
        let endian = byte_order(bytes).ok_or(Error::NotBtf)?;
        part_of(bytes, "header", 0, SHORTEST)?;
        if bytes[2] != 1 {
            return Err(Error::Version(bytes[2]));
        }
        let word = |at: usize| Cursor::new(&bytes[at..], endian).u32().unwrap_or_default();
        let length = word(4);
        if length < SHORTEST {
            return Err(Error::Malformed("the header is too short"));
        }
        part_of(bytes, "header", 0, length)?;
        let section =
            |part, at| part_of(bytes, part, u64::from(length) + u64::from(word(at)), word(at + 4));
        Ok(Header {
            endian,
            types: section("type section", 8)?,
            strings: section("string section", 16)?,
            kind_sizes: if length >= WITH_KIND_SIZES { section("kind layout", 24)? } else { 0..0 },
        })
    }
}
