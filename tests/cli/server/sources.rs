//! Sources that are not where they were compiled.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Project, recording};
use crate::support::lsp::Client;
use crate::support::{items, run};

/// Moves the source, which was compiled as `/srv/c/ledger.c`, and leaves a namesake in `decoy`.
fn with_namesake(folder: &str, decoy: &str) -> Project {
    let mut project = Project::ledger();
    for folder in [folder, decoy] {
        fs::create_dir_all(project.root.join(folder)).unwrap();
    }
    let moved = project.root.join(folder).join("ledger.c");
    fs::rename(std::mem::replace(&mut project.source, moved.clone()), &moved).unwrap();
    fs::write(project.root.join(decoy).join("ledger.c"), "\n".repeat(50)).unwrap();
    project
}

#[test]
fn the_longest_suffix_wins() {
    let project = with_namesake("src/c", "src/other");
    let mut client = project.start(Value::Null);
    assert!(client.label(&project.source, project.line("hot line")).is_some());
    assert!(client.hints(project.root.join("src/other/ledger.c")).is_empty());
}

#[test]
fn an_ambiguous_suffix_needs_a_source_map() {
    let project = with_namesake("one", "two");
    let mut client = project.start(Value::Null);
    client.is_told("sourceMap");
    assert!(client.hints(&project.source).is_empty());
    let mut client = project.start(json!({"sourceMap": {"/srv": "nowhere", "/srv/c": "one"}}));
    assert!(client.label(&project.source, project.line("hot line")).is_some());
}

#[test]
fn another_checkout_s_costs_land_on_this_one_s_lines() {
    let project = Project::ledger();
    let other = project.scratch.path().join("other");
    fs::create_dir(&other).unwrap();
    fs::copy(&project.source, other.join("ledger.c")).unwrap();
    run(Command::new("cc")
        .args(["-O1", "-g", "-fPIE", "-pie", "-o", "ledger", "ledger.c"])
        .current_dir(&other))
    .success();
    let samples = [(1, 1, "settle", project.line("hot line"))];
    fs::write(project.root.join("perf.data"), recording(&other.join("ledger"), &samples)).unwrap();
    project.save(|text| format!("// only in this checkout\n{text}"));
    let label = project.start(Value::Null).label(&project.source, project.line("hot line"));
    assert!(label.unwrap().starts_with("100.0% self"));

    project.save(|_| "int another_program;\n".repeat(50));
    assert!(project.start(Value::Null).hints(&project.source).is_empty());
}

#[test]
fn rust_s_library_is_found_in_the_toolchain_of_its_commit() {
    let project = Project::new("rust", "collatz");
    let report =
        run(project.tool("prof-report").args(["--sort", "srcline", "--format", "json"])).json();
    let in_library = |row: &Value| {
        Some((row["file"].as_str()?.strip_prefix("/rustc/")?.to_owned(), row["line"].as_u64()?))
    };
    let (path, line) = items(&report["rows"]).iter().find_map(in_library).unwrap();
    let (commit, path) = path.split_once('/').unwrap();
    let rustup = project.scratch.path().join("rustup");
    let [wrong, right] = [("a", "0123abcd"), ("b", commit)].map(|(name, commit)| {
        let rustlib = rustup.join("toolchains").join(name).join("lib/rustlib");
        let source = rustlib.join("src/rust").join(path);
        fs::create_dir_all(source.parent().unwrap()).unwrap();
        fs::write(&source, "code\n".repeat(line as usize)).unwrap();
        fs::write(
            rustlib.join("multirust-channel-manifest.toml"),
            format!("git_commit_hash = {commit:?}"),
        )
        .unwrap();
        source
    });
    let options = json!({"initializationOptions": {"threshold": 0}});
    let mut client =
        Client::start(project.tool("ls").env("RUSTUP_HOME", rustup), &project.root, options);
    client.open(&right);
    assert!(client.label(right, line - 1).is_some() && client.hints(wrong).is_empty());
}
