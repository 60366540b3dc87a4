//! Costs follow the text.

use std::fs;

use serde_json::{Value, json};

use super::Project;
use crate::support::lsp::{Client, document, range};
use crate::support::run;

/// Each hint as its line, and whether it is stale.
fn marks(client: &mut Client, project: &Project) -> Vec<(u64, bool)> {
    let mark = |it: &Value| {
        (it["position"]["line"].as_u64().unwrap(), it["label"].to_string().contains("stale"))
    };
    client.hints(&project.source).iter().map(mark).collect()
}

/// Two lines are inserted at the top, the hot line is changed, and its caller is deleted.
fn edited(text: String) -> String {
    let text = text.replace("amount / parts", "amount / (parts + 1)");
    format!(
        "// a\n// b\n{}",
        text.replace("    return divide(amount, parts) + 3; // first caller\n", "")
    )
}

fn expected_after_edit(before: &[(u64, bool)]) -> Vec<(u64, bool)> {
    let others = before[2..].iter().map(|&(line, _)| (line + 1, false));
    [(before[0].0 + 2, true)].into_iter().chain(others).collect()
}

#[test]
fn edits_move_stale_and_delete_marks() {
    let project = Project::ledger();
    let (mut client, source) = (project.start(Value::Null), &project.source);
    let (before, hot, caller) =
        (marks(&mut client, &project), project.line("hot line"), project.line("first caller"));
    assert_eq!(before[..2], [(hot, false), (caller, false)]);
    client.edit(source, range([caller, 0], [caller + 1, 0]), "");
    client.edit(source, range([hot, 20], [hot, 25]), "(parts + 1)");
    client.edit(source, range([0, 0], [0, 0]), "// a\n// b\n");
    assert_eq!(marks(&mut client, &project), expected_after_edit(&before));
    assert_eq!(client.request("heatline/marks", document(source))["version"], 3);

    let text = fs::read_to_string(source).unwrap();
    client.edit(source, Value::Null, &text);
    assert_eq!(marks(&mut client, &project), before);
    client.edit(source, Value::Null, &edited(text));
    assert_eq!(marks(&mut client, &project), expected_after_edit(&before));
}

#[test]
fn typing_reads_no_file() {
    let project = Project::ledger();
    let mut client = project.start(json!({"snapshots": false}));
    client.hints(&project.source);
    client.request("workspace/symbol", json!({"query": ""}));
    let before = client.counter("io", "rchar");
    for _ in 0..10 {
        client.edit(&project.source, range([0, 0], [0, 0]), "x");
        client.hints(&project.source);
    }
    // What it reads is the messages, which together are smaller than the binary.
    let read = client.counter("io", "rchar") - before;
    assert!(read < project.root.join("ledger").metadata().unwrap().len(), "{read}");
}

#[test]
fn saving_keeps_the_marks_even_without_snapshots() {
    let project = Project::ledger();
    let mut client = project.start(json!({"snapshots": false}));
    let before = marks(&mut client, &project);
    client.notify("textDocument/didClose", document(&project.source));
    project.save(edited);
    client.until(|client| marks(client, &project) == expected_after_edit(&before));
    client.open(&project.source);
    assert_eq!(marks(&mut client, &project), expected_after_edit(&before));
    assert!(!project.cache().exists());
}

#[test]
fn a_file_saved_between_sessions_is_followed_from_its_snapshot() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    let before = marks(&mut client, &project);
    project.wait_for_snapshot(&mut client);
    drop(client);
    project.save(edited);
    assert_eq!(marks(&mut project.start(Value::Null), &project), expected_after_edit(&before));
    let annotated = run(&mut project.tool("annotate"));
    assert!(
        annotated.success().contains("amount / parts") && annotated.stderr.contains("snapshot")
    );

    let all_stale: Vec<_> = before.iter().map(|&(line, _)| (line, true)).collect();
    assert_eq!(marks(&mut project.start(json!({"snapshots": false})), &project), all_stale);
    run(project.tool("ls").arg("--clear-snapshots")).success();
    assert_eq!(marks(&mut project.start(Value::Null), &project), all_stale);
}
