//! A small C project that a test edits and rebuilds, with recordings whose samples it chooses.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use heatline_debug_info::Elf;

use super::perf_writer::{EXACT, Event, PerfWriter, USER};
use super::{Outcome, items, json, run, tool};

pub const SOURCE: &str = "\
volatile long sink;
__attribute__((noinline)) void work(long n) {
    sink += n / sink; // slow
    sink ^= n; // steady
    sink -= 3 * n; // spare
}
int main(void) {
    work(sink); // call
}
";

/// Stands in for perf: it notes its arguments, copies the prepared recording and runs the command.
const FAKE_PERF: &str = r#"#!/bin/sh
here=$(dirname "$0")
[ "$1" = version ] && exit
echo "$@" > "$here/arguments"
[ -e "$here/complaint" ] && { cat "$here/complaint" >&2; exit 255; }
while [ "$1" != -- ]; do
    [ "$1" = --output ] && cp "$here/next" "$2"
    shift
done
shift
exec "$@"
"#;

pub struct Project {
    folder: tempfile::TempDir,
}

impl Project {
    pub fn new() -> Project {
        let project = Project { folder: tempfile::tempdir().unwrap() };
        fs::create_dir(project.path(".bin")).unwrap();
        // A child writes it, since a file that this process holds open cannot be executed.
        fs::write(project.path(".bin/script"), FAKE_PERF).unwrap();
        run(Command::new("cp").args(["script", "perf"]).current_dir(project.path(".bin")))
            .success();
        fs::set_permissions(project.path(".bin/perf"), fs::Permissions::from_mode(0o755)).unwrap();
        project.build(SOURCE, &[]);
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn build(&self, source: &str, flags: &[&str]) {
        fs::write(self.path("app.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        run(compiler
            .args(["-O1", "-g", "-Wl,--build-id", "app.c", "-o", "app"])
            .args(flags)
            .current_dir(self.path("")))
        .success();
    }

    /// A recording of today's build, with so many samples on the line that holds each marker.
    pub fn recording(&self, pid: u32, samples: &[(&str, u64)]) -> Vec<u8> {
        const BASE: u64 = 0x1000_0000;
        let binary = self.path("app");
        let elf = Elf::parse(&binary, fs::read(&binary).unwrap().into()).unwrap();
        let mut writer = PerfWriter::new(&[Event::clock(0)]);
        writer.period = 1_000_000;
        writer.comm(pid, "app", true);
        let id = elf.build_id.as_ref().unwrap().bytes();
        let mapping = writer
            .fields()
            .u32(pid)
            .u32(pid)
            .words(&[BASE, 1 << 20, 0])
            .u32(id.len() as u32)
            .raw(id);
        let mapping =
            mapping.raw(&[0; 20][id.len()..]).u32(5).u32(2).text(binary.to_str().unwrap());
        writer.side_band(10, USER | 1 << 14, pid, mapping);

        let listings = ["work", "main"]
            .map(|name| json("annotate", self.path(""), &["--binary", "app", "-s", name]));
        for &(marker, count) in samples {
            let line = super::line_of(self.path("app.c"), marker);
            let mut instructions =
                listings.iter().flat_map(|it| items(&it["functions"][0]["instructions"]));
            let address =
                instructions.find(|it| it["line"] == line).unwrap()["address"].as_str().unwrap();
            let address =
                heatline_base::FileAddress(u64::from_str_radix(&address[2..], 16).unwrap());
            (0..count).for_each(|_| {
                writer.sample(pid, USER | EXACT, BASE + elf.offset_of(address).unwrap().0)
            });
        }
        writer.finish()
    }

    pub fn save(&self, name: &str, samples: &[(&str, u64)]) {
        fs::write(self.path(name), self.recording(7, samples)).unwrap();
    }

    /// `heatline NAME`, with the stand-in for perf and a cache of its own.
    pub fn tool(&self, name: &str) -> Command {
        let path = format!("{}:{}", self.path(".bin").display(), std::env::var("PATH").unwrap());
        let mut command = tool(name, self.path(""));
        command.env("PATH", path).env("XDG_CACHE_HOME", self.path(".cache"));
        command
    }

    /// Runs `heatline` with the words of `line`.
    pub fn run(&self, line: &str) -> Outcome {
        let mut words = line.split(' ');
        run(self.tool(words.next().unwrap()).args(words))
    }

    /// `heatline record`, for which perf will give these samples.
    pub fn record(&self, samples: &[(&str, u64)], command: &[&str]) -> Outcome {
        self.save(".bin/next", samples);
        run(self.tool("record").args(command))
    }
}
