//! The packets, as volume 3 of Intel's Software Developer's Manual lays them out.

pub(crate) const PSB: [u8; 16] =
    *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    /// Outcomes of branches, the oldest first, below a leading one.
    Tnt(u64),
    Tip(Option<u64>),
    Enable(Option<u64>),
    Disable(Option<u64>),
    Fup(Option<u64>),
    Psb,
    PsbEnd,
    Overflow,
    Time(Timing),
    /// The next FUP tells where something happened that did not divert execution.
    Status,
    /// The next FUP tells where execution was diverted.
    Diversion,
    /// Says nothing of control flow or time.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    Tsc(u64),
    Tma { crystal: u64, fast: u64 },
    Mtc(u8),
    Cyc(u64),
    Cbr(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    End,
    Damaged,
}

/// A position in the packets, with the state that reading them needs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reader {
    pub(crate) position: usize,
    last_address: u64,
    /// Within a block of PEBS items, the size of each.
    item_size: Option<usize>,
}

type Parsed = Result<(Packet, usize), Unreadable>;

impl Reader {
    #[inline(always)]
    pub(crate) fn next(&mut self, bytes: &[u8]) -> Result<Packet, Unreadable> {
        let rest = bytes.get(self.position..).unwrap_or_default();
        let &first = rest.first().ok_or(Unreadable::End)?;
        let (packet, size) = match (first, self.item_size) {
            (0, _) => (Packet::Other, 1),
            (2, _) => self.extended(rest)?,
            (_, Some(size)) if first & 7 == 4 => (Packet::Other, 1 + size),
            _ if first & 1 == 0 => (Packet::Tnt(u64::from(first >> 1)), 1),
            _ if first & 3 == 3 => cycles(rest)?,
            (0x19, _) => (Packet::Time(Timing::Tsc(field(rest, 1, 7)?)), 8),
            (0x59, _) => (Packet::Time(Timing::Mtc(field(rest, 1, 1)? as u8)), 2),
            (0x99, _) => (mode(field(rest, 1, 1)?)?, 2),
            // TRIG, which may end with a count of instructions.
            (0xd9, _) => {
                let flags = field(rest, 1, 1)?;
                (status_if(flags & 0x80 != 0), if flags & 0x40 != 0 { 5 } else { 3 })
            }
            _ => self.address_packet(rest)?,
        };
        self.position += size;
        Ok(packet)
    }

    /// Only the bytes that differ from the last address are sent.
    fn address_packet(&mut self, rest: &[u8]) -> Parsed {
        let packet = match rest[0] & 0x1f {
            0x0d => Packet::Tip,
            0x11 => Packet::Enable,
            0x01 => Packet::Disable,
            0x1d => Packet::Fup,
            _ => return Err(Unreadable::Damaged),
        };
        let (size, extends_sign) = match rest[0] >> 5 {
            0 => return Ok((packet(None), 1)),
            1 => (2, false),
            2 => (4, false),
            3 => (6, true),
            4 => (6, false),
            6 => (8, false),
            _ => return Err(Unreadable::Damaged),
        };
        let sent = field(rest, 1, size)?;
        self.last_address = match extends_sign {
            true => ((sent << 16).cast_signed() >> 16).cast_unsigned(),
            false => self.last_address & !(u64::MAX >> (64 - 8 * size)) | sent,
        };
        Ok((packet(Some(self.last_address)), 1 + size))
    }

