//! The build ids of the ELF files in a folder, whatever their names.

use std::collections::VecDeque;
use std::fs::{DirEntry, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use heatline_base::{BuildId, map_open_file, parallel};

use super::kernel::{module_name, without_packing};
use crate::Elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effort {
    /// For a folder that the user merely happens to be in. Only files that look like programs,
    /// libraries or debug files are opened, and the walk ends early.
    Quick,
    Thorough,
}

#[derive(Debug, Default)]
pub struct Index {
    /// Those with code come first.
    files: Vec<(BuildId, PathBuf)>,
    /// Compressed kernel modules go by name, since unpacking thousands would take a minute.
    packed_modules: Vec<PathBuf>,
}

impl Index {
    pub fn of(folder: &Path, effort: Effort) -> Index {
        let (packed_modules, others): (Vec<_>, Vec<_>) =
            walk(folder, effort).into_iter().partition(|path| {
                let plain = without_packing(path);
                plain != *path && plain.extension().is_some_and(|it| it == "ko")
            });
        let mut files: Vec<_> =
            parallel::map(&others, |path| identify(path)).into_iter().flatten().collect();
        files.sort_by_key(|&(has_code, _)| !has_code);
        Index { files: files.into_iter().map(|(_, file)| file).collect(), packed_modules }
    }

    pub(super) fn candidates(&self, id: &BuildId, recorded: &Path) -> Vec<PathBuf> {
        let name = module_name(recorded);
        let by_id = self.files.iter().filter(|(it, _)| it.matches(id)).map(|(_, path)| path);
        let by_name = self.packed_modules.iter().filter(|path| module_name(path) == name);
        by_id.chain(by_name).cloned().collect()
    }
}

fn identify(path: &Path) -> Option<(bool, (BuildId, PathBuf))> {
    let (mut file, mut magic) = (File::open(path).ok()?, [0; 4]);
    file.read_exact(&mut magic).ok().filter(|()| magic == *b"\x7fELF")?;
    let elf = Elf::parse(path, map_open_file(&file).ok()?).ok()?;
    Some((elf.has_code(), (elf.identity()?, path.to_owned())))
}

/// Regular files, the shallowest first. Build folders are what ignore files list, so those are not
/// heeded.
fn walk(root: &Path, effort: Effort) -> Vec<PathBuf> {
    const NO_BINARIES: [&str; 7] =
        [".git", ".cache", ".fingerprint", "incremental", "node_modules", "CMakeFiles", "registry"];
    let mut entries_left = match effort {
        // The root of the file system and a home are nobody's project.
        Effort::Quick
            if root.parent().is_none() || std::env::home_dir().is_some_and(|it| it == root) =>
        {
            0
        }
        Effort::Quick => 20_000,
        Effort::Thorough => 1_000_000,
    };
    let (mut folders, mut files) = (VecDeque::from([root.to_owned()]), Vec::new());
    while let Some(folder) = folders.pop_front().filter(|_| entries_left > 0) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let Ok(kind) = entry.file_type() else { continue };
            let is_thorough = effort == Effort::Thorough;
            if kind.is_dir() {
                if is_thorough || !NO_BINARIES.iter().any(|name| entry.file_name() == *name) {
                    folders.push_back(entry.path());
                }
            } else if is_thorough && entry.path().is_file() || kind.is_file() && may_be_elf(&entry)
            {
                files.push(entry.path());
            }
        }
    }
    files
}

fn may_be_elf(entry: &DirEntry) -> bool {
    const MARKS: [&str; 6] = [".so", ".debug", ".dbg", ".sym", ".ko", ".dwz"];
    let name = entry.file_name().to_string_lossy().into_owned();
    !name.contains('.')
        || MARKS.iter().any(|mark| name.contains(mark))
        || entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
}
