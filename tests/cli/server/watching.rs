//! Recording again, rebuilding, and damage.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::Project;
use crate::support::damage::damaged;
use crate::support::fixture;
use crate::support::lsp::{Client, cursor, document};

fn status(client: &mut Client, text: &str) -> Value {
    let is_wanted = |it: &Value| {
        it["method"] == "heatline/status" && it["params"]["text"].to_string().contains(text)
    };
    client.next(is_wanted)["params"].take()
}

fn costs(client: &mut Client, project: &Project) -> Value {
    client.request("heatline/lineCosts", document(&project.source))
}

#[test]
fn the_first_recording_is_awaited_and_a_newer_one_takes_over() {
    let project = Project::ledger();
    fs::rename(project.root.join("perf.data"), project.root.join("aside")).unwrap();
    let mut client = project.start(Value::Null);
    client.is_told("perf record");
    fs::rename(project.root.join("aside"), project.root.join("perf.data")).unwrap();
    client.until(|client| !client.hints(&project.source).is_empty());

    let before = costs(&mut client, &project);
    fs::create_dir(project.root.join("runs")).unwrap();
    fs::copy(fixture("profiles/c/zstd.data"), project.root.join("runs/second.data")).unwrap();
    client.until(|client| costs(client, &project) != before);
    assert!(
        client.request("heatline/status", Value::Null)["text"].to_string().contains("second.data")
    );
}

#[test]
fn a_named_recording_is_kept_over_a_newer_one() {
    let project = Project::ledger();
    fs::copy(fixture("profiles/c/zstd.data"), project.root.join("newer.data")).unwrap();
    let mut client = project.start(json!({"recording": "perf.data"}));
    client.hints(&project.source);
    assert!(
        client.request("heatline/status", Value::Null)["text"].to_string().contains("perf.data")
    );
}

#[test]
fn a_recording_that_is_being_written_is_waited_for() {
    let project = Project::ledger();
    let mut client = project.start_native();
    let before = costs(&mut client, &project);
    // The answer comes after the folders are watched.
    client.command("reload", Value::Null);
    client.request("workspace/symbol", json!({"query": ""}));

    let bytes = fs::read(fixture("profiles/c/zstd.data")).unwrap();
    // As perf does it: the old file is moved aside, and the new one is empty at first.
    let path = project.root.join("perf.data");
    fs::rename(&path, path.with_added_extension("old")).unwrap();
    let mut file = fs::File::create(path).unwrap();
    status(&mut client, "waiting for perf.data");
    for part in [&[], &bytes[..900]] {
        file.write_all(part).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(costs(&mut client, &project), before);
    }
    file.write_all(&bytes[900..]).unwrap();
    drop(file);
    client.until(|client| costs(client, &project) != before);
    assert!(
        client.unread.iter().all(|it| it["method"] != "window/showMessage"),
        "{:?}",
        client.unread
    );
}

#[test]
fn a_damaged_or_deleted_recording_gives_a_message_until_it_is_back() {
    let project = Project::ledger();
    let (mut client, path) = (project.start(Value::Null), project.root.join("perf.data"));
    let (before, bytes) = (costs(&mut client, &project), fs::read(&path).unwrap());
    for damaged in [Some(&b"not a recording"[..]), None, Some(&bytes[..bytes.len() / 2])] {
        damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        client.is_told("heatline: ");
        assert_ne!(costs(&mut client, &project), before);
        fs::write(&path, &bytes).unwrap();
        client.until(|client| costs(client, &project) == before);
        client.unread.clear();
    }
}

#[test]
fn one_server_outlasts_200_damaged_recordings() {
    let project = Project::ledger();
    let (path, log) = (project.root.join("perf.data"), project.scratch.path().join("log"));
    let mut server = project.tool("ls");
    server.stderr(fs::File::create(&log).unwrap());
    let mut client = Client::start(&mut server, &project.root, json!({}));
    client.open(&project.source);
    let (before, bytes) = (costs(&mut client, &project), fs::read(&path).unwrap());
    let (mut answers, mut told) = (0, 0);
    for seed in 0..200 {
        // A problem that lasts is told only once, so the sound recording comes between.
        for bytes in [&bytes, &damaged(&bytes, seed)] {
            client.unread.clear();
            fs::write(&path, bytes).unwrap();
            client.command("selectRecording", "perf.data".into());
        }
        if costs(&mut client, &project) == json!([]) {
            client.is_told("heatline: ");
            told += 1;
        } else {
            let hot = cursor(&project.source, project.line("hot line"));
            client.request("textDocument/hover", hot);
            client.request("textDocument/codeLens", document(&project.source));
            answers += 1;
        }
    }
    assert!(answers > 0 && told > 0, "{answers} answers and {told} messages");
    fs::write(&path, bytes).unwrap();
    client.until(|client| costs(client, &project) == before);
    assert_eq!(fs::read_to_string(log).unwrap(), "");
}

#[test]
fn a_damaged_or_deleted_binary_gives_a_message_until_it_is_back() {
    let project = Project::ledger();
    let (mut client, path) =
        (project.start(json!({"snapshots": false})), project.root.join("ledger"));
    let (before, bytes) = (costs(&mut client, &project), fs::read(&path).unwrap());
    let other = fs::read(fixture("profiles/cpp/chase")).unwrap();
    for damaged in [Some(&[][..]), Some(&other), None, Some(&bytes[..5000])] {
        damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        // This reads the old code, which a map of the file would no longer have.
        client.request("textDocument/hover", cursor(&project.source, project.line("hot line")));
        client.is_told("ledger");
        assert_eq!(costs(&mut client, &project), json!([]));
        fs::write(&path, &bytes).unwrap();
        client.until(|client| costs(client, &project) == before);
        client.unread.clear();
    }
}

#[test]
fn after_a_rebuild_the_old_recording_resolves_from_its_snapshot() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    let before = costs(&mut client, &project);
    project.wait_for_snapshot(&mut client);
    fs::copy(fixture("profiles/cpp/chase"), project.root.join("ledger")).unwrap();
    client.is_told("snapshot");
    assert_eq!(costs(&mut client, &project), before);
    assert_eq!(costs(&mut project.start(Value::Null), &project), before);

    client.command("clearSnapshots", Value::Null);
    client.is_told("another build");
}

#[test]
fn an_archive_of_a_recording_does_not_take_its_place() {
    let project = Project::ledger();
    fs::write(project.root.join("perf.data.tar.gz"), b"\x1f\x8b\x08\0\0\0\0\0").unwrap();
    assert!(!project.start(Value::Null).hints(&project.source).is_empty());
}
