//! The units in `.debug_info`, of which only those that are asked for are kept in memory.
//!
//! Distributions compress the section with zlib, which can only be read from the start. So it is
//! inflated as far as the last unit asked for, and cut into pieces of whole units on the way. Each
//! piece has the decoder's state at its start, from which it can be inflated again.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{
    DebugInfoOffset, EndianSlice, Reader as _, RunTimeEndian, UnitHeader, UnitSectionOffset,
};
use heatline_base::Bytes;

use crate::Elf;
use crate::compression::Inflater;
use crate::dwarf::{Reader, endian, reader};

const NAME: &str = ".debug_info";

pub(crate) struct InfoSection {
    pub(crate) elf: Arc<Elf>,
    /// `None` if the section is read as a whole.
    pieces: Option<Pieces>,
    /// Where the units of a whole section start.
    starts: OnceLock<Vec<usize>>,
}

struct Pieces {
    size: usize,
    endian: RunTimeEndian,
    /// Those that exist can be read while the next is made.
    passed: boxcar::Vec<Piece>,
    /// At the end of the last piece. `None` after damage.
    frontier: Mutex<Option<Inflater>>,
}

struct Piece {
    range: Range<usize>,
    starts: Vec<usize>,
    inflater: Inflater,
    bytes: OnceLock<Option<Bytes>>,
}

impl InfoSection {
    pub(crate) fn new(elf: Arc<Elf>) -> InfoSection {
        let pieces = elf.inflater(NAME).map(|(inflater, size)| Pieces {
            size,
            endian: endian(&elf),
            passed: boxcar::Vec::new(),
            frontier: Mutex::new(Some(inflater)),
        });
        InfoSection { elf, pieces, starts: OnceLock::new() }
    }

    pub(crate) fn size(&self) -> usize {
        self.pieces.as_ref().map_or_else(|| self.whole().len(), |pieces| pieces.size)
    }

    /// The unit that starts at `offset`.
    pub(crate) fn header(&self, offset: usize) -> Option<UnitHeader<Reader<'_>>> {
        let (start, bytes) = match &self.pieces {
            None => (0, self.whole()),
            Some(pieces) => {
                let piece = pieces.containing(offset, true)?;
                (piece.range.start, EndianSlice::new(piece.bytes()?, pieces.endian))
            }
        };
        let section = gimli::DebugInfo::from(bytes);
        let header = section.header_from_offset(DebugInfoOffset(offset - start)).ok()?;
        Some(UnitHeader::new(
            header.encoding(),
            header.unit_length(),
            header.type_(),
            header.debug_abbrev_offset(),
            header.section(),
            UnitSectionOffset(offset),
            header.range_from(header.root_offset()..).ok()?,
        ))
    }

    /// The start of the unit that holds the entry at `offset`.
    pub(crate) fn unit_containing(&self, offset: usize) -> Option<usize> {
        let starts = match &self.pieces {
            None => self.whole_starts(),
            Some(pieces) => &pieces.containing(offset, true)?.starts,
        };
        starts[..starts.partition_point(|&start| start <= offset)].last().copied()
    }

    /// Where each unit starts, up to the first that is damaged. With `keep`, the caller means to
    /// read most of them.
    pub(crate) fn starts(&self, keep: bool) -> Vec<usize> {
        let Some(pieces) = &self.pieces else { return self.whole_starts().to_vec() };
        let next = |piece: &&Piece| pieces.containing(piece.range.end, keep);
        let all = std::iter::successors(pieces.containing(0, keep), next);
        all.flat_map(|piece| &piece.starts).copied().collect()
    }

    /// Inflates no further than it is read.
    pub(crate) fn headers(&self) -> impl Iterator<Item = UnitHeader<Reader<'_>>> {
        let next = |it: &UnitHeader<_>| self.header(it.offset().0 + it.length_including_self());
        std::iter::successors(self.header(0), next)
    }

    fn whole(&self) -> Reader<'_> {
        reader(&self.elf, NAME)
    }

    fn whole_starts(&self) -> &[usize] {
        self.starts.get_or_init(|| {
            let headers = gimli::DebugInfo::from(self.whole()).units().map_while(Result::ok);
            headers.map(|header| header.offset().0).collect()
        })
    }
}

impl Pieces {
    /// With `keep`, a piece that has to be inflated to find that out stays in memory.
    fn containing(&self, offset: usize, keep: bool) -> Option<&Piece> {
        if let Some(piece) = self.passed_at(offset) {
            return Some(piece);
        }
        (offset < self.size).then_some(())?;
        let mut frontier = self.frontier.lock().ok()?;
        loop {
            if let Some(piece) = self.passed_at(offset) {
                return Some(piece);
            }
            let mut inflater = frontier.take()?;
            let piece = self.next(&mut inflater)?;
            if keep && piece.range.contains(&offset) {
                piece.bytes.get_or_init(|| Some(Bytes::copy_from_slice(inflater.output())));
            }
            self.passed.push(piece);
            inflater.drop_output();
            *frontier = Some(inflater);
        }
    }

    fn passed_at(&self, offset: usize) -> Option<&Piece> {
        let mut among = 0..self.passed.count();
        while !among.is_empty() {
            let middle = among.start.midpoint(among.end);
            match self.passed.get(middle)? {
                piece if piece.range.contains(&offset) => return Some(piece),
                piece if offset < piece.range.start => among.end = middle,
                _ => among.start = middle + 1,
            }
        }
        None
    }

    fn next(&self, inflater: &mut Inflater) -> Option<Piece> {
        // A decoder's state takes 64 kB.
        let least = (self.size / 256).max(1 << 18);
        let start = self.passed.count().checked_sub(1).map_or(0, |it| self.passed[it].range.end);
        let (left, at_start) = (self.size - start, inflater.clone());
        let (mut starts, mut length) = (Vec::new(), 0);
        inflater.fill(least.min(left))?;
        while length < least.min(left) {
            starts.push(start + length);
            length = self.unit_end(inflater, length).filter(|&end| end <= left)?;
        }
        inflater.fill(length)?;
        let range = start..start + length;
        Some(Piece { range, starts, inflater: at_start, bytes: OnceLock::new() })
    }

    fn unit_end(&self, inflater: &mut Inflater, start: usize) -> Option<usize> {
        // The length is stated in 4 bytes, or in 12.
        [4, 12].into_iter().find_map(|size| {
            inflater.fill(start + size)?;
            let mut field = EndianSlice::new(&inflater.output()[start..start + size], self.endian);
            (start + size).checked_add(field.read_initial_length().ok()?.0)
        })
    }
}

impl Piece {
    fn bytes(&self) -> Option<&[u8]> {
        let again = || {
            let mut inflater = self.inflater.clone();
            inflater.fill(self.range.len())?;
            Some(inflater.into_output())
        };
        self.bytes.get_or_init(again).as_deref()
    }
}
