//! Arguments and results, for the signatures in `shapes.c`.

use serde_json::json;

use super::writer::{TraceWriter, address};
use super::{calls, json_lines, report};

/// The upper half of a register that holds something smaller.
const JUNK: u64 = 0xdead_beef_0000_0000;

fn typed(trace: &TraceWriter) -> Vec<String> {
    calls(&report(trace.save(), &["--btf", "shapes.btf"])).into_iter().map(String::from).collect()
}

fn x86() -> TraceWriter {
    TraceWriter::new(false, 8).page(0).clone()
}

#[test]
fn scalars_have_their_own_sign_and_size() {
    let registers = [JUNK | 0xffff_ff9c, 0x1ff, JUNK | 1, -5i64 as u64];
    assert_eq!(
        typed(x86().call("scalars", &registers, JUNK | 3).call(
            "scalars",
            &[0, 0, 0x100, 0],
            0xffff_fffe
        )),
        [
            "scalars(dfd=-100, byte=0xff, force=true, offset=-5); (ret=3)",
            "scalars(dfd=0, byte=0x0, force=false, offset=0); (ret=-2 [ENOENT])",
        ]
    );
}

#[test]
fn enums_may_be_negative_wide_or_behind_typedefs() {
    let mut trace = x86();
    trace.call("enums", &[0xffff_fffd, 0x1_0000_0001], 2).call(
        "enums",
        &[JUNK | 9, 1],
        0xffff_fffe,
    );
    assert_eq!(
        typed(&trace),
        [
            "enums(order=-3 [NEGATIVE], wide=4294967297 [HUGE]); (ret=2 [FIRST_NAME])",
            "enums(order=9 [LATE], wide=1 [NARROW]); (ret=-2)",
        ]
    );
}

#[test]
fn pointers_are_symbols_or_errors_where_they_can_be() {
    let mut trace = x86();
    trace.call("callback", &[address("scalars"), address("scalars")], 77).call(
        "callback",
        &[0, 0],
        77,
    );
    trace.call("pointer_result", &[0x10], -12i64 as u64);
    assert_eq!(
        typed(&trace),
        [
            "callback(handler=scalars, data=0xc0001000);",
            "callback(handler=0x0, data=0x0);",
            "pointer_result(format=0x10, ...); (ret=-12 [ENOMEM])",
        ]
    );
}

#[test]
fn structs_shift_the_registers_as_each_architecture_does() {
    let mut trace = x86();
    for function in ["by_value", "spilled", "large_result"] {
        trace.call(function, &[1, 2, 3, 4, 5, 6], 0);
    }
    assert_eq!(
        typed(&trace),
        [
            "by_value(pair=(STRUCT)[0x1:0x2], large=?, after=3);",
            "spilled(a=1, b=2, c=3, d=4, e=5, pair=?, last=6, lost=?);",
            "large_result(first=2); (ret=?)",
        ]
    );
    trace.machine = "aarch64";
    assert_eq!(
        typed(&trace),
        [
            "by_value(pair=(STRUCT)[0x1:0x2], large=?, after=4);",
            "spilled(a=1, b=2, c=3, d=4, e=5, pair=?, last=?, lost=?);",
            "large_result(first=1); (ret=?)",
        ]
    );
    trace.machine = "unheard-of";
    assert_eq!(typed(&trace)[0], "by_value(pair=?, large=?, after=?);");
}

#[test]
fn a_long_long_takes_an_even_pair_of_registers_on_arm() {
    let mut trace = TraceWriter::new(false, 4);
    trace.machine = "armv7l";
    trace.page(0).call("scalars", &[1, 2, 0, 0xbad, 5, 1], 0);
    assert_eq!(
        typed(&trace),
        ["scalars(dfd=1, byte=0x2, force=false, offset=4294967301); (ret=0)"]
    );
}

#[test]
fn a_clone_gets_no_signature() {
    let printed = typed(x86().call("scalars.isra.0", &[1, 2, 3, 4, 5, 0xff], 8));
    assert_eq!(printed, ["scalars.isra.0(1, 2, 3, 4, 5, ff); (ret=0x8)"]);
}

#[test]
fn without_btf_registers_are_raw_and_the_remedy_is_named() {
    let outcome = report(x86().call("scalars", &[0xffff_ff9c], -2i64 as u64).save(), &[]);
    assert_eq!(calls(&outcome), ["scalars(ffffff9c, bad, bad, bad, bad, bad); (ret=-2)"]);
    assert!(outcome.stderr.contains("--btf") && outcome.stderr.contains("/sys/kernel/btf/vmlinux"));
}

#[test]
fn json_has_typed_values() {
    let mut trace = x86();
    trace.call("scalars", &[0xffff_ff9c, 7, 1, 9], 0xffff_fffe).call("enums", &[9, 5], 2);
    trace.call("by_value", &[1, 0x7_0005, 3], 0);
    let events = json_lines(&report(trace.save(), &["--btf", "shapes.btf", "--format", "json"]));
    assert_eq!(events[0]["args"], json!({"dfd": -100, "byte": 7, "force": true, "offset": 9}));
    assert_eq!(events[0]["ret"], json!({"value": -2, "name": "ENOENT"}));
    assert_eq!((&events[0]["function"], &events[0]["duration"]), (&json!("scalars"), &json!(1000)));
    assert_eq!(
        events[1]["args"],
        json!({"order": {"value": 9, "name": "LATE"}, "wide": {"value": 5, "name": null}})
    );
    let pair = json!({"first": 1, "inner.low": 5, "inner.flag": -1});
    assert_eq!(events[2]["args"], json!({"pair": pair, "large": null, "after": 3}));
    assert_eq!(events[2].get("ret"), None);
}
