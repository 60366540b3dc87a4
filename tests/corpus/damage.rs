//! Every tool on 200 cut or altered copies of each of these real files.

use std::process::Command;

use libtest_mimic::Trial;

use crate::needs::{corpus, test};
use crate::support::damage::survives;
use crate::support::run;

const INLINING: &str = "public/symbols/cpp-inlining";
const INLINING_BINARY: &str = "root/home/lieven/KDAB/hotspot/3rdparty/perfparser/tests/auto/perfdata/cpp-inlining/cpp-inlining";

/// A folder of the corpus, the file in it to damage, and a command in which `@` is that file.
const CASES: &[(&str, &str, &str)] = &[
    (INLINING, "perf.data", "annotate --symfs root"),
    (INLINING, INLINING_BINARY, "annotate --symfs root --data-type"),
    (INLINING, INLINING_BINARY, "annotate --binary @ -s main --code-with-type"),
    ("public/symbols/vector-gcc", "perf.data", "prof-report --symfs root -g srcline"),
    ("public/perf", "zstd2-pipe.data", "prof-report -i @ --format svg"),
    ("public/perf", "ppc64-big-endian.data", "prof-report -i @ --format pprof"),
    ("public/btf", "vmlinux-i386.btf", "btf-dump @ --format c"),
    ("public/btf", "relocs-eb.elf", "btf-dump @ --ext"),
    ("public/btf", "loader-el.elf", "prog-info @ --instructions"),
    ("recorded/bpf", "programs.perf.data", "prog-info -i @ --jit"),
    ("public/pt/two-cpus", "perf.data", "insn-trace --symfs root --calls"),
    ("public/pt/hello-static", "perf.data", "insn-trace --symfs root"),
    ("public/symbols/lbr-loop", "perf.data", "insn-trace --symfs root --format json"),
    ("public/trace-dat", "thermal-32bit.dat", "trace-report -i @"),
    ("recorded/ftrace", "function-args.dat", "trace-report -i @ --format json"),
    ("recorded/kernel", "tracepoints.perf.data", "trace-report -i @"),
];

pub(crate) fn tests() -> Vec<Trial> {
    let case = |&(folder, file, command): &'static (&str, &str, &str)| {
        let name = file.rsplit('/').next().unwrap();
        let title = format!("damage::{folder}/{name}: {command}");
        test(title, corpus(&format!("{folder}/{file}")).and(corpus(folder)), move |folder| {
            let scratch = tempfile::tempdir().unwrap();
            let mut copy = Command::new("cp");
            copy.args(["-r", "--no-preserve=mode"]).arg(folder.join(".")).arg(scratch.path());
            run(&mut copy).success();
            survives(scratch.path(), file, &command.replace('@', file), 200);
        })
    };
    CASES.iter().map(case).collect()
}
