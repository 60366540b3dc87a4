//! `--baseline` and the check for CI.

use serde_json::Value;

use crate::support::project::{Project, SOURCE};
use crate::support::{heatline, items, line_of, samples};

const BEFORE: &[(&str, u64)] =
    &[("// slow", 1000), ("// steady", 500), ("// spare", 200), ("// call", 300)];

fn row<'a>(rows: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let is_meant = |row: &&Value| row[key] == value && row["edit"]["kind"] != "removed";
    items(rows).iter().find(is_meant).unwrap_or_else(|| panic!("no {value} in {rows:#}"))
}

fn verdict(row: &Value) -> &str {
    row["change"]["self"]["verdict"].as_str().unwrap_or("unknown")
}

/// Records, then speeds up one line, deletes another, moves all down, and records again.
fn optimised() -> Project {
    let project = Project::new();
    project.record(BEFORE, &["true"]).success();
    let edited = SOURCE.replace("n / sink", "n >> 1").replace("    sink -= 3 * n; // spare\n", "");
    project.build(
        &format!("// A new\n// heading.\nint other(int n) {{ return n * n; }}\n{edited}"),
        &[],
    );
    project.record(&[("// slow", 100), ("// steady", 520), ("// call", 290)], &[]).success();
    project
}

#[test]
fn lines_are_followed_across_an_edit_and_a_rebuild() {
    let project = optimised();
    let document = project.run("annotate --baseline perf.data.old --format json").json();
    let lines = &document["files"][0]["lines"];
    let line = |marker| row(lines, "line", line_of(project.path("app.c"), marker));

    let slow = line("// slow");
    assert_eq!((samples(&slow["baseline"]["self"]), samples(&slow["self"])), (1000, 100));
    assert_eq!((verdict(slow), &slow["edit"]["kind"]), ("shrank", &"rewritten".into()));
    assert_eq!(slow["change"]["self"]["percent"], -90.0);

    // Its share more than doubled, but its cost did not change.
    let steady = line("// steady");
    assert_eq!((samples(&steady["baseline"]["self"]), verdict(steady)), (500, "noise"));
    assert!(steady["change"]["self"]["share_points"].as_f64().unwrap() > 30.0);

    let removed: Vec<_> =
        items(lines).iter().filter(|it| it["edit"]["kind"] == "removed").collect();
    assert_eq!(
        removed
            .iter()
            .map(|it| (it["line"].as_u64(), samples(&it["baseline"]["self"])))
            .collect::<Vec<_>>(),
        [(Some(5), 200)]
    );

    let text = project.run("annotate --baseline perf.data.old");
    assert!(
        text.success().lines().any(|it| it.contains("-90%") && it.contains("n >> 1")),
        "{text:#?}"
    );
}

#[test]
fn functions_are_matched_by_name_across_a_rebuild() {
    let document = optimised().run("prof-report --baseline perf.data.old --format json").json();
    let (work, main) =
        (row(&document["rows"], "symbol", "work"), row(&document["rows"], "symbol", "main"));
    assert_eq!(
        (samples(&work["baseline"]["self"]), samples(&work["self"]), verdict(work)),
        (1700, 620, "shrank")
    );
    assert_eq!((samples(&main["baseline"]["self"]), verdict(main)), (300, "noise"));
    assert_eq!(document["baseline"]["change"]["difference"], -1090e6);
}

#[test]
fn what_the_baseline_cannot_name_is_unknown_and_not_new() {
    let project = optimised();
    std::fs::remove_dir_all(project.path(".cache")).unwrap();
    let outcome = project.run("prof-report --baseline perf.data.old --sort srcline --format json");
    assert!(
        items(&outcome.json()["rows"])
            .iter()
            .all(|row| row["change"].is_null() && row["baseline"].is_null())
    );
    assert!(outcome.stderr.contains("the baseline lacks its symbols or lines"), "{outcome:#?}");
    project
        .run("prof-report --baseline perf.data.old --max-growth work=5")
        .fails_with("cannot be checked");
}

#[test]
fn an_exported_baseline_needs_no_binary_but_its_lines_are_not_guessed() {
    let project = Project::new();
    project.save("perf.data", BEFORE);
    let export = project.tool("prof-report").args(["--format", "pprof"]).output().unwrap();
    std::fs::write(project.path("main.pb.gz"), export.stdout).unwrap();
    project.build(&format!("\n{SOURCE}"), &[]);
    project.save("perf.data", BEFORE);

    let functions = project.run("prof-report --baseline main.pb.gz --format json").json();
    assert_eq!(samples(&row(&functions["rows"], "symbol", "work")["baseline"]["self"]), 1700);
    let lines = project.run("prof-report --baseline main.pb.gz --sort srcline --format json");
    assert!(items(&lines.json()["rows"]).iter().all(|row| verdict(row) == "unknown"));
    assert!(lines.stderr.contains("has been overwritten"), "{lines:#?}");
}

