//! Builds a small C program in many ways, and makes up recordings of it that need no perf.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::perf_writer::{Event, KERNEL, PerfWriter, USER};
use super::{items, run, samples, scratch_copy, tool};

pub const COMPILE: &str = "-O2 -g -fPIE -pie -Wl,--build-id main.c sum.c";
const PID: u32 = 7;
const BASE: u64 = 0x5500_0000_0000;

/// A scratch copy of the sources in `tests/fixtures/finding`.
pub struct Project(tempfile::TempDir);

impl AsRef<Path> for Project {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

impl Project {
    pub fn new() -> Project {
        Project(scratch_copy("finding"))
    }

    /// With the program `app`, and a `perf.data` of it.
    pub fn recorded(compiler: &str) -> Project {
        let project = Project::new();
        project.sh(&format!("{compiler} {COMPILE} -o app"));
        project.record("app", project.path("app").to_str().unwrap());
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        run(shell.args(["-ec", script]).current_dir(self).env("LC_ALL", "C")).success().to_owned()
    }

    pub fn build_id(&self, binary: &str) -> String {
        let notes = self.sh(&format!("readelf -n {binary}"));
        notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().to_owned()
    }

    pub fn symbol(&self, binary: &str, name: &str) -> Range<u64> {
        let symbols = self.sh(&format!("nm -S {binary}"));
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        let number = |index| u64::from_str_radix(line.split(' ').nth(index).unwrap(), 16).unwrap();
        number(0)..number(0) + number(1)
    }

    /// Writes a `perf.data` with a sample on every byte of the program's own functions.
    pub fn record(&self, binary: &str, recorded_path: &str) {
        let mut writer = PerfWriter::new(&[Event::clock(0)]);
        map_build(
            &mut writer,
            PID,
            BASE..BASE + (1 << 20),
            0,
            recorded_path,
            &self.build_id(binary),
        );
        for address in self.symbol(binary, "main").chain(self.symbol(binary, "sum")) {
            writer.sample(PID, USER, BASE + address);
        }
        self.save(&writer);
    }

    pub fn save(&self, writer: &PerfWriter) {
        std::fs::write(self.path("perf.data"), writer.finish()).unwrap();
    }

    /// `heatline NAME` with caches of its own, in `.cache`.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = tool(name, self);
        command.env("XDG_CACHE_HOME", self.path(".cache")).env("XDG_DATA_HOME", self.path(".data"));
        for variable in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"] {
            command.env_remove(variable).env_remove(variable.to_lowercase());
        }
        command
    }

    pub fn lines(&self, arguments: &[&str]) -> Lines {
        Lines::of(self.tool("prof-report").args(arguments))
    }
}

/// A mapping that states its file's build id. Process -1 is the kernel.
pub fn map_build(
    writer: &mut PerfWriter,
    pid: u32,
    range: Range<u64>,
    offset: u64,
    path: &str,
    id: &str,
) {
    let mut identity = [0; 32];
    identity[0] = id.len() as u8 / 2;
    for (byte, at) in identity[4..].iter_mut().zip((0..id.len()).step_by(2)) {
        *byte = u8::from_str_radix(&id[at..at + 2], 16).unwrap();
    }
    let place =
        writer.fields().u32(pid).u32(pid).words(&[range.start, range.end - range.start, offset]);
    let mode = if pid == u32::MAX { KERNEL } else { USER };
    writer.side_band(10, mode | 1 << 14, pid, place.raw(&identity).text(path));
}

/// A report by function and line, comparable between builds in different folders.
#[derive(Debug, PartialEq)]
pub struct Lines {
    /// As `function file:line self total`, sorted. What is unknown is `?`.
    pub rows: Vec<String>,
    pub warnings: Vec<String>,
}

impl Lines {
    pub fn of(report: &mut Command) -> Lines {
        let report =
            run(report.args(["--sort", "sym,srcline", "--skid", "0", "--format", "json"])).json();
        let row = |row: &Value| {
            let text = |key: &str| row[key].as_str().unwrap_or("?");
            let line = row["line"].as_u64().map_or("?".into(), |line| line.to_string());
            let file = text("file").rsplit('/').next().unwrap();
            format!(
                "{} {file}:{line} {} {}",
                text("symbol"),
                samples(&row["self"]),
                samples(&row["total"])
            )
        };
        let mut rows: Vec<_> = items(&report["rows"]).iter().map(row).collect();
        rows.sort();
        let warnings = items(&report["warnings"]).iter().map(|it| it.as_str().unwrap().into());
        Lines { rows, warnings: warnings.collect() }
    }

    pub fn has(&self, start: &str) -> bool {
        self.rows.iter().any(|row| row.starts_with(start))
    }

    /// Checks that the program's lines and inline frames are there, and returns itself.
    #[track_caller]
    pub fn whole(self) -> Lines {
        assert!(
            self.has("rotate mix.h:8") && self.has("sum sum.c:6") && self.warnings.is_empty(),
            "{self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn warns(&self, text: &str) {
        assert!(self.warnings.iter().any(|it| it.contains(text)), "{self:#?}");
    }

    #[track_caller]
    pub fn has_no_lines(&self) {
        assert!(
            !self.rows.is_empty() && self.rows.iter().all(|row| row.contains(" ?:? ")),
            "{self:#?}"
        );
    }
}

/// The files under a folder, as relative paths.
pub fn files_in(folder: &Path) -> Vec<String> {
    let found = run(Command::new("find").arg(folder).args(["!", "-type", "d", "-printf", "%P\\n"]));
    let mut files: Vec<_> = found.stdout.lines().map(String::from).collect();
    files.sort();
    files
}

/// Checks that `annotate` shows the program's hot line with its text.
#[track_caller]
pub fn shows_source(annotate: &mut Command) {
    let outcome = run(annotate);
    assert!(outcome.success().contains("state->total += mix(state); /* hot */"), "{outcome:#?}");
}
