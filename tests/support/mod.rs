//! What the test suites share: running the tools, and reading what they print.

#![allow(dead_code, unreachable_pub, reason = "each suite uses its own part of this")]

pub mod builds;
pub mod damage;
pub mod insn;
pub mod lsp;
pub mod made_up;
pub mod perf_writer;
pub mod project;
pub mod pt_writer;
pub mod trace_text;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A path under `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// A scratch copy of a folder of fixtures, with the dates of a fresh checkout.
pub fn scratch_copy(folder: &str) -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    run(Command::new("cp").arg("-r").arg(fixture(folder).join(".")).arg(scratch.path())).success();
    scratch
}

/// `heatline NAME`, in `folder`, kept away from the user's caches, servers and colours.
pub fn tool(name: &str, folder: impl AsRef<Path>) -> Command {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("home");
    let mut command = Command::new(env!("CARGO_BIN_EXE_heatline"));
    command
        .arg(name)
        .current_dir(folder)
        .env("XDG_CACHE_HOME", home.join(".cache"))
        .env("HOME", home);
    let debuginfod = ["URLS", "CACHE_PATH", "HEADERS_FILE", "TIMEOUT", "MAXTIME", "MAXSIZE"];
    for variable in debuginfod {
        command.env_remove(format!("DEBUGINFOD_{variable}"));
    }
    for variable in ["XDG_RUNTIME_DIR", "NO_COLOR", "CLICOLOR_FORCE", "RUSTUP_HOME"] {
        command.env_remove(variable);
    }
    command
}

/// Runs `heatline NAME ARGUMENTS` in `folder`.
pub fn heatline(name: &str, folder: impl AsRef<Path>, arguments: &[impl AsRef<OsStr>]) -> Outcome {
    run(tool(name, &folder).args(arguments))
}

/// The document that `heatline NAME ARGUMENTS --format json` prints.
pub fn json(name: &str, folder: impl AsRef<Path>, arguments: &[impl AsRef<OsStr>]) -> Value {
    run(tool(name, &folder).args(arguments).args(["--format", "json"])).json()
}

/// The shell `script`, in the folder and environment of `command`, which is its `"$@"`.
pub fn wrapped(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        command: format!("{command:?}"),
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, after checking that the command succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}\n{}", self.command, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.success()).unwrap()
    }

    /// Checks for exit status 1, no result, and one line that names `cause`.
    #[track_caller]
    pub fn fails_with(&self, cause: &str) {
        assert_eq!((self.code, &*self.stdout), (Some(1), ""), "{self:#?}");
        assert!(self.stderr.contains(cause) && self.stderr.lines().count() == 1, "{self:#?}");
    }
}

/// The elements of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("no array: {array}"))
}

/// The number of samples in a cost.
#[track_caller]
pub fn samples(cost: &Value) -> u64 {
    cost["samples"].as_u64().unwrap_or_else(|| panic!("no cost: {cost}"))
}

/// The number of the line of `source` that holds `marker`.
#[track_caller]
pub fn line_of(source: impl AsRef<Path>, marker: &str) -> u64 {
    let text = std::fs::read_to_string(source).unwrap();
    text.lines().position(|line| line.contains(marker)).unwrap_or_else(|| panic!("no {marker}"))
        as u64
        + 1
}
