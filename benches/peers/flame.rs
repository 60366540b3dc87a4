//! Flame graphs against `perf script` piped into inferno, and the memory that merging takes.

use std::process::Command;

use crate::measure::{Comparison, heatline, usage, workload};

const PIPELINE: &str =
    r#"set -o pipefail; perf-tuned script -i "$0" | inferno-collapse-perf | inferno-flamegraph"#;

pub(crate) fn run() {
    let mut comparison = Comparison::new(
        "Flame graph: `prof-report --format svg` and `perf-tuned script` piped into inferno",
    );
    for name in ["c.fp", "c.dwarf", "cpp.fp", "cpp.dwarf", "rust.dwarf"] {
        let input = workload(&format!("{name}.data"));
        let mut pipeline = Command::new("bash");
        pipeline.args(["-c", PIPELINE]).arg(&input);
        comparison.row(name, heatline("prof-report --format svg -i", &input), pipeline);
    }
}

/// The runs are separate recordings of one program, each with its own ids and addresses.
pub(crate) fn merge() {
    println!("\n### Merging: `prof-report --sort srcline` with `-i` repeated\n");
    println!("| recordings | ms | MB |\n|--:|--:|--:|");
    for count in [1, 10, 100] {
        let input = |run: usize| workload(&format!("runs/{run}/perf.data"));
        let mut command = heatline("prof-report --sort srcline -i", input(1));
        command.args((2..=count).flat_map(|run| ["-i".into(), input(run)]));
        match usage(&mut command) {
            Ok(used) => {
                println!("| {count} | {} | {:.0} |", used.wall.as_millis(), used.peak_megabytes)
            }
            Err(cause) => println!("| {count} | skipped: {cause} |"),
        }
    }
}
