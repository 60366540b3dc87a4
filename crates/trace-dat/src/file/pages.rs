//! The kernel's ring buffer: pages of records, each timed from the one before.

use std::ops::Range;

use heatline_base::{Cursor, Endian};

use super::blocks::Blocks;
use super::fetch::{Block, Flaw};
use crate::{Integer, Layout, Warning};

/// Events that were overwritten before they could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lost {
    /// The kernel stores it only if the page has room.
    pub count: Option<u64>,
}

/// The records of one CPU.
pub(super) struct Lane {
    pub(super) cpu: u32,
    /// Of the current record, on the kernel's clock.
    pub(super) time: u64,
    /// Just before the current record.
    pub(super) lost: Option<Lost>,
    pub(super) warnings: Vec<Warning>,
    layout: Layout,
    page_size: usize,
    blocks: Blocks,
    block: Block,
    data: Range<usize>,
    /// What is left of the current page.
    unread: Range<usize>,
    next_page: usize,
}

const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;
const DELTA_BITS: u32 = 27;

impl Lane {
    pub(super) fn new(cpu: u32, layout: Layout, page_size: usize, blocks: Blocks) -> Lane {
        let (time, lost, warnings, block, data, unread, next_page) = Default::default();
        Lane {
            cpu,
            time,
            lost,
            warnings,
            layout,
            page_size,
            blocks,
            block,
            data,
            unread,
            next_page,
        }
    }

    #[inline]
    pub(super) fn data(&self) -> &[u8] {
        &self.block.pages[self.data.clone()]
    }

    /// Moves to the next event. Returns whether there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> bool {
        self.lost = None;
        loop {
            if self.unread.is_empty() {
                if !self.turn_page() {
                    return false;
                }
                continue;
            }
            match self.step() {
                Some(true) => return true,
                Some(false) => {}
                None => self.abandon_page(),
            }
        }
    }

    /// Consumes one record, and returns whether it was an event.
    #[inline]
    fn step(&mut self) -> Option<bool> {
        let mut rest = Cursor::new(&self.block.pages[self.unread.clone()], self.layout.endian);
        let header = rest.u32()?;
        let (kind, delta) = match self.layout.endian {
            Endian::Little => (header & 31, u64::from(header >> 5)),
            Endian::Big => (header >> DELTA_BITS, u64::from(header & ((1 << DELTA_BITS) - 1))),
        };
        let mut time = self.time.wrapping_add(delta);
        let length = match kind {
            0 => u64::from(rest.u32()?.checked_sub(4)?).next_multiple_of(4),
            PADDING if delta == 0 => rest.rest().len() as u64,
            PADDING => { rest }.u32()?.into(),
            TIME_EXTEND => {
                time = time.wrapping_add(u64::from(rest.u32()?) << DELTA_BITS);
                0
            }
            TIME_STAMP => {
                // It has room for 59 bits only.
                time = self.time >> 59 << 59 | u64::from(rest.u32()?) << DELTA_BITS | delta;
                0
            }
            words => 4 * u64::from(words),
        };
        let start = self.unread.end - rest.rest().len();
        let end = start + rest.bytes(length)?.len();
        (self.time, self.data, self.unread.start) = (time, start..end, end);
        Some(kind < PADDING)
    }

    fn turn_page(&mut self) -> bool {
        while self.next_page >= self.block.pages.len() {
            if let Some(flaw) = self.block.flaw.take() {
                self.skip(flaw);
            }
            let Some(block) = self.blocks.next(std::mem::take(&mut self.block.pages)) else {
                return false;
            };
            (self.block, self.next_page) = (block, 0);
        }
        let start = self.next_page;
        self.next_page += self.page_size;
        if self.open_page(start).is_none() {
            self.abandon_page();
        }
        true
    }

    fn open_page(&mut self, start: usize) -> Option<()> {
        const HAS_LOST: u64 = 1 << 31;
        const HAS_COUNT: u64 = 1 << 30;
        let Layout { endian, word } = self.layout;
        let page = &self.block.pages[start..self.next_page.min(self.block.pages.len())];
        let long = |at: usize| Integer::unsigned(word).read(page.get(at..)?, endian);
        let (time, commit) = (Cursor::new(page, endian).u64()?, long(8)?);
        let first = 8 + usize::from(word);
        let end = Some(first + (commit & ((1 << 27) - 1)) as usize)
            .filter(|&end| end <= self.page_size)?;
        if commit & HAS_LOST != 0 {
            self.lost = Some(Lost { count: long(end).filter(|_| commit & HAS_COUNT != 0) });
        }
        (self.time, self.unread) = (time, start + first..start + end.min(page.len()));
        Some(())
    }

    fn abandon_page(&mut self) {
        self.skip(if self.next_page > self.block.pages.len() { Flaw::Cut } else { Flaw::Damaged });
    }

    #[cold]
    fn skip(&mut self, flaw: Flaw) {
        let warning = match flaw {
            Flaw::Cut => Warning::CutShort,
            Flaw::Damaged => Warning::DamagedData(self.cpu),
        };
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
        (self.unread, self.lost) = (0..0, Some(Lost { count: None }));
    }
}
