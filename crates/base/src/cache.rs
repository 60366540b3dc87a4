//! The one way of writing to a cache, and of trimming it.
//!
//! An entry is made as a draft and gets its name in one step, and loses its name in one step before
//! it is deleted. So whatever happens to a writer, a reader finds an entry whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

const DRAFT_PREFIX: &str = ".heatline-draft-";

/// The folder for all programs' caches.
pub fn home() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    stated.filter(|it| it.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

/// The user's private folder in memory, for what must not outlast the boot or reach a disk.
pub fn in_memory() -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("XDG_RUNTIME_DIR")?);
    // `su` and `sudo -E` pass on that of another user.
    let is_own = folder.metadata().ok()?.uid() == Path::new("/proc/self").metadata().ok()?.uid();
    (folder.is_absolute() && is_own).then_some(folder)
}

/// A private place for a file or folder that is not whole yet. Dropping it deletes what is there.
pub struct Draft {
    folder: TempDir,
    /// Held from before anything is in the folder. The kernel releases it if we are killed.
    _lock: File,
}

impl Draft {
    /// Also deletes the drafts that killed processes left in `parent`.
    pub fn new_in(parent: &Path) -> io::Result<Draft> {
        sweep(parent);
        let folder = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)
            // The library's message has the draft's name, which means nothing to the user.
            .map_err(|error| io::Error::from(error.kind()))?;
        let lock = File::open(&folder)?;
        // Where there are no locks, no draft counts as abandoned.
        let _ = lock.lock();
        Ok(Draft { folder, _lock: lock })
    }

    /// The same, in a cache whose folder may not exist yet.
    pub fn in_cache(root: &Path) -> io::Result<Draft> {
        make_folder(root)?;
        Draft::new_in(root)
    }

    /// Where to make the file or folder.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("draft")
    }

    /// Gives it its name. A file replaces its namesake; a folder yields to one that came first.
    pub fn keep(self, path: &Path) -> io::Result<()> {
        let draft = self.path();
        flush(&draft)?;
        path.parent().map_or(Ok(()), make_folder)?;
        let is_second = || draft.is_dir() && path.is_dir();
        fs::rename(&draft, path).or_else(|error| if is_second() { Ok(()) } else { Err(error) })
    }
}

fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_ref()))
}

fn sweep(parent: &Path) {
    // An empty one may be about to be locked.
    for draft in children(parent).filter(|it| is_draft(it) && children(it).next().is_some()) {
        if File::open(&draft).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(draft);
        }
    }
}

/// A network file system may not report a full disk until this point.
fn flush(path: &Path) -> io::Result<()> {
    match path.symlink_metadata()?.file_type() {
        kind if kind.is_dir() => children(path).try_for_each(|child| flush(&child)),
        kind if kind.is_file() => File::open(path)?.sync_data(),
        _ => Ok(()),
    }
}

/// Writes the file `path` in the cache `root`, for the user alone. Others may map it, since it
/// never changes.
pub fn write(
    root: &Path,
    path: &Path,
    bytes: &[u8],
    modified: Option<SystemTime>,
) -> io::Result<()> {
    let draft = Draft::in_cache(root)?;
    let mut file = File::create(draft.path())?;
    file.set_permissions(fs::Permissions::from_mode(0o600))?;
    file.write_all(bytes)?;
    modified.map_or(Ok(()), |time| file.set_modified(time))?;
    draft.keep(path)
}

/// Notes that an entry was used now, which a read-only cache can do without.
pub fn touch(entry: &Path) {
    let _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
}

/// Deletes a file or folder in the cache `root`.
pub fn remove(root: &Path, entry: &Path) -> io::Result<()> {
    if !entry.is_dir() {
        return fs::remove_file(entry);
    }
    sweep(root);
    // As an abandoned draft, which needs no room on a full disk.
    let doomed = root.join(format!("{DRAFT_PREFIX}{}", std::process::id()));
    fs::rename(entry, &doomed)?;
    fs::remove_dir_all(doomed)
}

/// Deletes the entries that were used longest ago, until the rest fit in `capacity` bytes. Those
/// that a tool may still be reading stay.
pub fn trim(root: &Path, entries: impl Iterator<Item = PathBuf>, capacity: u64) {
    const IN_USE: Duration = Duration::from_secs(600);
    let dated = |entry: PathBuf| Some((entry.metadata().ok()?.modified().ok()?, entry));
    let mut entries: Vec<_> = entries.filter(|entry| !is_draft(entry)).filter_map(dated).collect();
    entries.sort_unstable();
    let mut size = 0;
    for (used, entry) in entries.iter().rev() {
        size += size_of(entry);
        if size > capacity && used.elapsed().is_ok_and(|idle| idle > IN_USE) {
            // Another process may be deleting the same entry.
            let _ = remove(root, entry);
        }
    }
}

/// The bytes in a file, or in all files under a folder.
pub fn size_of(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => children(path).map(|child| size_of(&child)).sum(),
        metadata => metadata.map_or(0, |it| it.len()),
    }
}

/// What is in a folder. Nothing, if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drafts_of_the_dead_are_swept() {
        let root = tempfile::tempdir().unwrap();
        let living = Draft::new_in(root.path()).unwrap();
        fs::write(living.path(), "half").unwrap();
        let dead = root.path().join(format!("{DRAFT_PREFIX}dead"));
        fs::create_dir_all(dead.join("draft")).unwrap();

        write(root.path(), &root.path().join("a/b"), b"whole", None).unwrap();
        trim(root.path(), children(root.path()), 0);
        assert!(!dead.exists());
        living.keep(&root.path().join("c")).unwrap();
        assert_eq!((children(root.path()).count(), size_of(root.path())), (2, 9));
    }

    #[test]
    fn the_first_of_two_folders_stays() {
        let root = tempfile::tempdir().unwrap();
        let drafts = ["first", "second"].map(|name| {
            let draft = Draft::new_in(root.path()).unwrap();
            fs::create_dir_all(draft.path().join(name)).unwrap();
            draft
        });
        let entry = root.path().join("entry");
        drafts.into_iter().for_each(|draft| draft.keep(&entry).unwrap());
        assert!(children(&entry).eq([entry.join("first")]) && children(root.path()).eq([entry]));
    }

    #[test]
    fn what_was_used_longest_ago_goes_first_and_what_is_in_use_stays() {
        let root = tempfile::tempdir().unwrap();
        let entries = [2, 3, 1].map(|day: u64| {
            let entry = root.path().join(day.to_string());
            write(root.path(), &entry.join("a/b"), &[0; 100], None).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 * day);
            File::open(&entry).unwrap().set_modified(used).unwrap();
            entry
        });
        let left_within = |capacity| {
            trim(root.path(), children(root.path()), capacity);
            entries.each_ref().map(|entry| entry.exists())
        };
        assert_eq!(left_within(250), [true, true, false]);
        touch(&entries[0]);
        assert_eq!(left_within(0), [true, false, false]);
    }
}
