//! The commands, for our own clients and for plain ones.

use std::fs;

use serde_json::{Value, json};

use super::{Project, recording};
use crate::support::lsp::{Client, cursor, document, range};
use crate::support::made_up::address_of;
use crate::support::perf_writer::{
    CALLCHAIN, EXACT, Event, KERNEL, KERNEL_CONTEXT, PerfWriter, USER_CONTEXT,
};
use crate::support::{fixture, items};

fn shown(client: &mut Client, command: &str, argument: Value) -> Value {
    client.command(command, argument);
    client.receive("heatline/show")
}

fn line(location: &Value) -> u64 {
    location["location"]["range"]["start"]["line"].as_u64().unwrap()
}

#[test]
fn hot_lines_are_visited_in_order_and_follow_edits() {
    let project = Project::new("cpp", "chase");
    let mut client = project.start_native();
    client.edit(&project.source, range([0, 0], [0, 0]), "\n\n");
    let list = shown(&mut client, "hotLines", Value::Null);
    let lines: Vec<_> = items(&list["items"]).iter().map(line).collect();
    assert!(lines[..3].contains(&(project.line("hot line") + 2)), "{list}");
    let mut step =
        |command, from| line(&shown(&mut client, command, cursor(&project.source, from)));
    assert_eq!([step("nextHotLine", 0), step("nextHotLine", lines[0])], lines[..2]);
    assert_eq!(Some(&step("previousHotLine", lines[0])), lines.last());
}

#[test]
fn callees_and_callers_lead_to_their_lines() {
    let project = Project::ledger();
    let mut client = project.start_native();
    let at = |marker| cursor(&project.source, project.line(marker));
    assert_eq!(
        line(&shown(&mut client, "hottestCallee", at("return settle("))),
        project.line("fourth caller")
    );
    assert_eq!(
        line(&shown(&mut client, "hottestCallee", at("first caller"))),
        project.line("hot line")
    );
    assert_eq!(
        line(&shown(&mut client, "callers", at("return amount;"))["items"][0]),
        project.line("return settle(")
    );
    client.command("callers", at("#include"));
    client.is_told("no function");
}

#[test]
fn an_interrupt_is_no_callee_and_a_caller_without_source_is_named() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    const BASE: u64 = 0x1000_0000;
    let project = Project::ledger();
    let (binary, line) = (project.root.join("ledger"), project.line("// recursion"));
    let mut writer = PerfWriter::new(&[Event::clock(CALLCHAIN)]);
    writer.mmap(u32::MAX, TEXT..TEXT + 0x1000, TEXT, "[kernel.kallsyms]_text");
    writer.mmap(1, BASE..2 * BASE, 0, binary.to_str().unwrap());
    writer.mmap(1, 2 * BASE..3 * BASE, 0, "/gone/libhost.so");
    let (timer, here) = (TEXT + 0x110, BASE + address_of(&binary, "audit", line));
    let chain = [5, KERNEL_CONTEXT, timer, USER_CONTEXT, here, 2 * BASE + 8];
    writer.sample_with(1, KERNEL | EXACT, timer, |fields| fields.words(&chain));
    fs::write(project.root.join("perf.data"), writer.finish()).unwrap();
    let symbols = ["_text", "asm_sysvec_apic_timer_interrupt", "_etext"].iter().enumerate();
    let symbols =
        symbols.map(|(index, name)| format!("{:x} T {name}\n", TEXT + 0x100 * index as u64));
    fs::write(project.root.join("kallsyms"), symbols.collect::<String>()).unwrap();

    let mut client = project.start(json!({"kallsyms": "kallsyms"}));
    client.command("hottestCallee", cursor(&project.source, line));
    client.is_told("no sampled call");
    let hover = client.request("textDocument/hover", cursor(&project.source, line));
    assert!(hover.to_string().contains("asm_sysvec_apic_timer_interrupt"), "{hover}");
    client.command("callers", cursor(&project.source, line));
    client.is_told("in libhost.so, whose source is not here");
}

