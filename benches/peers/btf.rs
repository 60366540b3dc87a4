//! A whole kernel's BTF, against bpftool and pahole.

use std::path::PathBuf;

use crate::measure::{Comparison, peer, under};

pub(crate) fn run() {
    // Not through `heatline`, whose larger image would count towards the memory.
    let btf_dump = PathBuf::from(env!("CARGO_BIN_EXE_heatline")).with_file_name("btf-dump");
    let btf_dump = &btf_dump.to_string_lossy();
    let recorded =
        Some(under("HEATLINE_CORPUS", "recorded/btf/vmlinux.btf")).filter(|it| it.exists());
    let kernel = recorded.unwrap_or(PathBuf::from("/sys/kernel/btf/vmlinux"));
    let mut comparison = Comparison::new("A kernel's BTF: `btf-dump` and `bpftool btf dump`");
    for (ours, theirs) in [("raw", "format raw"), ("c", "format c"), ("json", "-j")] {
        let mut bpftool = peer("bpftool", "btf dump file", &kernel);
        bpftool.args(theirs.split(' '));
        comparison.row(ours, peer(btf_dump, &format!("--format {ours}"), &kernel), bpftool);
    }
    drop(comparison);
    Comparison::new("One layout: `btf-dump --type task_struct --layout` and `pahole -C`").row(
        "task_struct",
        peer(btf_dump, "--type task_struct --layout", &kernel),
        peer("pahole", "-F btf -C task_struct", &kernel),
    );
}
