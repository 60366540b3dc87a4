//! The file of a saved trace.
//!
//! ```text
//! "HEATSTEP"  version: u32   then frames, each  size: u32  zstd(records)   then  0: u32
//! ```
//!
//! Numbers are little-endian. Each frame has a checksum, so damage is found before any of its
//! records is believed.

use std::io::{self, Write};
use std::ops::ControlFlow;

use zstd::bulk::{Compressor, Decompressor};

use crate::Record;

pub const MAGIC: &[u8] = b"HEATSTEP";
const VERSION: u32 = 1;
const FRAME_SIZE: usize = 1 << 16;
/// A frame ends with the record that fills it, which can be a long list of mappings.
const FRAME_LIMIT: usize = 1 << 24;

pub struct Writer<W> {
    out: W,
    frame: Vec<u8>,
    compressor: Compressor<'static>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Writer<W>> {
        out.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Writer { out, frame: Vec::new(), compressor })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.frame = postcard::to_extend(record, std::mem::take(&mut self.frame))
            .map_err(io::Error::other)?;
        if self.frame.len() >= FRAME_SIZE { self.end_frame() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_frame()?;
        self.out.write_all(&[0; 4])?;
        self.out.flush()
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let packed = self.compressor.compress(&self.frame)?;
        self.frame.clear();
        self.out.write_all(&(packed.len() as u32).to_le_bytes())?;
        self.out.write_all(&packed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum ReadError {
    #[error("the saved trace has version {0}, and this heatline reads version {VERSION}")]
    Version(u32),
    #[error("the saved trace is cut short")]
    CutShort,
    #[error("the saved trace is damaged at byte {0}")]
    Damaged(usize),
}

/// Visits the records of a file that starts with [`MAGIC`], up to any damage.
pub fn read(
    file: &[u8],
    mut visit: impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let number = |rest: &mut &[u8]| {
        let bytes;
        (bytes, *rest) = rest.split_first_chunk().ok_or(ReadError::CutShort)?;
        Ok(u32::from_le_bytes(*bytes))
    };
    let mut rest = file.get(MAGIC.len()..).unwrap_or_default();
    match number(&mut rest)? {
        VERSION => {}
        other => return Err(ReadError::Version(other)),
    }
    let mut decompressor = Decompressor::default();
    let mut frame = Vec::with_capacity(FRAME_LIMIT);
    loop {
        let damaged = ReadError::Damaged(file.len() - rest.len());
        let size = number(&mut rest)? as usize;
        if size == 0 {
            return Ok(());
        }
        let packed = rest.split_off(..size).ok_or(ReadError::CutShort)?;
        decompressor.decompress_to_buffer(packed, &mut frame).map_err(|_| damaged)?;
        let mut records = &frame[..];
        while !records.is_empty() {
            let record;
            (record, records) = postcard::take_from_bytes(records).map_err(|_| damaged)?;
            if visit(&record).is_break() {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(file: &[u8]) -> (usize, Result<(), ReadError>) {
        let mut count = 0;
        let outcome = read(file, |_| {
            count += 1;
            ControlFlow::Continue(())
        });
        (count, outcome)
    }

    #[test]
    fn damage_costs_only_the_frames_from_there_on() {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        for distance in 0..30_000 {
            writer.write(&Record::Step { distance: distance % 50, microseconds: 1 }).unwrap();
        }
        writer.finish().unwrap();
        let in_first_frame = FRAME_SIZE.div_ceil(3);
        assert_eq!(count(&file), (30_000, Ok(())));
        assert_eq!(count(&file[..file.len() - 9]), (in_first_frame, Err(ReadError::CutShort)));
        *file.iter_mut().nth_back(20).unwrap() ^= 1;
        assert!(
            matches!(count(&file), (read, Err(ReadError::Damaged(_))) if read == in_first_frame)
        );
        file[MAGIC.len()] = 2;
        assert_eq!(count(&file), (0, Err(ReadError::Version(2))));
    }
}
