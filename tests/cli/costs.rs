//! What a cost means, on recordings of our own programs. Most of these are answers that perf gets
//! wrong.

use serde_json::Value;

use crate::support::{fixture, heatline, items, json, line_of, samples};

/// The self and total percentages of the line of `source` that holds `marker`.
fn shares(folder: &str, source: &str, marker: &str, arguments: &[&str]) -> (f64, f64) {
    let folder = fixture("profiles").join(folder);
    let annotation = json("annotate", &folder, &[&[source], arguments].concat());
    let number = line_of(folder.join(source), marker);
    assert_eq!(annotation["files"][0]["path"], folder.join(source).to_str().unwrap());
    let percent =
        |cost: &Value| 100.0 * samples(cost) as f64 / samples(&annotation["selected"]) as f64;
    let line = items(&annotation["files"][0]["lines"]).iter().find(|line| line["line"] == number);
    line.map_or((0.0, 0.0), |line| (percent(&line["self"]), percent(&line["total"])))
}

#[test]
fn a_leaf_is_counted_once_and_so_is_recursion() {
    let (own, total) = shares("c", "ledger.c", "hot line", &[]);
    assert!(own > 50.0 && own == total, "{own} {total}");
    let (_, recursion) = shares("c", "ledger.c", "// recursion", &[]);
    assert!((99.0..=100.0).contains(&recursion), "{recursion}");
}

#[test]
fn a_call_is_charged_to_its_own_line_and_not_the_next() {
    assert!(shares("c", "ledger.c", "the call from main", &[]).1 > 99.0);
    assert!(shares("c", "ledger.c", "the line after the call", &[]).1 < 1.0);
}

#[test]
fn a_cache_miss_is_charged_to_the_load_that_took_it() {
    assert!(shares("cpp", "chase.cpp", "hot line", &[]).0 > 50.0);
    assert!(shares("cpp", "chase.cpp", "after the miss", &[]).0 < 5.0);
    assert!(shares("cpp", "chase.cpp", "hot line", &["--skid", "0"]).0 < 5.0);
}

#[test]
fn skid_correction_keeps_each_symbols_cost() {
    let by_symbol =
        |skid| json("prof-report", fixture("profiles/cpp"), &["--no-inline", "--skid", skid]);
    let (raw, corrected) = (by_symbol("0"), by_symbol("1"));
    assert_eq!(
        (&raw["skid_corrected"], &corrected["skid_corrected"]),
        (&false.into(), &true.into())
    );
    let costs = |report: &Value| {
        items(&report["rows"])
            .iter()
            .map(|row| format!("{} {}", row["symbol"], row["self"]))
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(costs(&raw), costs(&corrected));
}

#[test]
fn inlined_library_code_is_charged_to_its_caller_without_call_graphs() {
    let (own, total) = shares("cpp", "chase.cpp", "library call", &[]);
    assert!(total > 5.0 && total > 4.0 * own, "{own} {total}");
    let summary = heatline("annotate", fixture("profiles/cpp"), &[""; 0]);
    assert!(
        summary.success().contains("// library call") && !summary.stdout.contains("stl_algobase.h")
    );
}

#[test]
fn five_frames_at_one_address_have_five_positions() {
    let folder = fixture("profiles/c");
    let markers = ["fourth caller", "third caller", "second caller", "first caller", "hot line"];
    let expected = markers.map(|marker| line_of(folder.join("ledger.c"), marker));
    let report = json("prof-report", &folder, &["--sort", "srcline", "-g", "srcline"]);
    let from_settle =
        items(&report["callees"]).iter().skip_while(|node| node["symbol"] != "settle");
    let frames: Vec<_> = from_settle
        .take(5)
        .map(|node| format!("{} {} {}", node["symbol"], node["line"], node["inlined"]))
        .collect();
    let names = ["settle", "fee", "tax", "share", "divide"];
    let wanted: Vec<_> = names
        .iter()
        .zip(expected)
        .map(|(&name, line)| format!("{name:?} {line} {}", name != "settle"))
        .collect();
    assert_eq!(frames, wanted);

    let flat = heatline("prof-report", &folder, &["-i", "zstd.data", "--sort", "srcline"]);
    for line in expected {
        let ending =
            format!("ledger.c:{line}{}", if line == expected[0] { "" } else { " (inlined)" });
        assert!(
            flat.success().lines().any(|row| row.ends_with(&ending)),
            "{ending}\n{}",
            flat.stdout
        );
    }
}

#[test]
fn a_real_function_in_an_anonymous_namespace_is_not_marked_inlined() {
    let report = json("prof-report", fixture("profiles/cpp"), &[""; 0]);
    let hottest = &report["rows"][0];
    assert!(
        hottest["symbol"].as_str().unwrap().starts_with("(anonymous namespace)::chase("),
        "{hottest}"
    );
    assert_eq!(hottest["inlined"], false);
}

#[test]
fn rust_linked_by_lld_unwinds_to_the_root_and_has_no_line_zero() {
    let report = json(
        "prof-report",
        fixture("profiles/rust"),
        &["--sort", "sym,srcline", "-g", "--no-inline"],
    );
    assert_eq!(report["stacks"]["complete"], samples(&report["selected"]));
    let names: Vec<_> = items(&report["callees"])
        .iter()
        .take(4)
        .map(|node| node["symbol"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["_start", "collatz::run", "collatz::longest", "collatz::steps"]);
    assert!(
        items(&report["rows"])
            .iter()
            .all(|row| row["symbol"] == "_start" || row["line"].as_u64() > Some(0))
    );
    assert!(shares("rust", "collatz.rs", "hot line", &[]).1 > 30.0);
}

#[test]
fn every_container_of_one_program_finds_the_same_hot_line() {
    for recording in ["zstd.data", "threads.data", "pipe.data"] {
        assert!(shares("c", "ledger.c", "hot line", &["-i", recording]).0 > 50.0, "{recording}");
    }
}

#[test]
fn callers_of_one_function() {
    let report = json("prof-report", fixture("profiles/c"), &["--focus", "tax"]);
    let names = |tree: &str| {
        items(&report[tree])
            .iter()
            .take(3)
            .map(|node| node["symbol"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("callers"), ["tax", "fee", "settle"]);
    assert_eq!(names("callees"), ["tax", "share", "divide"]);
}

#[test]
fn instructions_have_lines_costs_and_named_targets() {
    let folder = fixture("profiles/c");
    let listing = json("annotate", &folder, &["-s", "settle"]);
    let instructions = items(&listing["functions"][0]["instructions"]);
    let hottest = instructions.iter().max_by_key(|it| samples(&it["self"])).unwrap();
    assert!(hottest["text"].as_str().unwrap().starts_with("div"), "{hottest}");
    assert_eq!(
        (&hottest["line"], items(&hottest["frames"]).len()),
        (&line_of(folder.join("ledger.c"), "hot line").into(), 5)
    );
    assert!(
        instructions.iter().any(|it| it["text"].as_str().unwrap().starts_with("jne    settle+0x"))
    );
    let main = heatline("annotate", &folder, &["-s", "main"]);
    assert!(
        main.success().contains("call   printf@plt")
            && main.stdout.contains("// the call from main")
    );
}

#[test]
fn the_readmes_example_shows_its_source() {
    let root = env!("CARGO_MANIFEST_DIR");
    let outcome = heatline("annotate", root, &["-i", "examples/particles/perf.data"]);
    assert!(outcome.success().contains("double pull = other->mass"), "{}", outcome.stdout);
    assert_eq!(outcome.stderr, "");
}
