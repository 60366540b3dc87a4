//! SQLite, an STL program and ripgrep, against perf and an independent symbolizer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use heatline_analysis::{Config, Database, ListingFrame, ListingRequest, Selection};
use heatline_debug_info::demangle;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{program, test, workload};
use crate::support::{items, json, run, samples};

pub(crate) const NAMES: [&str; 8] =
    ["c.flat", "c.fp", "c.dwarf", "cpp.flat", "cpp.fp", "cpp.dwarf", "rust.flat", "rust.dwarf"];

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for name in NAMES {
        let recording = || workload(&format!("{name}.data"));
        tests.push(test(
            format!("workloads::symbols::{name}"),
            recording().zip(program("perf")),
            |(it, _)| symbols_are_perfs(&it),
        ));
        tests.push(test(
            format!("workloads::lines::{name}"),
            recording().zip(program("llvm-symbolizer")),
            |(it, _)| lines_are_llvms(&it),
        ));
    }
    tests.push(test("workloads::stl", workload("cpp.fp.data").and(workload("")), |folder| {
        stl(&folder)
    }));
    tests.push(test("workloads::ripgrep_stacks", workload("rust.dwarf.data"), |recording| {
        let report = ask("prof-report", &recording, &["--no-inline"]);
        assert!(
            report["stacks"]["complete"].as_u64().unwrap() * 100
                >= samples(&report["selected"]) * 85,
            "{}",
            report["stacks"]
        );
    }));
    tests
}

fn ask(tool: &str, recording: &Path, arguments: &[&str]) -> Value {
    json(
        tool,
        recording.parent().unwrap(),
        &[&["-i", recording.to_str().unwrap()], arguments].concat(),
    )
}

fn symbols_are_perfs(recording: &Path) {
    // PLT stubs are summed by binary: perf leaves some without a name, and names others wrongly.
    let report = ask("prof-report", recording, &["--no-inline", "--sort", "dso,sym"]);
    let aliases = rust_aliases(&report);
    let key = |dso: &str, symbol: &str| {
        let is_stub = symbol.contains("@plt") || symbol == ".plt";
        let key = format!("{dso} {}", if is_stub { "plt" } else { symbol });
        aliases.get(&key).cloned().unwrap_or(key)
    };
    let arguments = "report --stdio -q --no-children -g none --no-inline -t \t -F sample,period,dso,sym --sort dso,sym -i";
    let printed = run(Command::new("perf").args(arguments.split(' ')).arg(recording));
    let mut difference = BTreeMap::<String, [(u64, u64); 2]>::new();
    let mut add = |side: usize, key: String, samples: u64, period: u64| {
        let cost = &mut difference.entry(key).or_default()[side];
        *cost = (cost.0 + samples, cost.1 + period);
    };
    for line in printed.success().lines().filter(|line| !line.is_empty()) {
        let [count, period, dso, symbol] = line.split('\t').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        add(0, key(dso, &symbol[4..]), count.parse().unwrap(), period.parse().unwrap());
    }
    for row in items(&report["rows"]) {
        let address = || {
            format!(
                "{:#018x}",
                u64::from_str_radix(&row["address"].as_str().unwrap()[2..], 16).unwrap()
            )
        };
        let symbol = row["symbol"].as_str().map_or_else(address, str::to_owned);
        add(
            1,
            key(row["dso"].as_str().unwrap(), &symbol),
            samples(&row["self"]),
            row["self"]["period"].as_u64().unwrap(),
        );
    }
    assert!(difference.len() > 50);
    difference.retain(|_, [perfs, ours]| perfs != ours);
    assert!(
        difference.is_empty(),
        "{}",
        difference.iter().map(|it| format!("{it:?}\n")).collect::<String>()
    );
}

/// rustc merges equal functions. Either name is right, so each maps to the first at its address.
fn rust_aliases(report: &Value) -> BTreeMap<String, String> {
    let Some(row) = items(&report["rows"]).iter().find(|row| row["dso"] == "rg") else {
        return BTreeMap::new();
    };
    let listed =
        run(Command::new("nm").arg("--defined-only").arg(row["dso_path"].as_str().unwrap()));
    let (mut first, mut aliases) = (BTreeMap::new(), BTreeMap::new());
    for (address, rest) in listed.success().lines().filter_map(|line| line.split_once(' ')) {
        let name = format!("rg {}", demangle(&rest.as_bytes()[2..]));
        // Instances of a generic share a name, so their groups join.
        let known = aliases.get(&name).unwrap_or(&name).clone();
        let group = first.entry(address).or_insert(known.clone()).clone();
        if group != known {
            aliases.values_mut().filter(|it| **it == known).for_each(|it| it.clone_from(&group));
        }
        aliases.insert(name, group);
    }
    aliases
}

