//! Sources that are not where they were built: in a kernel tree, or from debuginfod.

use std::path::{Path, PathBuf};

use heatline_debug_info::locate::debuginfod::Artifact;
use heatline_debug_info::locate::suffixes;
use heatline_profile::Machine;

use super::Code;
use crate::db::{Db, config};
use crate::files;
use crate::sources::text;

/// The cached download of a source of `code`.
pub(crate) fn downloaded_source(db: &dyn Db, code: &dyn Code, built: &Path) -> Option<PathBuf> {
    let id = code.image()?.binary().build_id.as_ref()?;
    let path = config(db).debuginfod.as_ref()?.path(id, &Artifact::Source(built.to_owned()))?;
    files::modified(db, &path).map(|_| path)
}

/// The kernel's sources in the workspace. A distribution builds under a path of its own, and a
/// tree has many files of one name, so they are found by their path from the tree's top.
pub(crate) struct KernelTree {
    root: PathBuf,
    version: [u32; 3],
    release: Option<String>,
}

impl KernelTree {
    pub(crate) fn find(db: &dyn Db, machine: &Machine, folders: &[PathBuf]) -> Option<KernelTree> {
        let config = config(db);
        // The editor or the shell may be in a subsystem's folder.
        let folders = config.search.iter().chain(&config.workspace).chain(folders);
        let is_top = |it: &&Path| it.join("Kbuild").is_file() && it.join("MAINTAINERS").is_file();
        let root = folders.flat_map(|folder| folder.ancestors()).find(is_top)?;
        let makefile = text(db, &root.join("Makefile"))?;
        let number = |name: &str| {
            let mut settings = (1..=20).filter_map(|line| makefile.line(line)?.split_once('='));
            settings.find(|(key, _)| key.trim() == name)?.1.trim().parse().ok()
        };
        Some(KernelTree {
            root: root.to_owned(),
            version: [number("VERSION")?, number("PATCHLEVEL")?, number("SUBLEVEL")?],
            release: machine.kernel_release.clone(),
        })
    }

    /// Why the tree's lines would be wrong.
    pub(crate) fn mismatch(&self) -> Option<String> {
        let release = self.release.as_ref().filter(|release| !fits(self.version, release))?;
        let [version, patch, sublevel] = self.version;
        Some(format!(
            "the tree in {} is Linux {version}.{patch}.{sublevel} but {release} was recorded, so its sources are not used; check out that version, or pass --source-map",
            self.root.display()
        ))
    }

    pub(crate) fn source(&self, built: &Path) -> Option<PathBuf> {
        let in_folders = suffixes(built).filter(|suffix| suffix.iter().count() > 1);
        let path = in_folders.map(|suffix| self.root.join(suffix)).find(|path| path.is_file());
        path.filter(|_| self.mismatch().is_none())
    }
}

fn fits(version: [u32; 3], release: &str) -> bool {
    let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse().ok());
    let [major, minor, sublevel, abi] = [(); 4].map(|()| numbers.next().flatten());
    // Debian, Ubuntu and Red Hat say `6.1.0-18` whatever the sublevel is.
    let is_hidden = sublevel == Some(0) && abi.is_some();
    [major, minor] == [Some(version[0]), Some(version[1])]
        && (is_hidden || sublevel == Some(version[2]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tree_fits_its_own_release() {
        let fits = |release| super::fits([6, 1, 76], release);
        assert!(fits("6.1.76") && fits("6.1.76+deb12-amd64") && fits("6.1.0-18-amd64"));
        assert!(!fits("6.1.77") && !fits("6.1.0") && !fits("6.1.0-rc3") && !fits("6.2.76"));
    }
}
