//! Instruction traces, against perf, gdb and a bare ptrace loop.

use std::path::Path;
use std::process::Command;

use crate::measure::{Comparison, heatline, peer, under, workload};

pub(crate) fn run() {
    let hello = under("HEATLINE_CORPUS", "public/pt/hello-static");
    let inputs = [
        (
            "hello-static",
            hello.join("perf.data"),
            format!("--symfs {}", hello.join("root").display()),
        ),
        ("SQLite, 10M instructions (synthetic)", workload("synthetic-pt.data"), String::new()),
    ];
    let peers = [
        ("insn-trace --raw", "perf", "script --insn-trace"),
        ("insn-trace", "perf-capstone", "script --insn-trace=disasm"),
    ];
    for (ours, program, theirs) in peers {
        let mut comparison =
            Comparison::new(&format!("Intel PT: `{ours}` and `{program} {theirs}`"));
        for (name, input, search) in &inputs {
            comparison.row(
                name,
                heatline(&format!("{ours} {search} -i"), input),
                peer(program, &format!("{theirs} {search} -i"), input),
            );
        }
    }
    stepping();
}

/// The dynamic linker alone runs for longer than this many steps.
fn stepping() {
    const STEPS: u32 = 100_000;
    let scratch = tempfile::tempdir().expect("a temporary folder");
    let (bare, program) = (scratch.path().join("bare_steps"), "/bin/ls");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads/bare_steps.c");
    // Without a compiler, the row says that the peer is missing.
    let _ = Command::new("cc").arg("-O2").arg(source).arg("-o").arg(&bare).status();
    let ours = || heatline(&format!("insn-trace --limit {STEPS} --"), program);
    let mut gdb = Command::new("gdb");
    gdb.args([
        "-q",
        "-nx",
        "-batch",
        "-ex",
        "starti",
        "-ex",
        &format!("stepi {STEPS}"),
        "-ex",
        "continue",
        program,
    ]);
    let title = format!("Stepping: `insn-trace --limit {STEPS} -- {program}` and");
    let bare = peer(&bare.to_string_lossy(), &STEPS.to_string(), program);
    Comparison::new(&format!("{title} a bare ptrace loop")).row("ls", ours(), bare);
    Comparison::new(&format!("{title} gdb's `stepi`")).row("ls", ours(), gdb);
}
