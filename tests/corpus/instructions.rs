//! Executed instructions against perf's, and disassembly against objdump's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;

use crate::needs::{corpus, program, stepping, test, workload};
use crate::support::insn::{addresses, assert_same, gaps, insn_trace, traced};
use crate::support::{fixture, items, json, run, tool};

const TARGETS: [(&str, &str); 8] = [
    ("x86_64-linux-gnu", "-O2"),
    ("i686-linux-gnu", "-O2"),
    ("i686-linux-gnu", "-O2 -fno-pie -no-pie"),
    ("aarch64-linux-gnu", "-O2"),
    ("arm-linux-gnueabihf", "-O2 -marm"),
    ("arm-linux-gnueabihf", "-O2 -mthumb"),
    ("s390x-linux-gnu", "-O2"),
    ("s390x-linux-gnu", "-O3 -march=z15"),
];

pub(crate) fn tests() -> Vec<Trial> {
    let with_perf = |path: &str| {
        let binaries = corpus(&format!("public/{path}/root"));
        program("perf").and(binaries).and(corpus(&format!("public/{path}")))
    };
    let mut tests = vec![
        test("instructions::two_cpus", with_perf("pt/two-cpus"), two_cpus),
        test("instructions::no_binaries", corpus("public/pt"), no_binaries),
        test("instructions::undecoded", corpus("public"), undecoded),
        test(
            "instructions::synthetic",
            program("perf").and(workload("synthetic-pt.addresses")),
            synthetic,
        ),
    ];
    tests.push(test(
        "instructions::stepping_32_bit",
        stepping().and(program("i686-linux-gnu-gcc")),
        stepping_32_bit,
    ));
    for name in ["hello-static", "hello-tiny", "loop"] {
        tests.push(test(format!("instructions::pt::{name}"), with_perf(&format!("pt/{name}")), pt));
    }
    for name in ["lbr-loop", "lbr-perf-3.3", "lbr-propeller"] {
        tests.push(test(
            format!("instructions::{name}"),
            with_perf(&format!("symbols/{name}")),
            branches,
        ));
    }
    for (target, flags) in TARGETS {
        let name = format!("instructions::objdump::{target}{}", flags.replace(' ', ""));
        tests.push(test(name, program(&format!("{target}-gcc")), move |_| {
            disassembly(target, flags)
        }));
    }
    tests
}

fn perf_script(folder: &Path, words: &str) -> String {
    run(Command::new("perf").arg("script").args(words.split(' ')).current_dir(folder))
        .success()
        .to_owned()
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

fn perf_addresses(folder: &Path) -> Vec<(i32, u64)> {
    let text = perf_script(folder, "--symfs root --itrace=i1i -F tid,ip");
    let row = |line: &str| {
        let (tid, ip) = line.trim().split_once(' ')?;
        Some((tid.parse().ok()?, hex(ip.trim())?))
    };
    text.lines().filter_map(row).collect()
}

/// Every column but the time is perf's, and the time is within a microsecond of it.
fn pt(folder: PathBuf) {
    assert_same(&addresses(&traced(&folder, "--symfs root")), &perf_addresses(&folder));
    let rows = |text: &str| -> (Vec<String>, Vec<f64>) {
        let row = |line: &str| {
            let time = line
                .split(' ')
                .find(|word| word.ends_with(':') && word.contains('.'))
                .unwrap_or(" ");
            (
                line.replacen(time, "", 1).trim_end().to_owned(),
                time.trim_end_matches(':').parse().unwrap_or(0.0),
            )
        };
        text.lines().map(row).unzip()
    };
    let ours = rows(insn_trace(&folder, "--symfs root --raw").success());
    let theirs = rows(&perf_script(&folder, "--symfs root --insn-trace --ns"));
    assert_same(&ours.0, &theirs.0);
    let furthest = ours.1.iter().zip(&theirs.1).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(furthest < 1e-6, "{furthest}");
}

fn two_cpus(folder: PathBuf) {
    let lines = traced(&folder, "--symfs root");
    let (ours, theirs) = (addresses(&lines), perf_addresses(&folder));
    let report = json("prof-report", &folder, &["--symfs", "root"]);
    assert_eq!(report["selected"]["samples"], ours.len());
    for (tid, function) in [(3_497_496, "foo()"), (3_497_497, "bar()")] {
        assert!(lines.iter().filter(|it| it["symbol"] == function).all(|it| it["tid"] == tid));
        let of_thread = |all: &[(i32, u64)]| -> Vec<u64> {
            all.iter().filter(|it| it.0 == tid).map(|it| it.1).collect()
        };
        let (ours, theirs) = (of_thread(&ours), of_thread(&theirs));
        // Where each buffer ends, perf walks on past the last packet and then reports an error.
        assert_same(&ours, &theirs[..ours.len()]);
        assert!(theirs.len() - ours.len() <= 3);
    }
    assert!(ours.iter().all(|it| [3_497_496, 3_497_497].contains(&it.0)));
}

fn no_binaries(folder: PathBuf) {
    let lines = traced(&folder, "-i no-binaries-4.14.data --symfs absent");
    assert_eq!(addresses(&lines), []);
    for lacking in ["[kernel.kallsyms]", "/ld-", "/libc-"] {
        assert!(gaps(&lines).iter().any(|gap| gap.contains(lacking)), "{lacking}");
    }
}

fn undecoded(folder: PathBuf) {
    insn_trace(&folder, "-i etm/loop/perf.data").fails_with("CoreSight trace is not decoded");
    insn_trace(&folder, "-i symbols/vector-gcc-lbr-stack/perf.data").fails_with("LBR call stack");
}

/// Its system calls go through a vdso that the tracer does not have.
fn stepping_32_bit(compiler: PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(compiler)
        .args(["-O1", "-static"])
        .arg(fixture("insn/calls.c"))
        .current_dir(&folder))
    .success();
    let lines = traced(&folder, "--start-at main -- ./a.out");
    assert_eq!(gaps(&lines), [""; 0]);
    assert_eq!(lines.iter().filter(|it| it["symbol"] == "leaf" && it["offset"] == 0).count(), 38);
    let mut in_vdso = lines.iter().filter(|it| it["dso"] == "[vdso]");
    assert!(in_vdso.any(|it| it["text"] == "push   %ecx"));
}