/// Every instruction that has a cost, in each binary that has lines.
fn lines_are_llvms(recording: &Path) {
    let db = Database::new(Config::default(), Default::default());
    let selection = Selection {
        recordings: vec![recording.to_owned()],
        skid: Some(false),
        ..Selection::default()
    };
    let report = ask("prof-report", recording, &["--no-inline", "--sort", "dso,sym"]);
    let rows = items(&report["rows"])
        .iter()
        .filter(|row| row["dso_path"].as_str().unwrap().starts_with('/'));
    let paths: BTreeMap<_, _> = rows
        .clone()
        .map(|row| (row["dso"].as_str().unwrap(), row["dso_path"].as_str().unwrap()))
        .collect();
    let mut ours = BTreeMap::new();
    let symbols = rows.filter_map(|row| row["symbol"].as_str());
    for symbol in symbols.filter(|&it| it != "[unknown caller]").collect::<BTreeSet<_>>() {
        let request = ListingRequest { symbol: symbol.to_owned(), ..ListingRequest::default() };
        for function in db.listing(&selection, &request).unwrap().functions {
            let Some(path) = paths.get(&*function.dso) else { continue };
            let sampled =
                function.instructions.into_iter().filter(|row| !row.costs.total.is_zero());
            ours.extend(sampled.map(|row| (format!("{path} {}", row.address), row.frames)));
        }
    }

    let mut questions = tempfile::tempfile().unwrap();
    ours.keys().for_each(|question| writeln!(questions, "{question}").unwrap());
    questions.rewind().unwrap();
    let answers = run(Command::new("llvm-symbolizer")
        .args(["--output-style=JSON", "--no-demangle"])
        .stdin(questions));
    let (mut approximate, mut wrong) = (0, Vec::new());
    assert_eq!(answers.success().lines().count(), ours.len());
    for ((question, frames), answer) in ours.iter().zip(answers.stdout.lines()) {
        let answer: Value = serde_json::from_str(answer).unwrap();
        let mut theirs = items(&answer["Symbol"]);
        if theirs.len() == 1
            && theirs[0]["Line"] == 0
            && frames.iter().all(|frame| frame.line.is_none())
        {
            theirs = &theirs[..frames.len().min(1)];
        }
        let agree = |(ours, theirs): (&ListingFrame, &Value)| {
            let file = Path::new(theirs["FileName"].as_str().unwrap());
            let same_name = !ours.inlined
                || ours.symbol.as_deref()
                    == Some(&demangle(theirs["FunctionName"].as_str().unwrap().as_bytes()));
            same_name
                && match theirs["Line"].as_u64().unwrap() {
                    0 => ours.approximate != ours.line.is_none(),
                    line => {
                        !ours.approximate
                            && ours.line == Some(line as u32)
                            && ours.file.as_ref().unwrap().file_name() == file.file_name()
                    }
                }
        };
        approximate += usize::from(frames.iter().any(|frame| frame.approximate));
        if frames.len() != theirs.len() || !frames.iter().zip(theirs).all(agree) {
            wrong.push(format!("{question}: {frames:?}\n{answer}\n"));
        }
    }
    let lineless =
        ours.values().filter(|frames| frames.iter().any(|frame| frame.line.is_none())).count();
    println!(
        "{}: {} addresses, {approximate} approximate, {lineless} with a frame that has no line",
        recording.display(),
        ours.len()
    );
    assert!(
        ours.len() > 100 && wrong.is_empty(),
        "{} differ, first: {:?}",
        wrong.len(),
        wrong.first()
    );
}

fn stl(folder: &Path) {
    let percents = |recording: &str, line: u64| {
        let annotation = ask("annotate", &folder.join(recording), &["stl.cpp"]);
        let percent =
            |cost: &Value| 100.0 * samples(cost) as f64 / samples(&annotation["selected"]) as f64;
        let found = items(&annotation["files"][0]["lines"]).iter().find(|it| it["line"] == line);
        found.map_or((0.0, 0.0), |it| (percent(&it["self"]), percent(&it["total"])))
    };
    for recording in ["cpp.flat.data", "cpp.fp.data", "cpp.dwarf.data"] {
        let (chase, after) = (percents(recording, 80), percents(recording, 81));
        assert!(
            chase.0 > 10.0 && after.0 < 1.0 && chase.1 - chase.0 < 0.5,
            "{recording}: {chase:?} {after:?}"
        );
    }
    let (own, total) = percents("cpp.flat.data", 55);
    assert!(total > 5.0 && total > 5.0 * own, "{own} {total}");
    for recording in ["cpp.fp.data", "cpp.dwarf.data"] {
        assert!(
            percents(recording, 121).1 > 40.0 && percents(recording, 122).1 < 1.0,
            "{recording}"
        );
    }
}
