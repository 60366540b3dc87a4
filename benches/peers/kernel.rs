//! Cost per line in a kernel profile of 250,000 samples, with a vmlinux that has debug info.

use crate::measure::{Comparison, heatline, peer, workload};

pub(crate) fn run() {
    let (ours, theirs) =
        ("prof-report --sort srcline --format csv", "report --stdio -s srcline -g none");
    let mut comparison =
        Comparison::new(&format!("Cost per kernel line: `{ours}` and `perf-tuned {theirs}`"));
    let vmlinux = workload("kernel/vmlinux");
    let mut commands = [
        heatline(&format!("{ours} -k"), &vmlinux),
        peer("perf-tuned", &format!("{theirs} -k"), &vmlinux),
    ];
    if !vmlinux.exists() {
        return println!("| large | skipped: {} is absent |", vmlinux.display());
    }
    for command in &mut commands {
        command.arg("-i").arg(workload("kernel/large.perf.data"));
    }
    let [ours, theirs] = commands;
    comparison.row("large", ours, theirs);
}
