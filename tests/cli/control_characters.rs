//! Names, paths and source text from an input stay text, in every view and format.

use std::fs;

use crate::support::project::{Project, SOURCE};

/// An escape, and the one character that stands for `ESC [`. It takes three bytes.
const ACTIVE: &str = "\x1b\u{9b}";

/// Replaces text by as many bytes, so that the file's offsets still hold.
fn replace(project: &Project, file: &str, old: &str, new: &str) {
    let mut bytes = fs::read(project.path(file)).unwrap();
    let places = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old.as_bytes()));
    let places: Vec<_> = places.collect();
    assert!(!places.is_empty(), "{file} has no {old}");
    places.iter().for_each(|&at| bytes[at..][..old.len()].copy_from_slice(new.as_bytes()));
    fs::write(project.path(file), bytes).unwrap();
}

#[test]
fn no_view_prints_them_raw() {
    let project = Project::new();
    let source = SOURCE.replace("// slow", &format!("// slow {ACTIVE}\x7f\u{202e}"));
    let source = source.replace("volatile long sink;", "volatile struct bowl { long slot; } tank;");
    project.build(&source.replace("sink", "tank.slot"), &[]);
    project.save("perf.data", &[("slow", 5), ("steady", 3)]);
    let name = |first: char| format!("{first}{ACTIVE}");
    for old in ["work", "bowl", "slot", "tank"] {
        replace(&project, "app", old, &name(old.chars().next().unwrap()));
    }
    replace(&project, "app", "app.c", &format!("{ACTIVE}.c"));
    replace(&project, "perf.data", "app\0", &format!("{ACTIVE}\0"));
    fs::rename(project.path("app.c"), project.path(format!("{ACTIVE}.c"))).unwrap();
    fs::rename(project.path("app"), project.path(ACTIVE)).unwrap();

    let listing = format!("annotate --code-with-type -s {}", name('w'));
    let views = [
        "annotate",
        "annotate --baseline perf.data",
        "annotate --data-type",
        "annotate --data-type --baseline perf.data",
        &listing,
        "binaries",
        "prof-report --sort comm,dso,sym,srcline",
        "prof-report --sort comm,dso,sym --baseline perf.data",
        "prof-report -g srcline",
    ];
    let formats = ["text", "json", "csv"];
    let tables = views.iter().flat_map(|view| formats.map(|it| format!("{view} --format {it}")));
    let exports = ["folded", "svg"].map(|format| format!("prof-report --format {format}"));
    for command in tables.chain(exports) {
        let outcome = project.run(&command);
        let printed = [outcome.success(), &outcome.stderr].concat();
        assert!(printed.contains("9b"), "{command} does not show the name:\n{printed}");
        let is_raw = |it: char| it.is_control() && !"\n\t".contains(it) || it == '\u{202e}';
        assert!(!printed.contains(is_raw), "{command}: {printed:?}");
    }
    let report = project.run("prof-report --format json").json();
    assert_eq!(report["rows"][0]["symbol"], name('w'));
}