#[test]
fn assembly_opens_on_the_hot_instruction_and_links_back() {
    let project = Project::ledger();
    let hot = project.line("hot line");
    let assembly = shown(&mut project.start_native(), "showAssembly", cursor(&project.source, hot));
    assert_eq!(assembly["title"], "settle.s");
    let row =
        assembly["text"].as_str().unwrap().lines().nth(assembly["line"].as_u64().unwrap() as usize);
    assert!(row.unwrap().contains("div "), "{row:?}");
    assert!(assembly["text"].to_string().contains("jne    +0x"), "{assembly}");
    let on_row = |list: &'static str| {
        items(&assembly[list]).iter().find(|it| it["line"] == assembly["line"]).unwrap()
    };
    assert_eq!((line(on_row("links")), &on_row("marks")["level"]), (hot, &json!(5)));
}

#[test]
fn events_and_threads_are_chosen() {
    let project = Project::ledger();
    let (hot, cool) = (project.line("hot line"), project.line("// recursion"));
    let samples = [(1, 7, "settle", hot), (1, 8, "audit", cool), (2, 8, "audit", cool)];
    fs::write(project.root.join("perf.data"), recording(&project.root.join("ledger"), &samples))
        .unwrap();
    let mut client = project.start_native();
    let shares = |client: &mut Client| {
        [hot, cool]
            .map(|line| {
                client.label(&project.source, line).map(|it| it[..it.find('%').unwrap()].to_owned())
            })
            .map(Option::unwrap_or_default)
    };
    assert_eq!(shares(&mut client), ["50.0", "50.0"]);

    client.command("selectThread", json!({"value": "worker7"}));
    assert_eq!(shares(&mut client), ["100.0", ""]);
    let threads =
        client.request("heatline/completeCommand", json!({"command": "heatline.selectThread"}));
    assert_eq!(threads, json!(["all", "7", "8"]));
    client.command("selectThread", json!("all"));

    let pick = shown(&mut client, "selectEvent", Value::Null);
    assert_eq!([&pick["items"][0]["current"], &pick["items"][1]["current"]], [true, false]);
    client.request("workspace/executeCommand", pick["items"][1]["command"].clone());
    assert_eq!(shares(&mut client), ["", "100.0"]);
    assert_eq!(client.request("heatline/status", Value::Null)["text"], "perf.data · page-faults");
    client.command("selectEvent", json!({"value": "cycles"}));
    client.is_told("no event 'cycles'");

    // The next recording has no such event, and is shown all the same.
    fs::copy(fixture("profiles/c/perf.data"), project.root.join("perf.data")).unwrap();
    client.is_told("no event 'page-faults'");
    assert!(client.label(&project.source, hot).is_some());
}

#[test]
fn a_plain_client_chooses_through_messages() {
    let project = Project::ledger();
    fs::copy(fixture("profiles/c/zstd.data"), project.root.join("perf.data.old")).unwrap();
    let mut client = project.start(Value::Null);
    client.command("selectRecording", Value::Null);
    client.answer("window/showMessageRequest", |it| {
        items(&it["actions"])
            .iter()
            .find(|action| action.to_string().contains(".old"))
            .unwrap()
            .clone()
    });
    client.until(|it| {
        it.request("heatline/status", Value::Null)["recording"].to_string().contains(".old")
    });
}

#[test]
fn a_client_without_dialogs_is_told_the_choices() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    client.command("hotLines", Value::Null);
    let asked = client.next(|it| it["method"] == "window/showMessageRequest");
    client.send(json!({"id": asked["id"], "error": {"code": -32601, "message": "not found"}}));
    client.is_told("Hot lines: ledger.c:7 ");
}

#[test]
fn a_plain_client_opens_assembly_through_a_code_action() {
    let project = Project::ledger();
    let window = json!({"window": {"showDocument": {"support": true}}});
    let (mut client, hot) =
        (project.start_with(json!({"capabilities": window})), project.line("hot line"));
    client.hints(&project.source);
    let mut params = document(&project.source);
    (params["range"], params["context"]) = (range([hot, 0], [hot, 0]), json!({"diagnostics": []}));
    let actions = client.request("textDocument/codeAction", params);
    let action =
        items(&actions).iter().find(|it| it["command"] == "heatline.showAssembly").unwrap();
    client.request("workspace/executeCommand", action.clone());
    let shown = client.answer("window/showDocument", |_| json!({"success": true}));
    let path = &shown["uri"].as_str().unwrap()["file://".len()..];
    assert!(fs::read_to_string(path).unwrap().contains("ledger.c:7"));
    client.notify("exit", Value::Null);
    client.exit_code(false);
    assert!(!fs::exists(path).unwrap());
}
