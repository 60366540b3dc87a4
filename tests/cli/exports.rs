//! pprof in and out, folded stacks and flame graphs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use heatline_pprof as pprof;
use serde_json::Value;

use crate::support::{fixture, heatline, items, json, samples, scratch_copy, tool};

fn export(folder: &Path, arguments: &[&str]) -> Vec<u8> {
    let output =
        tool("prof-report", folder).args(arguments).args(["--format", "pprof"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The rows without what depends on where the binaries are.
fn rows(folder: &Path, arguments: &[&str]) -> Vec<String> {
    let report = json("prof-report", folder, arguments);
    let keys =
        ["comm", "tid", "labels", "dso", "symbol", "file", "line", "inlined", "self", "total"];
    let named = items(&report["rows"]).iter().filter(|row| !row["symbol"].is_null());
    let mut rows: Vec<_> =
        named.map(|row| Value::from_iter(keys.map(|key| row[key].clone())).to_string()).collect();
    rows.sort();
    rows.push(report["events"].to_string());
    rows
}

#[test]
fn an_export_reads_back_the_same_without_its_binary() {
    for (name, binary) in [("c", "ledger"), ("cpp", "chase"), ("rust", "collatz")] {
        let folder = scratch_copy(&format!("profiles/{name}"));
        let sort = "comm,tid,dso,sym,srcline";
        let expected = rows(folder.path(), &["--sort", sort]);
        assert!(expected.len() > 3);
        fs::write(folder.path().join("export"), export(folder.path(), &[])).unwrap();
        fs::remove_file(folder.path().join(binary)).unwrap();
        assert_eq!(rows(folder.path(), &["--sort", sort, "-i", "export"]), expected, "{name}");
    }
}

#[test]
fn with_its_binary_a_pprof_file_has_instructions() {
    let folder = scratch_copy("profiles/cpp");
    fs::write(folder.path().join("export"), export(folder.path(), &[])).unwrap();
    let hottest = json("prof-report", &folder, &["--no-inline"])["rows"][0]["symbol"].clone();
    let listing = |input| {
        json("annotate", &folder, &["-i", input, "-s", hottest.as_str().unwrap()])["functions"][0]["instructions"].clone()
    };
    assert_eq!(listing("export"), listing("perf.data"));
}

/// As an interpreter's profiler writes it: no mappings, no addresses, and no counts.
fn interpreted() -> pprof::Profile {
    let strings =
        ["", "wall", "milliseconds", "serve", "render", "app.py", "route", "/home", "/cart"];
    let sample = |locations: &[u64], value, route| pprof::Sample {
        locations: locations.to_vec(),
        values: vec![value],
        labels: vec![pprof::Label { key: 6, text: route, ..Default::default() }],
    };
    let location = |id, function, line| pprof::Location {
        id,
        lines: vec![pprof::Line { function, line }],
        ..Default::default()
    };
    let wall = pprof::ValueType { name: 1, unit: 2 };
    pprof::Profile {
        sample_types: vec![wall],
        period_type: Some(wall),
        period: 10,
        samples: vec![sample(&[2, 1], 30, 7), sample(&[3, 1], 50, 8), sample(&[1], 20, 8)],
        locations: vec![location(1, 1, 4), location(2, 2, 10), location(3, 2, 11)],
        functions: [3, 4]
            .map(|name| pprof::Function { id: name as u64 - 2, name, file: 5, system_name: 0 })
            .into(),
        strings: strings.map(Vec::from).into(),
        ..Default::default()
    }
}

fn saved(profile: &pprof::Profile) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    profile.write(fs::File::create(folder.path().join("perf.data")).unwrap()).unwrap();
    folder
}

#[test]
fn frames_that_the_profile_hides_give_their_cost_to_the_caller() {
    let folded = |dropped: &str, kept: &str, is_inlined: bool| {
        let mut profile = interpreted();
        profile.strings[4] = "render(int)".into();
        (profile.drop_frames, profile.keep_frames) = (9, 10);
        profile.strings.extend([dropped.into(), kept.into()]);
        if is_inlined {
            profile.locations[1].lines.push(pprof::Line { function: 1, line: 5 });
        }
        let arguments = ["--format", "folded", "--weight", "samples"];
        heatline("prof-report", saved(&profile), &arguments).success().to_owned()
    };
    let whole = folded("", "", false);
    assert!(whole.contains("serve;render(int) 8"), "{whole}");
    assert!(folded("r.*r", "", false).ends_with("serve 10\n"));
    assert!(folded("r.*r", "", true).ends_with("serve;serve 3\n"));
    for (dropped, kept) in [("rend", ""), ("r.*r", "render"), ("serve", ""), (".*", "")] {
        assert_eq!(folded(dropped, kept, false), whole);
    }
}

#[test]
fn labels_select_and_sort_and_survive_an_export() {
    let folder = saved(&interpreted());
    let report = json("prof-report", &folder, &["--sort", "srcline", "--label", "route=/cart"]);
    let lines: Vec<_> = items(&report["rows"])
        .iter()
        .map(|it| (it["line"].as_u64(), samples(&it["self"]), samples(&it["total"])))
        .collect();
    assert_eq!(lines, [(Some(11), 5, 5), (Some(4), 2, 7)]);
    assert_eq!(report["selected"]["period"], 70_000_000);

    fs::write(folder.path().join("export"), export(folder.path(), &[])).unwrap();
    let by_label = rows(folder.path(), &["--sort", "label,sym", "-i", "export"]);
    assert_eq!(by_label, rows(folder.path(), &["--sort", "label,sym"]));
    assert!(by_label[0].contains(r#"{"route":"/cart"}"#), "{by_label:?}");
}

#[test]
fn an_unpacked_pprof_file_is_known_too() {
    let folder = saved(&interpreted());
    let unpacked = std::process::Command::new("gzip")
        .args(["-dc"])
        .stdin(fs::File::open(folder.path().join("perf.data")).unwrap())
        .output();
    fs::write(folder.path().join("raw"), unpacked.unwrap().stdout).unwrap();
    assert_eq!(rows(folder.path(), &["-i", "raw"]), rows(folder.path(), &[]));
}

#[test]
fn damaged_pprof_files_are_refused_with_their_cause() {
    let refused = |damage: fn(&mut pprof::Profile), cause| {
        let mut profile = interpreted();
        damage(&mut profile);
        heatline("prof-report", saved(&profile), &[""; 0]).fails_with(cause);
    };
    refused(|it| it.samples[0].locations.push(9), "a location");
    refused(|it| it.functions[0].name = -1, "a string");
    refused(|it| it.locations[0].lines[0].function = 9, "a function");
    refused(|it| it.samples[0].values.clear(), "0 values for 1 types");
    refused(|it| it.samples[0].values[0] = -5, "--baseline");
    refused(|it| it.strings.clear(), "not a pprof profile");

    let folder = saved(&interpreted());
    let whole = fs::read(folder.path().join("perf.data")).unwrap();
    fs::write(folder.path().join("perf.data"), &whole[..whole.len() / 2]).unwrap();
    heatline("prof-report", &folder, &[""; 0]).fails_with("damaged gzip");
}

#[test]
fn folded_stacks_add_up_to_each_functions_cost() {
    let folder = fixture("profiles/cpp");
    let report = json("prof-report", &folder, &["--sort", "sym"]);
    for (weight, key) in [("period", "period"), ("samples", "samples")] {
        let folded = heatline("prof-report", &folder, &["--format", "folded", "--weight", weight]);
        let mut leaves = BTreeMap::<&str, u64>::new();
        for (stack, count) in folded.success().lines().map(|line| line.rsplit_once(' ').unwrap()) {
            *leaves.entry(stack.rsplit(';').next().unwrap()).or_default() +=
                count.parse::<u64>().unwrap();
        }
        assert_eq!(leaves.values().sum::<u64>(), report["selected"][key]);
        assert_eq!(
            leaves[report["rows"][0]["symbol"].as_str().unwrap()],
            report["rows"][0]["self"][key]
        );
    }
}

#[test]
fn folded_stacks_are_read_however_they_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let fold = |text: &str| {
        fs::write(folder.path().join("perf.data"), text).unwrap();
        heatline("prof-report", &folder, &["--format", "folded", "-g", "callee"])
    };
    let expected = "a;main;[unknown] 5\nb(int, int);a;main;[unknown] 2\n";
    assert_eq!(fold("main;a 5\nmain;a;b(int, int) 2\n").success(), expected);
    assert_eq!(
        fold("\u{feff}\r\nmain;a 3\r\n\r\nmain;a;b(int, int) 2\r\nmain;a 2").success(),
        expected
    );
    fold("main;a 5\nmain;b\n").fails_with("line 2 is not a folded stack");
}

/// The tooltips of an image's frames.
fn titles(svg: &str) -> Vec<&str> {
    svg.split("<title>").skip(1).filter_map(|rest| rest.split("</title>").next()).collect()
}

#[test]
fn a_differential_flame_graph_marks_only_what_is_beyond_noise() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old"), "main;parse 1000\nmain;sort 1000\nmain;log 900\n")
        .unwrap();
    fs::write(folder.path().join("perf.data"), "main;parse 2000\nmain;sort 1020\n").unwrap();
    let svg = heatline("prof-report", &folder, &["-b", "old", "--format", "svg"]);
    let titles = titles(svg.success());
    assert!(titles.contains(&"parse [+100%] (2,000 events, 66.23%)"), "{titles:?}");
    assert!(titles.contains(&"sort (1,020 events, 33.77%)"), "{titles:?}");
    let folded = heatline("prof-report", &folder, &["-b", "old", "--format", "folded"]);
    assert!(
        folded.success().starts_with("[unknown];main;log 900 0\n[unknown];main;parse 1000 2000\n")
    );
}

#[test]
fn hostile_names_stay_text() {
    let name = "=cmd</title><script>alert(1)</script>\x1b[2J\u{ffff};x\ny 12";
    let mut profile = interpreted();
    for index in [1, 4, 5, 8] {
        profile.strings[index] = name.into();
    }
    let folder = saved(&profile);
    let output = |arguments: &str| {
        let outcome = heatline("prof-report", &folder, &arguments.split(' ').collect::<Vec<_>>());
        assert!(
            !outcome.success().contains('\x1b') && !outcome.stderr.contains('\x1b'),
            "{arguments}"
        );
        outcome.stdout
    };
    for baseline in ["", " -b perf.data"] {
        output(&format!("--sort label,sym,srcline{baseline}"));
        output(&format!("-g{baseline}"));
        let svg = output(&format!("--format svg{baseline}"));
        assert!(!svg.contains("<script>alert") && !svg.contains('\u{ffff}'));
        assert_eq!(titles(&svg).len(), 4, "all, the thread and two functions");
        assert_eq!(output(&format!("--format folded{baseline}")).lines().count(), 2);
        let csv = output(&format!("--format csv{baseline}"));
        assert!(csv.contains(",'=cmd") && !csv.contains(",=cmd"));
    }
}
