//! Listings, and what `insn-trace` does without ptrace. The rest is in `tests/corpus`, where it can
//! show as skipped.

use crate::support::insn::{branch_event, built, insn_trace};
use crate::support::perf_writer::{Event, PerfWriter, USER};
use crate::support::{fixture, heatline, items, json, samples};

#[cfg(target_arch = "x86_64")]
#[test]
fn data_operands_are_named() {
    use crate::support::{run, scratch_copy};

    let folder = scratch_copy("insn");
    let words = "-O1 -shared -fPIC -fno-plt -fno-builtin -o operands.so operands.c".split(' ');
    run(std::process::Command::new("cc").args(words).current_dir(&folder)).success();
    let listing = json("annotate", &folder, &["--binary", "operands.so", "-s", "refer"]);
    let rows = items(&listing["functions"][0]["instructions"]).iter();
    let mut labels: Vec<_> =
        rows.filter_map(|row| Some(row["text"].as_str()?.split_once("  # ")?.1)).collect();
    labels.sort_unstable();
    labels.dedup();
    let slots = ["exported@got", "fflush@got", "fputs@got"];
    assert_eq!(
        labels,
        [&[".rodata"][..], &slots, &["pair+0x8", "per_thread@got", "stderr@got"]].concat()
    );
}

#[test]
fn recordings_that_hold_no_usable_trace_say_why() {
    let (call_stack, calls_only) = (branch_event(1 << 11), branch_event(1 << 4));
    let cases = [
        (call_stack, "LBR call stack is no instruction trace"),
        (calls_only, "-j any"),
        (Event::clock(0), "no instruction trace"),
    ];
    for (event, cause) in cases {
        insn_trace(PerfWriter::new(&[event]).save(), "--raw").fails_with(cause);
    }
    let mut file = PerfWriter::new(&[Event::clock(1 << 20), Event { kind: 9, ..Event::default() }]);
    file.record(70, 0, file.fields().u32(1).u32(0));
    insn_trace(file.save(), "--raw").fails_with("--aux-sample trace is not decoded");
    for (hardware, name) in [(3, "CoreSight trace is not decoded"), (4, "SPE trace is not decoded")]
    {
        let mut file = PerfWriter::new(&[
            Event::clock(0),
            Event { name: "trace", kind: 9, ..Event::default() },
        ]);
        file.record(70, 0, file.fields().u32(hardware).u32(0));
        file.sample(7, USER, 0x1000);
        let folder = file.save();
        insn_trace(&folder, "--raw").fails_with(name);
        let report = heatline("prof-report", &folder, &["--sort", "dso"]);
        assert!(
            report.success().contains("1 samples") && report.stderr.contains(name),
            "{report:#?}"
        );
    }
}

#[test]
fn context_leaves_only_the_hot_instructions() {
    let folder = fixture("profiles/cpp");
    let listing = json("annotate", &folder, &["-s", "chase"]);
    let rows = items(&listing["functions"][0]["instructions"]);
    let hottest = (0..rows.len()).max_by_key(|&it| samples(&rows[it]["total"])).unwrap();
    let text = heatline("annotate", &folder, &["-s", "chase", "--context", "1", "--limit", "1"]);
    let shown: Vec<_> = text.success().lines().filter(|line| line.contains(" +0x")).collect();
    assert_eq!(shown.len(), 3, "{}", text.stdout);
    for (line, row) in shown.iter().zip(&rows[hottest - 1..]) {
        assert!(line.ends_with(row["text"].as_str().unwrap()), "{line}");
    }
}

#[test]
fn a_function_is_listed_with_its_clones() {
    let listing = json("annotate", built("clones"), &["--binary", "clones", "-s", "work"]);
    let names: Vec<_> = items(&listing["functions"]).iter().map(|it| &it["symbol"]).collect();
    assert_eq!(names, ["work", "work.constprop.0"]);
    assert!(listing.to_string().contains(" helper\""), "{listing}");
}
