//! One CPU's data, divided into blocks that can be fetched independently.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc::Receiver;

use heatline_base::Cursor;

use super::codec::Codec;
use super::fetch::{Block, Extent, Fetcher, Flaw};
use super::{CpuData, Instance};

pub(super) struct Blocks {
    fetcher: Rc<Fetcher>,
    page_size: usize,
    codec: Option<Codec>,
    offset: u64,
    end: u64,
    block_size: usize,
    chunk_limit: usize,
    /// Unknown until their number is read.
    chunks_left: Option<u32>,
    ordered: VecDeque<Receiver<Block>>,
    /// Why no more can be ordered, if that is not the end of the data.
    flaw: Option<Flaw>,
}

impl Blocks {
    /// `lanes` CPUs are read at once, and share the memory.
    pub(super) fn new(
        fetcher: Rc<Fetcher>,
        instance: &Instance,
        data: CpuData,
        lanes: usize,
    ) -> Blocks {
        let page_size = instance.page_size as usize;
        let mut blocks = Blocks {
            fetcher,
            page_size,
            codec: instance.codec,
            offset: data.offset,
            end: data.offset.saturating_add(data.size),
            block_size: ((4 << 20) / lanes).clamp(1, 160 << 10).next_multiple_of(page_size),
            // trace-cmd packs ten pages at a time.
            chunk_limit: ((64 << 20) / lanes).max(16 * page_size),
            chunks_left: None,
            ordered: VecDeque::new(),
            flaw: None,
        };
        // With few CPUs, one block each would leave helpers without work.
        (0..8usize.div_ceil(lanes)).for_each(|_| blocks.order(Vec::new()));
        blocks
    }

    /// `spare` is the last block's memory.
    pub(super) fn next(&mut self, spare: Vec<u8>) -> Option<Block> {
        self.order(spare);
        match self.ordered.pop_front() {
            Some(ordered) => Some(self.fetcher.collect(ordered)),
            None => self.flaw.take().map(|flaw| Block { pages: Vec::new(), flaw: Some(flaw) }),
        }
    }

    fn order(&mut self, spare: Vec<u8>) {
        let &mut Blocks { offset, page_size, codec, .. } = self;
        let mut extent = Extent { offset, length: 0, page_size, codec };
        let divided = match codec {
            Some(_) => self.take_chunks(&mut extent),
            None => self.take_pages(&mut extent),
        };
        self.offset = extent.offset.saturating_add(extent.length as u64);
        if let Err(flaw) = divided {
            (self.flaw, self.end, self.chunks_left) = (Some(flaw), 0, Some(0));
        }
        if extent.length > 0 {
            self.ordered.push_back(self.fetcher.order(extent, spare));
        }
    }

    fn take_pages(&self, extent: &mut Extent) -> Result<(), Flaw> {
        let length = self.end.saturating_sub(self.offset).min(self.block_size as u64);
        if length > 0 && self.fetcher.file.read_at(self.offset, &mut [0]) == 0 {
            return Err(Flaw::Cut);
        }
        extent.length = length as usize;
        Ok(())
    }

    fn take_chunks(&mut self, extent: &mut Extent) -> Result<(), Flaw> {
        let mut left = match self.chunks_left {
            Some(left) => left,
            None => {
                let (count, _) = self.words_at(extent.offset)?;
                extent.offset += 4;
                // The number is filled in last, so a writer that was stopped leaves zero.
                if count == 0 && extent.offset + 8 < self.end { u32::MAX } else { count }
            }
        };
        let mut unpacked = 0;
        while left > 0 && unpacked.max(extent.length) < self.block_size {
            let offset = extent.offset + extent.length as u64;
            let (packed, size) = self.words_at(offset)?;
            if offset >= self.end || size == 0 || packed.max(size) as usize > self.chunk_limit {
                return Err(Flaw::Damaged);
            }
            extent.length += 8 + packed as usize;
            unpacked += size as usize;
            left -= 1;
        }
        self.chunks_left = Some(left);
        Ok(())
    }

    fn words_at(&self, offset: u64) -> Result<(u32, u32), Flaw> {
        let mut bytes = [0; 8];
        let length = self.fetcher.file.read_at(offset, &mut bytes);
        let mut words = Cursor::new(&bytes[..length], self.fetcher.endian);
        words.u32().zip(words.u32()).ok_or(Flaw::Cut)
    }
}
