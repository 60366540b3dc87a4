//! Copies of sampled binaries and sources, so that a recording outlives the next edit and build.
//!
//! An entry is a folder `.build-id/xx/yyyy…` with `elf`, maybe `debug`, a link `original`, and
//! `sources/`. That is the layout of perf's build-id cache, so one search finds binaries in both.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use heatline_base::{BuildId, FxIndexMap};
use heatline_debug_info::Image;

use crate::db::{Db, config};
use crate::frames::{Detail, frames};
use crate::loaded::loaded;
use crate::sources::{self, Builds, Owner, SourceFile};
use crate::views::line_costs;
use crate::{Database, Error, Result, Selection, SourceText, files};

/// Past this many bytes, the builds that were used longest ago are dropped.
const CAPACITY: u64 = 2 << 30;
const ORIGINAL: &str = "original";

/// The user's snapshot cache. Its last part is the version of the layout.
pub fn snapshot_folder() -> Option<PathBuf> {
    Some(crate::db::cache_home()?.join("heatline/snapshots/v1"))
}

/// Empties the user's snapshot cache, and returns how many bytes that freed.
pub fn clear_snapshots() -> Result<u64> {
    let Some(folder) = snapshot_folder().filter(|folder| folder.exists()) else { return Ok(0) };
    let size = size_of(&folder);
    fs::remove_dir_all(&folder).map_err(|error| Error::in_file(&folder, error))?;
    Ok(size)
}

/// The text that the file at `path` had when this build was made.
pub(crate) fn source(db: &dyn Db, build: &BuildId, path: &Path) -> Option<Arc<SourceText>> {
    sources::text(db, &source_path(&entry(config(db).snapshots.as_ref()?, build), path))
}

/// Whether `binary` is a snapshot of a file that has since changed or gone.
pub(crate) fn has_outlived_original(db: &dyn Db, binary: &Path) -> bool {
    let is_snapshot = config(db).snapshots.as_ref().is_some_and(|root| binary.starts_with(root));
    let original = is_snapshot.then(|| binary.with_file_name(ORIGINAL).read_link().ok()).flatten();
    original.is_some_and(|original| files::modified(db, &original) != files::modified(db, binary))
}

impl Database {
    /// Keeps the user's own sampled binaries, and those of their sampled sources that have not
    /// changed since. It does nothing if snapshots are off.
    pub fn take_snapshots(&self, selection: &Selection) -> Result<()> {
        let Some(root) = &self.config().snapshots else { return Ok(()) };
        let view = selection.view(self);
        let builds = Builds::of(loaded(self, view.source(self))?);
        let own = line_costs(self, view)?.own.min(Owner::Dependency);
        let mut by_build = FxIndexMap::<&BuildId, (&Image, Vec<&SourceFile>)>::default();
        for file in &frames(self, view.source(self), Detail::Lines)?.files {
            if let Some(image) = builds.image(file).filter(|_| file.owner <= own)
                && !files::is_installed(self, image.binary().path())
                && let Some(build) = &image.binary().build_id
            {
                by_build.entry(build).or_insert((image, Vec::new())).1.push(file);
            }
        }
        for (build, (image, sources)) in by_build {
            let stage = self.shared().task.stage("taking snapshots", sources.len() as u64);
            let entry = entry(root, build);
            let keep = || {
                keep_binaries(self, &entry, image)?;
                for file in &sources {
                    let copy = source_path(&entry, &file.path);
                    if !copy.exists()
                        && let Some(text) = file.compiled_text(self, Some(image))
                    {
                        write(&copy, text.as_str().as_bytes(), None)?;
                    }
                    stage.advance(1);
                }
                make_folder(&entry)?;
                // It is there already if this build was kept before.
                let _ = symlink(std::path::absolute(image.binary().path())?, entry.join(ORIGINAL));
                fs::File::open(&entry)?.set_modified(SystemTime::now())
            };
            keep().map_err(|error| {
                Error::in_file(root, format!("cannot keep a snapshot: {error}"))
            })?;
        }
        evict(root, CAPACITY);
        Ok(())
    }
}

fn keep_binaries(db: &dyn Db, entry: &Path, image: &Image) -> io::Result<()> {
    for (name, elf) in [("elf", Some(image.binary())), ("debug", image.debug_file())] {
        let copy = entry.join(name);
        if let Some(elf) = elf.filter(|elf| elf.bytes().len() as u64 <= CAPACITY / 2)
            && !copy.exists()
        {
            // Sources are judged by the binary's date, so the copy keeps it.
            write(&copy, elf.bytes(), files::modified(db, elf.path()))?;
        }
    }
    Ok(())
}

/// A file appears whole or not at all, and never changes, so others may map it.
fn write(path: &Path, bytes: &[u8], modified: Option<SystemTime>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    modified.map_or(Ok(()), |time| file.as_file().set_modified(time))?;
    file.persist(path)?;
    Ok(())
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn entry(root: &Path, build: &BuildId) -> PathBuf {
    let name = build.to_string();
    root.join(".build-id").join(&name[..2]).join(&name[2..])
}

fn source_path(entry: &Path, source: &Path) -> PathBuf {
    let names = source.components().filter(|part| matches!(part, Component::Normal(_)));
    entry.join("sources").join(names.collect::<PathBuf>())
}

fn evict(root: &Path, capacity: u64) {
    let entries = children(&root.join(".build-id")).flat_map(|folder| children(&folder.path()));
    let mut entries: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))).collect();
    entries.sort_unstable();
    let mut used = 0;
    for (_, entry) in entries.iter().rev() {
        used += size_of(entry);
        if used > capacity {
            // Another process may be dropping the same entry.
            let _ = fs::remove_dir_all(entry);
        }
    }
}

fn size_of(folder: &Path) -> u64 {
    let size = |child: fs::DirEntry| {
        let metadata = child.metadata().ok()?;
        Some(if metadata.is_dir() { size_of(&child.path()) } else { metadata.len() })
    };
    children(folder).filter_map(size).sum()
}

fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_builds_used_longest_ago_go_first() {
        let root = tempfile::tempdir().unwrap();
        let entries = [2, 3, 1].map(|day: u8| {
            let entry = entry(root.path(), &BuildId::new(&[day; 20]).unwrap());
            write(&source_path(&entry, "/a/../b.c".as_ref()), &[0; 100], None).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 * u64::from(day));
            fs::File::open(&entry).unwrap().set_modified(used).unwrap();
            entry
        });
        evict(root.path(), 250);
        assert_eq!(entries.map(|entry| entry.exists()), [true, true, false]);
    }
}
