//! Filters, the table of calls, and Chrome's format.

use serde_json::{Value, json};

use super::writer::{TraceWriter, address};
use super::{calls, json_lines, recorded, report};
use crate::support::{Outcome, items};

/// `scalars` calls `enums`, which calls itself. Meanwhile another task makes one call.
pub(super) fn nested() -> TraceWriter {
    let (scalars, enums) = (address("scalars"), address("enums"));
    let mut trace = TraceWriter::new(false, 8);
    trace.page(1_000_000_000).enter(0, scalars, 0, &[0xffff_ff9c, 0, 0, 0]).enter(
        10_000,
        enums,
        1,
        &[9, 1],
    );
    trace.tid = 9;
    trace.call("scalars", &[3, 0, 1, 0], 0);
    trace.tid = 7;
    trace
        .enter(1000, enums, 2, &[2, 1])
        .exit(5000, enums, 2, 5000, 2)
        .exit(12_000, enums, 1, 20_000, 9);
    trace.exit(70_000, scalars, 0, 100_000, 0xffff_fffe);
    trace
}

fn ask(arguments: &[&str]) -> Outcome {
    report(nested().save(), &[&["--btf", "shapes.btf"], arguments].concat())
}

const OUTER: &str = "scalars(dfd=-100, byte=0x0, force=false, offset=0); (ret=-2 [ENOENT])";
const OTHER: &str = "scalars(dfd=3, byte=0x0, force=true, offset=0); (ret=0)";
const INNER: &str = "    enums(order=2 [FIRST_NAME], wide=1 [NARROW]); (ret=2 [FIRST_NAME])";

#[test]
fn a_filter_on_arguments_keeps_the_entry_and_its_exit() {
    let late = ["  enums(order=9 [LATE], wide=1 [NARROW]) {", "  } (ret=9 [LATE])"];
    assert_eq!(calls(&ask(&["--where", "order == LATE"])), late);
    assert_eq!(calls(&ask(&["-F", "enums: order > 2"])), late);
    assert_eq!(calls(&ask(&["--where", "order ~ *ATE"])), late);
    assert_eq!(calls(&ask(&["--where", "order == SECOND_NAME || force"])), [OTHER, INNER]);
    assert_eq!(calls(&ask(&["--function", "sca*", "--where", "!(dfd < 0)"])), [OTHER]);
}

#[test]
fn a_filter_on_the_return_gives_each_call_one_line() {
    assert_eq!(calls(&ask(&["--where", "ret == -ENOENT"])), [OUTER]);
    assert_eq!(calls(&ask(&["--where", "ret == ENOENT && dfd == -100"])), [OUTER]);
    assert_eq!(calls(&ask(&["--min-duration", "0.05ms"])), [OUTER]);
    assert_eq!(calls(&ask(&["--where", "duration <= 5us"])), [OTHER, INNER]);
}

#[test]
fn threads_times_and_cpus_are_chosen() {
    assert_eq!(calls(&ask(&["--pid", "9"])), [OTHER]);
    assert_eq!(calls(&ask(&["--time", "1.000011,1.000013"])), [OTHER, INNER]);
    assert_eq!(ask(&["--cpu", "1"]).success(), "cpus=2\n");
}

#[test]
fn tracepoints_are_filtered_as_in_trace_cmd() {
    let all = json_lines(&recorded("events.dat", &["--format", "json"]));
    let check = |arguments: &[&str], wanted: &dyn Fn(&Value) -> bool| {
        let expected: Vec<_> = all.iter().filter(|it| wanted(it)).cloned().collect();
        assert!(!expected.is_empty() && expected.len() < all.len(), "{arguments:?}");
        assert_eq!(
            json_lines(&recorded("events.dat", &[arguments, &["--format", "json"]].concat())),
            expected
        );
    };
    check(&["-F", "sched/sched_switch: next_pid == 0"], &|it| it["fields"]["next_pid"] == 0);
    check(&["-F", "sched:sched_switch"], &|it| it["event"] == "sched_switch");
    check(&["-F", "sched_.*", "-v", "-F", "sched_switch"], &|it| {
        it["system"] == "sched" && it["event"] != "sched_switch"
    });
    check(&["-F", "sched_wakeup:comm =~ \"^busy\""], &|it| {
        it["event"] == "sched_wakeup" && it["fields"]["comm"] == "busybox"
    });
    check(&["--where", "member == MM_ANONPAGES"], &|it| {
        it["text"].as_str().unwrap().contains("MM_ANONPAGES")
    });
    check(&["--where", "dfd == -100"], &|it| it["fields"]["dfd"] == -100);
}

