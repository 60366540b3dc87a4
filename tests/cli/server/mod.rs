//! The language server, through a plain client.

mod changes;
mod commands;
mod edits;
mod protocol;
mod requests;
mod saved_files;
mod sources;
mod watching;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::lsp::Client;
use crate::support::made_up::recording;
use crate::support::{fixture, line_of, run, tool};

/// A copy of a fixture, under a name that needs escaping, with a cache of its own.
struct Project {
    scratch: tempfile::TempDir,
    root: PathBuf,
    source: PathBuf,
}

impl Project {
    fn new(language: &str, program: &str) -> Project {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("my projé¢t #1");
        fs::create_dir(&root).unwrap();
        let source = format!("{program}.{}", if language == "rust" { "rs" } else { language });
        for name in [&source, program, "perf.data"] {
            fs::copy(fixture("profiles").join(language).join(name), root.join(name)).unwrap();
        }
        Project { source: root.join(source), scratch, root }
    }

    /// A C program with call graphs, recursion and four inlined frames.
    fn ledger() -> Project {
        Project::new("c", "ledger")
    }

    fn cache(&self) -> PathBuf {
        self.scratch.path().join("cache")
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = tool(name, &self.root);
        command.env("XDG_CACHE_HOME", self.cache());
        command
    }

    /// A client with no capabilities, and the source open.
    fn start(&self, options: Value) -> Client {
        self.start_with(json!({"initializationOptions": options}))
    }

    /// A client like our own editors'.
    fn start_native(&self) -> Client {
        self.start_with(json!({"capabilities": {"experimental": {"heatline": true}}}))
    }

    fn start_with(&self, params: Value) -> Client {
        let mut client = Client::start(self.tool("ls").current_dir("/"), &self.root, params);
        client.open(&self.source);
        client
    }

    /// The line that holds `marker` on disk, counted from zero.
    fn line(&self, marker: &str) -> u64 {
        line_of(&self.source, marker) - 1
    }

    /// Saves an edit, dated well after the build.
    fn save(&self, change: impl FnOnce(String) -> String) {
        fs::write(&self.source, change(fs::read_to_string(&self.source).unwrap())).unwrap();
        let later = SystemTime::now() + Duration::from_secs(60);
        fs::File::open(&self.source).unwrap().set_modified(later).unwrap();
    }

    fn wait_for_snapshot(&self, client: &mut Client) {
        let name = self.source.file_name().unwrap();
        client.until(|_| {
            !run(Command::new("find").arg(self.cache()).arg("-name").arg(name)).stdout.is_empty()
        });
    }
}
