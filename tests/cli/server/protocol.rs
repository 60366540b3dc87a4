//! The corners of LSP itself.

use std::fs;

use serde_json::{Value, json};

use super::Project;
use crate::support::lsp::{Client, cursor, document, range, uri};

#[test]
fn shutdown_then_exit_ends_it_while_input_stays_open() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    let shutdown = client.begin("shutdown", Value::Null);
    assert_eq!(client.response(shutdown).get("result"), Some(&Value::Null));
    client.notify("exit", Value::Null);
    assert_eq!(client.exit_code(false), Some(0));
}

#[test]
fn leaving_without_shutdown_is_a_failure() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    client.send(json!({"method": "exit"}));
    assert_eq!(client.exit_code(false), Some(1));
    assert_eq!(project.start(Value::Null).exit_code(true), Some(1));
}

fn error_code(client: &mut Client, method: &str, params: Value) -> Value {
    let id = client.begin(method, params);
    client.response(id)["error"]["code"].take()
}

#[test]
fn requests_outside_the_session_are_refused_with_their_codes() {
    let project = Project::ledger();
    let mut client = Client::spawn(&mut project.tool("ls"));
    assert_eq!(error_code(&mut client, "heatline/status", Value::Null), -32002);
    assert_eq!(error_code(&mut client, "shutdown", Value::Null), -32002);
    client.notify("exit", Value::Null);
    assert_eq!(client.exit_code(false), Some(1));

    let mut client = project.start(Value::Null);
    assert_eq!(error_code(&mut client, "initialize", json!({"capabilities": {}})), -32600);
    assert_eq!(error_code(&mut client, "textDocument/hover", json!({})), -32602);
    for unknown in ["no/such", "$/noSuch"] {
        assert_eq!(error_code(&mut client, unknown, json!({})), -32601);
    }
    client.request("shutdown", Value::Null);
    assert_eq!(error_code(&mut client, "heatline/status", Value::Null), -32600);
}

#[test]
fn a_message_that_cannot_be_read_costs_only_itself() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    for (body, code) in [(&b"{"[..], -32700), (br#""\ud83d""#, -32700), (b"[]", -32600)] {
        client.send_bytes(body);
        client.next(|it| it["id"].is_null() && it["error"]["code"] == code);
    }
    assert!(client.label(&project.source, project.line("hot line")).is_some());
}

#[test]
fn only_files_have_costs() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    let revision = uri(&project.source).replace("file:", "git:");
    client.open_as(&revision, &fs::read_to_string(&project.source).unwrap());
    let marks = client.request("heatline/marks", json!({"textDocument": {"uri": revision}}));
    assert_eq!(marks["marks"], json!([]));
}

#[test]
fn hover_comes_in_the_format_that_the_client_prefers() {
    let project = Project::ledger();
    let hover = json!({"hover": {"contentFormat": ["plaintext", "markdown"]}});
    let mut client = project.start_with(json!({"capabilities": {"textDocument": hover}}));
    client.hints(&project.source);
    let hover =
        client.request("textDocument/hover", cursor(&project.source, project.line("hot line")));
    assert_eq!(hover["contents"]["kind"], "plaintext");
}

#[test]
fn it_claims_nothing_that_a_compiler_s_server_does() {
    let project = Project::ledger();
    let program =
        std::path::Path::new(env!("CARGO_BIN_EXE_heatline")).with_file_name("heatline-ls");
    let mut client = Client::spawn(&mut std::process::Command::new(program));
    let params = json!({"rootUri": uri(project.cache()), "capabilities": {}});
    let capabilities = &client.request("initialize", params)["capabilities"];
    assert_eq!(capabilities["inlayHintProvider"], true);
    for taken in ["definition", "completion", "references", "rename", "documentFormatting"] {
        assert!(capabilities[format!("{taken}Provider")].is_null());
    }
}

#[test]
fn a_client_without_capabilities_is_asked_nothing() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    let hover =
        client.request("textDocument/hover", cursor(&project.source, project.line("hot line")));
    assert!(!client.hints(&project.source).is_empty());
    assert_ne!(hover["contents"]["kind"], "markdown");
    client.command("reload", Value::Null);
    assert!(
        client.unread.iter().all(|it| it["method"] == "window/logMessage"),
        "{:?}",
        client.unread
    );
}

