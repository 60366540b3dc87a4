//! A whole kernel's BTF, against bpftool and pahole.

use std::path::PathBuf;

use crate::measure::{Comparison, heatline, peer, under};

pub(crate) fn run() {
    let recorded =
        Some(under("HEATLINE_CORPUS", "recorded/btf/vmlinux.btf")).filter(|it| it.exists());
    let kernel = recorded.unwrap_or(PathBuf::from("/sys/kernel/btf/vmlinux"));
    let mut comparison = Comparison::new("A kernel's BTF: `btf-dump` and `bpftool btf dump`");
    for (ours, theirs) in [("raw", "format raw"), ("c", "format c"), ("json", "-j")] {
        let mut bpftool = peer("bpftool", "btf dump file", &kernel);
        bpftool.args(theirs.split(' '));
        comparison.row(ours, heatline(&format!("btf-dump --format {ours}"), &kernel), bpftool);
    }
    drop(comparison);
    Comparison::new("One layout: `btf-dump --type task_struct --layout` and `pahole -C`").row(
        "task_struct",
        heatline("btf-dump --type task_struct --layout", &kernel),
        peer("pahole", "-F btf -C task_struct", &kernel),
    );
}
