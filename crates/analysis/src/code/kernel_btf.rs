//! The BTF of the kernel that a recording was made on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_btf::{Btf, is_btf};
use heatline_profile::Module;

use super::binary::{Lookup, locate};
use super::kernel::is_this_boot;
use crate::btf::standalone;
use crate::db::{Db, config};
use crate::files;
use crate::recording::Origin;

const IN_SYSFS: &str = "sys/kernel/btf/vmlinux";

/// From its vmlinux, which must be the recorded build, or from where the user or the running
/// kernel has it raw.
pub(crate) fn kernel_btf(db: &dyn Db, origin: &Origin) -> Option<Arc<Btf>> {
    let (config, machine) = (config(db), &origin.machine);
    let read = |path: &Path| standalone(db, files::file(db, path)).ok().cloned();
    let read_raw = |path: PathBuf| is_btf(&files::read(db, &path).ok()?).then(|| read(&path))?;
    let in_vmlinux = || {
        let by_release = Lookup::Vmlinux { release: machine.kernel_release.clone() };
        let lookup = config.vmlinux.clone().map_or(by_release, Lookup::Given);
        let kernel = Module { build_id: machine.kernel_build_id.clone(), ..Module::unknown(true) };
        read(locate(db, lookup, &kernel, origin).ok()?.binary().path())
    };
    (config.vmlinux.clone().and_then(read_raw))
        .or_else(|| read_raw(config.symfs.as_ref()?.join(IN_SYSFS)))
        .or_else(in_vmlinux)
        .or_else(|| is_this_boot(origin).then(|| read_raw(Path::new("/").join(IN_SYSFS)))?)
}
