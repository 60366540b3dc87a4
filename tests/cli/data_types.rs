//! Types and fields: on instructions, by cost, and in the editor.

use std::fs;
use std::path::Path;
use std::process::Command;

use heatline_base::{FileAddress, map_file};
use heatline_debug_info::Elf;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::damage::survives;
use crate::support::lsp::{Client, cursor, range};
use crate::support::perf_writer::{EXACT, Event, PerfWriter, USER};
use crate::support::{fixture, heatline, items, json, line_of, run, samples, scratch_copy, tool};

const BASE: u64 = 0x1000_0000;

/// A scratch copy of the programs, with one of them built as `program`.
fn built(command: &str) -> TempDir {
    let folder = scratch_copy("types");
    let words: Vec<_> = command.split(' ').collect();
    run(Command::new(words[0]).args(&words[1..]).args(["-o", "program"]).current_dir(&folder))
        .success();
    folder
}

fn bank() -> TempDir {
    built("cc -O2 -g -fstack-protector-strong bank.c")
}

fn instructions(folder: &TempDir, function: &str) -> Vec<Value> {
    let listing =
        json("annotate", folder, &["--binary", "program", "-s", function, "--code-with-type"]);
    items(&listing["functions"][0]["instructions"]).to_vec()
}

fn listing(folder: &TempDir, function: &str) -> String {
    heatline("annotate", folder, &["--binary", "program", "-s", function, "--code-with-type"])
        .success()
        .to_owned()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// Writes `perf.data` for samples that the test places on the accesses to chosen fields.
struct Recorder<'a> {
    folder: &'a TempDir,
    elf: Elf,
    writer: PerfWriter,
}

impl<'a> Recorder<'a> {
    fn new(folder: &'a TempDir, event: Event) -> Self {
        let (binary, mut writer) = (folder.path().join("program"), PerfWriter::new(&[event]));
        writer.mmap(1, BASE..2 * BASE, 0, binary.to_str().unwrap());
        Recorder { folder, elf: Elf::parse(&binary, map_file(&binary).unwrap()).unwrap(), writer }
    }

    fn access(&self, function: &str, field: &str) -> FileAddress {
        let all = instructions(self.folder, function);
        let row = all.iter().find(|row| row["data_type"]["field"] == field).expect(field);
        FileAddress(u64::from_str_radix(&row["address"].as_str().unwrap()[2..], 16).unwrap())
    }

    fn ip(&self, address: FileAddress) -> u64 {
        BASE + self.elf.offset_of(address).unwrap().0
    }

    fn sample(mut self, function: &str, field: &str, count: u32) -> Self {
        let ip = self.ip(self.access(function, field));
        (0..count).for_each(|_| self.writer.sample(1, USER | EXACT, ip));
        self
    }

    fn save(self) {
        fs::write(self.folder.path().join("perf.data"), self.writer.finish()).unwrap();
    }
}

