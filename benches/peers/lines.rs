//! Cost per line and per symbol, against perf at its fastest.

use crate::measure::{Comparison, heatline, peer, workload};

const WORKLOADS: [&str; 8] =
    ["c.flat", "c.fp", "c.dwarf", "cpp.flat", "cpp.fp", "cpp.dwarf", "rust.flat", "rust.dwarf"];

pub(crate) fn run() {
    compare(
        "Cost per line",
        "",
        "prof-report --sort srcline --format csv",
        "report --stdio -s srcline -g none",
    );
    compare(
        "Cost per symbol",
        "flat",
        "prof-report --no-inline",
        "report --stdio --no-children -g none --no-inline",
    );
    compare("Call tree", "fp", "prof-report -g", "report --stdio --inline -g caller");
}

fn compare(title: &str, kind: &str, ours: &str, theirs: &str) {
    for table in [Comparison::new, Comparison::of_later_runs] {
        let mut comparison = table(&format!("{title}: `{ours}` and `perf-tuned {theirs}`"));
        for name in WORKLOADS.into_iter().filter(|name| name.ends_with(kind)) {
            let input = workload(&format!("{name}.data"));
            comparison.row(
                name,
                heatline(&format!("{ours} -i"), &input),
                peer("perf-tuned", &format!("{theirs} -i"), &input),
            );
        }
    }
}
