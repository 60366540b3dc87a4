//! Files as inputs. A query that reads one depends on its stamp, so it reruns when that changes.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use heatline_base::{Bytes, map_file, map_open_file};
use salsa::{Durability, Setter};

use crate::db::Db;
use crate::{Database, Error, Result};

#[salsa::input(debug)]
pub(crate) struct File {
    #[returns(deref)]
    pub(crate) path: PathBuf,
    /// `None` while the file does not exist.
    #[returns(copy)]
    pub(crate) stamp: Option<Stamp>,
    /// Contents that are not on disk: a pipe's, or an editor's unsaved text.
    pub(crate) buffer: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) modified: SystemTime,
    pub(crate) is_folder: bool,
    size: u64,
    inode: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Stamp> {
        let metadata = path.metadata().ok()?;
        let (size, inode, is_folder) = (metadata.len(), metadata.ino(), metadata.is_dir());
        Some(Stamp { modified: metadata.modified().ok()?, is_folder, size, inode })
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
    let _ = file(db, path).stamp(db);
    map_file(path)
}

pub(crate) fn modified(db: &dyn Db, path: &Path) -> Option<SystemTime> {
    Some(file(db, path).stamp(db)?.modified)
}

impl Database {
    /// Notes which of the files that queries have read were changed, made or deleted since.
    /// Returns their paths.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let files: Vec<File> =
            self.shared().files.lock().iter().flat_map(|it| it.values().copied()).collect();
        let mut changed = Vec::new();
        for file in files {
            let stamp = Stamp::of(file.path(self));
            if stamp != file.stamp(self) {
                self.interrupt();
                file.set_stamp(self).to(stamp);
                changed.push(file.path(self).to_owned());
            }
        }
        changed
    }

    /// Makes all that `stream` yields the contents of `path`. Recordings are read in two passes,
    /// so it is spooled to a nameless temporary file rather than held in memory.
    pub fn spool(&mut self, path: &Path, mut stream: impl io::Read) -> Result<()> {
        let mut spool = || {
            let mut spool = tempfile::tempfile()?;
            io::copy(&mut stream, &mut spool)?;
            map_open_file(&spool)
        };
        let contents = spool().map_err(|error: io::Error| Error::in_file(path, error))?;
        self.interrupt();
        file(self, path).set_buffer(self).to(Some(contents));
        Ok(())
    }
}
