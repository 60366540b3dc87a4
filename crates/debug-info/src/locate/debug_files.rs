//! Finding the files that hold a binary's debug info.

use std::path::{Path, PathBuf};

use heatline_base::BuildId;

use super::{
    DEBUG_FOLDER, Files, Missing, SearchPaths, by_build_id, debuginfod, open_build, suffixes, under,
};
use crate::info_section::InfoSection;
use crate::split::{Companions, SupplementLink};
use crate::{Elf, Image};

impl SearchPaths {
    /// `binary`, which was recorded under the path `recorded`, with all that belongs to it.
    pub fn with_debug_files(&self, binary: Elf, recorded: &Path, files: &dyn Files) -> Image {
        let mut unreadable = None;
        let debug_file = self.debug_file(&binary, recorded, files, &mut unreadable);
        let debug = debug_file.as_ref().unwrap_or(&binary);
        let mut companions = Companions::default();
        if debug.has_debug_info() {
            // Links within a package start from where its files really are.
            let real = debug.path().canonicalize().unwrap_or_else(|_| debug.path().to_owned());
            let mut homes = vec![binary.path().to_owned(), real, self.rooted(recorded)];
            let is_split = debug.has_section(".debug_addr");
            let id = binary.build_id.as_ref().filter(|_| is_split);
            homes.extend(id.into_iter().flat_map(|id| self.cached(id, &["elf"])));
            let beside = homes.iter().filter_map(|path| Some(path.parent()?.to_owned()));
            companions.folders = beside.chain(self.folders().cloned()).collect();
            companions.folders.dedup();
            companions.symfs.clone_from(&self.symfs);
            companions.supplement = (debug.supplement_link())
                .and_then(|link| self.supplement(&link, &companions.folders, recorded, files))
                .map(|supplement| InfoSection::new(supplement.into()));
            if is_split {
                companions.packages = self.packages(&homes, files);
            }
        }
        let mut image = Image::with_companions(binary, debug_file, companions);
        image.unreadable_debug_file = unreadable;
        image
    }

    /// The first file with DWARF, or else one that at least has the symbols that were stripped.
    fn debug_file(
        &self,
        binary: &Elf,
        recorded: &Path,
        files: &dyn Files,
        unreadable: &mut Option<Missing>,
    ) -> Option<Elf> {
        if binary.has_debug_info() {
            return None;
        }
        let id = binary.build_id.as_ref();
        let by_id = id.into_iter().flat_map(|id| self.debug_files(id));
        // What was deployed is often a stripped copy of a file that is still at hand.
        let unstripped = id.into_iter().flat_map(|id| self.copies(recorded, id, files));
        let is_linked = |debug: &Elf| {
            binary
                .debug_link
                .as_ref()
                .is_some_and(|(_, crc)| crc32fast::hash(debug.bytes()) == *crc)
        };
        let candidates = (by_id.chain(self.linked_files(binary, recorded)).chain(unstripped))
            .filter(|path| path != binary.path())
            .map(|path| open_build(&path, id, files))
            .inspect(|opened| {
                if let Err(failure @ Missing::Unreadable(..)) = opened {
                    unreadable.get_or_insert_with(|| failure.clone());
                }
            })
            .flatten()
            .filter(|debug| id.is_some() || is_linked(debug));
        let mut symbols_only = None;
        for debug in candidates {
            if debug.has_debug_info() {
                return Some(debug);
            } else if debug.has_section(".symtab") && !binary.has_section(".symtab") {
                symbols_only.get_or_insert(debug);
            }
        }
        symbols_only
    }

    /// Where packages, perf and debuginfod keep debug files by build id.
    pub(super) fn debug_files(&self, id: &BuildId) -> impl Iterator<Item = PathBuf> + use<> {
        let mut paths = self.installed(&by_build_id(Path::new(DEBUG_FOLDER), id, ".debug"));
        paths.extend(self.cached(id, &["debug"]));
        paths.extend(self.downloaded(id, debuginfod::DEBUG_INFO));
        paths.into_iter()
    }

    /// Where the name in `.gnu_debuglink` may lead, and the places that go by the binary's path.
    fn linked_files(&self, binary: &Elf, recorded: &Path) -> Vec<PathBuf> {
        let mirrored = under(Path::new(DEBUG_FOLDER), &super::kernel::without_packing(recorded));
        let mut paths = self.installed(&mirrored);
        if let Some((name, _)) = &binary.debug_link {
            for home in [binary.path(), &self.rooted(recorded)] {
                paths.extend([home.with_file_name(name), home.with_file_name(".debug").join(name)]);
            }
            paths.extend(self.installed(&mirrored.with_file_name(name)));
            paths.extend(self.folders().map(|folder| folder.join(name)));
        }
        paths
    }

    /// A path in the recorded machine's root, and in this machine's.
    fn installed(&self, path: &Path) -> Vec<PathBuf> {
        self.symfs.iter().map(|root| under(root, path)).chain([path.to_owned()]).collect()
    }

    fn supplement(
        &self,
        SupplementLink { path, id }: &SupplementLink,
        folders: &[PathBuf],
        recorded: &Path,
        files: &dyn Files,
    ) -> Option<Elf> {
        let stated = match path.is_absolute() {
            true => self.installed(path),
            false => folders.iter().map(|folder| folder.join(path)).collect(),
        };
        let moved = folders.iter().flat_map(|folder| suffixes(path).map(|it| folder.join(it)));
        (stated.into_iter().chain(moved).chain(self.debug_files(id)))
            .chain(self.indexed(recorded, id, files))
            .find_map(|path| open_build(&path, Some(id), files).ok())
    }

    /// A package has no build id, and is known only by its name: the binary's with `.dwp` added.
    fn packages(&self, homes: &[PathBuf], files: &dyn Files) -> Vec<Elf> {
        let beside = homes.iter().map(|home| home.with_added_extension("dwp"));
        let mut paths: Vec<_> = beside.collect();
        let names: Vec<_> =
            paths.iter().filter_map(|it| Some(it.file_name()?.to_owned())).collect();
        paths.extend(self.folders().flat_map(|folder| names.iter().map(|name| folder.join(name))));
        paths.sort();
        paths.dedup();
        paths.iter().filter_map(|path| open_build(path, None, files).ok()).collect()
    }
}
