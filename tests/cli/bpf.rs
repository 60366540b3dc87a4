//! BPF programs: `prog-info`, and their cost and types in the other views.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::damage::survives;
use crate::support::lsp::{Client, check_line_costs};
use crate::support::perf_writer::{Event, KERNEL, PerfWriter};
use crate::support::{fixture, heatline, items, json, line_of, samples, scratch_copy};

const HOT: &str = "/* the hot loop */";

fn column(rows: &Value, key: &str) -> Value {
    items(rows).iter().map(|row| row[key].clone()).collect()
}

#[test]
fn the_header_is_perfs() {
    let expected = std::fs::read_to_string(fixture("bpf/header.expected")).unwrap();
    let expected: String =
        expected.split_inclusive('\n').filter(|it| !it.contains("btf info")).collect();
    assert_eq!(heatline("prog-info", fixture("bpf"), &["--header"]).success(), expected);
}

#[test]
fn each_load_of_a_program_has_its_own_times_and_samples() {
    let listed = json("prog-info", fixture("bpf"), &["--prog", "meter_packets_by_flow"]);
    let [first, second] = items(&listed["programs"]) else { panic!("{listed}") };
    assert_eq!((&first["type"], &first["tag"]), (&json!("xdp"), &second["tag"]));
    assert!(first["load_time"].as_u64() < first["unload_time"].as_u64());
    assert!(
        first["unload_time"].as_u64() < second["load_time"].as_u64()
            && second["unload_time"].is_null()
    );
    assert_eq!(
        column(&first["functions"], "btf_name"),
        json!(["meter_packets_by_flow", "account", "digest"])
    );
    assert_eq!(
        (&first["maps"][0]["key"], &first["maps"][0]["value"]),
        (&json!("__u32"), &json!("struct flow"))
    );
    // The first ran three times as often.
    let (first, second) = (samples(&first["self"]), samples(&second["self"]));
    assert!((2 * second..4 * second).contains(&first), "{first} {second}");
}

#[test]
fn a_sample_goes_to_the_program_that_had_the_address_at_its_time() {
    const START: u64 = 0xffff_ffff_c000_0000;
    let mut writer = PerfWriter::new(&[Event::clock(0)]);
    let announce = |writer: &mut PerfWriter, id, unload: u16| {
        let symbol = writer.fields().words(&[START]).u32(64).u16(1).u16(unload);
        writer.side_band(17, 0, 1, symbol.text("bpf_prog_0101010101010101_same"));
        writer.side_band(18, 0, 1, writer.fields().u16(1 + unload).u16(0).u32(id).raw(&[1; 8]));
    };
    for (id, count) in [(7, 2), (8, 3)] {
        // No program is there yet, as when a seccomp filter runs.
        writer.sample(1, KERNEL, START);
        announce(&mut writer, id, 0);
        (0..count).for_each(|_| writer.sample(1, KERNEL, START));
        announce(&mut writer, id, 1);
    }
    let listed = json("prog-info", writer.save(), &["-i", "perf.data"]);
    let counts: Vec<_> = items(&listed["programs"])
        .iter()
        .map(|it| (it["id"].clone(), samples(&it["self"])))
        .collect();
    assert_eq!(counts, [(json!(7), 2), (json!(8), 3)]);
}

#[test]
fn an_object_lists_what_each_program_calls_and_uses() {
    let listed = json("prog-info", fixture("bpf"), &["meter.bpf.o", "--instructions"]);
    let programs = &listed["programs"];
    assert_eq!(column(programs, "type"), json!(["xdp", "tracing"]));
    assert_eq!(
        column(&programs[0]["functions"], "name"),
        json!(["meter_packets_by_flow", "account", "digest"])
    );
    assert_eq!(column(&programs[0]["maps"], "name"), json!(["flows", ".bss"]));
    assert_eq!(column(&programs[1]["maps"], "value"), json!(["struct caller"]));
    let read = &programs[1]["functions"][0]["instructions"][2];
    assert_eq!(read["relocation"], "CO-RE <byte_off> struct task_struct::tgid");
    assert_eq!(read["line"], line_of(fixture("bpf/meter.bpf.c"), "task->tgid"));
}

#[test]
fn instructions_are_in_the_kernels_syntax() {
    let listing = heatline("prog-info", fixture("bpf"), &["opcodes.bpf.o", "--instructions"]);
    for text in [
        "(85) call bpf_get_prandom_u32#7",
        "(94) w1 s%= 5",
        "(bc) w3 = (s16)w2",
        "(d7) r3 = bswap64 r3",
        "(18) r4 = 0x123456789abc",
        "(89) r3 = *(s16 *)(r10 -12)",
        "(c3) lock *(u32 *)(r10 -16) |= r2",
        "(db) r0 = atomic64_cmpxchg((u64 *)(r10 -8), r0, r2)",
        "(db) r3 = load_acquire((u64 *)(r10 -8))",
        "(76) if w1 s>= 0xfffffff7 goto pc+1",
        "(06) gotol pc+1",
        "(30) r0 = *(u8 *)skb[3]",
    ] {
        assert!(listing.success().lines().any(|line| line.ends_with(text)), "{text}");
    }
    assert!(!listing.success().contains("unknown"));
    let of = |file| {
        heatline("prog-info", fixture("bpf"), &[file, "--instructions"]).success().to_owned()
    };
    assert_eq!(of("shapes-eb.o"), of("shapes-el.o"));
}

