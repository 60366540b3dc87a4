//! Files as shared bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::Bytes;

/// Maps a regular file. Anything else is refused unopened, because paths come from recordings
/// and opening a FIFO would block.
pub fn map_file(path: &Path) -> io::Result<Bytes> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    map_open_file(&File::open(path)?)
}

/// Maps an open file, or reads it if it cannot be mapped, as those in `/proc` and `/sys`.
pub fn map_open_file(mut file: &File) -> io::Result<Bytes> {
    // SAFETY: the map is read-only and parsed as untrusted bytes. Another process can still
    // truncate the file, so long-lived callers copy what may be rewritten.
    match unsafe { memmap2::Mmap::map(file) } {
        Ok(map) if !map.is_empty() => Ok(Bytes::from_owner(map)),
        _ => {
            let mut contents = Vec::new();
            file.read_to_end(&mut contents)?;
            Ok(contents.into())
        }
    }
}
