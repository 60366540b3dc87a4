//! Counts messages without keeping them. Two bytes of a file can become seventy in memory, so its
//! size alone is no limit.

use prost::encoding::{WireType, decode_key, decode_varint};

pub(crate) const MOST_ENTRIES: usize = 8_000_000;
pub(crate) const MOST_PARTS: usize = 32_000_000;

pub(crate) fn is_over_limits(profile: &[u8]) -> bool {
    const SAMPLE: u32 = 2;
    const LOCATION: u32 = 4;
    let (mut entries, mut parts) = (0, 0);
    delimited_fields(profile).any(|(tag, entry)| {
        entries += 1;
        if matches!(tag, SAMPLE | LOCATION) {
            parts += delimited_fields(entry).filter(|&(tag, _)| tag > 2).count();
        }
        entries > MOST_ENTRIES || parts > MOST_PARTS
    })
}

/// The messages, strings and packed lists in a message, up to any damage.
fn delimited_fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        loop {
            let (tag, wire_type) = decode_key(&mut rest).ok()?;
            let length = match wire_type {
                WireType::Varint => decode_varint(&mut rest).map(|_| 0).ok()?,
                WireType::LengthDelimited => decode_varint(&mut rest).ok()?.try_into().ok()?,
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::StartGroup | WireType::EndGroup => 0,
            };
            let bytes = rest.split_off(..length)?;
            if wire_type == WireType::LengthDelimited {
                return Some((tag, bytes));
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::{Error, Profile};

    #[test]
    fn a_flood_of_empty_samples_is_refused_before_it_is_decoded() {
        let flood = [0x12, 0].repeat(super::MOST_ENTRIES + 1);
        assert!(matches!(Profile::parse(&flood), Err(Error::TooMany)));
    }
}
