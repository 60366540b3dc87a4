//! Generated code, named by a perf map or a jitdump.

use std::fs;

use crate::support::builds::Project;
use crate::support::perf_writer::{Event, Fields, PerfWriter, USER};
use crate::support::{damage, run};

/// No real process has this number, so no stray map in `/tmp` can answer for it.
const PID: u32 = 99_999_999;
const CODE: u64 = 0x7f00_0000_0000;

fn recording() -> PerfWriter {
    let mut writer = PerfWriter::new(&[Event::clock(0)]);
    writer.mmap(PID, CODE..CODE + 0x10000, 0, "//anon");
    writer
}

#[test]
fn a_perf_map_names_functions() {
    let (project, mut writer) = (Project::new(), recording());
    [0x10, 0x1f, 0x20].into_iter().for_each(|offset| writer.sample(PID, USER, CODE + offset));
    project.save(&writer);
    project.lines(&[]).warns("--perf-basic-prof");

    let map = format!(
        "\u{feff}{:x} 10 JS:*add up cart.js:3\r\n\r\n0x{:x} 0x8 \x1b[2Jtax\r\n",
        CODE + 0x10,
        CODE + 0x20
    );
    fs::write(project.path(&format!("perf-{PID}.map")), map).unwrap();
    assert_eq!(project.lines(&[]).rows, ["\x1b[2Jtax ?:? 1 1", "JS:*add up cart.js:3 ?:? 2 2"]);
    assert!(!run(&mut project.tool("prof-report")).success().contains('\x1b'));
}

struct Dump(Fields);

impl Dump {
    fn new() -> Dump {
        Dump(
            recording().fields().raw(b"DTiJ").u32(1).u32(40).u32(62).u32(0).u32(PID).words(&[0, 0]),
        )
    }

    fn record(self, kind: u32, time: u64, body: Fields) -> Dump {
        Dump(self.0.u32(kind).u32(16 + body.bytes.len() as u32).words(&[time]).raw(&body.bytes))
    }

    /// Sixteen `nop`s, half of them on `line` and half on the next.
    fn load(self, time: u64, start: u64, name: &str, line: u32) -> Dump {
        let fields = || recording().fields();
        let table = fields().words(&[start, 2, start]).u32(line).u32(0).raw(b"/srv/cart.js\0");
        let table = table.words(&[start + 8]).u32(line + 1).u32(0).raw(b"\xff\0");
        let load = fields().u32(PID).u32(PID).words(&[start, start, 16, time]);
        self.record(2, time, table).record(
            0,
            time,
            load.raw(name.as_bytes()).raw(&[0]).raw(&[0x90; 16]),
        )
    }
}

/// `first` is replaced by `second` at the same address, and `third` moves.
fn with_dump(is_monotonic: bool) -> Project {
    let (project, mut writer) = (Project::new(), recording());
    writer.mmap(PID, 0x1000..0x2000, 0, "/srv/jit-1.dump");
    let moved = writer.fields().u32(PID).u32(PID).words(&[
        CODE + 0x200,
        CODE + 0x100,
        CODE + 0x200,
        16,
        1600,
    ]);
    let dump = Dump::new().load(1500, CODE, "first", 10).load(1600, CODE + 0x100, "third", 30);
    let dump = dump.load(3000, CODE, "second", 20).record(1, 3100, moved);
    fs::write(project.path("jit-1.dump"), dump.0.bytes).unwrap();
    for (time, offset) in [(2000, 1), (2100, 0x101), (4000, 1), (4100, 9), (4200, 0x209)] {
        writer.time = time;
        // A compiler that changes a page's protection maps it again.
        writer.mmap(PID, CODE..CODE + 0x1000, 0, "//anon");
        writer.sample(PID, USER, CODE + offset);
    }
    let mut file = writer.finish();
    if is_monotonic {
        const ATTR: usize = 112;
        let (uses_clock, clock) = (ATTR + 43, ATTR + 92);
        (file[uses_clock], file[clock]) = (file[uses_clock] | 2, 1);
    }
    fs::write(project.path("perf.data"), file).unwrap();
    project
}

#[test]
fn a_jitdump_gives_lines_and_code_as_of_each_sample() {
    let project = with_dump(true);
    let expected = [
        "first cart.js:10",
        "second cart.js:20",
        "second cart.js:21",
        "third cart.js:30",
        "third cart.js:31",
    ];
    assert_eq!(project.lines(&[]).rows, expected.map(|row| format!("{row} 1 1")));
    assert_eq!(
        run(project.tool("annotate").args(["-s", "second"])).success().matches("nop").count(),
        16
    );
    damage::survives(project.as_ref(), "jit-1.dump", "prof-report --sort srcline", 60);
}

#[test]
fn reused_memory_is_unknown_without_a_common_clock() {
    let lines = with_dump(false).lines(&[]);
    assert!(
        lines.has("third cart.js:30") && !lines.has("first") && !lines.has("second"),
        "{lines:#?}"
    );
    lines.warns("record with -k mono");
}
