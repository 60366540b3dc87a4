//! Types on the real workloads, and on the kernel beside perf's answers.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{corpus, program, test, workload};
use crate::support::{items, json, run, samples, scratch_copy};

pub(crate) fn tests() -> Vec<Trial> {
    let recording = |name: &str| workload(&format!("{name}.flat.data"));
    let covered =
        |name| test(format!("data_types::coverage::{name}"), recording(name), |it| coverage(&it));
    let mut tests = Vec::from(["c", "cpp", "rust"].map(covered));
    tests.push(test("data_types::stl", recording("cpp"), |it| stl(&it)));
    tests.push(test("data_types::ripgrep", recording("rust"), |it| ripgrep(&it)));
    let kernel = corpus("recorded/kernel").zip(workload("kernel/vmlinux"));
    tests.push(test("data_types::schedule", kernel, |(folder, vmlinux)| {
        schedule(&folder, &vmlinux)
    }));
    tests.push(test(
        "data_types::load_latency",
        corpus("public/perf/mem-load-latency.data"),
        |it| {
            assert_eq!(annotate(&it, &["--data-type"])["weighted_by"], "latency");
        },
    ));
    tests.push(test("data_types::go", program("go"), |it| go(&it)));
    tests.push(test("data_types::dwz", program("dwz"), |it| dwz(&it)));
    tests
}

/// What each access of a function is said to touch.
fn answers(folder: &Path, binary: &str, function: &str) -> Vec<Value> {
    let listing =
        json("annotate", folder, &["--binary", binary, "-s", function, "--code-with-type"]);
    let rows = items(&listing["functions"][0]["instructions"]);
    rows.iter().map(|row| row["data_type"].clone()).collect()
}

fn go(go: &Path) {
    let folder = scratch_copy("types");
    let mut build = Command::new(go);
    build.args(["build", "shapes.go"]).env("GOCACHE", folder.path().join("cache"));
    run(build.current_dir(&folder)).success();
    let all = answers(folder.path(), "shapes", "main.measure");
    let count = |field| all.iter().filter(|it| it["field"] == field).count();
    assert_eq!(count("stackguard0"), 1);
    // Each is read once, so a second answer is one from the other case.
    for field in ["radius", "turns", "width", "height"] {
        assert!(count(field) <= 1, "{field}: {all:?}");
    }
}

fn dwz(dwz: &Path) {
    let folder = scratch_copy("types");
    for name in ["first", "second"] {
        run(Command::new("cc").args(["-O2", "-g", "bank.c", "-o", name]).current_dir(&folder))
            .success();
    }
    let before = answers(folder.path(), "first", "settle");
    run(Command::new(dwz).args(["-m", "common", "first", "second"]).current_dir(&folder)).success();
    assert!(folder.path().join("common").exists());
    assert!(before.iter().any(|it| it["type"] == "struct account"));
    assert_eq!(answers(folder.path(), "first", "settle"), before);
}

fn annotate(recording: &Path, arguments: &[&str]) -> Value {
    json(
        "annotate",
        recording.parent().unwrap(),
        &[arguments, &["-i", recording.to_str().unwrap()]].concat(),
    )
}

fn coverage(recording: &Path) {
    let coverage = &annotate(recording, &["--data-type"])["coverage"];
    println!("{}: {coverage}", recording.display());
    let count = |key| {
        ["stack", "other"].map(|place| coverage[place][key].as_u64().unwrap()).iter().sum::<u64>()
    };
    let (known, unknown) = (count("typed") + count("machinery"), count("unknown"));
    assert!(known > 100 && known * 100 >= (known + unknown) * 90, "{coverage}");
}

fn stl(recording: &Path) {
    let node = &annotate(recording, &["--data-type=Node"])["types"][0];
    assert_eq!(node["fields"][0]["path"], "next");
    let tree = &annotate(recording, &["--data-type=_Rb_tree_node"])["types"][0];
    let fields = items(&tree["fields"]);
    assert_eq!(fields.iter().map(|it| samples(&it["self"])).sum::<u64>(), samples(&tree["self"]));
    for link in ["_M_left", "_M_right"] {
        assert!(fields.iter().any(|it| it["path"] == link && samples(&it["self"]) > 0), "{link}");
    }
}

fn ripgrep(recording: &Path) {
    let listing = annotate(
        recording,
        &["-s", "regex_automata::hybrid::search::find_fwd", "--code-with-type"],
    );
    let mut rows: Vec<_> = items(&listing["functions"][0]["instructions"]).iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(samples(&row["self"])));
    for row in rows.iter().filter(|row| row["memory"] == true).take(4) {
        assert_eq!(row["data_type"]["type"], "regex_automata::hybrid::id::LazyStateID", "{row}");
    }
}

/// Where perf names a field of a struct, ours has the same type and offset, or a type that holds
/// perf's. Where perf has any type, so have we.
fn schedule(folder: &Path, vmlinux: &Path) {
    let arguments = ["-s", "__schedule", "--code-with-type", "-k", vmlinux.to_str().unwrap()];
    let listing = annotate(&folder.join("profile.perf.data"), &arguments);
    let rows = items(&listing["functions"][0]["instructions"]);
    let expected = std::fs::read_to_string(folder.join("profile.code-with-type.expected")).unwrap();
    let (mut theirs, mut differences) = (0, Vec::new());
    for (code, said) in expected.lines().filter_map(|line| line.split_once("# data-type: ")) {
        let address = format!("0x{}", code.split(':').nth(1).unwrap().trim());
        let Some((name, rest)) = said.split_once(" +") else { continue };
        let row = rows.iter().find(|row| row["address"] == address).expect(&address);
        let ours = &row["data_type"];
        let offset =
            u64::from_str_radix(rest.split(' ').next().unwrap().trim_start_matches("0x"), 16)
                .unwrap();
        let name = name.replace('*', " *").replace("[]", "");
        theirs += 1;
        if ours["type"] != name || ours["offset"] != offset {
            println!("{address} {}: perf has {said}, we have {ours}", row["text"]);
            differences.push((row, said));
        }
    }
    let count = rows.iter().filter(|row| !row["data_type"].is_null()).count();
    println!("perf types {theirs} operands and we {count}; {} differ", differences.len());
    assert!(theirs > 250 && count > theirs);
    for (row, said) in differences {
        let field = said.rsplit(['(', '.']).next().unwrap().trim_end_matches(')');
        let holds_it = row["data_type"]["field"].as_str().is_some_and(|ours| ours.ends_with(field));
        assert!(row["memory"] == false || !row["data_type"].is_null(), "{row}");
        // `switch_count` points to `nvcsw` or to `nivcsw`, by the path taken. perf follows one path.
        assert!(!said.contains('(') || holds_it || field == "nivcsw", "{said}: {row}");
    }
}
