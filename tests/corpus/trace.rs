//! `trace-report` against trace-cmd, perf script and the kernel's own text.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;

use crate::needs::{corpus, program, test, test_each, workload};
use crate::support::trace_text::{assert_agrees, call_parts};
use crate::support::{Outcome, heatline, run};

pub(crate) fn tests() -> Vec<Trial> {
    let ftrace = || corpus("recorded/ftrace");
    let all_events = workload("all-events.trace.dat").zip(program("trace-cmd"));
    let mut tests = vec![
        test("trace::btf_option_points_astray", ftrace(), btf_option_points_astray),
        test("trace::module_btf", ftrace(), module_btf),
        test("trace::results", ftrace(), results),
        test("trace::cut_short", ftrace(), cut_short),
        test("trace::perf_script", corpus("recorded/kernel"), perf_script),
        test("trace::every_tracepoint", all_events, every_tracepoint),
    ];
    tests.extend(test_each("trace::trace_cmd", ftrace(), ".expected", |expected| {
        let outcome = report(&expected.with_extension("dat"), &[]);
        assert_agrees(outcome.success(), &fs::read_to_string(expected).unwrap());
    }));
    tests.extend(test_each("trace::enum_names", ftrace(), ".kernel-text", enum_names));
    tests.extend(test_each("trace::public", corpus("public/trace-dat"), ".expected", transcript));
    tests
}

fn report(trace: &Path, arguments: &[&str]) -> Outcome {
    let name = trace.file_name().unwrap().to_str().unwrap();
    heatline("trace-report", trace.parent().unwrap(), &[&["-i", name], arguments].concat())
}

/// Each `$ ` line is a pipeline that starts with `trace-cmd report`. Some take a hash of it all.
fn transcript(path: &Path) {
    let text = format!("\n{}", fs::read_to_string(path).unwrap());
    let entries: Vec<_> = text.split("\n$ trace-cmd report").skip(1).collect();
    assert!(entries.len() >= 4);
    for entry in entries {
        let (rest, expected) = entry.split_once('\n').unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("\"$0\" trace-report{rest}"), env!("CARGO_BIN_EXE_heatline")]);
        let outcome = run(shell.current_dir(path.parent().unwrap()).env("LC_ALL", "C"));
        assert_eq!(outcome.success().trim_end(), expected.trim_end(), "{rest}");
    }
}

/// The kernel's text has the same calls, though it orders those of different CPUs in its own way.
fn enum_names(kernel_text: &Path) {
    let named = |text: &str| {
        let mut found = Vec::new();
        for line in
            text.lines().map(|line| line.split(" /* ").next().unwrap().replace(" [virtio_blk]", ""))
        {
            let ([head, _], arguments, _) = call_parts(&line);
            let function = head.rsplit(' ').next().unwrap();
            // The kernel gives a clone the signature of the function that it was made from.
            let enums =
                arguments.into_iter().filter(|it| it.contains(" [") && !function.contains('.'));
            found.extend(enums.map(|argument| format!("{function} {argument}")));
        }
        found.sort();
        found
    };
    let ours = named(
        report(
            &kernel_text.with_extension("dat"),
            &["--btf", "module.virtio_blk.btf"]
                [..if kernel_text.ends_with("module.kernel-text") { 2 } else { 0 }],
        )
        .success(),
    );
    assert_eq!(ours, named(&fs::read_to_string(kernel_text).unwrap()));
    assert!(!kernel_text.ends_with("enums.kernel-text") || ours.len() > 1000);
}

fn btf_option_points_astray(folder: PathBuf) {
    let converted = report(&folder.join("openat-converted.dat"), &[]);
    let original = report(&folder.join("openat-v7-zstd.dat"), &[]);
    let without_values = |text: &str| -> Vec<String> {
        text.lines().map(|line| call_parts(line).0.concat()).collect()
    };
    assert_eq!(without_values(converted.success()), without_values(original.success()));
    assert!(converted.stdout.contains("do_sys_openat2(ffffff9c, "));
    assert!(converted.stderr.contains("BTF section is missing or damaged"));

    let repaired = report(&folder.join("openat-converted.dat"), &["--btf", "../btf/vmlinux.btf"]);
    assert_eq!(repaired.success(), original.success());
}