#[test]
fn jit_code_is_shown_among_its_source() {
    let listing = heatline("prog-info", fixture("bpf"), &["--prog", "digest", "--jit"]);
    let after = listing.success().split_once(HOT).unwrap().1;
    assert!(after.contains("imul"), "{after}");
    heatline("prog-info", fixture("bpf"), &["--instructions"]).fails_with("holds no eBPF");
    heatline("prog-info", fixture("bpf"), &["meter.bpf.o", "--jit"]).fails_with("holds no JIT");
    heatline("prog-info", fixture("bpf"), &["vmlinux"]).fails_with("not for BPF");
}

fn hottest_line(annotation: &Value) -> &Value {
    &items(&annotation["files"][0]["lines"])
        .iter()
        .max_by_key(|line| samples(&line["self"]))
        .unwrap()["line"]
}

#[test]
fn the_hot_loop_is_hottest_in_the_terminal_and_the_editor() {
    let scratch = scratch_copy("bpf");
    let source = scratch.path().join("meter.bpf.c");
    let annotation = json("annotate", &scratch, &["meter.bpf.c"]);
    assert_eq!(*hottest_line(&annotation), line_of(&source, HOT));
    assert_eq!(
        json("prof-report", &scratch, &["--sort", "srcline"])["rows"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| !row["line"].is_null())
            .unwrap()["line"],
        line_of(&source, HOT)
    );

    let mut client = Client::start(&mut crate::support::tool("ls", &scratch), &scratch, json!({}));
    assert!(check_line_costs(&mut client, &annotation) > 10);
    assert!(client.label(&source, line_of(&source, HOT) - 1).is_some());
}

#[test]
fn btf_supplies_the_text_of_a_source_that_is_missing_or_changed() {
    let scratch = scratch_copy("bpf");
    let source = scratch.path().join("meter.bpf.c");
    let (number, text) = (line_of(&source, HOT), std::fs::read_to_string(&source).unwrap());
    let shows_loop = |warning: Option<&str>| {
        let shown = heatline("annotate", &scratch, &["meter.bpf.c"]);
        let line = shown.success().lines().find(|line| line.contains(HOT)).unwrap();
        assert!(line.contains(&format!(" {number} ")), "{line}");
        let about_source = shown.stderr.lines().find(|line| line.contains("meter.bpf.c"));
        assert_eq!(about_source.is_some(), warning.is_some(), "{}", shown.stderr);
        assert!(about_source.zip(warning).is_none_or(|(line, warning)| line.contains(warning)));
        assert!(heatline("annotate", &scratch, &["-s", "digest"]).success().contains(HOT));
    };
    std::fs::write(&source, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    shows_loop(None);
    std::fs::write(&source, format!("\n\n{text}")).unwrap();
    shows_loop(Some("changed after it was compiled"));
    std::fs::remove_file(&source).unwrap();
    shows_loop(Some("was not found"));
}

/// Each distinct `struct type.field` in a function, in order of address.
fn fields(folder: &Path, function: &str, options: &[&str]) -> Vec<String> {
    let listing =
        json("annotate", folder, &[&["--code-with-type", "-s", function], options].concat());
    let typed = items(&listing["functions"][0]["instructions"]).iter().map(|it| &it["data_type"]);
    let named =
        typed.filter_map(|it| Some(format!("{}.{}", it["type"].as_str()?, it["field"].as_str()?)));
    let mut fields: Vec<_> = named.filter(|name| name.starts_with("struct ")).collect();
    fields.dedup();
    fields
}

#[test]
fn fields_of_map_values_and_arguments_are_named() {
    let of = |function| fields(&fixture("bpf"), function, &[]);
    assert_eq!(of("account"), ["struct flow.packets", "struct flow.bytes"]);
    // The context and the task are the kernel's, whose layout is not at hand.
    assert_eq!(of("meter_packets_by_flow"), ["struct flow.hash.salt", "struct flow.hash.digest"]);
    assert_eq!(of("count_calls"), ["struct caller.calls", "struct caller.switches"]);
}

#[test]
fn the_context_is_named_from_the_kernels_btf() {
    let scratch = scratch_copy("bpf");
    let kernel = std::fs::read(fixture("bpf/vmlinux")).unwrap();
    let kernel = heatline_debug_info::Elf::parse("vmlinux".as_ref(), kernel.into()).unwrap();
    let folder = scratch.path().join("root/sys/kernel/btf");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("vmlinux"), kernel.section(".BTF").unwrap()).unwrap();
    let named = fields(scratch.path(), "meter_packets_by_flow", &["--symfs", "root"]);
    assert_eq!(named[..2], ["struct xdp_buff.data", "struct xdp_buff.data_end"]);
}

#[test]
fn damaged_files_are_survived() {
    let scratch = scratch_copy("bpf");
    survives(scratch.path(), "meter.bpf.o", "prog-info meter.bpf.o --instructions", 60);
    survives(scratch.path(), "perf.data", "prog-info --jit", 30);
    survives(scratch.path(), "perf.data", "annotate --code-with-type -s count_calls", 30);
}
