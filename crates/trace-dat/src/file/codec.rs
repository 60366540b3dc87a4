//! The compression of version 7.

use heatline_base::{Bytes, Cursor, Endian};

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Zstd,
    Zlib,
}

impl Codec {
    pub(super) fn named(name: &[u8]) -> Result<Option<Codec>, Error> {
        match name {
            b"none" => Ok(None),
            b"zstd" => Ok(Some(Codec::Zstd)),
            b"zlib" => Ok(Some(Codec::Zlib)),
            _ => {
                Err(Error::Compression(String::from_utf8_lossy(&name[..name.len().min(16)]).into()))
            }
        }
    }
}

/// No section may unpack to more than this.
const UNPACKED_LIMIT: usize = 256 << 20;

/// A section as the file stores it.
#[derive(Clone, Debug)]
pub struct Packed {
    pub(super) body: Bytes,
    pub(super) codec: Option<Codec>,
    pub(super) endian: Endian,
}

impl Packed {
    /// `None` if it is damaged.
    pub fn unpack(&self) -> Option<Bytes> {
        let Some(codec) = self.codec else { return Some(self.body.clone()) };
        let (chunk, mut contents) =
            (Chunk::take(&mut Cursor::new(&self.body, self.endian))?, Vec::new());
        Inflater::new(codec).unpack(chunk, &mut contents)?;
        Some(contents.into())
    }
}

pub(super) struct Chunk<'a> {
    packed: &'a [u8],
    size: usize,
}

impl<'a> Chunk<'a> {
    /// It starts with its packed and unpacked sizes.
    pub(super) fn take(rest: &mut Cursor<'a>) -> Option<Chunk<'a>> {
        let (packed, size) = (rest.u32()?, rest.u32()? as usize);
        Some(Chunk { packed: rest.bytes(packed.into())?, size })
    }
}

pub(super) enum Inflater {
    Zstd(zstd::zstd_safe::DCtx<'static>),
    Zlib(flate2::Decompress),
}

impl Inflater {
    pub(super) fn new(codec: Codec) -> Inflater {
        match codec {
            Codec::Zstd => Inflater::Zstd(zstd::zstd_safe::DCtx::create()),
            Codec::Zlib => Inflater::Zlib(flate2::Decompress::new(true)),
        }
    }

    /// Appends the chunk's contents, or nothing.
    pub(super) fn unpack(&mut self, chunk: Chunk<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (Chunk { packed, size }, start) = (chunk, out.len());
        out.reserve(Some(size).filter(|size| start + size <= UNPACKED_LIMIT)?);
        let is_whole = match self {
            Inflater::Zstd(context) => {
                let mut end = std::io::Cursor::new(&mut *out);
                end.set_position(start as u64);
                context.decompress(&mut end, packed).is_ok()
            }
            Inflater::Zlib(stream) => {
                stream.reset(true);
                let status = stream.decompress_vec(packed, out, flate2::FlushDecompress::Finish);
                matches!(status, Ok(flate2::Status::StreamEnd))
            }
        } && out.len() == start + size;
        out.truncate(if is_whole { start + size } else { start });
        is_whole.then_some(())
    }
}
