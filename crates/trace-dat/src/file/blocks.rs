//! One CPU's pages, fetched and decompressed a block at a time.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use heatline_base::{Bytes, Cursor, Endian};

use super::{CpuData, Instance};
use crate::{Error, Warning};

/// The bytes of a trace. Events are copied out through this rather than read from a map, whose
/// pages would all stay in the process's memory.
pub trait ReadAt: Send + Sync {
    /// Returns how much of `buffer` was filled, which is all of it unless the file ends.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize;
}

impl ReadAt for Bytes {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let rest = Cursor::new(self, Endian::Little).at(offset).unwrap_or_default().rest();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }
}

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

/// No chunk or section may unpack to more than this.
const UNPACKED_LIMIT: usize = 256 << 20;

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

    /// Appends the contents of the next chunk, which starts with its packed and unpacked sizes.
    pub(super) fn chunk(&mut self, rest: &mut Cursor<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (packed, size) = (rest.u32()?, rest.u32()? as usize);
        let (packed, start) = (rest.bytes(packed.into())?, out.len());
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

pub(super) struct Blocks {
    file: Arc<dyn ReadAt>,
    endian: Endian,
    cpu: u32,
    offset: u64,
    end: u64,
    block_size: usize,
    inflater: Option<Inflater>,
    /// Unknown until their number is read.
    chunks_left: Option<u32>,
    packed: Vec<u8>,
}

/// Whole pages, but for the last of a file that is cut short. Empty at the end.
#[derive(Default)]
pub(super) struct Block {
    pub(super) pages: Vec<u8>,
    pub(super) warning: Option<Warning>,
}

impl Blocks {
    pub(super) fn new(
        file: Arc<dyn ReadAt>,
        endian: Endian,
        instance: &Instance,
        data: CpuData,
        size: usize,
    ) -> Blocks {
        Blocks {
            file,
            endian,
            cpu: data.cpu,
            offset: data.offset,
            end: data.offset.saturating_add(data.size),
            block_size: size.next_multiple_of(instance.page_size as usize),
            inflater: instance.codec.map(Inflater::new),
            chunks_left: None,
            packed: Vec::new(),
        }
    }

    fn fill(&mut self, block: &mut Block) {
        block.warning = None;
        if self.inflater.is_some() {
            block.pages.clear();
            while block.pages.len() < self.block_size && self.chunks_left != Some(0) {
                if self.inflate_next(block).is_none() {
                    block.warning = Some(Warning::CutShort);
                    self.chunks_left = Some(0);
                }
            }
            return;
        }
        let wanted = (self.end - self.offset).min(self.block_size as u64) as usize;
        block.pages.resize(wanted, 0);
        let length = self.file.read_at(self.offset, &mut block.pages);
        block.pages.truncate(length);
        self.offset += length as u64;
        if length < wanted {
            (block.warning, self.offset) = (Some(Warning::CutShort), self.end);
        }
    }

    /// `None` if the file ends first.
    fn inflate_next(&mut self, block: &mut Block) -> Option<()> {
        let first_word = self.read(4)?.u32()?;
        let Some(left) = self.chunks_left else {
            (self.chunks_left, self.offset) = (Some(first_word), self.offset + 4);
            return Some(());
        };
        let length = Some(8 + first_word as usize)
            .filter(|&it| it <= UNPACKED_LIMIT && self.offset < self.end)?;
        self.read(length)?;
        (self.chunks_left, self.offset) = (Some(left - 1), self.offset + length as u64);
        let mut chunk = Cursor::new(&self.packed[..length], self.endian);
        if self.inflater.as_mut()?.chunk(&mut chunk, &mut block.pages).is_none() {
            block.warning = Some(Warning::DamagedData(self.cpu));
        }
        Some(())
    }

    fn read(&mut self, length: usize) -> Option<Cursor<'_>> {
        self.packed.resize(self.packed.len().max(length), 0);
        let buffer = &mut self.packed[..length];
        (self.file.read_at(self.offset, buffer) == length).then(|| Cursor::new(buffer, self.endian))
    }
}

type Loan = (Box<Blocks>, Block);

/// A thread that fills each CPU's next block while the current one is being printed. It ends when
/// the last handle is dropped.
#[derive(Clone)]
pub(super) struct Worker(Sender<(Loan, Sender<Loan>)>);

impl Worker {
    pub(super) fn start() -> Option<Worker> {
        let (jobs, queue) = channel::<(Loan, Sender<Loan>)>();
        let work = move || {
            for ((mut blocks, mut block), reply) in queue {
                blocks.fill(&mut block);
                // The reader may have seen enough.
                let _ = reply.send((blocks, block));
            }
        };
        std::thread::Builder::new().spawn(work).ok().map(|_| Worker(jobs))
    }

    fn lend(&self, loan: Loan) -> Receiver<Loan> {
        let (reply, filled) = channel();
        // If the thread has died, receiving says so.
        let _ = self.0.send((loan, reply));
        filled
    }
}

pub(super) enum Supply {
    Direct(Box<Blocks>),
    Ahead(Worker, Receiver<Loan>),
}

impl Supply {
    pub(super) fn new(blocks: Blocks, worker: Option<&Worker>) -> Supply {
        match worker {
            Some(worker) => {
                Supply::Ahead(worker.clone(), worker.lend((blocks.into(), Block::default())))
            }
            None => Supply::Direct(blocks.into()),
        }
    }

    /// Replaces `block` with the next one.
    pub(super) fn refill(&mut self, block: &mut Block) {
        match self {
            Supply::Direct(blocks) => blocks.fill(block),
            Supply::Ahead(worker, filled) => {
                let (blocks, next) = filled.recv().expect("the decompressing thread is running");
                *filled = worker.lend((blocks, std::mem::replace(block, next)));
            }
        }
    }
}
