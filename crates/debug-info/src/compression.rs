//! Unpacking compressed sections and files.

use std::io::{self, Read};

use object::{CompressedData, CompressionFormat};

/// Nothing is unpacked past this size.
pub(crate) const SIZE_LIMIT: u64 = 8 << 30;
/// deflate cannot exceed this ratio, and debug info under zstd comes nowhere near it. A header
/// that claims more is damaged.
const RATIO_LIMIT: u64 = 1032;

fn limit(packed: &[u8]) -> u64 {
    (packed.len() as u64 * RATIO_LIMIT).min(SIZE_LIMIT)
}

pub(crate) fn unpack_section(section: CompressedData<'_>) -> Option<Vec<u8>> {
    let size = Some(section.uncompressed_size).filter(|&size| size <= limit(section.data))?;
    let mut unpacked = Vec::new();
    unpacked.try_reserve_exact(usize::try_from(size).ok()?).ok()?;
    match section.format {
        CompressionFormat::Zlib => {
            let flush = flate2::FlushDecompress::Finish;
            flate2::Decompress::new(true)
                .decompress_vec(section.data, &mut unpacked, flush)
                .ok()?;
        }
        CompressionFormat::Zstandard => {
            let mut decoder = zstd::bulk::Decompressor::new().ok()?;
            decoder.decompress_to_buffer(section.data, &mut unpacked).ok()?;
        }
        _ => return None,
    }
    (unpacked.len() as u64 == size).then_some(unpacked)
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
    Some(decoder(packed)?.read_to_end(&mut unpacked).map(|_| unpacked))
}