    fn extended(&mut self, rest: &[u8]) -> Parsed {
        let second = field(rest, 1, 1)?;
        Ok(match second {
            0x82 if rest.starts_with(&PSB) => {
                (self.last_address, self.item_size) = (0, None);
                (Packet::Psb, PSB.len())
            }
            0x82 if PSB.starts_with(rest) => return Err(Unreadable::End),
            0x23 => (Packet::PsbEnd, 2),
            0xf3 => {
                self.item_size = None;
                (Packet::Overflow, 2)
            }
            0xa3 => (Packet::Tnt(field(rest, 2, 6)?.max(1)), 8),
            0x03 => (Packet::Time(Timing::Cbr(field(rest, 2, 1)? as u8)), 4),
            0x73 => {
                let (crystal, fast) = (field(rest, 2, 2)?, field(rest, 5, 2)? & 0x1ff);
                (Packet::Time(Timing::Tma { crystal, fast }), 7)
            }
            // PTWRITE, with four or eight bytes.
            0x12 | 0x92 => (status_if(second >> 7 == 1), 6),
            0x32 | 0xb2 => (status_if(second >> 7 == 1), 10),
            // EXSTOP.
            0x62 | 0xe2 => (status_if(second >> 7 == 1), 2),
            // The start and the end of a block of PEBS items.
            0x63 => {
                self.item_size = Some(if field(rest, 2, 1)? >> 7 == 1 { 4 } else { 8 });
                (Packet::Other, 3)
            }
            0x33 | 0xb3 => {
                self.item_size = None;
                (status_if(second >> 7 == 1), 2)
            }
            // A control-flow event. IRET, RSM, VM entry and UIRET are instructions like any other.
            0x13 => match field(rest, 2, 1)? & 0x9f {
                0x82 | 0x84 | 0x87 | 0x8d => (Packet::Status, 4),
                0x80.. => (Packet::Diversion, 4),
                _ => (Packet::Other, 4),
            },
            // TraceStop, PWRE, VMCS, PWRX, PIP, MWAIT, MNT and EVD.
            0x83 => (Packet::Other, 2),
            0x22 => (Packet::Other, 4),
            0xc8 | 0xa2 => (Packet::Other, 7),
            0x43 => (Packet::Other, 8),
            0xc2 => (Packet::Other, 10),
            0xc3 | 0x53 => (Packet::Other, 11),
            _ => return Err(Unreadable::Damaged),
        })
    }
}

fn status_if(is_followed_by_fup: bool) -> Packet {
    if is_followed_by_fup { Packet::Status } else { Packet::Other }
}

fn mode(payload: u64) -> Result<Packet, Unreadable> {
    const ABORTED: u64 = 2;
    match payload >> 5 {
        1 if payload & ABORTED != 0 => Ok(Packet::Diversion),
        0 | 1 => Ok(Packet::Status),
        _ => Err(Unreadable::Damaged),
    }
}

/// Five bits, then seven in each further byte while the one before asks for more.
fn cycles(rest: &[u8]) -> Parsed {
    let (mut count, mut size, mut has_more) = (u64::from(rest[0] >> 3), 1, rest[0] & 4 != 0);
    while has_more {
        let byte = field(rest, size, 1)?;
        count |= (byte >> 1).checked_shl(7 * size as u32 - 2).ok_or(Unreadable::Damaged)?;
        (size, has_more) = (size + 1, byte & 1 != 0);
    }
    Ok((Packet::Time(Timing::Cyc(count)), size))
}

#[inline(always)]
fn field(packet: &[u8], offset: usize, size: usize) -> Result<u64, Unreadable> {
    let bytes = packet.get(offset..offset + size).ok_or(Unreadable::End)?;
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packets(bytes: &[u8]) -> Vec<Packet> {
        let mut reader = Reader::default();
        std::iter::from_fn(|| reader.next(bytes).ok()).collect()
    }

    #[test]
    fn addresses_are_completed_from_the_last() {
        let bytes = b"\x6d\x00\x10\x00\x81\xff\xff\x2d\x34\x12\x01\x5d\x78\x56\x34\x12";
        let expected = [
            Packet::Tip(Some(0xffff_ffff_8100_1000)),
            Packet::Tip(Some(0xffff_ffff_8100_1234)),
            Packet::Disable(None),
            Packet::Fup(Some(0xffff_ffff_1234_5678)),
        ];
        assert_eq!(packets(bytes), expected);
    }

    #[test]
    fn the_count_of_a_trigger_is_not_taken_for_branches() {
        let expected = [Packet::Other, Packet::Status, Packet::Tnt(0b11)];
        assert_eq!(packets(b"\xd9\x40\x01\x06\x06\xd9\x80\x04\x06"), expected);
    }

    #[test]
    fn a_pebs_item_is_not_taken_for_branches() {
        let bytes = b"\x02\x63\x80\x0c\x06\x06\x06\x06\x02\x33\x0c\x87\x18";
        let rest = [Packet::Tnt(0b110), Packet::Time(Timing::Cyc(0x190))];
        assert_eq!(packets(bytes), [&[Packet::Other; 3][..], &rest].concat());
    }
}
