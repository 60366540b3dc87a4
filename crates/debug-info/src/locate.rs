//! Finding the very binary that was recorded, and its debug file.
//!
//! A file whose build id differs from the recorded one is never used: wrong lines are worse than
//! none.

use std::io;
use std::path::{Component, Path, PathBuf};

use heatline_base::{BuildId, Bytes};

use crate::{Elf, Image};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Reads files for the search, so that the caller can note which ones it depended on.
pub type Open<'a> = &'a dyn Fn(&Path) -> io::Result<Bytes>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchPaths {
    /// A folder that stands for the root of the recorded machine.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
    /// Folders to which a binary may have moved, under any trailing part of its path.
    pub folders: Vec<PathBuf>,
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
        open: Open<'_>,
    ) -> Result<Image, Missing> {
        // A name such as `[vdso]` is no path.
        let in_place = path.is_absolute().then(|| self.rooted(path));
        let elsewhere = build_id.into_iter().flat_map(|id| {
            let moved =
                self.folders.iter().flat_map(|folder| suffixes(path).map(|it| folder.join(it)));
            (self.cached(id, &["elf", "vdso", ""])).chain(moved).chain(self.debug_files(id))
        });
        self.first_match(in_place.into_iter().chain(elsewhere), build_id, open)
    }

    /// The vmlinux with this build id, from the places where distributions and builds leave it.
    pub fn vmlinux(
        &self,
        release: Option<&str>,
        build_id: &BuildId,
        open: Open<'_>,
    ) -> Result<Image, Missing> {
        let installed = release.into_iter().flat_map(|release| {
            [
                format!("{DEBUG_FOLDER}/boot/vmlinux-{release}"),
                format!("{DEBUG_FOLDER}/lib/modules/{release}/vmlinux"),
                format!("/lib/modules/{release}/build/vmlinux"),
                format!("/boot/vmlinux-{release}"),
            ]
        });
        let candidates = (self.folders.iter().map(|folder| folder.join("vmlinux")))
            .chain(self.debug_files(build_id))
            .chain(self.cached(build_id, &["elf"]))
            .chain(installed.map(|path| self.rooted(path.as_ref())));
        self.first_match(candidates, Some(build_id), open)
    }

    /// The first candidate that has the wanted build id, with its debug file.
    pub fn first_match(
        &self,
        candidates: impl IntoIterator<Item = PathBuf>,
        build_id: Option<&BuildId>,
        open: Open<'_>,
    ) -> Result<Image, Missing> {
        let mut first_failure = Missing::NotFound;
        for path in candidates {
            match open_build(&path, build_id, open) {
                Ok(binary) => return Ok(self.with_debug_file(binary, open)),
                Err(failure) if first_failure == Missing::NotFound => first_failure = failure,
                Err(_) => {}
            }
        }
        Err(first_failure)
    }

    pub fn with_debug_file(&self, binary: Elf, open: Open<'_>) -> Image {
        let by_id = || {
            let id = binary.build_id.as_ref()?;
            self.debug_files(id).find_map(|path| open_build(&path, Some(id), open).ok())
        };
        let debug_file = match binary.has_section(".debug_info") {
            true => None,
            false => by_id().or_else(|| self.linked_debug_file(&binary, open)),
        };
        Image::new(binary, debug_file)
    }

    fn linked_debug_file(&self, binary: &Elf, open: Open<'_>) -> Option<Elf> {
        let (name, crc) = binary.debug_link.as_ref()?;
        let folder = binary.path().parent()?;
        let recorded = self.symfs.iter().find_map(|root| folder.strip_prefix(root).ok());
        let mirrored = under(Path::new(DEBUG_FOLDER), recorded.unwrap_or(folder));
        let id = binary.build_id.as_ref();
        [folder.to_owned(), folder.join(".debug"), self.rooted(&mirrored)]
            .into_iter()
            .map(|folder| folder.join(name))
            .filter(|path| path != binary.path())
            .filter_map(|path| open_build(&path, id, open).ok())
            .find(|debug| id.is_some() || crc32fast::hash(debug.bytes()) == *crc)
    }

    /// The files of these names in the build-id cache. In its oldest layout the entry is itself
    /// the file, which the empty name stands for.
    pub fn cached(&self, id: &BuildId, names: &[&str]) -> impl Iterator<Item = PathBuf> + use<> {
        let entry = self.build_id_cache.as_ref().map(|cache| by_build_id(cache, id, ""));
        let file = |name: &&str| Some(entry.as_ref()?.join(name).components().collect());
        names.iter().filter_map(file).collect::<Vec<_>>().into_iter()
    }

    fn debug_files(&self, id: &BuildId) -> impl Iterator<Item = PathBuf> + use<> {
        let installed = by_build_id(Path::new(DEBUG_FOLDER), id, ".debug");
        let in_symfs = self.symfs.as_ref().map(|root| under(root, &installed));
        in_symfs.into_iter().chain([installed]).chain(self.cached(id, &["debug"]))
    }

    fn rooted(&self, path: &Path) -> PathBuf {
        self.symfs.as_ref().map_or_else(|| path.to_owned(), |root| under(root, path))
    }
}

fn open_build(path: &Path, wanted: Option<&BuildId>, open: Open<'_>) -> Result<Elf, Missing> {
    let unreadable = |cause: String| Missing::Unreadable(path.to_owned(), cause);
    let bytes = open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Missing::NotFound,
        _ => unreadable(error.to_string()),
    })?;
    let elf = Elf::parse(path, bytes).map_err(|error| unreadable(error.to_string()))?;
    match wanted {
        Some(wanted) if !elf.build_id.as_ref().is_some_and(|id| id.matches(wanted)) => {
            Err(Missing::OtherBuild(path.to_owned()))
        }
        _ => Ok(elf),
    }
}

fn by_build_id(root: &Path, id: &BuildId, extension: &str) -> PathBuf {
    let id = id.to_string();
    root.join(format!(".build-id/{}/{}{extension}", &id[..2], &id[2..]))
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// Each relative path that `path` ends with, longest first.
pub fn suffixes(path: &Path) -> impl Iterator<Item = &Path> {
    let mut rest = path.components();
    std::iter::from_fn(move || Some((rest.as_path(), rest.next()?)))
        .filter(|(_, first)| matches!(first, Component::Normal(_)))
        .map(|(suffix, _)| suffix)
}
