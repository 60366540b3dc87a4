//! The language server: time to the first hints, time from an edit to fresh ones, and memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use heatline_debug_info::Elf;
use serde_json::{Value, json};

use crate::measure::workload;

#[path = "../../tests/support/lsp.rs"]
#[allow(dead_code, unreachable_pub, reason = "the tests use the rest")]
pub(crate) mod lsp;

use lsp::{Client, document, range};

const RECORDINGS: [&str; 8] =
    ["c.flat", "c.fp", "c.dwarf", "cpp.flat", "cpp.fp", "cpp.dwarf", "rust.flat", "rust.dwarf"];

pub(crate) fn run() {
    if !RECORDINGS.iter().all(|name| workload(&format!("{name}.data")).exists()) {
        return println!("\nThe language server: skipped, as the workloads are absent.");
    }
    println!(
        "\n### The language server (targets: first hints 1000 ms; edit 10 ms, 50 in sqlite3.c)\n"
    );
    println!("| input | file | first hints ms | edit median ms | edit p99 ms | MB |");
    println!("|---|---|--:|--:|--:|--:|");
    RECORDINGS.into_iter().for_each(speed);
    println!("\n### The language server's memory, in MB\n");
    println!("| over | at 20% | at 40% | at 60% | at 80% | at the end |");
    println!("|---|--:|--:|--:|--:|--:|");
    memory();
}

pub(crate) struct Session {
    pub(crate) client: Client,
    _cache: tempfile::TempDir,
}

/// A server with an empty cache, and `source` open.
pub(crate) fn start(recording: &Path, source: &Path) -> Session {
    let cache = tempfile::tempdir().unwrap();
    let mut server = Command::new(env!("CARGO_BIN_EXE_heatline"));
    server.arg("ls").env("XDG_CACHE_HOME", cache.path()).env("DEBUGINFOD_URLS", "");
    let mut params = json!({"initializationOptions": {"recording": recording}});
    params["capabilities"] = json!({"experimental": {"heatline": true}});
    let mut client = Client::start(&mut server, recording.parent().unwrap(), params);
    client.open(source);
    Session { client, _cache: cache }
}

/// The user's file with the most cost, and its number of lines.
pub(crate) fn hottest_source(recording: &Path) -> (PathBuf, u64) {
    let output = crate::measure::heatline("annotate --format json -i", recording).output().unwrap();
    let annotation: Value = serde_json::from_slice(&output.stdout).unwrap();
    let path = PathBuf::from(annotation["files"][0]["path"].as_str().unwrap());
    let lines = std::fs::read_to_string(&path).unwrap().lines().count() as u64;
    (path, lines)
}

/// In turn: a new line, two letters in it, and a line deleted, each time elsewhere in the file.
fn type_something(client: &mut Client, source: &Path, lines: u64, step: u64) {
    let line = (step / 4).wrapping_mul(2_654_435_761) % lines;
    match step % 4 {
        0 => client.edit(source, range([line, 0], [line, 0]), "\n"),
        3 => client.edit(source, range([line, 0], [line + 1, 0]), ""),
        _ => client.edit(source, range([line, 0], [line, 0]), "x"),
    }
}

fn speed(name: &str) {
    const STARTS: usize = 7;
    const EDITS: u64 = 2000;
    const KEYSTROKE: Duration = Duration::from_millis(5);
    let recording = workload(&format!("{name}.data"));
    let (source, lines) = hottest_source(&recording);
    let first_hints = |_| {
        let begin = Instant::now();
        let client = &mut start(&recording, &source).client;
        let id = client.begin_hints(&source);
        for step in 0.. {
            type_something(client, &source, lines, step);
            std::thread::sleep(KEYSTROKE);
            if client.has_responded(id) {
                break;
            }
        }
        let elapsed = begin.elapsed();
        assert_ne!(client.response(id)["result"], json!([]), "{name} has no hints");
        elapsed
    };
    let starts = (0..STARTS).map(first_hints).collect();

    let client = &mut start(&recording, &source).client;
    client.hints(&source);
    let edit = |step| {
        let begin = Instant::now();
        type_something(client, &source, lines, step);
        client.hints(&source);
        begin.elapsed()
    };
    let edits: Vec<_> = (0..EDITS).map(edit).collect();
    println!(
        "| {name} | {} | {:.0} | {:.2} | {:.2} | {} |",
        source.file_name().unwrap().display(),
        percentile(starts, 50),
        percentile(edits.clone(), 50),
        percentile(edits, 99),
        megabytes(client),
    );
}

pub(crate) fn percentile(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort();
    times[times.len() * percent / 100].as_secs_f64() * 1e3
}

fn megabytes(client: &Client) -> u64 {
    client.counter("status", "VmRSS") / 1024
}

fn memory() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("perf.data");
    let copies = ["c.dwarf.data", "c.flat.data", "bin/sql"].map(BuildCopy::of);
    let record = |step: u64, build: u8| copies[step as usize % 2].write(&recording, build);
    let (source, lines) = hottest_source(&workload("c.fp.data"));
    record(1, 0);
    let client = &mut start(&recording, &source).client;
    let mut row = |title: &str, steps: u64, step: &dyn Fn(&mut Client, u64)| {
        print!("| {title} |");
        for number in 0..steps {
            step(client, number);
            if (number + 1) % (steps / 5) == 0 {
                // This waits for type inference, the last of the work that follows a load.
                client.command("fieldAccesses", Value::Null);
                print!(" {} |", megabytes(client));
            }
        }
        println!();
    };
    row("10,000 edits of sqlite3.c", 10_000, &|client, step| {
        type_something(client, &source, lines, step);
        client.hints(&source);
    });
    let record_again = |client: &mut Client, step: u64, build: u8| {
        let detail =
            |client: &mut Client| client.request("heatline/status", Value::Null)["detail"].take();
        let before = detail(client);
        record(step, build);
        client.until(|client| detail(client) != before);
        client.request("textDocument/codeLens", document(&source));
        client.unread.clear();
    };
    row("100 recordings of one build", 100, &|client, step| record_again(client, step, 0));
    row("100 builds, each recorded", 100, &|client, step| {
        let build = step as u8 + 1;
        copies[2].write(&folder.path().join("sql"), build);
        record_again(client, step, build);
    });
}

/// A workload's file, from which copies are made that name other builds of SQLite.
struct BuildCopy {
    bytes: Vec<u8>,
    build_ids: Vec<usize>,
}

impl BuildCopy {
    fn of(name: &str) -> BuildCopy {
        let [binary, bytes] = ["bin/sql", name].map(|it| std::fs::read(workload(it)).unwrap());
        let id = Elf::parse("sql".as_ref(), binary.into()).unwrap().build_id.unwrap();
        let build_ids =
            (0..bytes.len()).filter(|&at| bytes[at..].starts_with(id.bytes())).collect();
        BuildCopy { bytes, build_ids }
    }

    fn write(&self, path: &Path, build: u8) {
        let mut bytes = self.bytes.clone();
        self.build_ids.iter().for_each(|&at| bytes[at] ^= build);
        std::fs::write(path, bytes).unwrap();
    }
}