/// perf's agreement checks the generator.
fn synthetic(list: PathBuf) {
    let (folder, words) = (list.parent().unwrap(), "-i synthetic-pt.data");
    let column = |command: &mut Command, index: usize| -> Vec<u64> {
        let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
        let column = lines
            .map(|line| hex(line.unwrap().split_whitespace().nth(index).unwrap()).unwrap())
            .collect();
        assert!(child.wait().unwrap().success());
        column
    };
    let expected = column(Command::new("cat").arg(&list), 0);
    assert!(expected.len() >= 10_000_000);
    assert_same(
        &column(tool("insn-trace", folder).args(words.split(' ')).arg("--raw"), 4),
        &expected,
    );
    let words = format!("script {words} --itrace=i1ie -F ip");
    assert_same(
        &column(Command::new("perf").args(words.split(' ')).current_dir(folder), 0),
        &expected,
    );
}

/// Each instruction's address and bytes, and each branch's verdict, cycles and IPC.
fn branches(folder: PathBuf) {
    let rows = |text: &str, column: fn(&[&str]) -> u64| -> Vec<(u64, String)> {
        let row = |line: &str| {
            let (start, rest) = line.split_once("insn:")?;
            let rest = rest.split_whitespace().collect::<Vec<_>>().join(" ");
            Some((
                column(&start.split_whitespace().collect::<Vec<_>>()),
                rest.replace(" # unconfirmed", ""),
            ))
        };
        text.lines().filter_map(row).collect()
    };
    let ours = rows(insn_trace(&folder, "--symfs root --raw").success(), |words| {
        hex(words[words.len() - 3]).unwrap()
    });
    let theirs = rows(&perf_script(&folder, "--symfs root -F ip,brstackinsn"), |words| {
        hex(words[0]).unwrap()
    });
    assert_same(&ours, &theirs);
}

/// The addresses of the instructions, and the `symbol+offset` that each branch goes to.
fn disassembly(target: &str, flags: &str) {
    let folder = tempfile::tempdir().unwrap();
    let tool = |name: &str| {
        let mut command = Command::new(format!("{target}-{name}"));
        command.current_dir(&folder);
        command
    };
    run(tool("gcc").args(flags.split(' ')).arg(fixture("insn/portable.c")).args(["-g", "-lm"]))
        .success();
    let mut targets = 0;
    for function in ["compare", "dispatch", "checksum", "main"] {
        let dump = run(tool("objdump").args([
            "-z",
            "--no-show-raw-insn",
            &format!("--disassemble={function}"),
            "a.out",
        ]));
        let heading =
            dump.success().lines().find_map(|line| line.strip_suffix(&format!(" <{function}>:")));
        let start = heading.and_then(hex).unwrap();
        let row = |line: &str| {
            let (address, text) = line.split_once(":\t")?;
            // What follows a comment mark is the place of some data.
            let code = text
                .split(" # ")
                .next()?
                .split("\t@ ")
                .next()?
                .split("\t; ")
                .next()?
                .split("\t// ")
                .next()?;
            let is_address =
                ["adr", "larl", "lgrl", "lrl", "exrl", "ldr"].iter().any(|it| code.starts_with(it));
            let label = code.split_once(" <").filter(|_| !is_address).and_then(|(before, name)| {
                let (name, to) =
                    (name.split_once('>')?.0, hex(before.rsplit([' ', '\t', ',']).next()?)?);
                // objdump also counts from the assembler's own labels.
                Some(if name.starts_with(".L") {
                    format!("{function}+{:#x}", to - start)
                } else {
                    name.to_owned()
                })
            });
            Some((hex(address.trim())?, label))
        };
        let theirs: BTreeMap<_, _> = dump.success().lines().filter_map(row).collect();
        let listing = json("annotate", &folder, &["--binary", "a.out", "-s", function]);
        let ours = items(&listing["functions"][0]["instructions"]);
        let address = |row: &serde_json::Value| hex(row["address"].as_str().unwrap()).unwrap();
        assert_same(
            &ours.iter().map(address).collect::<Vec<_>>(),
            &theirs.keys().copied().collect::<Vec<_>>(),
        );
        for (row, label) in ours.iter().zip(theirs.values()) {
            let text = row["text"].as_str().unwrap();
            // capstone lacks some of what is newer than z13.
            let is_unknown = text.starts_with(".ins") || text.contains("(bad)");
            assert!(!is_unknown || flags.contains("z15"), "{row}");
            if let Some(label) = label {
                assert_eq!(text.rsplit(' ').next(), Some(&**label), "{row}");
                targets += 1;
            }
        }
    }
    assert!(targets > 15, "{targets}");
}
