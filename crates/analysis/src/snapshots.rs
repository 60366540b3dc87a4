//! Copies of sampled binaries and sources, so that a recording outlives the next edit and build.
//!
//! An entry is a folder `.build-id/xx/yyyy…` with a link `original`, `elf`, `sources/`, and any of
//! `debug`, `elf.dwp` and `.dwo` files. That is the layout of perf's build-id cache, so one search
//! finds binaries in both. Each file is right by itself, so an entry may lack any of them.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use heatline_base::cache::{self, Draft};
use heatline_base::{BuildId, FxIndexMap};
use heatline_debug_info::Image;
use heatline_debug_info::locate::by_build_id;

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
    Some(cache::home()?.join("heatline/snapshots/v1"))
}

/// Empties the user's snapshot cache, and returns how many bytes that freed.
pub fn clear_snapshots() -> Result<u64> {
    let Some(folder) = snapshot_folder().filter(|folder| folder.exists()) else { return Ok(0) };
    let size = cache::size_of(&folder);
    let parent = folder.parent().unwrap_or(&folder);
    cache::remove(parent, &folder).map_err(|error| Error::in_file(&folder, error))?;
    Ok(size)
}

/// The text that the file at `path` had when this build was made.
pub(crate) fn source(db: &dyn Db, build: &BuildId, path: &Path) -> Option<Arc<SourceText>> {
    let folder = by_build_id(config(db).snapshots.as_ref()?, build, "");
    sources::copied_text(db, &source_path(&folder, path), path)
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
            let entry = by_build_id(root, build, "");
            let keep = || {
                keep_binaries(self, root, &entry, image)?;
                for file in &sources {
                    let copy = source_path(&entry, &file.path);
                    if !copy.exists()
                        && let Some(text) = file.compiled_text(self, Some(image))
                    {
                        cache::write(root, &copy, text.as_str().as_bytes(), None)?;
                    }
                    stage.advance(1);
                }
                cache::touch(&entry);
                io::Result::Ok(())
            };
            keep().map_err(|error| {
                Error::in_file(root, format!("cannot keep a snapshot: {error}"))
            })?;
        }
        let entries = cache::children(&root.join(".build-id")).flat_map(|it| cache::children(&it));
        cache::trim(root, entries, CAPACITY);
        Ok(())
    }
}

fn keep_binaries(db: &dyn Db, root: &Path, entry: &Path, image: &Image) -> io::Result<()> {
    // First, since a copy without it would pass for the current build.
    if !entry.join(ORIGINAL).is_symlink() {
        let draft = Draft::in_cache(root)?;
        symlink(std::path::absolute(image.binary().path())?, draft.path())?;
        draft.keep(&entry.join(ORIGINAL))?;
    }
    let info = image.debug_info();
    let named = [
        ("elf", Some(image.binary())),
        ("debug", image.debug_file()),
        ("elf.dwp", info.and_then(|info| info.package())),
    ];
    let named = named.into_iter().filter_map(|(name, elf)| Some((name.to_owned(), elf?)));
    for (name, elf) in named.chain(info.into_iter().flat_map(|info| info.objects())) {
        let copy = entry.join(name);
        if elf.bytes().len() as u64 <= CAPACITY / 2 && !copy.exists() {
            // Sources are judged by the binary's date, so the copy keeps it.
            cache::write(root, &copy, elf.bytes(), files::modified(db, elf.path()))?;
        }
    }
    Ok(())
}

fn source_path(entry: &Path, source: &Path) -> PathBuf {
    let names = source.components().filter(|part| matches!(part, Component::Normal(_)));
    entry.join("sources").join(names.collect::<PathBuf>())
}
