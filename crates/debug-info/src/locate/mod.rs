//! Finding the very binary that was recorded, and its debug files.
//!
//! A file whose build id differs from the recorded one is never used: wrong lines are worse than
//! none. So any place may be tried, and the order decides only the speed.

pub mod archive;
pub mod containers;
mod debug_files;
pub mod debuginfod;
mod index;
mod kernel;

use std::io;
use std::path::{Component, Path, PathBuf};

use heatline_base::{BuildId, Bytes};

pub use self::index::{Effort, Index};
use crate::compression::unpack_file;
use crate::{Elf, Image};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The search's view of the disk, so that the caller can note which files it depended on.
pub trait Files {
    fn open(&self, path: &Path) -> io::Result<Bytes>;
    fn index(&self, folder: &Path, effort: Effort) -> std::sync::Arc<Index>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchPaths {
    /// A folder that stands for the root of the recorded machine.
    pub symfs: Option<PathBuf>,
    /// Folders laid out as perf's build-id cache.
    pub build_id_caches: Vec<PathBuf>,
    /// The cache of debuginfod's clients.
    pub downloads: Option<PathBuf>,
    /// Folders that the user named, in which any file may be the one.
    pub given: Vec<PathBuf>,
    /// Folders to which the user's own binaries may have moved.
    pub workspace: Vec<PathBuf>,
}

/// Why a binary cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    #[error("not found")]
    NotFound,
    #[error("{} is another build than the one recorded (its build id differs)", .0.display())]
    OtherBuild(PathBuf),
    #[error("{} changed after the recording, which has no build id to check it by", .0.display())]
    Newer(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, String),
}

impl SearchPaths {
    /// The binary recorded under `path`.
    pub fn binary(
        &self,
        path: &Path,
        build_id: Option<&BuildId>,
        files: &dyn Files,
    ) -> Result<Image, Missing> {
        // A name such as `[vdso]` is no path.
        let in_place = path.is_absolute().then(|| self.rooted(path));
        let elsewhere = build_id.into_iter().flat_map(|id| self.copies(path, id, files));
        self.first_match(in_place.into_iter().chain(elsewhere), path, build_id, files)
    }

    /// A file that the user named.
    pub fn named(
        &self,
        path: &Path,
        build_id: Option<&BuildId>,
        files: &dyn Files,
    ) -> Result<Image, Missing> {
        self.first_match([path.to_owned()], path, build_id, files)
    }

    /// Wherever else the binary recorded under `path` may be, or failing that its debug file.
    fn copies<'a>(
        &'a self,
        path: &'a Path,
        id: &'a BuildId,
        files: &'a dyn Files,
    ) -> impl Iterator<Item = PathBuf> {
        let moved = self.folders().flat_map(|folder| suffixes(path).map(|it| folder.join(it)));
        // A moved binary comes before a cached one, since its split debug files lie beside it.
        moved
            .chain(self.cached(id, &["elf", "vdso", ""]))
            .chain(self.downloaded(id, debuginfod::EXECUTABLE))
            .chain(self.indexed(path, id, files))
            .chain(self.debug_files(id))
    }

    /// The first candidate that has the wanted build id, with its debug files.
    fn first_match(
        &self,
        candidates: impl IntoIterator<Item = PathBuf>,
        recorded: &Path,
        build_id: Option<&BuildId>,
        files: &dyn Files,
    ) -> Result<Image, Missing> {
        let mut first_failure = Missing::NotFound;
        for path in candidates {
            match open_build(&path, build_id, files) {
                Ok(binary) => return Ok(self.with_debug_files(binary, recorded, files)),
                Err(failure) if first_failure == Missing::NotFound => first_failure = failure,
                Err(_) => {}
            }
        }
        Err(first_failure)
    }

    /// The files of these names in the build-id caches. In their oldest layout the entry is itself
    /// the file, which the empty name stands for.
    pub fn cached(&self, id: &BuildId, names: &[&str]) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = self.build_id_caches.iter().chain(&self.given);
        let files = entries.map(|cache| by_build_id(cache, id, "")).flat_map(|entry| {
            names.iter().map(move |name| entry.join(name).components().collect())
        });
        files.collect::<Vec<_>>().into_iter()
    }

    fn downloaded(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        Some(debuginfod::entry(self.downloads.as_ref()?, id).join(name))
    }

    /// Files of any name that have this build id. Most profiles include some of the system's
    /// binaries without debug info, and those do not warrant a walk through the workspace.
    fn indexed<'a>(
        &'a self,
        recorded: &'a Path,
        id: &'a BuildId,
        files: &'a dyn Files,
    ) -> impl Iterator<Item = PathBuf> {
        let given = self.given.iter().map(|folder| (folder, Effort::Thorough));
        let workspace = self.workspace.iter().filter(|_| !is_system_file(recorded));
        (given.chain(workspace.map(|folder| (folder, Effort::Quick))))
            .flat_map(move |(folder, effort)| files.index(folder, effort).candidates(id, recorded))
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.given.iter().chain(&self.workspace)
    }

    fn rooted(&self, path: &Path) -> PathBuf {
        self.symfs.as_ref().map_or_else(|| path.to_owned(), |root| under(root, path))
    }
}

/// Whether a recorded path is where distributions install, or is no path at all.
fn is_system_file(path: &Path) -> bool {
    const FOLDERS: [&str; 6] = ["lib", "lib32", "lib64", "libexec", "bin", "sbin"];
    let rest = path.strip_prefix("/usr").or(path.strip_prefix("/"));
    // A module without a path was loaded by hand, from wherever it was built.
    let is_loose_module = path.extension().is_some_and(|extension| extension == "ko");
    rest.map_or(!is_loose_module, |rest| FOLDERS.iter().any(|folder| rest.starts_with(folder)))
}

fn open_build(path: &Path, wanted: Option<&BuildId>, files: &dyn Files) -> Result<Elf, Missing> {
    let unreadable = |cause: String| Missing::Unreadable(path.to_owned(), cause);
    let bytes = files.open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Missing::NotFound,
        // The entry of a build-id cache, tried as a file.
        _ if path.is_dir() && wanted.is_some() => Missing::NotFound,
        _ => unreadable(error.to_string()),
    })?;
    // elfutils notes a miss in its cache by an empty file.
    if bytes.is_empty() && wanted.is_some() {
        return Err(Missing::NotFound);
    }
    let bytes = match unpack_file(&bytes) {
        Some(unpacked) => unpacked.map_err(|error| unreadable(error.to_string()))?.into(),
        None => bytes,
    };
    let elf = Elf::parse(path, bytes).map_err(|error| unreadable(error.to_string()))?;
    match wanted {
        Some(wanted) if !elf.identity().is_some_and(|id| id.matches(wanted)) => {
            Err(Missing::OtherBuild(path.to_owned()))
        }
        _ => Ok(elf),
    }
}

/// Where a folder that is laid out as `/usr/lib/debug` or as perf's cache has this build.
pub fn by_build_id(root: &Path, id: &BuildId, extension: &str) -> PathBuf {
    let id = id.to_string();
    root.join(format!(".build-id/{}/{}{extension}", &id[..2], &id[2..]))
}

/// `path` on a machine whose root is the folder `root`.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// Each relative path that `path` ends with, longest first.
pub fn suffixes(path: &Path) -> impl Iterator<Item = &Path> {
    let mut rest = path.components();
    std::iter::from_fn(move || Some((rest.as_path(), rest.next()?)))
        .filter(|(_, first)| matches!(first, Component::Normal(_)))
        .map(|(suffix, _)| suffix)
}