#[test]
fn a_stack_goes_with_its_event() {
    let mut trace = TraceWriter::new(false, 8);
    trace.page(0).marker(1, "kept").stack(&[address("enums") + 4, 0x10]);
    trace.marker(1, "dropped").stack(&[address("scalars")]);
    let outcome = report(trace.save(), &["-F", "print: buf ~ kept*"]);
    assert!(
        outcome.success().ends_with("<stack trace >\n=> enums (c0001104)\n=> 10\n"),
        "{outcome:?}"
    );
}

#[test]
fn a_mistyped_filter_names_the_nearest_valid_name() {
    ask(&["--where", "ordre == 1"]).fails_with("the nearest is 'order'");
    ask(&["--where", "order == NEGATVE"]).fails_with("the nearest is 'NEGATIVE'");
    ask(&["--where", "ret == -ENOENTT"]).fails_with("the nearest is 'ENOENT'");
    ask(&["--function", "scalar"]).fails_with("the nearest is 'scalars'");
    ask(&["--function", "enums", "--where", "dfd == 3"]).fails_with("no field or argument 'dfd'");
    recorded("events.dat", &["-F", "sched_swich"]).fails_with("the nearest is 'sched_switch'");
    recorded("events.dat", &["-F", "sched_switch: nxt_pid > 1"])
        .fails_with("the nearest is 'next_pid'");
    ask(&["--where", "(dfd == 1"]).fails_with("expected ')' at the end");
    ask(&["--where", &"(".repeat(50_000)]).fails_with("levels of nesting");
}

#[test]
fn the_summary_counts_recursion_once() {
    let summary = ask(&["--summary", "--values", "--format", "json"]).json();
    let row =
        |it: &Value| json!(["function", "calls", "self", "total", "worst"].map(|key| &it[key]));
    assert_eq!(
        items(&summary["functions"]).iter().map(row).collect::<Vec<_>>(),
        [
            json!(["scalars", 2, 81_000, 101_000, 100_000]),
            json!(["enums", 2, 20_000, 20_000, 20_000])
        ]
    );
    assert_eq!(
        summary["functions"][1]["values"][1]["commonest"],
        json!([{"value": "1 [NARROW]", "calls": 2}])
    );
    assert!(
        ask(&["--summary", "--format", "csv"])
            .success()
            .contains("\nenums,,2,20000,20000,20000,1000010000\n")
    );
    let text = ask(&["--summary", "--pid", "9"]);
    assert!(
        text.success()
            .lines()
            .nth(1)
            .unwrap()
            .split_whitespace()
            .eq(["1", "1.000", "1.000", "1.000", "scalars"])
    );
}

#[test]
fn an_exit_after_lost_events_is_not_paired_with_an_earlier_entry() {
    let mut trace = TraceWriter::new(false, 8);
    trace.page(0).enter(0, address("enums"), 0, &[9, 1]).marker(1, "");
    trace.page_after_loss(1000, 2).exit(0, address("enums"), 0, 300, 0);
    let folder = trace.save();
    let exit =
        json_lines(&report(&folder, &["--btf", "shapes.btf", "--format", "json"])).pop().unwrap();
    assert_eq!((&exit["args"], &exit["lost"]), (&Value::Null, &json!(2)));
    let summary = report(&folder, &["--summary", "--format", "json"]).json();
    assert_eq!(
        (&summary["functions"][0]["self"], items(&summary["warnings"]).len()),
        (&json!(0), 2)
    );
}

#[test]
fn chrome_slices_nest_and_match_the_summary() {
    let document = recorded("graph.dat", &["--format", "chrome"]).json();
    let slices: Vec<_> =
        items(&document["traceEvents"]).iter().filter(|it| it["ph"] == "X").collect();
    let summary = recorded("graph.dat", &["--summary", "--format", "json"]).json();
    let calls: u64 =
        items(&summary["functions"]).iter().map(|it| it["calls"].as_u64().unwrap()).sum();
    assert_eq!(slices.len() as u64, calls);
    let named = |name: &str| *slices.iter().find(|it| it["name"] == name).unwrap();
    let span = |it: &Value| {
        (it["ts"].as_f64().unwrap(), it["ts"].as_f64().unwrap() + it["dur"].as_f64().unwrap())
    };
    let (outer, inner) = (span(named("hrtimer_nanosleep")), span(named("do_nanosleep")));
    assert!(outer.0 < inner.0 && inner.1 < outer.1);
    assert_eq!(named("do_nanosleep")["args"]["mode"], "1 [HRTIMER_MODE_REL]");

    let marks = recorded("events.dat", &["--format", "chrome"]).json();
    assert!(
        items(&marks["traceEvents"])
            .iter()
            .any(|it| it["ph"] == "i" && it["args"]["next_comm"] == "busybox")
    );
}
