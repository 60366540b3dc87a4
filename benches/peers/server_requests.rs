//! The time of each of the language server's requests and commands.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::workload;
use crate::server::lsp::{Client, cursor, document, range};
use crate::server::{hottest_source, percentile, start};

const RECORDINGS: [&str; 3] = ["c.dwarf", "cpp.dwarf", "rust.dwarf"];

pub(crate) fn run() {
    let recordings = RECORDINGS.map(|name| workload(&format!("{name}.data")));
    if !recordings.iter().all(|recording| recording.exists()) {
        return println!("\nThe server's requests: skipped, as the workloads are absent.");
    }
    println!(
        "\n### The server's requests on the hottest line, in ms: the first, then the median\n"
    );
    println!("| request | {} |", RECORDINGS.join(" | "));
    println!("|---|{}", "--:|".repeat(RECORDINGS.len()));
    let columns = recordings.map(|recording| column(&recording));
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|column| &*column[row].1).collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
}

/// One server answers them all in turn, from the moment that it has given its first hints.
fn column(recording: &Path) -> Vec<(String, String)> {
    const REPEATS: usize = 5;
    let (source, _) = hottest_source(recording);
    let client = &mut start(recording, &source).client;
    let time = |(name, method, params): (String, &str, Value), client: &mut Client| {
        let mut once = || {
            let begin = Instant::now();
            client.request(method, params.clone());
            client.unread.clear();
            begin.elapsed()
        };
        let first = once().as_secs_f64() * 1e3;
        let later = percentile(std::iter::repeat_with(once).take(REPEATS).collect(), 50);
        (name, format!("{first:.1} / {later:.1}"))
    };
    requests(client, &source).into_iter().map(|request| time(request, client)).collect()
}

/// Each with its name, method and parameters.
fn requests(client: &mut Client, source: &Path) -> Vec<(String, &'static str, Value)> {
    let costs = client.request("heatline/lineCosts", document(source));
    let hottest = costs.as_array().unwrap().iter().max_by_key(|it| it["self"]["period"].as_u64());
    let line = hottest.unwrap()["line"].as_u64().unwrap();
    let (at, mut span) = (cursor(source, line), document(source));
    (span["range"], span["context"]) =
        (range([line, 0], [line + 60, 0]), json!({"diagnostics": []}));
    let item = json!({"item": client.request("textDocument/prepareCallHierarchy", at.clone())[0]});
    let requests = [
        ("textDocument/hover", at.clone()),
        ("textDocument/inlayHint", span.clone()),
        ("textDocument/codeAction", span),
        ("textDocument/codeLens", document(source)),
        ("textDocument/prepareCallHierarchy", at.clone()),
        ("callHierarchy/incomingCalls", item.clone()),
        ("callHierarchy/outgoingCalls", item),
        ("workspace/symbol", json!({"query": ""})),
        ("heatline/status", Value::Null),
        ("heatline/marks", document(source)),
        ("heatline/lineCosts", document(source)),
        ("heatline/hotSpots", Value::Null),
        ("heatline/commands", Value::Null),
        ("heatline/completeCommand", json!({"command": "heatline.selectThread"})),
    ];
    let command = |info: &Value| {
        let params = json!({"command": info["command"], "arguments": [at]});
        (format!("command {}", info["name"].as_str().unwrap()), "workspace/executeCommand", params)
    };
    let commands = client.request("heatline/commands", Value::Null);
    let requests = requests.into_iter().map(|(method, params)| (method.into(), method, params));
    requests.chain(commands.as_array().unwrap().iter().map(command)).collect()
}
