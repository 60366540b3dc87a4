//! Public recordings against the transcripts of perf that come with them.

use std::collections::BTreeMap;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{corpus, test, test_each};
use crate::support::{items, json, samples};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = test_each("perf_data::counts", corpus("public/perf"), ".data", counts_and_dsos);
    for name in [
        "aarch64-two-functions",
        "cpp-inlining",
        "cpp-recursion",
        "fork",
        "lbr-loop",
        "lbr-perf-3.3",
        "lbr-propeller",
        "mini-debuginfo",
        "parallel",
        "ro-segment",
        "vector-gcc",
        "vector-gcc-lbr-stack",
    ] {
        let root = corpus(&format!("public/symbols/{name}/root"));
        tests.push(test(format!("perf_data::symbols::{name}"), root, |root| {
            symbols(root.parent().unwrap())
        }));
    }
    tests
}

/// The output of the last command in a transcript that holds all of `words` and printed anything.
fn printed(recording: &Path, words: &[&str]) -> Vec<String> {
    let transcript = std::fs::read_to_string(format!("{}.expected", recording.display())).unwrap();
    let outputs = transcript.split("\n$ ").filter_map(|part| {
        let (command, output) = part.split_once('\n')?;
        let lines: Vec<_> = output
            .lines()
            .filter(|line| !line.starts_with('!') && !line.is_empty())
            .map(str::to_owned)
            .collect();
        (words.iter().all(|word| command.contains(word)) && !lines.is_empty()).then_some(lines)
    });
    outputs.last().unwrap_or_default()
}

fn report(recording: &Path, arguments: &[&str]) -> Value {
    let input = ["-i", recording.to_str().unwrap(), "--symfs", "root", "--no-inline"];
    json("prof-report", recording.parent().unwrap(), &[&input, arguments].concat())
}

/// The rows of all events, as (samples, first key, second key).
fn rows(recording: &Path, sort: &str, keys: fn(&Value) -> [String; 2]) -> Vec<(u64, [String; 2])> {
    let all = report(recording, &["--sort", "dso"]);
    let events = items(&all["events"]).iter().filter(|event| samples(event) > 0);
    let reports: Vec<_> = events
        .map(|event| report(recording, &["--sort", sort, "-e", event["name"].as_str().unwrap()]))
        .collect();
    reports
        .iter()
        .flat_map(|report| items(&report["rows"]))
        .map(|row| (samples(&row["self"]), keys(row)))
        .collect()
}

fn counts_and_dsos(recording: &Path) {
    // perf adds a modifier that the recording does not spell out.
    let name = |name: &str| name.trim_end_matches(':').trim_end_matches(":H").replace(":uH", ":u");
    let count = |line: &String| {
        line.trim()
            .split_once(' ')
            .map(|(count, event)| (name(event.trim()), count.parse::<u64>().unwrap()))
    };
    let mut expected: BTreeMap<_, _> =
        printed(recording, &["script", "-F event"]).iter().filter_map(count).collect();
    if recording.ends_with("android-tracepoint.data") {
        // Every perf refuses this file. Its sample records carry these events' ids this often.
        expected.extend([("cycles".into(), 14), ("sched:sched_switch".into(), 31)]);
    }
    if recording.ends_with("switch-namespaces.data") {
        // Its two switch records make one span, of an event that perf does not derive.
        expected.insert("off-cpu".into(), 1);
    }
    let all = report(recording, &["--sort", "dso"]);
    let sampled = items(&all["events"]).iter().filter(|event| samples(event) > 0);
    let counted: BTreeMap<_, _> =
        sampled.map(|event| (name(event["name"].as_str().unwrap()), samples(event))).collect();
    assert_eq!(counted, expected);

    let ours = rows(recording, "comm,dso", |row| {
        [row["comm"].as_str().unwrap().to_owned(), row["dso"].as_str().unwrap().to_owned()]
    });
    let mut unmatched = printed(recording, &["report", "comm,dso"]);
    unmatched.retain(|line| {
        let line = line.replace("[kernel.vmlinux]", "[kernel.kallsyms]");
        let mut words = line.split_whitespace().skip_while(|word| word.ends_with('%')).peekable();
        let counts: Vec<u64> =
            std::iter::from_fn(|| words.next_if(|word| word.parse::<u64>().is_ok())?.parse().ok())
                .collect();
        let rest = words.collect::<Vec<_>>().join(" ");
        // perf cuts its columns to fit.
        let fits = |comm: &str, dso: &str| {
            rest.match_indices(' ')
                .any(|(at, _)| comm.starts_with(&rest[..at]) && dso.starts_with(&rest[at + 1..]))
        };
        !ours.iter().any(|(samples, [comm, dso])| counts.contains(samples) && fits(comm, dso))
    });
    assert_eq!(unmatched, [""; 0], "ours: {ours:?}");
}

fn symbols(folder: &Path) {
    let recording = folder.join("perf.data");
    let ours = rows(&recording, "dso,sym", |row| {
        let address = || {
            format!(
                "{:#018x}",
                u64::from_str_radix(&row["address"].as_str().unwrap()[2..], 16).unwrap()
            )
        };
        [
            row["dso"].as_str().unwrap().to_owned(),
            row["symbol"].as_str().map_or_else(address, str::to_owned),
        ]
    });
    let mut unmatched = printed(&recording, &["report", "dso,sym"]);
    assert!(!unmatched.is_empty());
    unmatched.retain(|line| {
        let (left, symbol) = line.split_once(" [.] ").or(line.split_once(" [k] ")).unwrap();
        let [.., count, dso] = left.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        // perf has no names for the PLT of a static binary.
        let symbol = if dso.starts_with("vector_static") {
            symbol.replace("0x0000000000000480", "__sin@plt")
        } else {
            symbol.into()
        };
        !ours.iter().any(|(samples, ours)| {
            samples.to_string() == count && ours[0].starts_with(dso) && ours[1] == symbol.trim()
        })
    });
    assert_eq!(
        unmatched,
        [""; 0],
        "ours: {:#?}",
        ours.iter().filter(|row| row.0 > 0).collect::<Vec<_>>()
    );
}
