//! pprof files against Go's pprof, in both directions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;

use crate::needs::{corpus, program, test, test_each, workload};
use crate::support::{items, json, run, tool};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests =
        test_each("pprof::top", corpus("public/pprof"), ".pb.gz", has_the_published_top);
    let profiles = ["go-cpu", "go-heap", "go-labels", "large"]
        .map(|name| (name, corpus(&format!("public/pprof/{name}.pb.gz"))));
    let recordings = ["c.fp", "cpp.dwarf", "rust.dwarf", "rust.flat"]
        .map(|name| (name, workload(&format!("{name}.data"))));
    for (name, input) in profiles.into_iter().chain(recordings) {
        tests.push(test(
            format!("pprof::go_reads_our_export::{name}"),
            input.zip(program("go")),
            go_reads_our_export,
        ));
    }
    tests
}

/// For each name, the self cost and each of its totals. pprof makes one row of a function's
/// inlined and real copies.
fn ours(path: &Path, key: &str) -> BTreeMap<String, (u64, Vec<u64>)> {
    let report = json("prof-report", "/", &["--sort", "sym", "-i", path.to_str().unwrap()]);
    let mut functions = BTreeMap::<String, (u64, Vec<u64>)>::new();
    for row in items(&report["rows"]) {
        let costs = functions.entry(row["symbol"].as_str().unwrap_or_default().into()).or_default();
        costs.0 += row["self"][key].as_u64().unwrap();
        costs.1.push(row["total"][key].as_u64().unwrap());
    }
    functions
}

/// The name and the five numbers of each row of `-top`.
fn top_rows(text: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let rows = text
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .skip(1)
        .take_while(|line| !line.is_empty());
    rows.map(|row| {
        let name = row.splitn(4, '%').last().unwrap().trim();
        (
            name.trim_end_matches(" (inline)").trim_end_matches(" (partial-inline)"),
            row.split_whitespace().take(5).collect(),
        )
    })
}

fn has_the_published_top(path: &Path) {
    let functions = ours(path, "period");
    let expected = std::fs::read_to_string(path.with_added_extension("expected")).unwrap();
    assert!(top_rows(&expected).count() >= 4);
    for (name, numbers) in top_rows(&expected) {
        let scale = if numbers[3].ends_with("MB") { f64::from(1 << 20) } else { 1e9 };
        let theirs = |index: usize| {
            numbers[index].trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap()
        };
        let rounded = |cost: u64| (cost as f64 / scale * 100.0).round() / 100.0;
        let (own, totals) = &functions[name];
        assert_eq!((rounded(*own), rounded(totals.iter().sum())), (theirs(0), theirs(3)), "{name}");
    }
}

/// Go's figures for every function, from its own reading of `path`.
fn agrees_with_go(
    go: &Path,
    path: &Path,
    index: &str,
    functions: &BTreeMap<String, (u64, Vec<u64>)>,
) {
    let flags = "tool pprof -top -symbolize=none -nodefraction=0 -nodecount=0".split(' ');
    let top = run(Command::new(go).args(flags).arg(format!("-sample_index={index}")).arg(path));
    let mut own_sum = 0;
    for (name, numbers) in top_rows(top.success()) {
        let [own, total] = [0, 3].map(|index| numbers[index].parse::<u64>().unwrap());
        own_sum += own;
        // Code without a name is listed under its binary's.
        let Some((our_own, totals)) = functions.get(name) else {
            assert!(name.starts_with('[') || name == "<unknown>", "{name}");
            continue;
        };
        assert_eq!(own, *our_own, "{name}");
        assert!((*totals.iter().max().unwrap()..=totals.iter().sum()).contains(&total), "{name}");
    }
    assert_eq!(own_sum, functions.values().map(|(own, _)| own).sum::<u64>());
}

fn go_reads_our_export((input, go): (PathBuf, PathBuf)) {
    let folder = tempfile::tempdir().unwrap();
    let export = folder.path().join("export.pb.gz");
    let mut command = tool("prof-report", "/");
    run(command
        .args(["--format", "pprof", "-i"])
        .arg(&input)
        .stdout(std::fs::File::create(&export).unwrap()))
    .success();

    let functions = ours(&input, "samples");
    agrees_with_go(&go, &export, "samples", &functions);
    if input.extension().is_some_and(|it| it == "gz") {
        agrees_with_go(&go, &input, "0", &functions);
    }
    let own = |path: &Path, key| {
        ours(path, key).into_iter().map(|(name, (own, _))| (name, own)).collect::<Vec<_>>()
    };
    for key in ["samples", "period"] {
        assert!(own(&export, key) == own(&input, key), "{key}");
    }
    let events = |path: &Path| {
        json("prof-report", "/", &["--sort", "comm", "-i", path.to_str().unwrap()])["events"]
            .clone()
    };
    assert_eq!(events(&export), events(&input));
}
