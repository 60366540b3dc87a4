//! Unpacking the binaries in a `perf archive` bundle, a tarball or a Debian package.
//!
//! No path in an archive decides where a file goes: each lands in a numbered folder under its last
//! name, links are passed over, and the files are found again by build id.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use heatline_base::cache::{self, Draft};
use heatline_base::map_file;

use crate::Elf;
use crate::compression::{SIZE_LIMIT, decoder};

/// Past this many bytes, the archives that were used longest ago are dropped.
const CAPACITY: u64 = 8 << 30;
/// Every unpacked archive has this folder, whose date does not change when the archive is used.
pub const WITNESS: &str = ".build-id";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it is not a tar archive or a Debian package")]
    Unknown,
    #[error("it is cut short or damaged")]
    Damaged,
    #[error("its binaries take more than {} GiB", SIZE_LIMIT >> 30)]
    TooLarge,
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it cannot be unpacked to the cache: {0}; XDG_CACHE_HOME sets where that is")]
    Cache(#[from] io::Error),
}

/// The folder in the cache `root` that holds the archive's binaries. It is made only once.
pub fn unpack(archive: &Path, root: &Path) -> Result<PathBuf, Failure> {
    let folder = root.join(key(archive).map_err(Failure::Unreadable)?);
    if folder.is_dir() {
        cache::touch(&folder);
    } else {
        let (bytes, draft) =
            (map_file(archive).map_err(Failure::Unreadable)?, Draft::in_cache(root)?);
        fs::create_dir_all(draft.path().join(WITNESS))?;
        Unpacker { folder: &draft.path(), count: 0, room: SIZE_LIMIT }.archive(&bytes)?;
        draft.keep(&folder)?;
        cache::trim(root, cache::children(root), CAPACITY);
    }
    Ok(folder)
}

/// A copy can be given its original's size and date, but not the time at which it was made.
fn key(archive: &Path) -> io::Result<String> {
    let (metadata, mut key) = (archive.metadata()?, DefaultHasher::new());
    let changed = (metadata.ctime(), metadata.ctime_nsec());
    (archive.canonicalize()?, metadata.len(), metadata.modified()?, changed).hash(&mut key);
    Ok(format!("{:016x}", key.finish()))
}

struct Unpacker<'a> {
    folder: &'a Path,
    count: usize,
    room: u64,
}

impl Unpacker<'_> {
    fn archive(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if !bytes.starts_with(b"!<arch>\n") {
            return self.tarball(bytes);
        }
        let mut members = ar::Archive::new(bytes);
        while let Some(mut member) = members.next_entry().transpose().or(Err(Failure::Damaged))? {
            if member.header().identifier().starts_with(b"data.tar") {
                let mut data = Vec::new();
                member.read_to_end(&mut data).map_err(Failure::Unreadable)?;
                return self.tarball(&data);
            }
        }
        Err(Failure::Unknown)
    }

    fn tarball(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let mut decoder = decoder(bytes);
        let mut plain = bytes;
        let stream: &mut dyn Read = decoder.as_mut().map_or(&mut plain, |decoder| decoder);
        let mut tarball = tar::Archive::new(stream);
        for (index, entry) in tarball.entries().or(Err(Failure::Unknown))?.enumerate() {
            // The library's own message quotes the bytes that it could not read.
            let entry =
                entry.or(Err(if index == 0 { Failure::Unknown } else { Failure::Damaged }))?;
            if entry.header().entry_type().is_file() {
                self.file(entry)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, mut entry: tar::Entry<'_, impl Read>) -> Result<(), Failure> {
        let (path, mut start) = (entry.path().or(Err(Failure::Damaged))?.into_owned(), Vec::new());
        (&mut entry).take(4).read_to_end(&mut start).or(Err(Failure::Damaged))?;
        let Some(destination) = self.destination(&path, &start) else { return Ok(()) };
        self.room = self.room.checked_sub(entry.size()).ok_or(Failure::TooLarge)?;
        fs::create_dir_all(destination.parent().unwrap_or(self.folder))?;
        let (mut file, mut buffer) = (File::create(&destination)?, vec![0; 1 << 16]);
        file.write_all(&start)?;
        while let count @ 1.. = entry.read(&mut buffer).or(Err(Failure::Damaged))? {
            file.write_all(&buffer[..count])?;
        }
        if file.metadata()?.len() != entry.size() {
            return Err(Failure::Damaged);
        }
        // Sources are judged by whether they are newer than their binary.
        let seconds = entry.header().mtime().or(Err(Failure::Damaged))?.min(u32::MAX.into());
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?;
        if path.extension().is_some_and(|it| it == "dwo")
            && let Ok(object) = Elf::parse(&destination, map_file(&destination)?)
        {
            let links = object.cached_names().into_iter().map(|name| self.folder.join(name));
            links.filter(|it| !it.exists()).try_for_each(|it| fs::hard_link(&destination, it))?;
        }
        Ok(())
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
            _ if name.ends_with(".dwp") => String::new(),
            _ if start == b"\x7fELF" || name.contains(".ko.") => {
                self.count += 1;
                self.count.to_string()
            }
            _ => return None,
        };
        Some(self.folder.join(place).join(name))
    }
}
