//! An unbroken run of packets, and its division at sync points.

use std::ops::Range;

use heatline_base::Bytes;
use memchr::memmem;

use crate::Config;
use crate::clock::Clock;
use crate::packet::{PSB, Packet, Reader};

/// More than the packets from a PSB to its PSBEND take.
const HEADER_LIMIT: usize = 512;

/// The recorder saves a buffer in pieces, which may part in the middle of a packet.
#[derive(Clone, Debug, Default)]
pub struct Buffer {
    /// Each with its position in the whole.
    pieces: Vec<(usize, Bytes)>,
    length: usize,
    /// A TSC from about the time of the trace.
    reference: u64,
}

/// The packets from one sync point to a later one.
#[derive(Clone, Debug)]
pub struct Segment {
    /// They include the next segment's header, which says where this one's execution ends.
    pub(crate) bytes: Bytes,
    pub(crate) length: usize,
    pub(crate) reference: u64,
    /// The TSC at its start.
    pub time: Option<u64>,
    /// Where the next segment starts in the buffer.
    pub next: Option<usize>,
}

impl Segment {
    pub fn size(&self) -> usize {
        self.length
    }
}

impl Buffer {
    pub fn new(reference: u64) -> Buffer {
        Buffer { reference, ..Buffer::default() }
    }

    pub fn size(&self) -> usize {
        self.length
    }

    pub fn push(&mut self, piece: Bytes) {
        let start = self.length;
        self.length += piece.len();
        self.pieces.push((start, piece));
    }

    /// Takes back the last bytes of the last piece.
    pub fn drop_padding(&mut self, size: usize) {
        if let Some((start, piece)) = self.pieces.last_mut() {
            piece.truncate(piece.len().saturating_sub(size));
            self.length = *start + piece.len();
        }
    }

    /// Adds what is new in a later snapshot of the same ring. `false` if they do not overlap.
    pub fn push_snapshot(&mut self, snapshot: &Bytes) -> bool {
        const PADDING_LIMIT: usize = 7;
        let overlap = || {
            let new = snapshot.slice(memmem::find(snapshot, &PSB)?..);
            let old = self.slice(self.length.saturating_sub(snapshot.len())..self.length);
            // The header's TSC makes it unique.
            let common = &old[memmem::find(&old, new.get(..64)?)?..];
            let same = common.iter().zip(&new).take_while(|(a, b)| a == b).count();
            let padding = common.len() - same;
            (padding <= PADDING_LIMIT).then(|| (padding, new.slice(same..)))
        };
        let Some((padding, rest)) = overlap() else { return false };
        self.drop_padding(padding);
        self.push(rest);
        true
    }

    /// The first sync point at or after `position`.
    pub fn sync_point(&self, position: usize) -> Option<usize> {
        const WINDOW: usize = 1 << 13;
        (position..self.length).step_by(WINDOW).find_map(|start| {
            let window = self.slice(start..start + WINDOW + 2 * PSB.len());
            Some(start + find_sync_point(&window).filter(|&at| at < WINDOW)?)
        })
    }

    /// The segment that starts at the sync point `start` and is at least `size` long.
    pub fn segment(&self, start: usize, size: usize, config: Config) -> Segment {
        let next = self.sync_point(start + size.max(PSB.len()));
        let end = next.unwrap_or(self.length);
        let bytes = self.slice(start..end + HEADER_LIMIT);
        let (mut reader, mut clock) = (Reader::default(), Clock::new(config, self.reference));
        while let Some(packet) = reader.next(&bytes).ok().filter(|&it| it != Packet::PsbEnd) {
            if let Packet::Time(timing) = packet {
                clock.apply(timing);
            }
        }
        Segment { bytes, length: end - start, reference: self.reference, time: clock.now, next }
    }

    /// Copies only what spans several pieces.
    fn slice(&self, range: Range<usize>) -> Bytes {
        let first =
            self.pieces.partition_point(|(start, piece)| start + piece.len() <= range.start);
        let within = self.pieces[first..].iter().take_while(|(start, _)| *start < range.end);
        let part = |(start, piece): &(usize, Bytes)| {
            piece.slice(range.start.saturating_sub(*start)..piece.len().min(range.end - start))
        };
        match &within.map(part).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            parts => parts.concat().into(),
        }
    }
}

pub(crate) fn find_sync_point(bytes: &[u8]) -> Option<usize> {
    let mut at = memmem::find(bytes, &PSB)?;
    // The packet before may happen to end with the same two bytes.
    while bytes[at + 2..].starts_with(&PSB) {
        at += 2;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(tsc: u8) -> Vec<u8> {
        [&PSB[..], &[0x19, tsc, 0, 0, 0, 0, 0, 0, 0x02, 0x23], &[6; 100]].concat()
    }

    fn times(buffer: &Buffer) -> Vec<u64> {
        let segment = |start| buffer.segment(start, 1, Config::default());
        let first = buffer.sync_point(0).map(segment);
        std::iter::successors(first, |it| it.next.map(segment)).map(|it| it.time.unwrap()).collect()
    }

    #[test]
    fn pieces_may_part_anywhere() {
        let mut buffer = Buffer::new(0);
        let bytes = [vec![0x02, 0x82], period(1), period(2), period(3)].concat();
        bytes.chunks(7).for_each(|piece| buffer.push(piece.to_vec().into()));
        assert_eq!(times(&buffer), [1, 2, 3]);
    }

    #[test]
    fn overlapping_snapshots_are_joined_once() {
        let mut buffer = Buffer::new(0);
        buffer.push([period(1), period(2), vec![0; 4]].concat().into());
        assert!(buffer.push_snapshot(&[vec![6; 9], period(2), period(3)].concat().into()));
        assert!(!buffer.push_snapshot(&period(9).into()));
        assert_eq!(times(&buffer), [1, 2, 3]);
    }
}
