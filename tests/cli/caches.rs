//! Whatever befalls a tool as it writes a cache, every later answer is right.

use std::path::Path;
use std::process::Command;

use crate::debuginfod::{asking, from_store, serve, stripped};
use crate::support::builds::{Lines, Project, files_in};
use crate::support::{project, run, wrapped};

/// Runs `command` with files limited to so many blocks of 512 bytes. A write past that kills it,
/// or fails as on a full disk. Returns its complaints, or `None` if it was killed.
fn cramped(command: &Command, blocks: u32, kills: bool) -> Option<String> {
    let trap = if kills { "" } else { "trap '' XFSZ;" };
    let script = format!(r#"ulimit -c 0; ulimit -f {blocks}; {trap} exec "$@""#);
    let outcome = run(&mut wrapped(&script, command));
    outcome.code.map(|_| outcome.success().to_owned() + &outcome.stderr)
}

fn drafts(cache: &Path) -> Vec<String> {
    files_in(cache).into_iter().filter(|file| file.contains("draft")).collect()
}

/// `report` needs the cache, and must give the project's lines.
fn withstands_mishaps(project: &Project, report: impl Fn() -> Command, variable: &str) {
    let (cache, whole) = (project.path(".cache"), Lines::of(&mut report()).whole());
    for (blocks, kills) in [(0, true), (1, true), (5, true), (0, false), (5, false)] {
        project.sh("rm -r .cache");
        let complaint = cramped(&report(), blocks, kills);
        assert_eq!((complaint.is_none(), !drafts(&cache).is_empty()), (kills, kills));
        assert!(complaint.is_none_or(|it| it.contains("too large") && it.contains(variable)));
        assert_eq!(Lines::of(&mut report()), whole);
        assert_eq!(drafts(&cache), [""; 0]);
    }

    // Not even root can write under a file.
    let unwritable = Lines::of(report().env("XDG_CACHE_HOME", project.path("perf.data/cache")));
    unwritable.has_no_lines();
    unwritable.warns(variable);

    let alone = files_in(&cache);
    project.sh("rm -r .cache");
    std::thread::scope(|scope| {
        for mut report in [(); 6].map(|()| report()) {
            let whole = &whole;
            scope.spawn(move || assert_eq!(&Lines::of(&mut report), whole));
        }
    });
    assert_eq!(files_in(&cache), alone);
}

#[test]
fn archives() {
    let project = Project::recorded("cc");
    project.sh("tar -czf perf.data.tar.bz2 app; rm app");
    withstands_mishaps(&project, || project.tool("prof-report"), "XDG_CACHE_HOME");
}

#[test]
fn downloads() {
    let (project, store) = stripped();
    let server = serve(from_store(store));
    let report = || asking(&project, "prof-report", &server.url);
    withstands_mishaps(&project, report, "DEBUGINFOD_CACHE_PATH");
}

#[test]
fn an_archive_stays_however_many_are_searched_with_it() {
    let project = Project::recorded("cc");
    project.sh("tar -cf 0.tar app; rm app; for n in $(seq 12); do tar -cf $n.tar main.c; done");
    let archives = (0..=12).map(|number| format!("--search={number}.tar"));
    Lines::of(project.tool("prof-report").args(archives)).whole();
}

#[test]
fn snapshots() {
    for kills in [true, false] {
        let project = project::Project::new();
        let report = || Lines::of(&mut project.tool("prof-report"));
        project.save(".bin/next", &[("// slow", 3)]);
        let mut record = project.tool("record");
        let complaint = cramped(record.arg("true"), 8, kills);
        assert!(complaint.is_none_or(|it| it.contains("cannot keep a snapshot")));
        assert_eq!(drafts(&project.path(".cache")).len(), usize::from(kills));
        let recorded = report();
        assert!(recorded.has("work app.c:3 3"), "{recorded:#?}");

        let rebuild = || project.build(&format!("\n{}", project::SOURCE), &["-O2"]);
        rebuild();
        report().has_no_lines();

        project.build(project::SOURCE, &[]);
        run(&mut record).success();
        assert_eq!(drafts(&project.path(".cache")), [""; 0]);
        rebuild();
        assert_eq!(report(), recorded);
    }
}

#[test]
fn a_snapshot_keeps_split_debug_info() {
    let project = project::Project::new();
    let inlining =
        "static inline long twice(long n) { return n + sink; } // inner\nint main(void) {";
    let source = (project::SOURCE.replace("int main(void) {", inlining))
        .replace("work(sink)", "work(twice(7))");
    project.build(&source, &["-gsplit-dwarf"]);
    project.record(&[("// inner", 3)], &["true"]).success();
    let report = || Lines::of(&mut project.tool("prof-report"));
    let recorded = report();
    assert!(recorded.has("twice app.c:7 3") && recorded.warnings.is_empty(), "{recorded:#?}");

    project.build(&source.replace("twice", "other"), &["-gsplit-dwarf", "-O2"]);
    assert_eq!(report(), recorded);
}
