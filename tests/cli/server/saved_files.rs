//! Sources as people save them give what clean ones do, in `annotate` and in an editor.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Project, recording};
use crate::support::lsp::{Client, range, uri};
use crate::support::{run, tool};

const CLEAN: &str =
    "volatile int sink; // é\nint main(void) {\n    sink++;\n    return sink; // é hot\n}\n";

/// A program compiled from `text`, with a sample on its third line and one on its fourth.
struct Built {
    folder: tempfile::TempDir,
    source: PathBuf,
}

impl Built {
    fn new(name: &[u8], text: &[u8]) -> Built {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join(OsStr::from_bytes(name));
        fs::create_dir_all(source.parent().unwrap()).unwrap();
        fs::write(&source, text).unwrap();
        let binary = folder.path().join("app");
        run(Command::new("cc").args(["-g", "-fPIE", "-pie", "-o"]).args([&binary, &source]))
            .success();
        let samples = [(1, 1, "main", 2), (1, 1, "main", 3)];
        fs::write(folder.path().join("perf.data"), recording(&binary, &samples)).unwrap();
        Built { folder, source }
    }

    /// The lines of all that `annotate` prints, without the folder's name and what is not ASCII.
    fn annotated(&self, arguments: &[&str]) -> String {
        let outcome = run(tool("annotate", &self.folder).args(arguments));
        assert_eq!(outcome.stderr, "");
        let output = outcome.success().replace(self.folder.path().to_str().unwrap(), "");
        assert!(!output.contains(|it: char| it.is_control() && it != '\n'), "{output:?}");
        output.replace(|it: char| !it.is_ascii() || it == ' ', "")
    }

    fn start(&self, client_name: &str) -> Client {
        let params = json!({"clientInfo": {"name": client_name}, "initializationOptions": {"snapshots": false}});
        Client::start(&mut tool("ls", &self.folder), &self.folder, params)
    }

    /// The lines that have a hint which is not stale.
    fn hinted(&self, client: &mut Client) -> Vec<Value> {
        let hints = client.hints(&self.source).into_iter();
        let fresh = hints.filter(|hint| !hint["label"].to_string().contains("stale"));
        fresh.map(|mut hint| hint["position"]["line"].take()).collect()
    }
}

fn latin_1(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

#[test]
fn line_ends_marks_and_encodings_change_nothing() {
    let outputs = |built: &Built| {
        [&[][..], &["--format", "json"], &["--format", "csv"], &["-s", "main"]]
            .map(|arguments| built.annotated(arguments))
    };
    let clean = outputs(&Built::new(b"a.c", CLEAN.as_bytes()));
    assert!(clean[0].contains("returnsink;//hot"), "{}", clean[0]);
    let plain = |text: String| (text.clone().into_bytes(), text);
    for (on_disk, in_editor) in [
        plain(CLEAN.replace('\n', "\r\n")),
        plain(CLEAN.replace('\n', "\r")),
        plain(CLEAN.replacen('\n', "\r\n", 2)),
        plain(CLEAN.replace("    ", "\t")),
        plain(CLEAN.trim_end().to_owned()),
        (format!("\u{feff}{CLEAN}").into_bytes(), CLEAN.to_owned()),
        (latin_1(CLEAN), CLEAN.to_owned()),
    ] {
        let built = Built::new(b"a.c", &on_disk);
        assert_eq!(outputs(&built), clean, "{in_editor:?}");
        let mut client = built.start("any");
        client.open_as(&uri(&built.source), &in_editor);
        assert_eq!(built.hinted(&mut client), [2, 3], "{in_editor:?}");
    }
}

#[test]
fn an_editor_may_send_bytes_that_are_not_utf_8() {
    let built = Built::new(b"a.c", &latin_1(CLEAN));
    let mut client = built.start("any");
    let text = format!("\n{CLEAN}");
    let item = json!({"uri": uri(&built.source), "languageId": "c", "version": 0, "text": text});
    let params = json!({"textDocument": item});
    let open = json!({"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": params});
    client.send_bytes(&latin_1(&open.to_string()));
    assert_eq!(built.hinted(&mut client), [3, 4]);
}

#[test]
fn a_stray_cr_ends_a_line_for_the_c_compiler_but_not_for_neovim() {
    let text = CLEAN.replacen('\n', "\r", 1);
    let built = Built::new(b"a.c", text.as_bytes());
    let mut client = built.start("Neovim");
    client.open(&built.source);
    assert_eq!(built.hinted(&mut client), [1, 2]);
    client.edit(&built.source, range([0, 0], [0, 0]), "// a\r// b\n");
    assert_eq!(built.hinted(&mut client), [2, 3]);
}

#[test]
fn nor_does_it_for_rustc() {
    let project = Project::new("rust", "collatz");
    let text = fs::read_to_string(&project.source).unwrap();
    let date = project.source.metadata().unwrap().modified().unwrap();
    fs::write(&project.source, text.replacen(' ', "\r", 1)).unwrap();
    fs::File::open(&project.source).unwrap().set_modified(date).unwrap();
    let annotated = run(&mut project.tool("annotate"));
    let row = annotated.success().lines().find(|row| row.contains("// hot line")).unwrap();
    assert!(row.contains(&format!(" {} │", project.line("hot line") + 1)), "{row}");
}

#[test]
fn a_source_past_the_limit_is_not_read() {
    let built = Built::new(b"a.c", CLEAN.as_bytes());
    fs::File::options().write(true).open(&built.source).unwrap().set_len(257 << 20).unwrap();
    let annotated = run(&mut tool("annotate", &built.folder));
    assert!(annotated.success().contains("a.c:") && !annotated.stdout.contains("sink"));
}

#[test]
fn any_name_will_do() {
    for name in [&b"a b/#1?%41[x]&'\".c"[..], b"caf\xe9/caf\xe9.c", b"\x1b[2J\n/\\\t.c"] {
        let built = Built::new(name, CLEAN.as_bytes());
        for arguments in [&[][..], &["-s", "main"]] {
            assert!(built.annotated(arguments).contains("returnsink;"), "{name:?}");
        }
        for view in [&[][..], &["-s", "main"], &["--data-type"]] {
            let output = built.annotated(&[view, &["--format", "json"]].concat());
            assert!(output.contains(r#".c""#), "{output}");
        }
        let mut client = built.start("any");
        assert_eq!(built.hinted(&mut client), [2, 3], "{name:?}");
        let symbols = client.request("workspace/symbol", json!({"query": "main"}));
        let ours = json!({"textDocument": {"uri": symbols[0]["location"]["uri"]}});
        assert_eq!(client.request("heatline/marks", ours)["marks"][0]["line"], 2, "{name:?}");
    }
}
