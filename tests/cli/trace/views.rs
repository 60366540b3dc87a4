//! A function-graph trace as a profile, in the terminal and in the editor.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::questions::nested;
use super::writer::TraceWriter;
use crate::support::lsp::{Client, cursor};
use crate::support::{fixture, heatline, items, json, line_of, run, scratch_copy, tool};

#[test]
fn prof_report_weighs_each_call_by_its_self_time() {
    let report = json("prof-report", nested().save(), &["-i", "trace.dat"]);
    let row = |it: &Value| {
        json!([it["symbol"], it["self"]["samples"], it["self"]["period"], it["total"]["period"]])
    };
    assert_eq!(
        items(&report["rows"]).iter().map(row).collect::<Vec<_>>(),
        [json!(["scalars", 2, 81_000, 101_000]), json!(["enums", 2, 20_000, 20_000])]
    );
    heatline("prof-report", fixture("trace"), &["-i", "events.dat"])
        .fails_with("-p function_graph");
}

fn build_kernel(folder: &Path, name: &str, flags: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler.args([
        "-g",
        "-nostdlib",
        "-static",
        "-Wl,-e,scalars,--defsym,_stext=scalars",
        "-o",
        name,
    ]);
    run(compiler.args(flags).arg(folder.join("shapes.c")).current_dir(folder)).success();
}

/// A trace of `vmlinux`, which was loaded elsewhere than it was linked.
fn trace_kernel(folder: &Path) {
    build_kernel(folder, "vmlinux", &[]);
    let listed = run(Command::new("nm").args(["-n", "vmlinux"]).current_dir(folder));
    let symbols: Vec<_> = (listed.success().lines().filter_map(|line| line.split_once(' ')))
        .map(|(address, rest)| {
            (u64::from_str_radix(address, 16).unwrap() + 0xffff_ffff_8000_0000, rest)
        })
        .collect();
    let address = |name: &str| symbols.iter().find(|it| it.1[2..] == *name).unwrap().0;
    let mut trace = TraceWriter::new(false, 8);
    trace.symbols =
        symbols.iter().map(|(address, rest)| format!("{address:016x} {rest}\n")).collect();
    trace.btf = std::fs::read(folder.join("shapes.btf")).unwrap();
    trace.page(0).enter(0, address("callback"), 0, &[]);
    for order in [9, 9, 2] {
        trace.enter(1, address("enums"), 1, &[order, 1]).exit(
            1,
            address("enums"),
            1,
            500 * order,
            0,
        );
    }
    trace.exit(1, address("callback"), 0, 2_000_000, 0).save_in(folder);
}

#[test]
fn a_vmlinux_gives_lines_unless_it_is_another_build() {
    let folder = scratch_copy("trace");
    trace_kernel(folder.path());
    let with = |kernel| {
        json("prof-report", &folder, &["-i", "trace.dat", "-k", kernel, "--sort", "sym,srcline"])
    };
    assert_eq!(with("vmlinux")["rows"][1]["line"], line_of(fixture("trace/shapes.c"), " enums("));

    build_kernel(folder.path(), "other", &["-falign-functions=256", "-O1"]);
    let report = with("other");
    assert_eq!(
        (&report["rows"][1]["symbol"], &report["rows"][1]["line"]),
        (&json!("enums"), &Value::Null)
    );
    assert!(report["warnings"].to_string().contains("not the kernel that was traced"));
}

#[test]
fn the_editor_shows_calls_time_and_the_commonest_values() {
    let folder = scratch_copy("trace");
    trace_kernel(folder.path());
    let options = json!({"recording": "trace.dat", "vmlinux": "vmlinux", "threshold": 0.1});
    let mut client =
        Client::start(&mut tool("ls", &folder), &folder, json!({"initializationOptions": options}));
    let source = folder.path().join("shapes.c");
    let line = line_of(&source, " enums(") - 1;
    client.open(&source);
    let calls = "3 calls · 10.00 µs self · 10.00 µs total · worst 4.50 µs";
    client.until(|client| client.label(&source, line).is_some_and(|label| label.contains(calls)));
    let hover = client.request("textDocument/hover", cursor(&source, line)).to_string();
    assert!(hover.contains("order = 9 [LATE]  in 2 of 3"), "{hover}");
}
