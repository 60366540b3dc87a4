//! Callers that a stack does not hold: those that frame pointers skip, and those on another stack.

#![cfg(target_arch = "x86_64")]

use crate::support::builds::{Project, map_build};
use crate::support::perf_writer::{
    CALLCHAIN, Event, PerfWriter, REGS_USER, STACK_USER, USER, USER_CONTEXT,
};
use crate::support::{items, line_of, run};

const BASE: u64 = 0x40_0000;

#[test]
fn a_skipped_caller_is_restored_as_far_as_the_code_proves() {
    let project = Project::new();
    project.sh("cc -O2 -g -fPIE -pie -Wl,--build-id -fno-omit-frame-pointer -momit-leaf-frame-pointer frames.c -o app");
    // The addresses that follow each of a function's calls.
    let returns = |function: &str| -> Vec<u64> {
        let arguments = ["--binary", "app", "-s", function, "--format", "json"];
        let listing = run(project.tool("annotate").args(arguments)).json();
        let pairs = items(&listing["functions"][0]["instructions"]).windows(2);
        let calls = pairs.filter(|it| it[0]["text"].as_str().unwrap().starts_with("call"));
        let address = |text: &str| BASE + u64::from_str_radix(&text[2..], 16).unwrap();
        calls.map(|it| address(it[1]["address"].as_str().unwrap())).collect()
    };
    let folded = |ip: u64, caller: u64| {
        let mut writer = PerfWriter::new(&[Event::clock(CALLCHAIN)]);
        map_build(&mut writer, 7, BASE..2 * BASE, 0, "/srv/app", &project.build_id("app"));
        writer.sample_with(7, USER, ip, |it| it.list(&[USER_CONTEXT, ip, caller]));
        project.save(&writer);
        let outcome =
            run(project.tool("prof-report").args(["-g", "srcline", "--format", "folded"]));
        let frames: Vec<_> = outcome.success().split(';').map(str::to_owned).collect();
        assert!(frames[1].starts_with("main "), "{frames:?}");
        frames[2..frames.len() - 1].join(";")
    };
    let (in_main, leaf) = (returns("main"), BASE + project.symbol("app", "leaf").start);
    let line = line_of(project.path("frames.c"), "the only call");
    assert_eq!(folded(leaf, in_main[0]), format!("once frames.c:{line}"));
    assert_eq!(folded(leaf, in_main[1]), "twice");
    assert_eq!(folded(leaf, in_main[2]), "blindly;[unknown caller]");
    assert_eq!(folded(leaf, in_main[3]), "[unknown caller]");
    assert_eq!(folded(leaf, in_main[4]), "mixed;[unknown caller]");
    // A linked frame loses nothing.
    assert_eq!(folded(returns("once")[0], in_main[0]), "");
}

#[test]
fn unwinding_ends_where_go_switches_stacks() {
    let project = Project::new();
    project.sh("cc -O2 -DAS_GO -fPIE -pie -Wl,--build-id frames.c -o app");
    let start = |name| BASE + project.symbol("app", name).start;
    let (ip, stale_caller) = (start("runtime.systemstack.abi0"), start("once") + 1);
    let frame_stack_and_instruction_pointers = 0b111 << 6;
    let mut writer = PerfWriter::new(&[Event {
        user_registers: frame_stack_and_instruction_pointers,
        ..Event::clock(REGS_USER | STACK_USER)
    }]);
    map_build(&mut writer, 7, BASE..2 * BASE, 0, "/srv/app", &project.build_id("app"));
    writer.sample_with(7, USER, ip, |it| it.words(&[2, 0, 0x7000, ip, 8, stale_caller, 8]));
    project.save(&writer);
    let report = run(project.tool("prof-report").args(["--format", "json"])).json();
    assert_eq!(items(&report["rows"]).len(), 1);
    assert_eq!(report["stacks"]["reasons"]["switched_stack"], 1);
}
