//! The records inside compressed records. All of those in one file share one zstd stream.

use std::ops::ControlFlow;

use heatline_base::{Cursor, Endian};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::Warning;
use crate::record::{BadRecord, RawRecord, kind};

/// The largest copy of the stack is 64 KiB, and its time and registers keep it from shrinking to
/// 16 bytes.
pub(crate) const MOST_EXPANSION: u64 = 4096;
const ALLOWANCE: u64 = 64 << 20;

pub(crate) struct Inflater {
    decoder: Decoder<'static>,
    endian: Endian,
    /// The start of a record that the next compressed record completes.
    pending: Vec<u8>,
    /// How many more bytes may come out.
    budget: u64,
}

/// The part of the zstd stream in the record that starts `rest`, even if the record is cut short.
pub(crate) fn packed_part(mut rest: Cursor<'_>) -> Option<&[u8]> {
    let (kind, _misc, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
    let length = match kind {
        kind::COMPRESSED => size.checked_sub(8)?.into(),
        kind::COMPRESSED2 => rest.u64()?.min(size.checked_sub(16)?.into()),
        _ => return None,
    };
    Some(rest.bytes(length).unwrap_or(rest.rest()))
}

impl Inflater {
    pub(crate) fn new(endian: Endian) -> Option<Inflater> {
        // Several of the largest records, and small enough to stay in the cache.
        let pending = Vec::with_capacity(1 << 18);
        Some(Inflater { decoder: Decoder::new().ok()?, endian, pending, budget: ALLOWANCE })
    }

    pub(crate) fn is_within_record(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Visits the records that `packed` completes. `offset` is its place in the file.
    #[inline(never)]
    pub(crate) fn feed(
        &mut self,
        packed: &[u8],
        offset: u64,
        sequence: &mut u64,
        visit: &mut dyn FnMut(&RawRecord<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Warning> {
        let Inflater { decoder, endian, pending, budget } = self;
        let damaged = || Warning::DamagedCompression(offset);
        let mut input = InBuffer::around(packed);
        *budget += MOST_EXPANSION * packed.len() as u64;
        loop {
            let (kept, consumed) = (pending.len(), input.pos());
            let outcome = decoder.run(&mut input, &mut OutBuffer::around_pos(pending, kept));
            outcome.map_err(|_| damaged())?;
            let gained = (pending.len() - kept) as u64;
            *budget = budget.checked_sub(gained).ok_or(Warning::Overinflated(offset))?;
            if gained == 0 && input.pos() == consumed {
                let is_stuck = pending.len() == pending.capacity();
                return if is_stuck { Err(damaged()) } else { Ok(ControlFlow::Continue(())) };
            }
            let mut rest = Cursor::new(pending, *endian);
            loop {
                match RawRecord::split_off(&mut rest, *sequence) {
                    Ok(inner) if visit(&inner).is_break() => return Ok(ControlFlow::Break(())),
                    Ok(_) => *sequence += 1,
                    Err(BadRecord::Incomplete) => break,
                    Err(BadRecord::Damaged) => return Err(damaged()),
                }
            }
            pending.drain(..pending.len() - rest.rest().len());
        }
    }
}
