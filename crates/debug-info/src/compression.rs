//! Unpacking compressed sections and files.

use std::io::{self, Read};

use heatline_base::Bytes;
use object::{CompressedData, CompressionFormat};
use sirocco::inflate::Decoder;

/// Nothing is unpacked past this size.
pub(crate) const SIZE_LIMIT: u64 = 8 << 30;
/// deflate cannot exceed this ratio, and debug info under zstd comes nowhere near it. A header
/// that claims more is damaged.
const RATIO_LIMIT: u64 = 1032;

fn limit(packed: &[u8]) -> u64 {
    (packed.len() as u64 * RATIO_LIMIT).min(SIZE_LIMIT)
}

/// The size that a section unpacks to, if it is within the limits.
pub(crate) fn unpacked_size(section: &CompressedData<'_>) -> Option<usize> {
    Some(section.uncompressed_size).filter(|&size| size <= limit(section.data))?.try_into().ok()
}

pub(crate) fn unpack_section(section: CompressedData<'_>) -> Option<Vec<u8>> {
    let (size, mut unpacked) = (unpacked_size(&section)?, Vec::new());
    unpacked.try_reserve_exact(size).ok()?;
    let length = match section.format {
        CompressionFormat::Zlib => {
            unpacked.resize(size, 0);
            let mut decoder = Decoder::new(sirocco::Format::Zlib);
            let progress = decoder.decompress(section.data, &mut unpacked, true).ok()?;
            progress.done.then_some(progress.output.len())?
        }
        CompressionFormat::Zstandard => {
            let mut decoder = zstd::bulk::Decompressor::new().ok()?;
            decoder.decompress_to_buffer(section.data, &mut unpacked).ok()?
        }
        _ => return None,
    };
    (length == size).then_some(unpacked)
}

/// A place in a zlib stream. A clone goes on from the same place.
#[derive(Clone)]
pub(crate) struct Inflater {
    input: Bytes,
    decoder: Box<Decoder>,
    /// The earlier output that the stream may repeat, which ends at `history`, and then the new.
    buffer: Vec<u8>,
    history: usize,
}

impl Inflater {
    pub(crate) fn new(input: Bytes) -> Inflater {
        let decoder = Box::new(Decoder::new(sirocco::Format::Zlib));
        Inflater { input, decoder, buffer: Vec::new(), history: 0 }
    }

    /// Makes the output at least this long. `None` if the stream is damaged or ends before.
    pub(crate) fn fill(&mut self, length: usize) -> Option<()> {
        let more = length.saturating_sub(self.output().len());
        if more > 0 {
            self.buffer.try_reserve(more).ok()?;
            self.buffer.resize(self.history + length, 0);
            let progress = self.decoder.decompress(&self.input, &mut self.buffer, true).ok()?;
            self.input = self.input.slice(progress.consumed..);
            (progress.output.len() == more).then_some(())?;
        }
        Some(())
    }

    pub(crate) fn output(&self) -> &[u8] {
        &self.buffer[self.history..]
    }

    pub(crate) fn into_output(self) -> Bytes {
        Bytes::from(self.buffer).slice(self.history..)
    }

    pub(crate) fn drop_output(&mut self) {
        self.history = self.buffer.len() - self.decoder.make_room(&mut self.buffer);
        self.buffer.truncate(self.history);
    }
}

/// The contents of a gzip, xz, zstd or bzip2 stream. `None` for anything else.
pub(crate) fn decoder(packed: &[u8]) -> Option<impl Read> {
    let decoder: Box<dyn Read> = match packed {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(packed, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
        _ => return None,
    };
    Some(decoder.take(limit(packed)))
}

/// `None` for a file that is not compressed.
pub fn unpack_file(packed: &[u8]) -> Option<io::Result<Vec<u8>>> {
    let mut unpacked = Vec::new();
    Some(decoder(packed)?.read_to_end(&mut unpacked).and_then(|size| {
        let limit = limit(packed);
        let refusal = || io::Error::other(format!("it unpacks to {limit} bytes or more"));
        ((size as u64) < limit).then_some(unpacked).ok_or_else(refusal)
    }))
}
