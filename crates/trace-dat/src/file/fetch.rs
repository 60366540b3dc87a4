//! Copying blocks of pages out of the file and decompressing them, ahead of their reader.

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};

use heatline_base::{Bytes, Cursor, Endian};

use super::codec::{Chunk, Codec, Inflater};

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

/// A part of the file that holds whole pages, or whole chunks of them.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) length: usize,
    pub(super) page_size: usize,
    pub(super) codec: Option<Codec>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Flaw {
    Cut,
    Damaged,
}

/// Whole pages, but for the last of a file that is cut short.
#[derive(Default)]
pub(super) struct Block {
    pub(super) pages: Vec<u8>,
    /// What kept further pages from following these.
    pub(super) flaw: Option<Flaw>,
}

struct Job {
    extent: Extent,
    /// Its memory is used again.
    spare: Vec<u8>,
    reply: SyncSender<Block>,
}

/// What one thread needs to do jobs.
struct Bench {
    file: Arc<dyn ReadAt>,
    endian: Endian,
    inflater: Option<Inflater>,
    packed: Vec<u8>,
}

impl Bench {
    fn run(&mut self, Job { extent, spare: mut pages, reply }: Job) {
        let stored = if extent.codec.is_some() { &mut self.packed } else { &mut pages };
        stored.resize(extent.length, 0);
        let length = self.file.read_at(extent.offset, stored);
        stored.truncate(length);
        if let Some(codec) = extent.codec {
            let inflater = self.inflater.get_or_insert_with(|| Inflater::new(codec));
            let mut chunks = Cursor::new(&self.packed, self.endian);
            let mut filled = 0;
            while let Some(chunk) = Chunk::take(&mut chunks) {
                filled = inflater.unpack(chunk, &mut pages, filled).unwrap_or_else(|| {
                    // A page that claims more than it can hold marks the gap.
                    pages.truncate(filled);
                    pages.resize(filled + extent.page_size, 0xff);
                    pages.len()
                });
            }
            pages.truncate(filled);
        }
        let flaw = (length < extent.length).then_some(Flaw::Cut);
        // The reader may have seen enough.
        let _ = reply.send(Block { pages, flaw });
    }
}

/// A queue of jobs. Its helper threads end when it is dropped.
pub(super) struct Fetcher {
    pub(super) file: Arc<dyn ReadAt>,
    pub(super) endian: Endian,
    jobs: Sender<Job>,
    queue: Arc<Mutex<Receiver<Job>>>,
    own: RefCell<Bench>,
}

impl Fetcher {
    pub(super) fn new(file: Arc<dyn ReadAt>, endian: Endian, helpers: usize) -> Fetcher {
        let (jobs, queue) = channel();
        let queue = Arc::new(Mutex::new(queue));
        let bench = || Bench { file: file.clone(), endian, inflater: None, packed: Vec::new() };
        for _ in 0..helpers {
            let (queue, mut bench) = (queue.clone(), bench());
            let next = move || queue.lock().ok()?.recv().ok();
            let work = move || std::iter::from_fn(next).for_each(|job| bench.run(job));
            // Without helpers the reader does every job.
            let _ = std::thread::Builder::new().spawn(work);
        }
        Fetcher { own: bench().into(), file, endian, jobs, queue }
    }

    pub(super) fn order(&self, extent: Extent, spare: Vec<u8>) -> Receiver<Block> {
        let (reply, ordered) = sync_channel(1);
        self.jobs.send(Job { extent, spare, reply }).expect("the queue lives as long as its jobs");
        ordered
    }

    /// Rather than wait idly, does the jobs that no helper has taken.
    pub(super) fn collect(&self, ordered: Receiver<Block>) -> Block {
        loop {
            if let Ok(block) = ordered.try_recv() {
                return block;
            }
            // A helper holds the lock only while it has nothing to do.
            match self.queue.try_lock().ok().and_then(|queue| queue.try_recv().ok()) {
                Some(job) => self.own.borrow_mut().run(job),
                None => return ordered.recv().expect("the helper threads are running"),
            }
        }
    }
}