#[test]
fn the_check_fails_only_past_its_bound_and_beyond_noise() {
    let project = Project::new();
    project.save("base.data", &[("// slow", 4000), ("// call", 40)]);
    project.save("perf.data", &[("// slow", 5200), ("// call", 60)]);
    let status =
        |bounds: &str| project.run(&format!("prof-report --baseline base.data {bounds}")).code;
    assert_eq!(status("--max-growth 10"), Some(3));
    assert_eq!(status("--max-growth 30%"), Some(0));
    assert_eq!(status("--max-growth 30 --max-growth work=10"), Some(3));
    assert_eq!(status("--max-growth main=10"), Some(0), "20 samples more are noise");
    assert_eq!(status("--max-growth 10 --tolerance 20"), Some(0));
    assert_eq!(status("--max-growth 10 --baseline base.data"), Some(3), "runs are averaged");
    assert_eq!(status("--max-growth wrok=10"), Some(1), "a misspelt name must not pass");
    assert!(
        project
            .run("prof-report -b base.data --max-growth main=10")
            .stderr
            .contains("only growth beyond")
    );
    assert_eq!(status("--max-growth nan"), Some(2));
    assert_eq!(project.run("prof-report --max-growth 10").code, Some(2));
}

#[test]
fn unlike_events_and_empty_recordings_are_refused() {
    let project = Project::new();
    project.save("perf.data", BEFORE);
    project.save("empty.data", &[]);
    std::fs::write(project.path("stacks"), "main;work 3\n").unwrap();
    project.run("prof-report --baseline stacks").fails_with("unlike events");
    project
        .run("prof-report -i empty.data --baseline perf.data --max-growth 5")
        .fails_with("no samples");
    project.run("prof-report --baseline missing").fails_with("baseline: missing: no such file");
}

#[test]
fn cost_that_only_moved_within_a_block_is_noise() {
    let project = Project::new();
    project.save("base.data", &[("// slow", 900), ("// steady", 100), ("// call", 500)]);
    let verdicts = |samples| {
        project.save("perf.data", samples);
        let document = project.run("annotate -b base.data --format json").json();
        let line = |marker| line_of(project.path("app.c"), marker);
        ["// slow", "// steady"]
            .map(|it| verdict(row(&document["files"][0]["lines"], "line", line(it))).to_owned())
    };
    assert_eq!(
        verdicts(&[("// slow", 100), ("// steady", 900), ("// call", 500)]),
        ["noise", "noise"]
    );
    assert_eq!(
        verdicts(&[("// slow", 100), ("// steady", 100), ("// call", 1300)]),
        ["shrank", "noise"]
    );
    assert_eq!(verdicts(&[("// slow", 100), ("// steady", 2000)]), ["shrank", "grew"]);
}

#[test]
fn a_function_is_the_same_when_it_is_cloned() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old"), "main;parse 900\n").unwrap();
    std::fs::write(folder.path().join("new"), "main;parse.constprop.0 800\nmain;parse.cold 100\n")
        .unwrap();
    let report =
        heatline("prof-report", &folder, &["-i", "new", "-b", "old", "--format", "json"]).json();
    assert_eq!(row(&report["rows"], "symbol", "parse")["change"]["self"]["difference"], 0.0);
}

#[test]
fn a_field_that_moved_is_the_same_field() {
    let source = |fields: &str| {
        format!(
            "struct node {{ {fields} }} one;\n\
             __attribute__((noinline)) void work(volatile struct node *node) {{\n\
             node->hot = 1; // hot\n\
             node->cold = 2; // cold\n\
             }}\nint main(void) {{ work(&one); }}\n"
        )
    };
    let project = Project::new();
    project.build(&source("long cold; char name[120]; long hot;"), &[]);
    project.record(&[("// hot", 900), ("// cold", 100)], &["true"]).success();
    project.build(&source("long hot; long cold;"), &[]);
    project.record(&[("// hot", 300), ("// cold", 105)], &[]).success();

    let document =
        project.run("annotate --data-type=node --baseline perf.data.old --format json").json();
    let node = &document["types"][0];
    assert_eq!((&node["baseline"]["size"], &node["size"]), (&136.into(), &16.into()));
    let (hot, cold) = (row(&node["fields"], "path", "hot"), row(&node["fields"], "path", "cold"));
    assert_eq!((&hot["baseline"]["offset"], &hot["offset"]), (&128.into(), &0.into()));
    assert_eq!(
        (samples(&hot["baseline"]["self"]), verdict(hot), verdict(cold)),
        (900, "shrank", "noise")
    );
    assert!(
        project.run("annotate --data-type -b perf.data.old").success().contains("offset 128 → 0")
    );

    std::fs::remove_dir_all(project.path(".cache")).unwrap();
    project
        .run("annotate --data-type -b perf.data.old")
        .fails_with("no sample of the baseline has a type");
}
