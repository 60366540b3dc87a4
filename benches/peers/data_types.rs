//! Types and fields, against a perf that is built with capstone.

use crate::measure::{Comparison, heatline, peer, workload};

pub(crate) fn run() {
    let (ours, theirs) = ("annotate --data-type", "annotate --stdio --data-type");
    let mut comparison =
        Comparison::new(&format!("Cost by type: `{ours}` and `perf-capstone {theirs}`"));
    for name in ["c.flat", "cpp.flat", "rust.flat"] {
        let input = workload(&format!("{name}.data"));
        comparison.row(
            name,
            heatline(&format!("{ours} -i"), &input),
            peer("perf-capstone", &format!("{theirs} -i"), &input),
        );
    }
    drop(comparison);

    let common = "--code-with-type -s __schedule";
    let mut ours = heatline(&format!("annotate {common} -i"), workload("kernel/large.perf.data"));
    let mut theirs = peer(
        "perf-capstone",
        &format!("annotate -f --stdio {common} -i"),
        workload("kernel/large.perf.data"),
    );
    for command in [&mut ours, &mut theirs] {
        command.arg("-k").arg(workload("kernel/vmlinux"));
    }
    Comparison::new(&format!("One kernel function: `annotate {common}`"))
        .row("kernel", ours, theirs);
}
