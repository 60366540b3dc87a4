//! Finding a vmlinux and kernel modules.

use std::path::{Path, PathBuf};

use heatline_base::BuildId;

use super::{DEBUG_FOLDER, Files, Missing, SearchPaths, suffixes, under};
use crate::Image;

const PACKINGS: [&str; 3] = ["xz", "zst", "gz"];

impl SearchPaths {
    /// The vmlinux with this build id, from the places where distributions and builds leave it.
    pub fn vmlinux(
        &self,
        release: Option<&str>,
        build_id: &BuildId,
        files: &dyn Files,
    ) -> Result<Image, Missing> {
        let installed = release.into_iter().flat_map(|release| {
            [
                format!("{DEBUG_FOLDER}/boot/vmlinux-{release}"),
                format!("{DEBUG_FOLDER}/lib/modules/{release}/vmlinux"),
                format!("/lib/modules/{release}/build/vmlinux"),
                format!("/boot/vmlinux-{release}"),
            ]
        });
        // The last two are where `make O=…` usually leaves it.
        let built = (self.folders())
            .flat_map(|folder| ["", "build", ".build"].map(|it| folder.join(it).join("vmlinux")));
        let name = Path::new("vmlinux");
        let candidates = built
            .chain(installed.map(|path| self.rooted(path.as_ref())))
            .chain(self.copies(name, build_id, files));
        self.first_match(candidates, name, Some(build_id), files)
    }

    /// The module recorded under `path`, which is `[name]` if the recorder found no file for it.
    pub fn kernel_module(
        &self,
        path: &Path,
        release: Option<&str>,
        build_id: Option<&BuildId>,
        files: &dyn Files,
    ) -> Result<Image, Missing> {
        let name = module_name(path);
        let listed = || self.listed_module(&name, release?, files);
        let installed = path.is_absolute().then(|| path.to_owned()).or_else(listed);
        let plain = installed.as_deref().map_or(format!("{name}.ko").into(), without_packing);
        let in_place = installed.iter().flat_map(|_| {
            let packed = PACKINGS.map(|packing| plain.with_added_extension(packing));
            [plain.clone()].into_iter().chain(packed).map(|path| self.rooted(&path))
        });
        let elsewhere = build_id.into_iter().flat_map(|id| {
            let separate = self.rooted(&under(Path::new(DEBUG_FOLDER), &plain));
            let built = self.folders().flat_map(|folder| {
                suffixes(&plain).map(|suffix| folder.join("build").join(suffix))
            });
            self.copies(&plain, id, files).chain(built).chain([separate])
        });
        self.first_match(in_place.chain(elsewhere), &plain, build_id, files)
    }

    fn listed_module(&self, name: &str, release: &str, files: &dyn Files) -> Option<PathBuf> {
        let folder = Path::new("/lib/modules").join(release);
        let list = files.open(&self.rooted(&folder.join("modules.dep"))).ok()?;
        let list = String::from_utf8_lossy(&list);
        let mut paths = list.lines().filter_map(|line| Some(Path::new(line.split_once(':')?.0)));
        paths.find(|path| module_name(path) == name).map(|path| folder.join(path))
    }
}

/// The name by which the kernel knows the module in this file.
pub(super) fn module_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(".ko").next().unwrap_or_default().trim_matches(['[', ']']).replace('-', "_")
}

/// `x.ko` for `x.ko.xz`.
pub(super) fn without_packing(path: &Path) -> PathBuf {
    let is_packed =
        path.extension().is_some_and(|it| PACKINGS.iter().any(|packing| it == *packing));
    if is_packed { path.with_extension("") } else { path.to_owned() }
}
