//! The language server's numbers against `annotate`'s, on every line of the workloads.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use libtest_mimic::Trial;
use serde_json::json;

use crate::needs::{program, test, workload};
use crate::support::lsp::{Client, check_line_costs};
use crate::support::made_up::recording;
use crate::support::{items, json, run, tool};
use crate::workloads::NAMES;

pub(crate) fn tests() -> Vec<Trial> {
    let each = |name| {
        test(format!("server::{name}"), workload(&format!("{name}.data")), |it| {
            numbers_are_annotates(&it)
        })
    };
    let checksums =
        test("server::checksums", program("clang"), |clang| checksums_outrank_dates(&clang));
    NAMES.into_iter().map(each).chain([checksums]).collect()
}

fn numbers_are_annotates(recording: &Path) {
    let (folder, input) = (recording.parent().unwrap(), recording.to_str().unwrap());
    let report = json("prof-report", folder, &["-i", input, "--sort", "srcline"]);
    let files: BTreeSet<_> =
        items(&report["rows"]).iter().filter_map(|row| row["file"].as_str()).collect();
    let annotation =
        json("annotate", folder, &["-i", input].into_iter().chain(files).collect::<Vec<_>>());
    let options = json!({"recording": recording, "threshold": 0, "snapshots": false});
    let mut client =
        Client::start(&mut tool("ls", folder), folder, json!({"initializationOptions": options}));
    let compared = check_line_costs(&mut client, &annotation);
    println!("{input}: {compared} lines");
    assert!(compared > 50);
}

/// A fresh checkout is newer than its binary, and an old copy may differ from what was compiled.
fn checksums_outrank_dates(clang: &Path) {
    let (built, checkout) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (binary, text) = (checkout.path().join("a"), "int main(void) {\n    return 0;\n}\n");
    std::fs::write(built.path().join("a.c"), text).unwrap();
    run(Command::new(clang)
        .args(["-gdwarf-5", "-fPIE", "-pie", "a.c", "-o"])
        .arg(&binary)
        .current_dir(&built))
    .success();
    drop(built);
    std::fs::write(checkout.path().join("perf.data"), recording(&binary, &[(1, 1, "main", 1)]))
        .unwrap();

    let is_stale = |text: &str, date: SystemTime| {
        let source = checkout.path().join("a.c");
        std::fs::write(&source, text).unwrap();
        std::fs::File::open(&source).unwrap().set_modified(date).unwrap();
        json("annotate", &checkout, &["a.c"])["files"][0]["stale"] == true
    };
    let later = SystemTime::now() + Duration::from_secs(3600);
    assert!(!is_stale(text, later) && !is_stale(&text.replace('\n', "\r\n"), later));
    assert!(is_stale(&text.replace('0', "1"), SystemTime::UNIX_EPOCH));
}
