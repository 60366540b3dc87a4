//! Binaries and debug info that are not where, or not as, they were recorded.

use std::fs;

use crate::support::builds::{COMPILE, Project, files_in, map_build};
use crate::support::perf_writer::{CALLCHAIN, Event, PerfWriter, USER, USER_CONTEXT};
use crate::support::{damage, items, run};

fn elsewhere() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap().to_owned();
    (folder, path)
}

#[test]
fn split_dwarf_gives_the_plain_builds_lines() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let plain = Project::recorded(&format!("cc {version}")).lines(&[]).whole();
        let split = Project::recorded(&format!("cc {version} -gsplit-dwarf"));
        assert_eq!(split.lines(&[]), plain);

        let (_kept, moved) = elsewhere();
        split.sh(&format!("mv *.dwo {moved}"));
        let without = split.lines(&[]);
        without.warns(".dwo (and 1 more) was not found");
        assert!(without.has("sum mix.h:8") && !without.has("rotate"), "{without:#?}");
        assert_eq!(split.lines(&["--search", &moved]), plain);
    }
}

#[test]
fn a_dwo_of_another_build_is_refused() {
    let project = Project::recorded("cc -gsplit-dwarf");
    let (_kept, kept) = elsewhere();
    project.sh(&format!(
        "mv app {kept}; cc -gsplit-dwarf -Drotate=spin {COMPILE} -o app; mv {kept}/app ."
    ));
    let lines = project.lines(&[]);
    lines.warns("is of another build");
    assert!(!lines.has("spin"), "{lines:#?}");
}

#[test]
fn a_stripped_binary_finds_its_debug_file() {
    let project = Project::recorded("cc");
    let (plain, id) = (project.lines(&[]).whole(), project.build_id("app"));
    let (_kept, root) = elsewhere();
    let installed = format!("{root}/usr/lib/debug/.build-id/{}", &id[..2]);
    project.sh(&format!(
        "mkdir -p {installed}; objcopy --only-keep-debug --compress-debug-sections app {installed}/{}.debug; strip app",
        &id[2..]
    ));
    project.lines(&[]).has_no_lines();
    assert_eq!(project.lines(&["--symfs", &root]), plain);
    assert_eq!(project.lines(&["--search", &root]), plain);

    // As a Debian package, which is never installed.
    project.sh(&format!("tar -czf data.tar.gz -C {root} .; echo 2.0 >debian-binary; ar rcS app.deb debian-binary data.tar.gz"));
    assert_eq!(project.lines(&["--search", "app.deb"]), plain);

    project.sh(&format!("mkdir .debug; mv {installed}/* .debug/kept.x; chmod -x .debug/*; objcopy --add-gnu-debuglink=.debug/kept.x app"));
    assert_eq!(project.lines(&[]), plain);
}

#[test]
fn a_moved_binary_is_found_by_build_id_under_any_name() {
    let project = Project::recorded("cc");
    let plain = project.lines(&[]).whole();
    project.record("app", "/opt/service/run");
    project.sh("mkdir -p out/release; mv app out/release/renamed");
    assert_eq!(project.lines(&[]), plain);

    let (_kept, moved) = elsewhere();
    project.sh(&format!("mv out/release/renamed {moved}/1.0.bin"));
    project.lines(&[]).warns("/opt/service/run was not found; pass --search");
    assert_eq!(project.lines(&["--search", &moved]), plain);
    let absent = run(project.tool("prof-report").args(["--search", "absent"]));
    assert!(absent.code == Some(1) && absent.stderr.contains("absent: No such"), "{absent:#?}");
}

#[test]
fn a_containers_binary_is_found_in_its_image() {
    let project = Project::recorded("cc");
    let plain = project.lines(&[]).whole();
    project.record("app", "/usr/bin/heatline-test-app");
    let layers = ".data/containers/storage/overlay";
    project.sh(&format!(
        "mkdir -p {layers}/old/diff/usr/bin {layers}/new/diff/usr/bin; cc {COMPILE} -O1 -o {layers}/old/diff/usr/bin/heatline-test-app"
    ));
    project.lines(&[]).has_no_lines();
    project.sh(&format!("mv app {layers}/new/diff/usr/bin/heatline-test-app"));
    assert_eq!(project.lines(&[]), plain);
}

#[test]
fn a_rebuilt_binary_gives_a_warning_and_no_lines() {
    let project = Project::recorded("cc");
    project.sh(&format!("cc {COMPILE} -O1 -o app"));
    let lines = project.lines(&[]);
    lines.has_no_lines();
    lines.warns("is another build than the one recorded");
}

