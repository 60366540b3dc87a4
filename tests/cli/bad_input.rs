//! Recordings and binaries that are missing, damaged or changed.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use crate::support::project::{Project, SOURCE};
use crate::support::{fixture, heatline, items, json, run, samples, scratch_copy, tool};

#[test]
fn an_unusable_file_gets_one_line_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("empty"), "").unwrap();
    fs::write(folder.path().join("foreign"), "#!/bin/sh\nexit 0\n").unwrap();
    fs::write(folder.path().join("stub"), "PERFILE2\x68").unwrap();
    for name in ["annotate", "prof-report"] {
        for (file, cause) in [
            ("absent", "no such file"),
            ("empty", "is empty"),
            ("foreign", "not a"),
            ("stub", "cut short"),
            (".", "a folder"),
        ] {
            heatline(name, &folder, &["-i", file]).fails_with(cause);
        }
        assert_eq!(heatline(name, &folder, &["--skid", "2"]).code, Some(2));
    }
    heatline("annotate", fixture("profiles/c"), &["other.c"]).fails_with("other.c");
    heatline("annotate", fixture("profiles/c"), &["-s", "absent"])
        .fails_with("no function is named 'absent'");
}

#[test]
fn a_recording_that_was_cut_or_killed_gives_its_samples_and_a_warning() {
    let folder = scratch_copy("profiles/c");
    let whole = fs::read(folder.path().join("perf.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(whole[at..at + 8].try_into().unwrap()) as usize;
    let (start, size) = (word(40), word(48));
    let all = samples(&json("prof-report", &folder, &[""; 0])["selected"]);

    let mut killed = whole[..start + size].to_vec();
    killed[48..56].fill(0);
    for (bytes, expected, warning) in [
        (&whole[..start + size / 2], all * 2 / 5..=all * 3 / 5, "cut short"),
        (&killed, all..=all, "killed"),
    ] {
        fs::write(folder.path().join("perf.data"), bytes).unwrap();
        let report = json("prof-report", &folder, &[""; 0]);
        assert!(
            expected.contains(&samples(&report["selected"])),
            "{warning}: {} of {all}",
            report["selected"]
        );
        assert!(report["warnings"][0].as_str().unwrap().contains(warning));
        assert_eq!(report["rows"][0]["symbol"], "divide");
    }
}

#[test]
fn a_rebuilt_binary_is_never_used() {
    let folder = scratch_copy("profiles/c");
    run(Command::new("cc")
        .args(["-O2", "-g", "-Wl,--build-id", "-o", "ledger", "ledger.c"])
        .current_dir(&folder))
    .success();
    let report = json("prof-report", &folder, &["--sort", "sym,srcline", "--dsos", "ledger"]);
    assert!(
        items(&report["rows"])
            .iter()
            .filter(|row| row["dso"] == "ledger")
            .all(|row| row["symbol"].is_null() && row["line"].is_null())
    );
    assert!(
        report["warnings"][0].as_str().unwrap().contains("build id differs"),
        "{}",
        report["warnings"]
    );
}

#[test]
fn without_debug_info_there_are_symbols_and_a_remedy() {
    let folder = scratch_copy("profiles/c");
    let objcopy = |arguments: &[&str]| {
        run(Command::new("objcopy").args(arguments).current_dir(&folder)).success().len()
    };
    let elsewhere = tempfile::tempdir().unwrap();
    let kept = elsewhere.path().join("kept");
    objcopy(&["--only-keep-debug", "ledger", kept.to_str().unwrap()]);
    objcopy(&["--strip-debug", "ledger"]);
    let report = json("prof-report", &folder, &["--sort", "srcline"]);
    assert_eq!(
        (&report["rows"][0]["symbol"], report["rows"][0]["line"].is_null()),
        (&"settle".into(), true)
    );
    assert!(report["warnings"][0].as_str().unwrap().contains("build with -g"));

    fs::copy(kept, folder.path().join("kept")).unwrap();
    objcopy(&["--add-gnu-debuglink=kept", "ledger"]);
    assert_eq!(json("prof-report", &folder, &[""; 0])["rows"][0]["symbol"], "divide");
}

#[test]
fn perfs_build_id_cache_outlives_the_binary() {
    let folder = scratch_copy("profiles/c");
    let notes =
        run(Command::new("readelf").args(["-n", "ledger"]).env("LC_ALL", "C").current_dir(&folder));
    let id = notes.success().split_once("Build ID: ").unwrap().1.lines().next().unwrap();
    let cache = tempfile::tempdir().unwrap();
    let entry = cache.path().join(format!(".build-id/{}/{}", &id[..2], &id[2..]));
    fs::create_dir_all(&entry).unwrap();
    fs::rename(folder.path().join("ledger"), entry.join("elf")).unwrap();
    assert!(json("prof-report", &folder, &[""; 0])["rows"][0]["symbol"].is_null());
    assert_eq!(
        json("prof-report", &folder, &["--buildid-dir", cache.path().to_str().unwrap()])["rows"][0]
            ["symbol"],
        "divide"
    );
}

#[test]
fn standard_input_reads_as_a_file_does() {
    let folder = fixture("profiles/c");
    let pipe = fs::File::open(folder.join("pipe.data")).unwrap();
    let piped = run(tool("prof-report", &folder).args(["-i", "-"]).stdin(pipe));
    assert_eq!(piped.success(), heatline("prof-report", &folder, &["-i", "pipe.data"]).success());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = tool("annotate", fixture("profiles/rust"))
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut complaints = String::new();
    child.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert_eq!((child.wait().unwrap().code(), &*complaints), (Some(0), ""));
}

#[test]
fn colour_is_for_terminals_or_on_request() {
    let has_colour = |arguments: &[&str]| {
        heatline("annotate", fixture("profiles/c"), arguments).success().contains('\x1b')
    };
    assert!(!has_colour(&[]) && has_colour(&["--color", "always"]));
}

#[test]
fn sources_that_are_missing_share_one_warning() {
    let project = Project::new();
    let elsewhere = "#line 1 \"gone.c\"\n    sink ^= n; // steady\n#line 5 \"app.c\"\n";
    let source = SOURCE.replace("    sink ^= n; // steady\n", elsewhere);
    project.build(&source, &[]);
    // `Project` finds a marker's line in the file on disk, whose lines `#line` has renumbered.
    fs::write(project.path("app.c"), "first\n\nthird\n").unwrap();
    project.save("perf.data", &[("first", 2), ("third", 3)]);
    fs::remove_file(project.path("app.c")).unwrap();
    let warnings = project.run("annotate").stderr;
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("app.c (and 1 more) was not found"), "{warnings}");
}
