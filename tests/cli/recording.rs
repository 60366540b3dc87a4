//! `heatline record`, with a stand-in for perf.

use std::fs;

use crate::support::project::{Project, SOURCE};
use crate::support::run;

const SAMPLES: &[(&str, u64)] = &[("// slow", 100)];

fn recordings(project: &Project) -> Vec<(String, Vec<u8>)> {
    let entries = project.path("").read_dir().unwrap().flatten();
    let named = entries.map(|it| (it.file_name().into_string().unwrap(), it.path()));
    let mut found: Vec<_> = named
        .filter(|(name, _)| name.contains("perf.data") || name.contains("heatline"))
        .map(|(name, path)| (name, fs::read(path).unwrap()))
        .collect();
    found.sort();
    found
}

#[test]
fn the_previous_recording_becomes_the_baseline_and_the_command_is_remembered() {
    let project = Project::new();
    assert_eq!(project.run("record").code, Some(2));
    let first = project.record(SAMPLES, &["-F", "500", "--", "sh", "-c", "echo 'a  b' >> runs"]);
    assert!(first.success().contains("// slow") && !first.stdout.contains("Change"));
    let earlier = fs::read(project.path("perf.data")).unwrap();

    let second = project.record(&[("// slow", 400)], &[]);
    assert!(second.success().contains("+300%"), "{second:#?}");
    assert_eq!(fs::read_to_string(project.path("runs")).unwrap(), "a  b\na  b\n");
    assert!(fs::read_to_string(project.path(".bin/arguments")).unwrap().contains("--freq=500"));
    assert_eq!(fs::read(project.path("perf.data.old")).unwrap(), earlier);
}

#[test]
fn a_failed_or_interrupted_run_loses_no_recording() {
    let project = Project::new();
    project.record(SAMPLES, &["true"]).success();
    project.record(&[("// steady", 50)], &["true"]).success();
    let earlier = recordings(&project);

    project.record(&[], &["true"]).fails_with("before the first sample");
    project.record(SAMPLES, &["./absent"]).fails_with("./absent: no such command");
    assert_eq!(recordings(&project), earlier);

    for (script, cause) in
        [("exit 7", "exited with 7"), ("kill $PPID; exec sleep 60", "interrupted")]
    {
        let outcome = project.record(SAMPLES, &["sh", "-c", script]);
        assert!(outcome.code == Some(1) && outcome.stderr.contains(cause), "{outcome:#?}");
    }
    let after = recordings(&project);
    assert_eq!(after[..2], earlier);
    assert_eq!(
        after[2..].iter().map(|it| &*it.0).collect::<Vec<_>>(),
        ["perf.data.partial", "perf.data.partial2"]
    );

    project.record(SAMPLES, &["--any-exit", "false"]).success();
    assert_eq!(fs::read(project.path("perf.data.old")).unwrap(), earlier[0].1);
}

#[test]
fn a_missing_or_refusing_perf_gets_a_remedy() {
    let project = Project::new();
    run(project.tool("record").env("PATH", "/nonexistent").arg("./app"))
        .fails_with("perf is not on PATH; install");
    fs::write(project.path(".bin/complaint"), "Consider adjusting perf_event_paranoid\n").unwrap();
    let refused = project.record(SAMPLES, &["true"]);
    let remedies = ["sudo sysctl kernel.perf_event_paranoid", "this kernel has no perf events"];
    assert!(
        refused.code == Some(1) && remedies.iter().any(|it| refused.stderr.contains(it)),
        "{refused:#?}"
    );
    assert_eq!(recordings(&project), []);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn frame_pointers_are_used_only_where_the_program_keeps_them() {
    let project = Project::new();
    let source = format!("{SOURCE}void twice(long n) {{ work(n); work(n); }}\n");
    for (flag, option) in [
        ("-fomit-frame-pointer", "--call-graph=dwarf"),
        ("-fno-omit-frame-pointer", "--call-graph=fp"),
    ] {
        project.build(&source.replace("n / sink", "n"), &[flag]);
        project.record(SAMPLES, &["--any-exit", "./app"]).success();
        let arguments = fs::read_to_string(project.path(".bin/arguments")).unwrap();
        assert!(arguments.contains(option), "{flag}: {arguments}");
    }
}