/// A project whose binary is only in a bundle laid out as `perf archive` does it.
fn archived() -> Project {
    let project = Project::recorded("cc");
    let id = project.build_id("app");
    let mut tar = tar::Builder::new(fs::File::create(project.path("bundle.tar")).unwrap());
    let mut add = |path: &str, link: &str, contents: &[u8]| {
        // Set directly, since the library refuses to write such paths.
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(if link.is_empty() {
            tar::EntryType::Regular
        } else {
            tar::EntryType::Symlink
        });
        header.set_size(contents.len() as u64);
        header.set_mtime(u32::MAX.into());
        header.set_cksum();
        tar.append(&header, contents).unwrap();
    };
    let app = fs::read(project.path("app")).unwrap();
    add(&format!(".build-id/{}/{}", &id[..2], &id[2..]), &format!("../../srv/app/{id}"), &[]);
    add(&format!("srv/app/{id}/elf"), "", &app);
    add("../../../../../climbed", "", b"\x7fELF");
    add("../../../../../climbed.dwo", "", b"text");
    add(project.path("absolute").to_str().unwrap(), "", b"\x7fELF");
    add("link", project.path("").to_str().unwrap(), &[]);
    add("link/through-link", "", b"\x7fELF");
    tar.finish().unwrap();
    project.sh("rm app");
    project
}

#[test]
fn an_archive_is_unpacked_only_into_the_cache() {
    let project = archived();
    project.lines(&[]).has_no_lines();
    let outside = || {
        let files = files_in(project.as_ref()).into_iter();
        files.filter(|it| !it.starts_with(".cache/heatline/archives/v1/")).collect::<Vec<_>>()
    };
    let before = outside();
    project.lines(&["--search", "bundle.tar"]).whole();
    assert_eq!(outside(), before);

    // Beside the recording and under perf's name for it, it needs no flag.
    project.sh("rm -r .cache; gzip <bundle.tar >perf.data.tar.bz2");
    project.lines(&[]).whole();
}

#[test]
fn a_damaged_archive_costs_a_warning_and_leaves_nothing() {
    let project = archived();
    project.sh("head -c 5000 bundle.tar >cut.tar");
    project.lines(&["--search", "cut.tar"]).warns("cut.tar was not searched");
    project.lines(&["--search", "main.c"]).warns("not a tar archive");
    assert_eq!(files_in(&project.path(".cache")), [""; 0]);
    damage::survives(project.as_ref(), "bundle.tar", "binaries --search bundle.tar", 20);
}

#[test]
fn damaged_split_dwarf_is_survived() {
    let project = Project::recorded("cc -gsplit-dwarf");
    let dwo = project.sh("ls *sum.dwo");
    damage::survives(project.as_ref(), dwo.trim(), "prof-report --sort srcline", 40);
}

