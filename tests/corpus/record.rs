//! `heatline record` with the real perf.

use std::path::PathBuf;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{program, test};
use crate::support::{heatline, items, json, line_of, run};

const SOURCE: &str = "\
volatile unsigned long sink, divisor = 7;
__attribute__((noinline)) void work(int rounds) {
    for (int i = 0; i < rounds; i++) sink = (sink + i) / divisor; // slow
    for (int i = 0; i < rounds / 4; i++) sink = (sink + i) % divisor; // steady
}
int main(void) {
    for (int i = 0; i < 1000; i++) work(100000);
}
";

pub(crate) fn tests() -> Vec<Trial> {
    // A container or a setting may forbid recording.
    let can_record = |perf: &PathBuf| {
        let trial = "record -q -e cpu-clock -N --no-bpf-event -o - true".split(' ');
        Command::new(perf).args(trial).output().is_ok_and(|it| it.status.success())
    };
    vec![test("record::a_fixed_line_shows_its_gain", program("perf").filter(can_record), |_| {
        a_fixed_line_shows_its_gain()
    })]
}

fn a_fixed_line_shows_its_gain() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("app.c");
    let build = |text: &str| {
        std::fs::write(&source, text).unwrap();
        run(Command::new("cc").args(["-O2", "-g", "app.c", "-o", "app"]).current_dir(&folder))
            .success();
    };
    build(SOURCE);
    assert!(heatline("record", &folder, &["./app"]).success().contains("// slow"));
    build(&format!("\n\n{}", SOURCE.replace("i < rounds;", "i < rounds / 10;")));
    assert!(heatline("record", &folder, &[""; 0]).success().contains("Largest changes"));

    let document = json("annotate", &folder, &["app.c", "--baseline", "perf.data.old"]);
    let change = |marker| {
        let is_meant = |it: &&Value| it["line"] == line_of(&source, marker);
        items(&document["files"][0]["lines"]).iter().find(is_meant).unwrap()["change"]["total"]
            .clone()
    };
    let (slow, steady) = (change("// slow"), change("// steady"));
    assert!(slow["verdict"] == "shrank" && slow["percent"].as_f64() < Some(-70.0), "{slow}");
    assert!(steady["percent"].as_f64().is_some_and(|percent| percent > -60.0), "{steady}");
}
