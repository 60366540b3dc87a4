//! Reading: real recordings, every layout, and files that are cut short or damaged.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::writer::TraceWriter;
use super::{json_lines, recorded, report};
use crate::support::damage::survives;
use crate::support::trace_text::assert_agrees;
use crate::support::{fixture, run, scratch_copy, tool};

fn expected(name: &str) -> String {
    fs::read_to_string(fixture("trace").join(name)).unwrap()
}

#[test]
fn a_function_graph_agrees_with_trace_cmd() {
    let outcome = recorded("graph.dat", &[]);
    assert_agrees(outcome.success(), &expected("graph.expected"));
    assert!(outcome.stdout.contains("do_sys_openat2(dfd=-100, "));
    assert!(outcome.stdout.contains("mode=1 [HRTIMER_MODE_REL], clockid=0) {"));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn tracepoints_and_instances_agree_with_trace_cmd() {
    // The fixture keeps few symbols, and trace-cmd prints offsets from them negated.
    let masked = |text: &str| -> Vec<String> {
        let words = text.split(' ').map(|word| word.split("/0x").next().unwrap().to_owned());
        words.collect()
    };
    assert_eq!(masked(recorded("events.dat", &[]).success()), masked(&expected("events.expected")));
}

#[test]
fn tracepoint_samples_agree_with_perf_script() {
    let outcome = recorded("events.perf.data", &["--kallsyms", "kallsyms", "-v", "-F", "timer"]);
    let theirs = expected("events.perf.expected");
    let theirs: Vec<_> = theirs.lines().filter(|line| !line.contains(" timer:")).collect();
    assert_eq!(outcome.success().lines().collect::<Vec<_>>(), theirs);
}

#[test]
fn call_chains_agree_with_perf_script() {
    let with = |flags: &[&str]| {
        recorded("stacks.perf.data", &[&["--kallsyms", "stacks.kallsyms"], flags].concat())
    };
    // perf misses a caller whose last instruction is the call.
    let theirs = expected("stacks.perf.expected").replace("[unknown] (/usr", "_start+0x9 (/usr");
    assert_eq!(with(&[]).success(), theirs);
    assert_eq!(with(&["-G"]).success().lines().count(), 4);
    let stack = &json_lines(&with(&["--format", "json"]))[0]["stack"];
    assert_eq!(
        stack[1],
        json!({"address": "0x400135", "function": "nap", "offset": 21, "module": "/usr/bin/nap"})
    );
    assert_eq!(
        stack[3],
        json!({"address": "0x1", "function": null, "offset": null, "module": null})
    );
}

#[test]
fn a_traces_btf_is_read_only_for_values() {
    let mut trace = TraceWriter::new(false, 8);
    trace.btf = b"damaged".into();
    trace.page(0).marker(0, "text");
    assert_eq!(report(trace.save(), &[]).stderr, "");
    let folder = trace.call("scalars", &[], 0).save();
    assert_eq!(report(&folder, &["--summary"]).stderr, "");
    assert!(report(&folder, &[]).stderr.contains("the trace's BTF is unusable: not BTF"));
}

#[test]
fn every_layout_and_type_of_record_reads_alike() {
    let long = "x".repeat(200);
    let expected = format!(
        "cpus=2
          worker-7     [000] .....     1.000000010: print:                first
          worker-7     [001] .....     1.000000015: print:                other cpu
          worker-7     [000] .....     1.268435474: print:                extended
          worker-7     [000] .....     1.268435484: print:                {long}
          worker-7     [000] .....     2.684354563: print:                stamped
CPU:0 [42 EVENTS DROPPED]
          worker-7     [000] .....     9.000000000: print:                after a loss
"
    );
    for (version, is_big, word) in
        (0..8).map(|bits| (6 + bits % 2, bits & 2 != 0, 4 << (bits >> 2)))
    {
        let mut trace = TraceWriter::new(is_big, word);
        trace.version = version;
        trace.page(1_000_000_000).marker(10, "first").record(30, 8, &[2]).marker(0, "extended");
        trace.record(29, 4, &[8, 0]).marker(6, &long);
        trace.record(31, 3, &[20]).marker(0, "stamped").record(29, 0, &[0xffff_ffff]);
        trace.page_after_loss(9_000_000_000, 42).marker(0, "after a loss");
        trace.cpu = 1;
        trace.page(1_000_000_000).marker(15, "other cpu");
        assert_eq!(report(trace.save(), &["-t"]).success(), expected, "{version} {is_big} {word}");
    }
}

#[test]
fn a_file_cut_short_gives_its_events_and_a_warning() {
    for version in [6, 7] {
        let mut trace = TraceWriter::new(false, 8);
        trace.version = version;
        trace.page(100).marker(0, "one").page(300).marker(0, "three");
        trace.cpu = 1;
        trace.page(200).marker(0, "two").marker(500, "is cut off");
        let (folder, bytes) = (trace.save(), trace.finish());
        let end = bytes.windows(3).position(|it| it == b"cut").unwrap();
        fs::write(folder.path().join("trace.dat"), &bytes[..end]).unwrap();
        let outcome = report(&folder, &[]);
        let events = outcome
            .success()
            .lines()
            .skip(1)
            .map(|line| (&line[23..28], line.rsplit(' ').next().unwrap()));
        assert_eq!(
            events.collect::<Vec<_>>(),
            [("[000]", "one"), ("[001]", "two"), ("[000]", "three")]
        );
        assert!(outcome.stderr.contains("cut short"), "{outcome:?}");
    }
}

/// 4,000 events in each form of file: version 6, version 7, and version 7 compressed.
fn long_traces() -> [TraceWriter; 3] {
    let mut trace = TraceWriter::new(false, 8);
    for (page, cpu) in (0..200u64).zip([0, 1].into_iter().cycle()) {
        trace.cpu = cpu;
        trace.page(1000 * page);
        for event in 20 * page..20 * (page + 1) {
            trace.marker(1, &format!("{:x} {event}", event.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        }
    }
    [(6, false), (7, false), (7, true)].map(|(version, is_compressed)| {
        (trace.version, trace.is_compressed) = (version, is_compressed);
        trace.clone()
    })
}

/// The report on some bytes, without its first line.
fn events_of(bytes: &[u8]) -> (Vec<String>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("trace.dat"), bytes).unwrap();
    let outcome = report(&folder, &[]);
    (outcome.success().lines().skip(1).map(String::from).collect(), outcome.stderr)
}

#[test]
fn a_part_of_a_file_gives_that_part_of_its_events() {
    for bytes in long_traces().map(|trace| trace.finish()) {
        let all: BTreeSet<_> = events_of(&bytes).0.into_iter().collect();
        assert_eq!(all.len(), 4000);
        for quarters in 1..4 {
            let (events, warnings) = events_of(&bytes[..bytes.len() * quarters / 4]);
            assert!(events.len().abs_diff(1000 * quarters) < 250, "{}", events.len());
            assert!(events.iter().all(|event| all.contains(event)));
            assert!(warnings.contains("cut short") && warnings.lines().count() == 1, "{warnings}");
        }
    }
}

#[test]
fn a_file_whose_writer_was_stopped_gives_all_that_was_written() {
    for mut trace in long_traces() {
        let (all, _) = events_of(&trace.finish());
        trace.is_unfinished = true;
        let (events, warnings) = events_of(&trace.finish());
        assert!(events == all && warnings.contains("cut short"), "{} {warnings}", events.len());
    }
}

#[test]
fn a_damaged_chunk_is_a_gap_and_the_next_is_read() {
    let [.., compressed] = long_traces();
    let mut bytes = compressed.finish();
    let frames = bytes.windows(4).enumerate().filter(|(_, it)| *it == b"\x28\xb5\x2f\xfd");
    let fifth = frames.map(|(at, _)| at).nth(4).unwrap();
    bytes[fifth] = 0;
    let (events, warnings) = events_of(&bytes);
    let (gaps, events): (Vec<_>, Vec<_>) = events.iter().partition(|it| it.contains("DROPPED"));
    assert_eq!((gaps.len(), events.len()), (1, 3980));
    assert!(warnings.contains("some data of CPU 0 is damaged"));

    // No chunk of a real trace is nearly this large.
    bytes[fifth - 4..fifth].copy_from_slice(&(200u32 << 20).to_le_bytes());
    assert_eq!(events_of(&bytes).0.len(), 2080);
}

#[test]
fn only_clocks_that_count_nanoseconds_show_seconds() {
    let mut trace = TraceWriter::new(false, 8);
    trace.page(1_500_000_000).marker(0, "now");
    for (clock, time) in [("boot", " 1.500000:"), ("uptime", " 1500000000:")] {
        trace.clock = clock;
        assert!(report(trace.save(), &[]).success().contains(time), "{clock}");
    }
}

#[test]
fn a_buffer_from_before_a_reboot_is_read_with_that_boots_addresses() {
    let mut trace = TraceWriter::new(false, 8);
    trace.symbols = "00000000c0000000 T _text\n00000000c0001000 T early\n00000000c0002000 T late\n\
        00000000c0003000 T _etext\n00000000e0000100 t probe\t[disk]\n00000000e0000200 t end\t[disk]\n"
        .into();
    trace.page(0);
    for address in [0xc000_2004, 0xd000_0104, 0xcfff_0010] {
        trace.enter(1, address, 0, &[]).exit(1, address, 0, 1, 0);
    }
    let modules = "disk 4096 0 - Live 0x00000000e0000000\n";
    let mut seen_with = |info| {
        trace.earlier_boot = Some((info, modules));
        let events = json_lines(&report(trace.save(), &["--format", "json"]));
        let functions: Vec<_> = events.iter().map(|it| it["function"].clone()).collect();
        json!([events[0]["comm"], functions])
    };
    assert_eq!(
        seen_with("c0001000\t[kernel]\nd0000000\tdisk\ncfff0000\tunloaded\n"),
        json!([null, ["early", "probe", null]])
    );
    assert_eq!(
        seen_with("text delta:\t-4096\ndata delta:\t0\n"),
        json!([null, ["early", null, null]])
    );
    assert_eq!(seen_with("# Current\n"), json!(["worker", ["late", "_etext", "_etext"]]));
}

#[test]
fn a_compressed_file_that_lost_its_index_gives_all_its_events() {
    let folder = scratch_copy("trace");
    let bytes = fs::read(folder.path().join("graph.dat")).unwrap();
    let index = bytes.windows(7).rposition(|it| it == b"\0local\0").unwrap();
    fs::write(folder.path().join("trace.dat"), &bytes[..index]).unwrap();
    let outcome = report(&folder, &[]);
    assert_eq!(outcome.success(), recorded("graph.dat", &[]).success());
    assert!(outcome.stderr.contains("lost its index"));
}

#[test]
fn unusable_files_are_refused_with_the_cause() {
    let mut trace = TraceWriter::new(false, 8);
    trace.version = 9;
    report(trace.save(), &[]).fails_with("version 9 is not supported");
    recorded("shapes.c", &[]).fails_with("not a trace.dat");
    recorded("absent.dat", &[]).fails_with("no such file");
    recorded("graph.dat", &["--btf", "shapes.c"]).fails_with("not BTF");
    recorded("graph.dat", &["--kallsyms", "shapes.c"]).fails_with("it lists no addresses");
    recorded("events.dat", &["--summary"]).fails_with("-p function_graph");
}

#[test]
fn damage_is_survived() {
    let folder = scratch_copy("trace");
    let mut trace = TraceWriter::new(false, 8);
    trace.page(0).call("by_value", &[], 0).marker(1, "text").call("enums", &[], 0);
    trace.save_in(folder.path());
    survives(folder.path(), "trace.dat", "trace-report --btf shapes.btf", 60);
    survives(folder.path(), "trace.dat", "prof-report -i trace.dat", 20);
    survives(folder.path(), "events.dat", "trace-report -i events.dat", 30);
    survives(
        folder.path(),
        "events.perf.data",
        "trace-report --format json -i events.perf.data",
        30,
    );
}

#[test]
fn escapes_in_a_trace_do_not_reach_the_terminal() {
    let mut trace = TraceWriter::new(false, 8);
    trace.tid = 8;
    trace.page(0).marker(0, "a\x1b]0;title\x07\tb");
    let outcome = report(trace.save(), &[]);
    assert!(
        outcome.success().contains("esc\\u{1b}[2J-8")
            && outcome.stdout.ends_with("a\\u{1b}]0;title\\u{7}\tb\n")
    );
}

#[test]
fn standard_input_reads_as_the_file_does() {
    let input = fs::File::open(fixture("trace/events.dat")).unwrap();
    let piped = run(tool("trace-report", ".").args(["-i", "-"]).stdin(input));
    assert_eq!(piped.success(), recorded("events.dat", &[]).success());
}

#[test]
fn a_closed_pipe_ends_the_report_quietly() {
    let mut trace = TraceWriter::new(false, 8);
    for page in 0..300 {
        (0..100).fold(trace.page(1000 * page), |trace, _| trace.marker(1, "again"));
    }
    let folder = trace.save();
    assert_eq!(report(&folder, &[]).success().lines().count(), 30_001);
    let mut child = tool("trace-report", &folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