#[test]
fn a_capable_client_gets_progress_and_refreshes() {
    let project = Project::ledger();
    let refresh = json!({"refreshSupport": true});
    let workspace = json!({"inlayHint": refresh, "codeLens": refresh});
    let capabilities = json!({"window": {"workDoneProgress": true}, "workspace": workspace});
    let mut client = project.start_with(json!({"capabilities": capabilities}));
    let token = client.answer("window/workDoneProgress/create", |_| Value::Null)["token"].take();
    assert_eq!(client.receive("$/progress")["value"]["title"], "Loading perf.data");
    client.next(|it| it["params"]["token"] == token && it["params"]["value"]["kind"] == "end");
    client.answer("workspace/inlayHint/refresh", |_| Value::Null);
    client.answer("workspace/codeLens/refresh", |_| Value::Null);
}

#[test]
fn columns_count_utf_16_units_and_leave_out_crlf() {
    let project = Project::ledger();
    let date = project.source.metadata().unwrap().modified().unwrap();
    project.save(|text| text.replace("hot line", "é😀 hot").replace('\n', "\r\n"));
    fs::File::open(&project.source).unwrap().set_modified(date).unwrap();
    let (mut client, line) = (project.start(Value::Null), project.line("é😀"));
    let start = "    return amount / parts; // ".len() as u64;
    let hint = |client: &mut Client| client.hints(&project.source).swap_remove(0);
    assert_eq!(hint(&mut client)["position"], json!({"line": line, "character": start + 7}));

    // Changing what follows the emoji and changing it back leaves the line as it was.
    client.edit(&project.source, range([line, start + 4], [line, 999]), "warm");
    assert_eq!(hint(&mut client)["position"]["character"], start + 8);
    client.edit(&project.source, range([line, start + 3], [line, start + 8]), " hot");
    assert!(!hint(&mut client)["label"].to_string().contains("stale"));
}

#[test]
fn hints_keep_to_their_range() {
    let project = Project::ledger();
    let (mut client, line) = (project.start(Value::Null), project.line("first caller"));
    let mut lines_in = |range| {
        let mut params = document(&project.source);
        params["range"] = range;
        let hints = client.request("textDocument/inlayHint", params);
        hints
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["position"]["line"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(lines_in(range([line - 1, 0], [line + 1, 0])), [line]);
    assert_eq!(lines_in(range([line - 1, 0], [line, 0])), [0; 0]);
    assert_eq!(lines_in(range([9000, 0], [9001, 0])), [0; 0]);
    client.edit(&project.source, range([9000, 5], [9001, 0]), "// the end\n");
    assert!(
        client.request("textDocument/hover", cursor(&project.source, u32::MAX.into())).is_null()
    );
    assert!(client.label(&project.source, line).is_some());
}

#[test]
fn a_linked_workspace_keeps_its_spelling() {
    let project = Project::ledger();
    let link = project.scratch.path().join("link");
    std::os::unix::fs::symlink(&project.root, &link).unwrap();
    let mut client = Client::start(&mut project.tool("ls"), &link, json!({}));
    let line = project.line("hot line");
    // It is known under either name, open or not.
    assert!(client.label(&project.source, line).is_some());
    let symbols = client.request("workspace/symbol", json!({"query": "settle"}));
    assert_eq!(symbols[0]["location"]["uri"], uri(link.join("ledger.c")));
    client.open(link.join("ledger.c"));
    assert!(client.label(link.join("ledger.c"), line).is_some());
}

#[test]
fn a_waiting_request_can_be_cancelled() {
    let project = Project::ledger();
    let mut client = Client::spawn(&mut project.tool("ls"));
    client.request("initialize", json!({"rootUri": uri(&project.root), "capabilities": {}}));
    // No load is taken in before `initialized`, so this is sure to be waiting.
    let id = client.begin_hints(&project.source);
    client.notify("$/cancelRequest", json!({"id": id}));
    assert_eq!(client.response(id)["error"]["code"], -32800);
    client.notify("initialized", json!({}));
    assert!(!client.hints(&project.source).is_empty());
}

#[test]
fn a_wrong_option_costs_only_itself() {
    let project = Project::ledger();
    let mut client = project
        .start(json!({"threshold": "high", "inlayHints": false, "symfs": "", "sourceMap": []}));
    client.is_told("the option threshold is ignored");
    assert_eq!(client.hints(&project.source), [Value::Null; 0]);
    let settings = json!({"settings": {"heatline": {"threshold": 50}}});
    client.notify("workspace/didChangeConfiguration", settings);
    assert!(client.label(&project.source, project.line("hot line")).is_some());
}
