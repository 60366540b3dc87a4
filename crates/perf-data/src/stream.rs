//! Walking the records, through compression, whole or in chunks for parallel work.

use std::ops::{ControlFlow, Range};

use heatline_base::{Bytes, Cursor, Endian};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::record::{BadRecord, RawRecord, kind};
use crate::{PerfData, Warning};

const CHUNK_SIZE: usize = 1 << 20;

/// A run of records: the data section, a pipe, or one file of a directory.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub(crate) bytes: Bytes,
    pub(crate) start: usize,
}

/// A run of whole records that can be read without those before it.
#[derive(Clone, Debug)]
pub struct Chunk {
    stream: usize,
    range: Range<usize>,
    first_sequence: u64,
}

impl Chunk {
    /// Its size in the file.
    pub fn size(&self) -> u64 {
        self.range.len() as u64
    }
}

/// What a walk over the whole recording found.
#[derive(Debug, Default)]
pub struct Scan {
    pub chunks: Vec<Chunk>,
    pub warnings: Vec<Warning>,
}

impl PerfData {
    /// Visits every record in file order, and divides them into chunks for [`Self::read_chunk`].
    pub fn scan(&self, mut visit: impl FnMut(&RawRecord<'_>)) -> Scan {
        let mut scan = Scan { chunks: Vec::new(), warnings: self.warnings.clone() };
        let mut sequence = 0;
        for (index, stream) in self.streams.iter().enumerate() {
            let mut walk =
                Walk::new(stream, stream.start..stream.bytes.len(), self.endian, sequence);
            while !walk.is_done() {
                let (start, first_sequence) = (walk.offset(), walk.sequence);
                let outcome = walk.run(start + CHUNK_SIZE, &mut |record| {
                    visit(record);
                    ControlFlow::Continue(())
                });
                scan.chunks.push(Chunk {
                    stream: index,
                    range: start..walk.offset(),
                    first_sequence,
                });
                if let Err(warning) = outcome {
                    if warning != Warning::CutShort || scan.warnings.is_empty() {
                        scan.warnings.push(warning);
                    }
                    break;
                }
            }
            sequence = walk.sequence;
        }
        scan
    }

    /// Visits the records of one chunk, until `visit` breaks.
    pub fn read_chunk(
        &self,
        chunk: &Chunk,
        mut visit: impl FnMut(&RawRecord<'_>) -> ControlFlow<()>,
    ) {
        let stream = &self.streams[chunk.stream];
        let mut walk = Walk::new(stream, chunk.range.clone(), self.endian, chunk.first_sequence);
        // The scan has already reported any damage.
        let _ = walk.run(usize::MAX, &mut visit);
    }

    /// The size of all records as stored.
    pub fn size(&self) -> u64 {
        self.streams.iter().map(|stream| (stream.bytes.len() - stream.start) as u64).sum()
    }
}

struct Walk<'a> {
    rest: Cursor<'a>,
    end: usize,
    sequence: u64,
    inflater: Option<Inflater>,
}

impl<'a> Walk<'a> {
    fn new(stream: &'a Stream, range: Range<usize>, endian: Endian, sequence: u64) -> Self {
        let end = range.end;
        Walk { rest: Cursor::new(&stream.bytes[range], endian), end, sequence, inflater: None }
    }

    fn offset(&self) -> usize {
        self.end - self.rest.rest().len()
    }

    fn is_done(&self) -> bool {
        self.rest.rest().is_empty()
    }

    /// Reads on to the first record boundary past `limit`. Compressed records share one zstd
    /// stream, so after the first of them there is no boundary before the end.
    fn run(
        &mut self,
        limit: usize,
        visit: &mut impl FnMut(&RawRecord<'_>) -> ControlFlow<()>,
    ) -> Result<(), Warning> {
        while !self.is_done() && (self.offset() < limit || self.inflater.is_some()) {
            let offset = self.offset() as u64;
            let record = match RawRecord::split_off(&mut self.rest, self.sequence) {
                Ok(record) => record,
                Err(BadRecord::Incomplete) => {
                    if let Some(trace) = RawRecord::cut_trace(self.rest, self.sequence) {
                        let _ = visit(&trace);
                    }
                    return Err(Warning::CutShort);
                }
                Err(BadRecord::Damaged) => return Err(Warning::DamagedRecord(offset)),
            };
            let flow = if matches!(record.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                self.inflate(&record, visit).ok_or(Warning::DamagedCompression(offset))?
            } else {
                self.sequence += 1;
                visit(&record)
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn inflate(
        &mut self,
        record: &RawRecord<'_>,
        visit: &mut dyn FnMut(&RawRecord<'_>) -> ControlFlow<()>,
    ) -> Option<ControlFlow<()>> {
        let mut body = record.body;
        let length = match record.kind {
            kind::COMPRESSED2 => body.u64()?,
            _ => body.rest().len() as u64,
        };
        let mut input = InBuffer::around(body.bytes(length)?);
        let Inflater { decoder, pending } = match &mut self.inflater {
            Some(inflater) => inflater,
            none => none.insert(Inflater::new()?),
        };
        loop {
            let (kept, consumed) = (pending.len(), input.pos());
            decoder.run(&mut input, &mut OutBuffer::around_pos(pending, kept)).ok()?;
            let is_full = pending.len() == pending.capacity();
            if pending.len() == kept && input.pos() == consumed {
                return (!is_full).then_some(ControlFlow::Continue(()));
            }
            let mut rest = Cursor::new(pending, body.endian());
            loop {
                match RawRecord::split_off(&mut rest, self.sequence) {
                    Ok(inner) if visit(&inner).is_break() => return Some(ControlFlow::Break(())),
                    Ok(_) => self.sequence += 1,
                    Err(BadRecord::Incomplete) => break,
                    Err(BadRecord::Damaged) => return None,
                }
            }
            pending.drain(..pending.len() - rest.rest().len());
        }
    }
}

struct Inflater {
    decoder: Decoder<'static>,
    /// The start of a record that the next compressed record completes.
    pending: Vec<u8>,
}

impl Inflater {
    fn new() -> Option<Inflater> {
        // Several of the largest records, and small enough to stay in the cache.
        Some(Inflater { decoder: Decoder::new().ok()?, pending: Vec::with_capacity(1 << 18) })
    }
}
