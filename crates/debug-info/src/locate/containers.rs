//! The roots of containers on this machine, under which a recorded path may lie.

use std::fs;
use std::path::{Path, PathBuf};

/// The root that a process sees, if it still runs and that is not our own.
pub fn root_of(pid: i32) -> Option<PathBuf> {
    let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    (mounts(&pid.to_string())? != mounts("self")?).then(|| format!("/proc/{pid}/root").into())
}

/// The number that a running process has in its own container.
pub fn inner_pid(pid: i32) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    pids.split_whitespace().next_back()?.parse().ok()
}

/// The unpacked image layers of Docker, Podman and containerd, which outlast their containers.
pub fn layers() -> impl Iterator<Item = PathBuf> {
    const PODMAN: (&str, &str) = ("containers/storage/overlay", "diff");
    const DOCKER: (&str, &str) = ("docker/overlay2", "diff");
    const CONTAINERD: (&str, &str) =
        ("containerd/io.containerd.snapshotter.v1.overlayfs/snapshots", "fs");
    let rootless = (std::env::var_os("XDG_DATA_HOME").map(PathBuf::from))
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    rootless.into_iter().chain([Path::new("/var/lib").to_owned()]).flat_map(|data| {
        [PODMAN, DOCKER, CONTAINERD].into_iter().flat_map(move |(store, contents)| {
            let layers = data.join(store).read_dir().into_iter().flatten().flatten();
            layers.map(move |layer| layer.path().join(contents))
        })
    })
}
