//! Kernel modules, a vmlinux and a source tree, with small programs standing for them.

use serde_json::json;

use crate::support::builds::{COMPILE, Lines, Project, map_build, shows_source};
use crate::support::lsp::Client;
use crate::support::perf_writer::{Event, KERNEL, PerfWriter};
use crate::support::{damage, line_of, run};

const MODULE_START: u64 = 0xffff_ffff_c012_0000;
const MODULE_PATH: &str = "/lib/modules/9.9.9/kernel/drivers/my-driver.ko.gz";

/// Samples each byte of two functions, where the kernel's loader would have put them.
fn with_module(recorded_path: &str) -> Project {
    let project = Project::new();
    project.sh(
        "cc -O2 -g -fno-pic -c driver.c; ld -r --build-id driver.o -o my-driver.ko; rm driver.o",
    );
    let mut writer = PerfWriter::new(&[Event::clock(0)]);
    let (range, id) = (MODULE_START..MODULE_START + 0x4000, project.build_id("my-driver.ko"));
    map_build(&mut writer, u32::MAX, range, 0, recorded_path, &id);
    let (first, second) =
        (project.symbol("my-driver.ko", "transmit"), project.symbol("my-driver.ko", "recover"));
    // `.init.text` lies between the two in the file, but not in memory.
    let second_section = first.end.next_multiple_of(64);
    for offset in first.chain(second.map(|offset| second_section + offset)) {
        writer.sample(0, KERNEL, MODULE_START + offset);
    }
    project.save(&writer);
    project
}

#[track_caller]
fn has_module_lines(project: &Project, lines: &Lines) {
    for function in ["transmit", "recover"] {
        let line = line_of(project.path("driver.c"), &format!("/* {function} */"));
        assert!(lines.has(&format!("{function} driver.c:{line} ")), "{lines:#?}");
    }
    assert!(lines.has("rotate mix.h:8") && !lines.has("probe") && !lines.has("?"), "{lines:#?}");
}

#[test]
fn a_module_is_laid_out_and_relocated() {
    let project = with_module(MODULE_PATH);
    let plain = project.lines(&[]);
    has_module_lines(&project, &plain);
    let listing = run(project.tool("annotate").args(["-s", "transmit"]));
    assert!(listing.success().contains("sum(state) + 2"), "{listing:#?}");
    damage::survives(project.as_ref(), "my-driver.ko", "prof-report --sort srcline", 40);

    // As distributions install it: stripped and compressed, with its debug info apart.
    let root = Project::new();
    let (installed, debug) =
        (root.path(&MODULE_PATH[1..]), root.path("usr/lib/debug").join(&MODULE_PATH[1..]));
    let debug = debug.with_extension("");
    project.sh(&format!(
        "install -D my-driver.ko {0}; strip -g my-driver.ko; gzip my-driver.ko; install -D my-driver.ko.gz {1}; rm *.gz",
        debug.display(),
        installed.display()
    ));
    project.lines(&[]).has_no_lines();
    let symfs = ["--symfs", root.as_ref().to_str().unwrap()];
    assert_eq!(project.lines(&symfs), plain);
    std::fs::remove_file(debug).unwrap();
    assert!(project.lines(&symfs).has("recover ?:?"));
}

#[test]
fn a_module_recorded_by_name_is_found_compressed() {
    let project = with_module("[my_driver]");
    project.sh("mkdir out; gzip <my-driver.ko >out/my-driver.ko.gz; rm my-driver.ko");
    has_module_lines(&project, &project.lines(&[]));
}

#[test]
fn a_vmlinux_is_found_by_build_id_and_its_sources_in_a_tree() {
    const TEXT: u64 = 0xffff_ffff_9a00_0000;
    let (build, tree) = (Project::new(), Project::new());
    build.sh(&format!("cc {COMPILE} -fdebug-prefix-map=$PWD=debian/build/kernel/sched -Wl,--defsym=_text=0x1000 -o image"));
    let mut writer = PerfWriter::new(&[Event::clock(0)]);
    map_build(
        &mut writer,
        u32::MAX,
        TEXT..TEXT + (1 << 20),
        TEXT,
        "[kernel.kallsyms]_text",
        &build.build_id("image"),
    );
    build
        .symbol("image", "sum")
        .for_each(|address| writer.sample(0, KERNEL, TEXT + address - 0x1000));
    tree.save(&writer);
    // A fresh checkout is newer than the kernel, and has namesakes of its files.
    tree.sh("mkdir -p kernel/sched lib/sched; echo >lib/sched/sum.c; mv sum.c mix.h kernel/sched
        touch -d tomorrow kernel/sched/* Kbuild MAINTAINERS
        printf 'VERSION = 9\nPATCHLEVEL = 9\nSUBLEVEL = 9\n' >Makefile");
    tree.lines(&[]).has_no_lines();
    let search = ["--search", build.as_ref().to_str().unwrap()];
    tree.lines(&search).whole();
    shows_source(tree.tool("annotate").args(search));
    shows_source(
        tree.tool("annotate")
            .args(search)
            .args(["-i", "../perf.data"])
            .current_dir(tree.path("kernel")),
    );

    let options = json!({"initializationOptions": {"search": [build.as_ref()]}});
    let mut client = Client::start(&mut tree.tool("ls"), &tree, options);
    let source = tree.path("kernel/sched/sum.c");
    client.open(&source);
    assert!(
        client.label(&source, line_of(&source, "/* hot */") - 1).is_some_and(|it| it.contains('%'))
    );
}

#[test]
fn a_kallsyms_means_the_same_however_it_was_saved() {
    let folder = crate::support::scratch_copy("trace");
    let clean = std::fs::read_to_string(folder.path().join("stacks.kallsyms")).unwrap();
    let printed = |saved: &[u8]| {
        std::fs::write(folder.path().join("saved"), saved).unwrap();
        let arguments = ["-i", "stacks.perf.data", "--kallsyms", "saved"];
        ["trace-report", "prof-report"]
            .map(|tool| crate::support::heatline(tool, &folder, &arguments).success().to_owned())
    };
    let expected = printed(clean.as_bytes());
    assert!(expected.iter().all(|text| text.contains("do_syscall_64")), "{expected:?}");
    let marked = format!("\u{feff}{clean}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let line_ends = ["\r\n", "\r", "\n\n", " \n"].map(|end| clean.replace('\n', end).into_bytes());
    for saved in line_ends.into_iter().chain([marked.into_bytes(), utf16]) {
        assert_eq!(printed(&saved), expected);
    }
}
