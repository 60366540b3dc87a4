//! The places in which binaries are looked for, and the database's view of them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use heatline_base::{Bytes, FxHashMap};
use heatline_debug_info::locate::{Effort, Files, Index, SearchPaths, archive};

use crate::db::{Db, config};
use crate::files::{self, File};
use crate::recording::Origin;

/// What lies beside a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Beside {
    folder: Option<PathBuf>,
    archive: Option<PathBuf>,
}

impl Beside {
    pub(super) fn of(origin: &Origin) -> Beside {
        Beside { folder: origin.folder.clone(), archive: origin.clues.archive.clone() }
    }
}

pub(super) fn search_paths(db: &dyn Db, beside: &Beside) -> SearchPaths {
    let config = config(db);
    // A kernel's modules are built in the tree of its vmlinux.
    let kernel_tree = config.vmlinux.iter().filter_map(|it| Some(it.parent()?.to_owned()));
    let kernel_tree = kernel_tree.filter(|folder| folder.join("modules.order").exists());
    let mut workspace: Vec<_> =
        beside.folder.iter().chain(&config.workspace).cloned().chain(kernel_tree).collect();
    workspace.dedup();
    let given = config.search.iter().chain(&beside.archive);
    SearchPaths {
        symfs: config.symfs.clone(),
        build_id_caches: config.build_id_cache.iter().chain(&config.snapshots).cloned().collect(),
        downloads: config.debuginfod.as_ref().map(|servers| servers.cache.clone()),
        given: given.filter_map(|path| as_folder(db, path).ok()).collect(),
        workspace,
    }
}

/// Why some of the places that the user named cannot be searched.
pub(crate) fn warnings(db: &dyn Db, origins: &[Arc<Origin>]) -> Vec<String> {
    let mut archives: Vec<_> = origins.iter().filter_map(|it| it.clues.archive.as_ref()).collect();
    archives.dedup();
    config(db).search.iter().chain(archives).filter_map(|path| as_folder(db, path).err()).collect()
}

/// A folder itself, or the one that an archive was unpacked to.
fn as_folder(db: &dyn Db, path: &Path) -> Result<PathBuf, String> {
    match path.is_dir() {
        true => Ok(path.to_owned()),
        false => unpacked(db, files::file(db, path)),
    }
}

#[salsa::tracked(returns(clone))]
fn unpacked(db: &dyn Db, file: File) -> Result<PathBuf, String> {
    let (path, _) = (file.path(db), file.stamp(db));
    let _stage = db.shared().task.stage("unpacking", 0);
    let failed = |cause: String| format!("{} was not searched: {cause}", path.display());
    let root = config(db).archives.as_ref().ok_or_else(|| failed("there is no cache".into()))?;
    let folder = archive::unpack(path, root).map_err(|cause| failed(cause.to_string()))?;
    // If the cache is emptied under a server, it unpacks again.
    files::modified(db, &folder.join(archive::WITNESS));
    Ok(folder)
}

/// Folders that were walked lately. They are no inputs, since any change to the workspace would
/// then look for every binary again.
#[derive(Default)]
pub(crate) struct Indexes(Mutex<FxHashMap<(PathBuf, Effort), Dated>>);

type Dated = (Instant, Arc<Index>);

pub(super) struct Disk<'db>(pub(super) &'db dyn Db);

impl Files for Disk<'_> {
    fn open(&self, path: &Path) -> io::Result<Bytes> {
        files::read(self.0, path)
    }

    fn index(&self, folder: &Path, effort: Effort) -> Arc<Index> {
        const FRESH: Duration = Duration::from_secs(5);
        let shared = self.0.shared();
        let mut indexes = shared.indexes.0.lock().unwrap_or_else(|poison| poison.into_inner());
        indexes.retain(|_, (made, _)| made.elapsed() < FRESH || !config(self.0).is_long_lived);
        let walk = || {
            let _stage = shared.task.stage("finding binaries", 0);
            let index = Arc::new(Index::of(folder, effort));
            (Instant::now(), index)
        };
        indexes.entry((folder.to_owned(), effort)).or_insert_with(walk).1.clone()
    }
}
