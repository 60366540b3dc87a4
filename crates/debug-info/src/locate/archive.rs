//! Unpacking the binaries in a `perf archive` bundle, a tarball or a Debian package.
//!
//! No path in an archive decides where a file goes: each lands in a numbered folder under its last
//! name, links are passed over, and the files are found again by build id.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use heatline_base::map_file;

use crate::compression::{SIZE_LIMIT, decoder};

/// How many unpacked archives stay in the cache.
const KEPT: usize = 8;

/// The folder under `cache` that holds the archive's binaries. It is made only once.
pub fn unpack(archive: &Path, cache: &Path) -> io::Result<PathBuf> {
    let (metadata, mut key) = (archive.metadata()?, DefaultHasher::new());
    (archive.canonicalize()?, metadata.len(), metadata.modified()?).hash(&mut key);
    let folder = cache.join(format!("{:016x}", key.finish()));
    if let Ok(folder) = File::open(&folder) {
        // The date says when it was last used, which a read-only cache can do without.
        let _ = folder.set_modified(SystemTime::now());
    } else {
        fs::create_dir_all(cache)?;
        let unfinished = tempfile::tempdir_in(cache)?;
        let mut unpacker = Unpacker { folder: unfinished.path(), count: 0, room: SIZE_LIMIT };
        unpacker.archive(&map_file(archive)?)?;
        // Another process may have finished first.
        fs::rename(&unfinished, &folder)
            .or_else(|error| folder.metadata().map(drop).or(Err(error)))?;
        evict(cache)?;
    }
    Ok(folder)
}

fn evict(cache: &Path) -> io::Result<()> {
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut folders: Vec<_> = cache.read_dir()?.flatten().filter_map(dated).collect();
    folders.sort();
    folders.iter().rev().skip(KEPT).try_for_each(|(_, folder)| fs::remove_dir_all(folder))
}

struct Unpacker<'a> {
    folder: &'a Path,
    count: usize,
    room: u64,
}

impl Unpacker<'_> {
    fn archive(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !bytes.starts_with(b"!<arch>\n") {
            return self.tarball(bytes);
        }
        let mut members = ar::Archive::new(bytes);
        while let Some(mut member) = members.next_entry().transpose()? {
            if member.header().identifier().starts_with(b"data.tar") {
                let mut data = Vec::new();
                member.read_to_end(&mut data)?;
                return self.tarball(&data);
            }
        }
        Err(io::Error::other("not a Debian package"))
    }

    fn tarball(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut decoder = decoder(bytes);
        let mut plain = bytes;
        let stream: &mut dyn Read = decoder.as_mut().map_or(&mut plain, |decoder| decoder);
        let mut tarball = tar::Archive::new(stream);
        for (index, entry) in tarball.entries()?.enumerate() {
            // The library's own message quotes the bytes that it could not read.
            let mut entry = entry.map_err(|_| match index {
                0 => io::Error::other("not a tar archive or a Debian package"),
                _ => io::Error::other("the archive is cut short or damaged"),
            })?;
            if entry.header().entry_type().is_file() {
                let path = entry.path()?.into_owned();
                let seconds = Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into()));
                if let Some(file) = self.file(&path, entry.size(), &mut entry)? {
                    // Sources are judged by whether they are newer than their binary.
                    file.set_modified(SystemTime::UNIX_EPOCH + seconds)?;
                }
            }
        }
        Ok(())
    }

    fn file(
        &mut self,
        path: &Path,
        size: u64,
        contents: &mut dyn Read,
    ) -> io::Result<Option<File>> {
        let mut start = Vec::new();
        contents.take(4).read_to_end(&mut start)?;
        let Some(destination) = self.destination(path, &start) else { return Ok(None) };
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            io::Error::other(format!("its binaries take more than {} GiB", SIZE_LIMIT >> 30))
        })?;
        fs::create_dir_all(destination.parent().unwrap_or(self.folder))?;
        let mut file = File::create(destination)?;
        match io::copy(&mut start.chain(contents), &mut file)? == size {
            true => Ok(Some(file)),
            false => Err(io::Error::other("the archive is cut short or damaged")),
        }
    }

    fn destination(&mut self, path: &Path, start: &[u8]) -> Option<PathBuf> {
        let name = path.file_name()?.to_str()?;
        // perf keeps a file as `PATH/BUILD-ID/elf`, and beside it what has no id of its own.
        let id = (path.parent().and_then(|it| it.file_name()?.to_str()))
            .filter(|id| id.len() >= 16 && id.bytes().all(|it| it.is_ascii_hexdigit()));
        let place = match id {
            Some(id) if matches!(name, "elf" | "debug" | "vdso" | "kallsyms") => {
                format!(".build-id/{}/{}", &id[..2], &id[2..])
            }
            _ if name.ends_with(".dwo") || name.ends_with(".dwp") => String::new(),
            _ if start == b"\x7fELF" || name.contains(".ko.") => {
                self.count += 1;
                self.count.to_string()
            }
            _ => return None,
        };
        Some(self.folder.join(place).join(name))
    }
}
