//! `btf-dump`, against what bpftool said of the same files, and on BTF that is wrong.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::damage::survives;
use crate::support::{Outcome, fixture, heatline, items, run, scratch_copy};

fn dump(arguments: &str) -> Outcome {
    heatline("btf-dump", fixture("bpf"), &arguments.split(' ').collect::<Vec<_>>())
}

fn expected(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("bpf/{name}.expected"))).unwrap()
}

#[test]
fn every_form_is_bpftools_in_either_byte_order() {
    for file in ["shapes-el.o", "shapes-eb.o"] {
        for format in ["raw", "c", "json"] {
            let printed = dump(&format!("{file} --format {format}"));
            assert_eq!(printed.success(), expected(&format!("shapes.{format}")), "{file}");
        }
    }
}

#[test]
fn split_btf_goes_on_the_given_base_or_the_one_beside_it() {
    assert_eq!(dump("module.ko --base vmlinux").success(), expected("module.raw"));
    assert_eq!(dump("module.ko --format c").success(), expected("module.c"));
    assert_eq!(dump("distilled.ko").success(), expected("distilled.raw"));
    assert_eq!(dump("distilled.ko --base vmlinux").success(), expected("rebased.raw"));
}

#[test]
fn a_boot_image_serves_as_its_vmlinux() {
    let scratch = scratch_copy("bpf");
    let kernel = std::fs::read(scratch.path().join("vmlinux")).unwrap();
    std::fs::remove_file(scratch.path().join("vmlinux")).unwrap();
    let module_beside = |payload: &[u8]| {
        let mut image = vec![0; 3 * 512 + 7];
        image[0x1f1] = 2;
        image[0x202..0x206].copy_from_slice(b"HdrS");
        image[0x248] = 7;
        image[0x24c..0x250].copy_from_slice(&(payload.len() as u32 + 4).to_le_bytes());
        let image = [&image, payload, b"size, and then more code"].concat();
        std::fs::write(scratch.path().join("vmlinuz"), image).unwrap();
        heatline("btf-dump", &scratch, &["module.ko"])
    };
    let packed = zstd::bulk::compress(&kernel, 1).unwrap();
    assert_eq!(module_beside(&packed).success(), expected("module.raw"));
    module_beside(b"\x02\x21\x4c\x18").fails_with("run extract-vmlinux");
}

#[test]
fn split_btf_without_its_base_is_refused() {
    dump("module.ko --base shapes-el.o").fails_with("the base BTF does not fit");
    dump("module.ko --base shapes-eb.o").fails_with("other byte order");
    dump("distilled.ko --base shapes-el.o").fails_with("it has no struct");
    let scratch = scratch_copy("bpf");
    std::fs::remove_file(scratch.path().join("vmlinux")).unwrap();
    heatline("btf-dump", &scratch, &["module.ko"]).fails_with("without its base; pass --base");
}

#[test]
fn types_are_found_by_name_glob_or_constant() {
    assert_eq!(
        dump("shapes-el.o -t wal?").success(),
        "int walk(struct node *from, visit_t visit);\n"
    );
    assert_eq!(
        dump("shapes-el.o -t visit_t").success(),
        "typedef int (*visit_t)(node_t *, const char *, ...);\n"
    );
    assert!(dump("shapes-el.o -t HUGE").success().starts_with("enum wide {\n\tSMALL = 1ULL,"));
    assert_eq!(dump("shapes-el.o -t wire").success().matches("struct wire {").count(), 2);
    assert!(dump("module.ko -t list").success().contains("struct list *next;"));
    dump("shapes-el.o -t absent").fails_with("no type is named 'absent'");
}

#[test]
fn a_header_for_one_function_compiles_and_has_no_more_than_it_needs() {
    let header = dump("shapes-el.o -t walk -t node --format c").success().to_owned();
    assert!(header.contains("extern int walk(struct node *from, visit_t visit) __weak __ksym;"));
    assert!(!header.contains("wire"));
    let scratch = tempfile::tempdir().unwrap();
    let checks = r#"_Static_assert(sizeof(struct node) == 192 && __builtin_offsetof(struct node, late) == 128, "");"#;
    std::fs::write(scratch.path().join("check.c"), header + checks).unwrap();
    run(Command::new("cc").args(["-w", "-fsyntax-only", "check.c"]).current_dir(&scratch))
        .success();
}

#[test]
fn layouts_show_holes_padding_and_cache_lines() {
    let text = dump("shapes-el.o -t node --layout");
    assert!(
        text.success().starts_with("struct node: 192 bytes, 3 cache lines, 35 bytes in 3 holes")
    );
    let node = &dump("shapes-el.o -t node --layout --format json").json()["types"][0];
    let field = |path: &str| items(&node["fields"]).iter().find(|it| it["path"] == path).unwrap();
    assert_eq!(field("weight")["bits"], json!({"offset": 9, "size": 9}));
    assert_eq!(
        (&field("late")["offset"], &field("late")["hole_before"]["bytes"]),
        (&json!(128), &json!(24))
    );
    assert_eq!(
        field("cursor")["type"]
            .as_str()
            .unwrap()
            .split_once('*')
            .unwrap()
            .0
            .matches("const")
            .count(),
        1
    );
    assert_eq!(node["padding"]["bytes"], 56);
    dump("shapes-el.o -t walk --layout").fails_with("only a struct or a union");
}

