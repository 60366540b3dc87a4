//! Files as shared bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::Bytes;

/// Maps a regular file, whose path may come from a recording. One that states no size is empty,
/// since some of the kernel's block or never end.
pub fn map_file(path: &Path) -> io::Result<Bytes> {
    match stated_size(path)? {
        0 => Ok(Bytes::new()),
        _ => map_open_file(&File::open(path)?),
    }
}

/// Reads a regular file to its end, whatever size it states. For paths that the user gave.
pub fn read_file(path: &Path) -> io::Result<Bytes> {
    stated_size(path)?;
    Ok(std::fs::read(path)?.into())
}

/// Anything but a regular file is refused unopened, because opening a FIFO would block.
fn stated_size(path: &Path) -> io::Result<u64> {
    let metadata = path.metadata()?;
    metadata
        .is_file()
        .then_some(metadata.len())
        .ok_or_else(|| io::Error::other("not a regular file"))
}

/// Maps an open file, or reads it if it cannot be mapped, as those in `/sys`.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_states_no_size_is_read_only_on_request() {
        let status = Path::new("/proc/self/status");
        assert!(map_file(status).unwrap().is_empty());
        assert!(read_file(status).unwrap().starts_with(b"Name:"));
        assert!(read_file(Path::new("/dev/zero")).is_err());
    }
}
