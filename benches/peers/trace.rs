//! `trace-report` against trace-cmd. `benches/workloads/ftrace/make` records the large inputs.

use std::path::Path;

use crate::measure::{Comparison, heatline, peer, under, workload};

pub(crate) fn run() {
    let large = workload("large.trace.dat");
    let small = |name: &str| under("HEATLINE_CORPUS", &format!("recorded/ftrace/{name}"));
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/trace/events.dat");
    let mut comparison = Comparison::new("Events as text: `trace-report` and `trace-cmd report`");
    for (name, input) in [
        ("function graph, large", large.clone()),
        ("every tracepoint", workload("all-events.trace.dat")),
        ("smallest of the corpus", small("retaddr.dat")),
        ("54 lines, with a distribution's BTF", small("module.dat")),
        ("22 kB fixture", fixture),
    ] {
        comparison.row(
            name,
            heatline("trace-report -i", &input),
            peer("trace-cmd", "report -i", &input),
        );
    }
    drop(comparison);

    let mut comparison = Comparison::new("The first lines of the large trace: `| head`");
    let head = |report: &str| {
        let mut shell = std::process::Command::new("sh");
        let script = format!(r#"test -e "$1" && {report} -i "$1" | head"#);
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_heatline")]).arg(&large);
        shell
    };
    comparison.row("function graph, large", head(r#""$0" trace-report"#), head("trace-cmd report"));
    drop(comparison);

    let mut comparison =
        Comparison::new("Time per function: `--summary` and `trace-cmd report --profile`");
    comparison.row(
        "function graph, large",
        heatline("trace-report --summary -i", &large),
        peer("trace-cmd", "report --profile -i", &large),
    );
}
