//! The compression of version 7.

use heatline_base::{Bytes, Cursor, Endian, filled_bytes};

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
        let chunk = Chunk::take(&mut Cursor::new(&self.body, self.endian))?;
        let size = Some(chunk.size).filter(|&size| size <= UNPACKED_LIMIT)?;
        filled_bytes(size, |room| Inflater::new(codec).fill(chunk.packed, room))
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

    /// Puts the chunk's contents into `out` from `start` on, and returns where they end. What
    /// `out` holds there is overwritten, which spares clearing it.
    pub(super) fn unpack(
        &mut self,
        chunk: Chunk<'_>,
        out: &mut Vec<u8>,
        start: usize,
    ) -> Option<usize> {
        let end = start.checked_add(chunk.size).filter(|&end| end <= UNPACKED_LIMIT)?;
        out.resize(end.max(out.len()), 0);
        self.fill(chunk.packed, &mut out[start..end]).map(|()| end)
    }

    /// `None` unless the contents are just as long as `room`.
    fn fill(&mut self, packed: &[u8], room: &mut [u8]) -> Option<()> {
        let length = match self {
            Inflater::Zstd(context) => context.decompress(room, packed).ok()?,
            Inflater::Zlib(stream) => {
                stream.reset(true);
                let status = stream.decompress(packed, room, flate2::FlushDecompress::Finish);
                status.ok().filter(|&it| it == flate2::Status::StreamEnd)?;
                stream.total_out() as usize
            }
        };
        (length == room.len()).then_some(())
    }
}
