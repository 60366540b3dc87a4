//! Debug info as other tools lay it out, and recordings that need perf, Node or debuginfod.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libtest_mimic::Trial;

use crate::needs::{corpus, program, test};
use crate::support::builds::{COMPILE, Lines, Project, shows_source};
use crate::support::{items, json, line_of, run, samples};

pub(crate) fn tests() -> Vec<Trial> {
    let with = |name: &str, programs: &[&str], run: fn()| {
        let programs: Option<Vec<_>> = programs.iter().map(|it| program(it)).collect();
        test(format!("finding::{name}"), programs, move |_| run())
    };
    vec![
        with("gnu_dwp", &["gcc", "dwp"], || packaged("gcc -gdwarf-4", "dwp")),
        with("llvm_dwp", &["clang", "llvm-dwp"], || packaged("clang -gdwarf-5", "llvm-dwp")),
        with("gcc_and_clang", &["gcc", "clang"], mixed_compilers),
        with("rust_split", &["rustc"], rust_split),
        with("dwz", &["gcc", "dwz"], || after_dwz("")),
        with("dwz_dwarf_5", &["gcc", "dwz"], || after_dwz("--dwarf-5")),
        with("gcc_lto", &["gcc"], || {
            _ = Project::recorded("gcc -flto -fno-inline -rdynamic").lines(&[]).whole()
        }),
        test("finding::debuginfod", program("debuginfod").filter(|_| can_isolate()), |_| {
            real_debuginfod()
        }),
        with("perf_archive", &["perf", "bzip2"], perf_archive),
        with("node_perf_map", &["perf", "node"], node_perf_map),
        with("node_jitdump", &["perf", "node"], node_jitdump),
        with("off_cpu", &["perf"], off_cpu),
        test("finding::simpleperf", corpus("public/symbols/aarch64-two-functions"), simpleperf),
    ]
}

fn packaged(compiler: &str, packager: &str) {
    let plain = Project::recorded(compiler).lines(&[]).whole();
    let project = Project::new();
    project.sh(&format!(
        "{compiler} -O2 -g -gsplit-dwarf -fPIE -c main.c sum.c; {compiler} -pie -Wl,--build-id main.o sum.o -o app"
    ));
    project.record("app", project.path("app").to_str().unwrap());
    assert_eq!(project.lines(&[]), plain);
    project.sh(&format!("{packager} main.dwo sum.dwo -o app.dwp; rm *.dwo"));
    assert_eq!(project.lines(&[]), plain);
}

/// Only gcc's unit is in `.debug_aranges`.
fn mixed_compilers() {
    let project = Project::new();
    project.sh(
        "clang -O2 -g -fPIE -c sum.c; gcc -O2 -g -fPIE -pie -Wl,--build-id main.c sum.o -o app",
    );
    project.record("app", project.path("app").to_str().unwrap());
    assert!(project.lines(&[]).whole().has("main main.c:7"));
}

fn rust_split() {
    let project = Project::new();
    let listing = |kind: &str| {
        project.sh(&format!(
            "rm -f *.dw[op]; rustc -O -g -C codegen-units=4 -C split-debuginfo={kind} sum.rs"
        ));
        let listing = json("annotate", &project, &["--binary", "sum", "-s", "total"]);
        let instructions = items(&listing["functions"][0]["instructions"]).iter();
        instructions.map(|it| [it["line"].clone(), it["frames"].clone()]).collect::<Vec<_>>()
    };
    let plain = listing("off");
    assert!(format!("{plain:?}").contains("rotate_left"), "{plain:?}");
    assert_eq!(listing("unpacked"), plain);
    assert_eq!(listing("packed"), plain);
}

fn after_dwz(options: &str) {
    let project = Project::recorded("gcc");
    let plain = project.lines(&[]).whole();
    let (away, size) =
        (tempfile::tempdir().unwrap(), || project.path("app").metadata().unwrap().len());
    let before = size();
    project.sh("cp app twin; dwz twin; mv twin app");
    assert_eq!(project.lines(&[]), plain);
    project.sh(&format!(
        "gcc {COMPILE} -O1 -o other; mkdir .dwz; dwz {options} -r -m .dwz/shared app other"
    ));
    assert!(size() < before);
    assert_eq!(project.lines(&[]), plain);

    let away = away.path().to_str().unwrap();
    project.sh(&format!("mv .dwz/shared {away}/renamed"));
    project.lines(&[]).warns("its dwz file");
    assert_eq!(project.lines(&["--search", away]), plain);
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Whether a server can be given a network of its own. Debian's debuginfod listens on every
/// interface, and there it has only loopback.
fn can_isolate() -> bool {
    let status = Command::new("unshare").args(["-rn", "ip", "link", "set", "lo", "up"]).output();
    status.is_ok_and(|it| it.status.success())
}

fn real_debuginfod() {
    let (build, user) = (Project::recorded("cc"), Project::new());
    let plain = build.lines(&[]).whole();
    // As a package, so that the sources can be deleted where they were built.
    let root = build.as_ref().display();
    user.sh(&format!(
        "rm *.c *.h; cp {root}/perf.data .; mkdir served; tar -cf served/app.tar {root} 2>/dev/null"
    ));
    build.sh("strip app; rm *.c *.h");
    user.lines(&[]).has_no_lines();

    let script = "ip link set lo up && echo && exec debuginfod -d :memory: -c 1 -p 8002 -Z .tar served >/dev/null 2>&1";
    let mut server = Command::new("unshare");
    server.args(["-rn", "sh", "-c", script]).current_dir(&user).env_remove("DEBUGINFOD_URLS");
    let mut server = Running(server.stdout(Stdio::piped()).spawn().unwrap());
    server.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let asking = |name, port: u16| {
        let (plain, mut command) = (user.tool(name), Command::new("nsenter"));
        command.args(["--preserve-credentials", "-U", "-n", "-t", &server.0.id().to_string()]);
        command.arg(plain.get_program()).arg(name).current_dir(&user).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("DEBUGINFOD_URLS", format!("http://127.0.0.1:{port}"));
        command
    };
    // Nothing else listens in that network.
    Lines::of(&mut asking("prof-report", 8003)).warns("127.0.0.1:8003 is not used");
    let is_ready = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        Lines::of(&mut asking("prof-report", 8002)) == plain
    });
    assert!(is_ready, "{:#?}", Lines::of(&mut asking("prof-report", 8002)));
    shows_source(&mut asking("annotate", 8002));
}

