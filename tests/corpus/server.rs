//! The language server's numbers against `annotate`'s, on every line of the workloads.

use std::collections::BTreeSet;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::json;

use crate::needs::{test, workload};
use crate::support::lsp::{Client, check_line_costs};
use crate::support::{items, json, tool};
use crate::workloads::NAMES;

pub(crate) fn tests() -> Vec<Trial> {
    let each = |name| {
        test(format!("server::{name}"), workload(&format!("{name}.data")), |it| {
            numbers_are_annotates(&it)
        })
    };
    NAMES.into_iter().map(each).collect()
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