#[test]
fn each_kind_of_c_object_is_named() {
    for level in ["-O0", "-O2"] {
        let folder = built(&format!("cc {level} -g bank.c"));
        assert_has(
            &listing(&folder, "walk_list"),
            &["struct account +0xc (limits.ceiling)", "(open, level)", "(history)"],
        );
        let expected = [
            "(value.cents | value.rate)",
            "struct totals +0x8 (credits)",
            "(by_kind) in totals",
            "(ceiling) in bounds",
            "(jump table)",
        ];
        assert_has(&listing(&folder, "settle"), &expected);
        assert_has(&listing(&folder, "review"), &["struct entry +0x8 (amount) in journal"]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_frame_is_explained() {
    let text = listing(&built("cc -O0 -g -fstack-protector-strong bank.c"), "guarded");
    assert_has(
        &text,
        &[
            "# *(frame-16) = caller rbp",
            "# caller rbp = *(frame-16)",
            "# return address = *(frame-8)",
        ],
    );
    assert_eq!(text.matches("(stack canary)").count(), 4, "{text}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_small_rust_result_is_known_by_the_register_that_it_takes() {
    let text = listing(&built("rustc --edition 2024 -g -O lexer.rs"), "step");
    assert_has(&text, &["(low)", "(hash)", "lexer::Token +0x"]);
}

#[test]
fn other_forms_of_dwarf_give_the_same_answers() {
    let answers = |flags: &str| {
        let all = instructions(&built(&format!("cc -O2 -g {flags} bank.c")), "settle");
        all.iter().map(|row| row["data_type"].clone()).collect::<Vec<_>>()
    };
    let usual = answers("-gdwarf-5");
    assert!(usual.iter().filter(|it| it["type"] == "struct account").count() >= 4);
    for flags in ["-gdwarf-4", "-gz", "-gsplit-dwarf", "-fdebug-types-section"] {
        assert_eq!(answers(flags), usual, "{flags}");
    }
}

#[test]
fn without_debug_info_each_access_says_why() {
    let all = instructions(&built("cc -O2 bank.c"), "tally");
    let accesses: Vec<_> = all.iter().filter(|row| row["memory"] == true).collect();
    assert!(accesses.len() >= 2);
    for row in accesses {
        assert_eq!(row["data_type"], Value::Null);
        assert_has(row["untyped_because"].as_str().unwrap(), &["no debug info"]);
    }
}

#[test]
fn lines_without_variables_are_blamed_on_the_debug_info() {
    let text = listing(&built("cc -O2 -g1 bank.c"), "tally");
    assert_has(&text, &["unknown (no debug info describes the function's variables)"]);
}

#[test]
fn damaged_debug_info_is_survived() {
    survives(bank().path(), "program", "annotate --binary program -s settle --code-with-type", 40);
}

#[test]
fn a_pointer_chase_blames_the_link() {
    let folder = fixture("profiles/cpp");
    let hottest = |arguments: &[&str]| json("annotate", &folder, arguments)["types"][0].clone();
    let node = hottest(&["--data-type=Node"]);
    assert_eq!((&node["name"], &node["size"]), (&json!("(anonymous namespace)::Node"), &json!(64)));
    assert_eq!(node["fields"][0]["path"], "next");
    assert_eq!(
        node["fields"][0]["lines"][0]["line"],
        line_of(folder.join("chase.cpp"), "// hot line")
    );
    assert_eq!(hottest(&["--data-type=Node", "--skid", "0"])["fields"][0]["path"], "weight");
    heatline("annotate", &folder, &["--data-type=Absent"])
        .fails_with("no sample is on a type named 'Absent'");

    let all = json("annotate", &folder, &["--data-type"]);
    let parts = ["types", "machinery", "untyped"].iter().flat_map(|key| items(&all[key]));
    assert_eq!(parts.map(|it| samples(&it["self"])).sum::<u64>(), samples(&all["selected"]));
}

#[test]
fn scattered_hot_fields_get_a_better_order() {
    let folder = bank();
    let recorder = Recorder::new(&folder, Event::clock(0)).sample("tally", "first", 20);
    let recorder = recorder.sample("tally", "second", 30).sample("tally", "third", 10);
    recorder.sample("find", "id", 40).save();
    let outcome = heatline("annotate", &folder, &["--data-type"]);
    let expected = [
        "60.00%  struct spread: 152 bytes, 3 cache lines",
        "── cache line 2, from byte 128 ──",
        "on 3 cache lines and would fit on 1",
        "Declare these first: second, first, third",
        "(hole: ",
    ];
    assert_has(outcome.success(), &expected);
    assert_eq!(outcome.stdout.matches("Declare these").count(), 1);
}

#[test]
fn memory_samples_weigh_their_latency_and_find_globals_by_address() {
    const ADDRESS_WEIGHT_SOURCE: u64 = 1 << 3 | 1 << 14 | 1 << 15;
    const L1_HIT: u64 = 0x142;
    const RAM_HIT: u64 = 0x1042;
    let folder = bank();
    let event =
        Event { name: "mem-loads", kind: 4, fields: ADDRESS_WEIGHT_SOURCE, ..Event::default() };
    let mut recorder = Recorder::new(&folder, event);
    let (first, second) = (recorder.access("tally", "first"), recorder.access("tally", "second"));
    let last = recorder.ip(first) + (recorder.elf.symbol_address("totals").unwrap() + 40 - first);
    let heap = 0x7000_0000_0000;
    for (at, data, latency, source) in [
        (first, heap, 5, L1_HIT),
        (first, heap, 5, L1_HIT),
        (second, heap, 300, RAM_HIT),
        (first, last, 40, L1_HIT),
    ] {
        let start = recorder.writer.fields().words(&[1, recorder.ip(at)]).u32(1).u32(1);
        let sample = start.words(&[recorder.writer.time, data, 0, 1, latency, source]);
        recorder.writer.record(9, USER | EXACT, sample);
    }
    recorder.save();
    let all = json("annotate", &folder, &["--data-type"]);
    let summary =
        |field: &Value| json!([field["path"], field["self"]["period"], field["levels"][0]["name"]]);
    let (spread, totals) = (&all["types"][0]["fields"], &all["types"][1]["fields"]);
    let expected =
        [json!(["second", 300, "RAM"]), json!(["first", 10, "L1"]), json!(["last", 40, "L1"])];
    assert_eq!([&spread[0], &spread[1], &totals[0]].map(summary), expected);
    assert_eq!(all["weighted_by"], "latency");
}

/// Checks the editor's view of a field that has all samples, and gives the line that accesses it.
fn check_editor(folder: &TempDir, source: &Path, marker: &str, name: &str) -> u64 {
    let native = json!({"capabilities": {"experimental": {"heatline": true}}});
    let mut server = tool("ls", folder);
    let mut client =
        Client::start(server.env("XDG_CACHE_HOME", folder.path().join(".cache")), folder, native);
    client.open(source);
    client.edit(source, range([0, 0], [0, 0]), "\n");
    let declared = line_of(source, marker);
    client.until(|client| client.label(source, declared).is_some());
    assert_has(&client.label(source, declared).unwrap(), &["100", "% loads"]);

    client.command("fieldAccesses", cursor(source, declared));
    let access = client.receive("heatline/show")["items"][0].clone();
    let line = access["location"]["range"]["start"]["line"].as_u64().unwrap();
    assert_has(&client.label(source, line).unwrap(), &[name]);
    let mut hover = |line| {
        client.request("textDocument/hover", cursor(source, line))["contents"]["value"].to_string()
    };
    assert_has(&hover(line), &["Data", name]);
    assert_has(&hover(declared), &["Accessed at", "Layout", "Offset"]);
    line
}

#[test]
fn a_c_declaration_shows_its_fields_heat() {
    let folder = bank();
    Recorder::new(&folder, Event::clock(0)).sample("find", "id", 5).save();
    let source = folder.path().canonicalize().unwrap().join("bank.c");
    assert_eq!(
        check_editor(&folder, &source, "id field", "account.id"),
        line_of(&source, "root->id != id")
    );
}

#[test]
fn a_rust_declaration_is_found_in_its_source() {
    let folder = built("rustc --edition 2024 -O -g machine.rs");
    assert_has(&listing(&folder, "search"), &["machine::StateId +0 (0)"]);
    Recorder::new(&folder, Event::clock(0)).sample("count", "weight", 5).save();
    let source = folder.path().canonicalize().unwrap().join("machine.rs");
    let line = check_editor(&folder, &source, "weight field", "Token.weight");
    assert_eq!(line, line_of(&source, "tokens[index].weight"));
}