fn perf_archive() {
    let project = Project::recorded("cc");
    let cache = tempfile::tempdir().unwrap();
    project.sh(&format!(
        "export HOME={}; perf record -q -o perf.data -e cpu-clock:u ./app; perf archive",
        cache.path().display()
    ));
    let before = project.lines(&[]);
    project.sh("rm app");
    assert!(before.has("sum sum.c:6"), "{before:#?}");
    assert_eq!(project.lines(&[]).rows, before.rows);
}

/// The rows of the JavaScript function `collatz`, and all samples.
fn node(project: &Project, flag: &str) -> (Vec<serde_json::Value>, u64) {
    project.sh(&format!(
        "perf record -q -o perf.data -N -e cpu-clock:u -k mono node {flag} collatz.js"
    ));
    let report = json("prof-report", project, &["--sort", "dso,sym,srcline"]);
    let rows = items(&report["rows"]).iter().filter(|row| {
        row["symbol"]
            .as_str()
            .is_some_and(|name| name.contains("collatz") && name.contains("collatz.js:1"))
    });
    (rows.cloned().collect(), samples(&report["selected"]))
}

fn node_perf_map() {
    let (rows, all) = node(&Project::new(), "--perf-basic-prof");
    let pid = rows[0]["dso"].as_str().unwrap().rsplit(' ').next().unwrap();
    std::fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    assert!(2 * rows.iter().map(|row| samples(&row["self"])).sum::<u64>() > all, "{rows:?}");
}

fn node_jitdump() {
    let project = Project::new();
    let ((rows, all), script) = (node(&project, "--perf-prof"), project.path("collatz.js"));
    let hot = line_of(&script, "// hot");
    let in_loop = rows.iter().filter(|row| {
        row["file"].as_str().map(Path::new) == Some(&script)
            && row["line"].as_u64().unwrap().abs_diff(hot) <= 1
    });
    assert!(2 * in_loop.map(|row| samples(&row["self"])).sum::<u64>() > all, "{rows:?}");
    assert!(run(&mut project.tool("annotate")).success().contains("// hot"));
}

fn off_cpu() {
    let project = Project::new();
    project.sh("cc -g waits.c -o waits
        perf record -q -o perf.data -N --switch-events -e cpu-clock -e context-switches/period=1/ --call-graph dwarf ./waits");
    let annotation = json("annotate", &project, &["-e", "off-cpu", "waits.c"]);
    let milliseconds = |marker| {
        let number = line_of(project.path("waits.c"), marker);
        let line =
            items(&annotation["files"][0]["lines"]).iter().find(|it| it["line"] == number).unwrap();
        assert!(samples(&line["total"]) >= 5, "{line}");
        line["total"]["period"].as_u64().unwrap() / 1_000_000
    };
    // A sleep can only overrun.
    assert!(milliseconds("/* long */") >= 295 && milliseconds("/* short */") >= 95, "{annotation}");
}

/// The recording's own symbols agree with its binary's.
fn simpleperf(folder: PathBuf) {
    let empty = Project::new();
    std::fs::copy(folder.join("perf.data"), empty.path("perf.data")).unwrap();
    let own = |arguments: &[&str]| {
        let report = run(empty
            .tool("prof-report")
            .arg("--no-inline")
            .args(arguments)
            .args(["--format", "json"]))
        .json();
        let rows = items(&report["rows"]).iter().filter(|row| samples(&row["self"]) > 0);
        rows.map(|row| (row["symbol"].as_str().unwrap().to_owned(), samples(&row["self"])))
            .collect::<Vec<_>>()
    };
    let embedded = own(&[]);
    assert!(embedded.iter().any(|(name, _)| name.starts_with("Function")), "{embedded:?}");
    assert_eq!(embedded, own(&["--symfs", folder.join("root").to_str().unwrap()]));
}
