//! `-i` repeated: runs, hosts, builds and events.

use std::fs;

use serde_json::Value;

use crate::support::perf_writer::{CALLCHAIN, Event, PerfWriter, USER};
use crate::support::project::{Project, SOURCE};
use crate::support::{items, samples};

fn own_samples(report: &Value, key: &str) -> Vec<(Value, u64)> {
    items(&report["rows"]).iter().map(|row| (row[key].clone(), samples(&row["self"]))).collect()
}

#[test]
fn runs_are_summed_and_keep_their_ids_when_asked() {
    let project = Project::new();
    for (name, pid, count) in [("a", 10, 30), ("b", 20, 12)] {
        fs::write(project.path(name), project.recording(pid, &[("// slow", count)])).unwrap();
    }
    let report =
        |flags: &str| project.run(&format!("prof-report -i a -i b --format json {flags}")).json();
    assert_eq!(own_samples(&report("--sort sym"), "symbol"), [("work".into(), 42)]);
    assert_eq!(own_samples(&report("--sort pid"), "pid"), [(10.into(), 30), (20.into(), 12)]);
    assert_eq!(own_samples(&report("--pid 20"), "symbol"), [("work".into(), 12)]);
}

#[test]
fn a_function_is_one_row_across_builds_and_lines_get_a_warning() {
    let project = Project::new();
    project.record(&[("// slow", 30)], &["true"]).success();
    project.build(&format!("int other(int n) {{ return n * n; }}\n{SOURCE}"), &[]);
    project.record(&[("// slow", 12)], &["true"]).success();
    let outcome = project.run("prof-report -i perf.data -i perf.data.old --format json");
    assert_eq!(own_samples(&outcome.json(), "symbol"), [("work".into(), 42)]);
    assert!(outcome.stderr.contains("app comes in 2 builds"), "{outcome:#?}");
}

#[test]
fn totals_over_recordings_with_and_without_call_graphs_get_a_warning() {
    let project = Project::new();
    for (name, fields) in [("flat", 0), ("stacked", CALLCHAIN)] {
        let mut writer = PerfWriter::new(&[Event::clock(fields)]);
        writer.sample_with(1, USER, 0x1000, |it| it.list(&[]));
        fs::write(project.path(name), writer.finish()).unwrap();
    }
    let warnings = |inputs: &str| project.run(&format!("prof-report {inputs}")).stderr;
    assert!(warnings("-i flat -i stacked").contains("missing from 1 of the 2 recordings"));
    assert!(!warnings("-i flat -i flat").contains("call graphs are missing"));
}

#[test]
fn unlike_events_are_never_summed() {
    let project = Project::new();
    project.save("clock", &[("// slow", 30)]);
    // The second has the first's name, but counts rather than times.
    for name in ["cycles", "cpu-clock"] {
        let mut writer = PerfWriter::new(&[Event { name, ..Event::default() }]);
        writer.sample(1, USER, 0x1000);
        fs::write(project.path("other"), writer.finish()).unwrap();
        let outcome = project.run("prof-report -i clock -i other --format json");
        let report = outcome.json();
        assert_eq!(items(&report["events"]).iter().map(samples).collect::<Vec<_>>(), [30, 1]);
        assert_eq!(samples(&report["selected"]), 30);
        assert!(outcome.stderr.contains("unlike events, which are never summed"), "{outcome:#?}");
    }
}

#[test]
fn a_bad_file_among_good_ones_is_named() {
    let project = Project::new();
    project.save("good", &[("// slow", 3)]);
    project.run("prof-report -i good -i app.c").fails_with("app.c: ");
}