#[test]
fn ext_has_functions_lines_and_relocations() {
    let ext = dump("meter.bpf.o --ext --format json").json();
    let column = |table: &str, key: &str| {
        items(&ext[table]).iter().map(|it| it[key].clone()).collect::<Value>()
    };
    assert_eq!(
        column("func_info", "name"),
        json!(["account", "digest", "meter_packets_by_flow", "count_calls"])
    );
    assert_eq!(
        column("core_relos", "subject"),
        json!(["struct task_struct::tgid", "struct task_struct::nvcsw"])
    );
    let source = std::fs::read_to_string(fixture("bpf/meter.bpf.c")).unwrap();
    assert!(items(&ext["line_info"]).len() > 20);
    for line in items(&ext["line_info"]) {
        assert_eq!(
            line["text"],
            source.lines().nth(line["line"].as_u64().unwrap() as usize - 1).unwrap()
        );
    }
    dump("vmlinux --line-info").fails_with("no .BTF.ext");
}

#[test]
fn a_recording_has_several_objects() {
    let all = dump("perf.data -t flow --format json").json();
    let ids: Vec<_> = items(&all["types"]).iter().map(|ty| &ty["btf_id"]).collect();
    assert!(ids.len() == 2 && ids[0] != ids[1], "{all}");
    let one = dump(&format!("perf.data -t flow --id {}", ids[1]));
    assert_eq!(one.success(), dump("meter.bpf.o -t flow").success());
    assert!(dump("perf.data --format c").success().contains("struct flow___2 {"));
    dump("perf.data --id 4000").fails_with("no BTF has that id");
    dump("../profiles/c/perf.data").fails_with("holds no BTF");
}

const POINTER: u32 = 2 << 24;
const STRUCT: u32 = 4 << 24;
const TYPEDEF: u32 = 8 << 24;
const PROTOTYPE: u32 = 13 << 24;

/// BTF of these words, in which the name at offset 1 is `name`.
fn btf(records: &[u32], name: &str) -> Vec<u8> {
    let (types, strings) = (4 * records.len() as u32, format!("\0{name}\0"));
    let header = [0x0001_eb9f, 24, 0, types, types, strings.len() as u32];
    header
        .iter()
        .chain(records)
        .flat_map(|word| word.to_le_bytes())
        .chain(strings.bytes())
        .collect()
}

fn dump_bytes(bytes: &[u8], format: &str) -> Outcome {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("bad.btf"), bytes).unwrap();
    heatline("btf-dump", &scratch, &["bad.btf", "--format", format])
}

#[test]
fn wrong_btf_gets_its_cause() {
    let long_chain: Vec<u32> =
        (2..100_000).chain([0]).flat_map(|next| [1, TYPEDEF, next]).collect();
    let cases: [(&[u32], &str); 8] = [
        (&[0, POINTER, 7], "type id 7, which is out of range"),
        (&[99, TYPEDEF, 0], "name offset 99, which is out of range"),
        (&[1, TYPEDEF, 2, 0, POINTER, 1], "type cycle"),
        (&[1, STRUCT | 1, 8, 1, 1, 0], "type cycle"),
        (&[1, STRUCT | 2, 8, 1, 0, 0], "ends inside type [1]"),
        (&[0, 99 << 24, 0], "unknown BTF kind 99"),
        (&[0, 0, 0], "unknown BTF kind 0"),
        (&long_chain, "more than 128 types deep"),
    ];
    for (records, cause) in cases {
        dump_bytes(&btf(records, "a"), "raw").fails_with(cause);
    }
    let whole = btf(&[1, TYPEDEF, 0], "a");
    dump_bytes(&whole[..10], "raw").fails_with("truncated BTF: its header");
    dump_bytes(&whole[..30], "raw").fails_with("truncated BTF: its type section");
    dump_bytes(b"hello", "raw").fails_with("not BTF");
}

#[test]
fn types_that_c_cannot_express_end_in_an_error() {
    let points_to_itself = [0, STRUCT | 1, 8, 1, 2, 0, 0, POINTER, 1];
    dump_bytes(&btf(&points_to_itself, "a"), "c").fails_with("type cycle");
    // Each prototype takes the one before it twice.
    let doubling: Vec<u32> = (0..100).flat_map(|id| [0, PROTOTYPE | 2, 0, 0, id, 0, id]).collect();
    dump_bytes(&btf(&doubling, "a"), "c").fails_with("expands to more C");
}

#[test]
fn names_stay_text() {
    let bytes = btf(&[1, TYPEDEF, 0], "a\x1b[2J\"");
    assert_eq!(dump_bytes(&bytes, "raw").success(), "[1] TYPEDEF 'a\\u{1b}[2J\"' type_id=0\n");
    assert_eq!(dump_bytes(&bytes, "json").json()["types"][0]["name"], "a\x1b[2J\"");
    let json = dump_bytes(&btf(&[1, TYPEDEF, 0], "é\u{9b}\x7f"), "json");
    assert!(json.success().contains(r#""name":"é\u009b\u007f""#), "{json:?}");
}

#[test]
fn damaged_files_are_survived() {
    let scratch = scratch_copy("bpf");
    let object = std::fs::read(fixture("bpf/shapes-el.o")).unwrap();
    let elf = heatline_debug_info::Elf::parse("shapes".as_ref(), object.into()).unwrap();
    std::fs::write(scratch.path().join("raw.btf"), elf.section(".BTF").unwrap()).unwrap();
    survives(scratch.path(), "raw.btf", "btf-dump raw.btf --format c", 60);
    survives(scratch.path(), "raw.btf", "btf-dump raw.btf --layout", 40);
    survives(scratch.path(), "meter.bpf.o", "btf-dump meter.bpf.o --ext", 30);
    survives(scratch.path(), "distilled.ko", "btf-dump distilled.ko --base vmlinux", 30);
}