fn module_btf(folder: PathBuf) {
    let trace = folder.join("module.dat");
    assert!(report(&trace, &[]).stderr.contains("/sys/kernel/btf/virtio_blk"));
    let typed = report(&trace, &["--btf", "module.virtio_blk.btf"]);
    assert!(typed.success().contains("virtio_queue_rqs(rqlist=0xffffd1e5404e3620) {"));
    assert_eq!(typed.stderr, "");
}

fn results(folder: PathBuf) {
    let of = |function| -> BTreeSet<Option<String>> {
        let outcome = report(
            &folder.join("retval-openat.dat"),
            &["--function", function, "--min-duration", "0ns"],
        );
        outcome.success().lines().skip(1).map(|line| call_parts(line).2.map(String::from)).collect()
    };
    assert_eq!(of("_raw_spin_lock"), [None].into());
    assert_eq!(of("do_sys_openat2"), [Some("3".into())].into());
    assert!(of("__filemap_get_folio_mpol").contains(&Some("-2 [ENOENT]".into())));
}

/// Whatever survives a cut is what the whole file says, with the right CPU.
fn cut_short(folder: PathBuf) {
    for name in ["enums.dat", "tracepoints.dat", "openat-v6.dat", "openat-v7.dat", "retaddr.dat"] {
        let (bytes, scratch) = (fs::read(folder.join(name)).unwrap(), tempfile::tempdir().unwrap());
        fs::write(scratch.path().join(name), &bytes[..bytes.len() - 9000]).unwrap();
        let (cut, whole) =
            (report(&scratch.path().join(name), &["-N"]), report(&folder.join(name), &["-N"]));
        let known: BTreeSet<_> = whole.success().lines().collect();
        assert_eq!(cut.success().lines().find(|line| !known.contains(line)), None, "{name}");
        assert!(
            4 * cut.stdout.len() > whole.stdout.len() && cut.stderr.contains("cut short"),
            "{name}"
        );
    }
}

fn perf_script(folder: PathBuf) {
    let outcome = report(&folder.join("tracepoints.perf.data"), &["--kallsyms", "kallsyms"]);
    assert_eq!(
        outcome.success(),
        fs::read_to_string(folder.join("tracepoints.script.expected")).unwrap()
    );
}

/// The differences are those that `docs/trace-report.md` explains.
fn every_tracepoint((trace, trace_cmd): (PathBuf, PathBuf)) {
    let (ours, theirs) =
        (report(&trace, &[]), run(Command::new(trace_cmd).args(["report", "-i"]).arg(&trace)));
    assert_eq!(ours.success().lines().count(), theirs.success().lines().count());
    let mut events = BTreeSet::new();
    for (ours, theirs) in ours.stdout.lines().zip(theirs.stdout.lines()) {
        events.insert(ours.split(": ").nth(1));
        let without_unresolved_flags = || {
            theirs.replacen("state=I_DIRTY_SYNC", "state=", 1).replacen(
                "state I_DIRTY_SYNC",
                "state ",
                1,
            )
        };
        let is_explained = ours == theirs
            || ours == without_unresolved_flags()
            || ours.contains(" timer_start: ")
                && theirs.strip_suffix("D|P|I").is_some_and(|head| ours.starts_with(head))
            || ours.contains(" sock_recv_length: ") && ours.contains("error = -")
            || ours.contains(" mm_shrink_slab_") && theirs.contains("[FAILED TO PARSE]")
            || ours.contains("[FAILED TO PARSE]")
                && ours.split(" cdw10=").next() == theirs.split(" cdw10=").next();
        assert!(is_explained, "\n  ours: {ours}\ntheirs: {theirs}");
    }
    assert!(events.len() > 300);
}