#[test]
fn dwo_files_of_one_name_are_told_apart_in_an_archive() {
    let project = Project::new();
    project.sh("for name in main sum; do
            mkdir $name; cc -O2 -g -gsplit-dwarf -fPIE -c $name.c -o $name/unit.o
        done
        cc -pie -Wl,--build-id main/unit.o sum/unit.o -o app; tar -cf split.tar */unit.dwo; rm -r main sum");
    project.record("app", project.path("app").to_str().unwrap());
    project.lines(&["--search", "split.tar"]).whole();
}

#[test]
fn units_are_found_anywhere_in_a_large_compressed_section() {
    let project = Project::new();
    // Each has 300 kB of debug info, and no code.
    project.sh(r#"for name in a b c; do
            seq 20000 | sed "s/.*/typedef struct { int x; } $name&;/" >$name.c
        done
        cc -O2 -g -fno-eliminate-unused-debug-types -fPIE -pie -Wl,--build-id a.c main.c b.c sum.c c.c -o app"#);
    project.record("app", project.path("app").to_str().unwrap());
    let types = || run(project.tool("annotate").arg("--data-type")).success().to_owned();
    let plain = (project.lines(&[]).whole(), types());
    project.sh("objcopy --compress-debug-sections=zlib app");
    assert_eq!((project.lines(&[]), types()), plain);
    // Without a list of units, each is read.
    project.sh("objcopy -R .debug_aranges app");
    assert_eq!(project.lines(&[]), plain.0);
}

#[test]
fn discarded_code_lends_no_lines() {
    let project = Project::new();
    // The linker leaves its lines at address zero, from where they reach over all the real code.
    project.sh(r#"{ echo 'volatile int x; void unused(void) {'; seq 3000 | sed 's/.*/x = &;/'; echo '}'; } >unused.h
        echo '#include "unused.h"' >>sum.c"#);
    project.sh(&format!("cc -ffunction-sections -Wl,--gc-sections {COMPILE} -o app"));
    project.record("app", project.path("app").to_str().unwrap());
    let lines = project.lines(&[]).whole();
    assert!(!lines.rows.iter().any(|row| row.contains("unused")), "{lines:#?}");
}

#[test]
fn damaged_debug_info_is_called_so() {
    for section in ["info", "abbrev", "line"] {
        let project = Project::recorded("cc");
        project.sh(&format!("seq 999 >junk; objcopy --update-section .debug_{section}=junk app"));
        let lines = project.lines(&[]);
        lines.warns("app is damaged");
        assert!(lines.has("sum ?:?"), "{lines:#?}");
        let listing = run(project.tool("annotate").args(["--binary", "app", "-s", "sum"]));
        assert!(listing.stderr.contains("app is damaged"), "{listing:#?}");
    }
    let project = Project::recorded("cc");
    project.sh("objcopy --only-keep-debug app app.debug; strip -g app
        objcopy --add-gnu-debuglink=app.debug app; truncate -s -100 app.debug");
    project.lines(&[]).warns("app.debug: not a readable ELF file");
}

#[test]
fn damaged_compressed_debug_info_is_survived() {
    let project = Project::recorded("cc");
    project.sh("objcopy --only-keep-debug --compress-debug-sections app app.debug; strip app");
    damage::survives(project.as_ref(), "app.debug", "prof-report --sort srcline", 40);
}

#[test]
fn a_pipe_or_a_device_is_not_opened() {
    let project = Project::recorded("cc");
    project.record("app", project.path("odd").to_str().unwrap());
    project.sh("rm app; mkfifo odd");
    project.lines(&["--search", "."]).warns("odd: not a regular file");
    project.sh("rm odd; ln -s /dev/zero odd");
    project.lines(&["--search", "."]).warns("odd: not a regular file");
}

#[test]
fn binaries_says_what_was_found_and_what_to_do() {
    let project = Project::recorded("cc");
    let row = || {
        let list = run(project.tool("binaries").args(["--format", "json"])).json();
        assert_eq!(items(&list["binaries"]).len(), 1);
        assert_eq!(list["binaries"][0]["self"], list["selected"]);
        list["binaries"][0].clone()
    };
    project.sh("objcopy --only-keep-debug app app.debug; strip -g app");
    let found = row();
    assert_eq!(found["build_id"], project.build_id("app"));
    assert_eq!(found["debug_files"][0], project.path("app.debug").to_str().unwrap());
    assert!(found["lines"] == true && found["problem"].is_null(), "{found}");

    project.sh("rm app.debug");
    let found = row();
    assert!(found["lines"] == false && found["symbols"] == "elf", "{found}");
    assert!(found["problem"].as_str().unwrap().contains("build with -g"));

    project.record("app", "/srv/=gone\x1b[2J");
    project.sh("rm app");
    assert!(row()["symbols"].is_null());
    let text = run(&mut project.tool("binaries"));
    assert!(
        text.success().contains("nothing") && text.stdout.contains("pass --search"),
        "{text:#?}"
    );
    assert!(!text.stdout.contains('\x1b') && text.stderr.is_empty(), "{text:#?}");
    assert!(run(project.tool("binaries").args(["--format", "csv"])).success().contains("\n'=gone"));
}

#[test]
fn a_program_without_lines_is_not_blamed_on_the_library_that_started_it() {
    let project = Project::new();
    project.sh(&format!("cc {COMPILE} -o libc.so.6; cc {COMPILE} -g0 -o app"));
    let mut writer = PerfWriter::new(&[Event::clock(CALLCHAIN)]);
    let [program, library] = [("app", 1 << 22), ("libc.so.6", 1 << 23)].map(|(name, base)| {
        let path = project.path(name);
        let id = project.build_id(name);
        map_build(&mut writer, 7, base..base + (1 << 20), 0, path.to_str().unwrap(), &id);
        base + project.symbol(name, "sum").start
    });
    writer.sample_with(7, USER, program, |it| it.list(&[USER_CONTEXT, program, library + 1]));
    project.save(&writer);
    let outcome = run(&mut project.tool("annotate"));
    assert!(outcome.success().contains("No sample is on a source line"), "{}", outcome.stdout);
    assert!(outcome.stderr.contains("build with -g"), "{}", outcome.stderr);
    let report = project.lines(&[]);
    assert!(report.rows.iter().any(|row| row.contains(".c:") || row.contains(".h:")), "{report:?}");
}
