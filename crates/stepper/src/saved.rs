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
/// Frames grow between these sizes, so that damage costs little even of a short trace.
const FIRST_FRAME_SIZE: usize = 1 << 9;
const FRAME_SIZE: usize = 1 << 16;
/// A frame ends with the record that fills it, which can be a long list of mappings.
const FRAME_LIMIT: usize = 1 << 24;

pub struct Writer<W> {
    out: W,
    frame: Vec<u8>,
    frame_size: usize,
    compressor: Compressor<'static>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Writer<W>> {
        out.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Writer { out, frame: Vec::new(), frame_size: FIRST_FRAME_SIZE, compressor })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.frame = postcard::to_extend(record, std::mem::take(&mut self.frame))
            .map_err(io::Error::other)?;
        if self.frame.len() >= self.frame_size { self.end_frame() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_frame()?;
        self.out.write_all(&[0; 4])?;
        self.out.flush()
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let packed = self.compressor.compress(&self.frame)?;
        self.frame.clear();
        self.frame_size = FRAME_SIZE.min(self.frame_size + self.frame_size / 8);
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
            // A crash can leave a block of zeros.
            return if rest.is_empty() { Ok(()) } else { Err(damaged) };
        }
        let packed = rest.split_off(..size).ok_or(ReadError::CutShort)?;
        decompressor.decompress_to_buffer(packed, &mut frame).map_err(|_| damaged)?;
        let mut records = &frame[..];
        while !records.is_empty() {
            if frame.len() - records.len() >= FRAME_SIZE {
                return Err(damaged);
            }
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

    fn saved(steps: i64) -> Vec<u8> {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        for step in 0..steps {
            let distance = (step.wrapping_mul(step).wrapping_mul(0x9e37_79b9) >> 20) % 50;
            writer.write(&Record::Step { distance, microseconds: 1 }).unwrap();
        }
        writer.finish().unwrap();
        file
    }

    #[test]
    fn damage_in_the_middle_leaves_about_half() {
        for steps in [5_000, 500_000] {
            let file = saved(steps as i64);
            let middle = file.len() / 2;
            assert_eq!(count(&file), (steps, Ok(())));
            let (read, outcome) = count(&file[..middle]);
            assert_eq!(outcome, Err(ReadError::CutShort));
            assert!((steps * 4 / 10..steps * 6 / 10).contains(&read), "{read} of {steps}");
            let mut altered = file;
            altered[middle] ^= 1;
            assert!(matches!(count(&altered), (it, Err(ReadError::Damaged(_))) if it == read));
        }
    }

    #[test]
    fn zeros_an_overlong_frame_and_another_version_are_refused() {
        let header = &saved(0)[..12];
        assert_eq!(count(&[header, &[0; 4096]].concat()), (0, Err(ReadError::Damaged(12))));
        let packed = zstd::bulk::compress(&vec![0; FRAME_LIMIT], 1).unwrap();
        let overlong = [header, &(packed.len() as u32).to_le_bytes(), &packed].concat();
        assert_eq!(count(&overlong), (FRAME_SIZE.div_ceil(3), Err(ReadError::Damaged(12))));
        assert_eq!(count(b"HEATSTEP\x02\0\0\0"), (0, Err(ReadError::Version(2))));
    }
}
