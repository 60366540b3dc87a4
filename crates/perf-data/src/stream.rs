//! Walking the records, through compression, whole or in chunks for parallel work.

use std::ops::{ControlFlow, Range};

use heatline_base::{Bytes, Cursor, Endian};

use crate::inflate::{Inflater, packed_part};
use crate::record::{BadRecord, RawRecord};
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
                    let tells_of_cut =
                        |it: &_| matches!(it, Warning::CutShort | Warning::Unfinished);
                    if warning != Warning::CutShort || !scan.warnings.iter().any(tells_of_cut) {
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
            let (offset, packed) = (self.offset() as u64, packed_part(self.rest));
            let flow = match (RawRecord::split_off(&mut self.rest, self.sequence), packed) {
                (Err(BadRecord::Damaged), _) => return Err(Warning::DamagedRecord(offset)),
                (Ok(record), None) => {
                    self.sequence += 1;
                    visit(&record)
                }
                (Ok(_), Some(packed)) => self.inflate(packed, offset, visit)?,
                (Err(BadRecord::Incomplete), packed) => {
                    // Part of one trace or one compressed record can hold seconds of the run.
                    let trace = RawRecord::cut_trace(self.rest, self.sequence);
                    self.rest = Cursor::new(&[], self.rest.endian());
                    let _ = trace.map(|trace| visit(&trace));
                    packed.map(|packed| self.inflate(packed, offset, visit)).transpose()?;
                    return Err(Warning::CutShort);
                }
            };
            if flow.is_break() {
                return Ok(());
            }
        }
        let is_cut = self.inflater.as_ref().is_some_and(Inflater::is_within_record);
        if is_cut { Err(Warning::CutShort) } else { Ok(()) }
    }

    fn inflate(
        &mut self,
        packed: &[u8],
        offset: u64,
        visit: &mut dyn FnMut(&RawRecord<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Warning> {
        if self.inflater.is_none() {
            self.inflater = Inflater::new(self.rest.endian());
        }
        let inflater = self.inflater.as_mut().ok_or(Warning::DamagedCompression(offset))?;
        inflater.feed(packed, offset, &mut self.sequence, visit)
    }
}
