//! Files as inputs. A query that reads one depends on its stamp, so it reruns when that changes.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use heatline_base::{Bytes, map_file, map_open_file, read_file};
use salsa::{Durability, Setter};

use crate::db::{Db, config};
use crate::{Database, Error, Result};

#[salsa::input(debug)]
pub(crate) struct File {
    #[returns(deref)]
    pub(crate) path: PathBuf,
    /// `None` while the file does not exist.
    #[returns(copy)]
    pub(crate) stamp: Option<Stamp>,
    /// Contents that are not on disk, as a pipe's.
    pub(crate) buffer: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) modified: SystemTime,
    pub(crate) is_folder: bool,
    pub(crate) size: u64,
    inode: u64,
    /// A recording made with sudo becomes readable only when one of these changes.
    owner_and_mode: (u32, u32),
}

impl Stamp {
    fn of(path: &Path) -> Option<Stamp> {
        let metadata = path.metadata().ok()?;
        let (size, inode, is_folder) = (metadata.len(), metadata.ino(), metadata.is_dir());
        let owner_and_mode = (metadata.uid(), metadata.mode());
        Some(Stamp { modified: metadata.modified().ok()?, is_folder, size, inode, owner_and_mode })
    }
}

/// The input for a path, made on first use.
pub(crate) fn file(db: &dyn Db, path: &Path) -> File {
    let mut files = db.shared().files.lock().unwrap_or_else(|poison| poison.into_inner());
    *files.entry(path.to_owned()).or_insert_with(|| {
        File::builder(path.to_owned(), Stamp::of(path), None).durability(Durability::MEDIUM).new(db)
    })
}

/// The file as it is on disk.
pub(crate) fn read(db: &dyn Db, path: &Path) -> io::Result<Bytes> {
    const LARGEST_IN_MEMORY: usize = 512 << 20;
    let _ = file(db, path).stamp(db);
    let config = config(db);
    let is_snapshot = config.snapshots.as_ref().is_some_and(|folder| path.starts_with(folder));
    // Touching the map of a file that was since truncated raises SIGBUS.
    let needs_copy = config.is_long_lived && !is_installed(db, path) && !is_snapshot;
    let mapped = map_file(path)?;
    match mapped.len() {
        size if size == 0 || !needs_copy => Ok(mapped),
        ..=LARGEST_IN_MEMORY => read_file(path),
        _ => spooled(fs::File::open(path)?),
    }
}

/// Enough of a file to tell its kind. It is empty if the file cannot be read.
pub(crate) fn first_bytes(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
    }
    start
}

/// Whether a package manager or a download put the file there. Those never rewrite a file.
pub(crate) fn is_installed(db: &dyn Db, path: &Path) -> bool {
    const FOLDERS: [&str; 7] =
        ["/usr/lib", "/usr/lib64", "/usr/bin", "/usr/sbin", "/lib", "/lib64", "/nix/store"];
    let config = config(db);
    let caches = config.debuginfod.iter().map(|servers| &servers.cache).chain(&config.archives);
    FOLDERS.iter().map(Path::new).chain(caches.map(PathBuf::as_path)).any(|it| path.starts_with(it))
}

/// Whether the file on disk is still the one that queries know.
pub(crate) fn is_current(db: &dyn Db, path: &Path) -> bool {
    file(db, path).stamp(db) == Stamp::of(path)
}

/// Maps a copy in a nameless temporary file, which nobody else can change.
fn spooled(mut stream: impl Read) -> io::Result<Bytes> {
    let mut spool = tempfile::tempfile()?;
    io::copy(&mut stream, &mut spool)?;
    map_open_file(&spool)
}

pub(crate) fn modified(db: &dyn Db, path: &Path) -> Option<SystemTime> {
    Some(file(db, path).stamp(db)?.modified)
}

impl Database {
    /// The files that queries have read, and that exist.
    pub fn files_read(&self) -> Vec<PathBuf> {
        let existing = self.files().into_iter().filter(|file| file.stamp(self).is_some());
        existing.map(|file| file.path(self).to_owned()).collect()
    }

    /// The files that queries have looked at and that were changed, made or deleted since.
    pub fn changed_files(&self) -> Vec<PathBuf> {
        let paths = self.files().into_iter().map(|file| file.path(self));
        paths.filter(|path| !is_current(self, path)).map(Path::to_owned).collect()
    }

    /// Takes in the changes to files, and returns the paths of those that changed.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let changed = self.changed_files();
        if !changed.is_empty() {
            self.interrupt();
        }
        for path in &changed {
            file(self, path).set_stamp(self).to(Stamp::of(path));
        }
        changed
    }

    fn files(&self) -> Vec<File> {
        let files = self.shared().files.lock().unwrap_or_else(|poison| poison.into_inner());
        files.values().copied().collect()
    }

    /// Makes all that `stream` yields the contents of `path`. Recordings are read in two passes,
    /// so it is spooled to a temporary file rather than held in memory.
    pub fn spool(&mut self, path: &Path, stream: impl Read) -> Result<()> {
        let contents = spooled(stream).map_err(|error| Error::in_file(path, error))?;
        self.interrupt();
        file(self, path).set_buffer(self).to(Some(contents));
        Ok(())
    }
}
