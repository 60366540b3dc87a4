//! What the standard requests say.

use serde_json::{Value, json};

use super::Project;
use crate::support::lsp::{check_line_costs, cursor, document};
use crate::support::{items, run};

#[test]
fn the_numbers_are_annotate_s() {
    for (language, program) in [("c", "ledger"), ("cpp", "chase"), ("rust", "collatz")] {
        let project = Project::new(language, program);
        let annotation = run(project.tool("annotate").args(["--format", "json"])).json();
        assert!(check_line_costs(&mut project.start(json!({"threshold": 0})), &annotation) > 1);
    }
}

#[test]
fn the_hot_line_outshines_its_callers() {
    let project = Project::ledger();
    let marks = project.start_native().request("heatline/marks", document(&project.source));
    let level = |marker| {
        &items(&marks["marks"]).iter().find(|it| it["line"] == project.line(marker)).unwrap()["level"]
    };
    assert_eq!([level("hot line"), level("the call from main")], [5, 2]);
}

#[test]
fn lenses_stand_on_the_names_of_functions_inlined_or_not() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    client.hints(&project.source);
    let lenses = client.request("textDocument/codeLens", document(&project.source));
    let lines: Vec<_> =
        items(&lenses).iter().map(|it| it["range"]["start"]["line"].clone()).collect();
    let names = [
        "long divide(",
        "long share(",
        "long tax(",
        "long fee(",
        "long settle(",
        "long audit(",
        "main(",
    ];
    assert_eq!(lines, names.map(|name| project.line(name)));
    // Five frames of `audit` are on each stack, and it still counts once.
    let [audit, main] = [5, 6].map(|index| &lenses[index]["command"]["title"]);
    assert_eq!(audit, main);
}

#[test]
fn hover_tells_what_is_behind_a_line() {
    let project = Project::ledger();
    let markdown = json!({"textDocument": {"hover": {"contentFormat": ["markdown"]}}});
    let mut client = project.start_with(json!({"capabilities": markdown}));
    client.hints(&project.source);
    let mut hover = |marker| {
        let hover =
            client.request("textDocument/hover", cursor(&project.source, project.line(marker)));
        hover["contents"]["value"].as_str().unwrap_or_default().to_owned()
    };
    let (inlining, calling) = (hover("fourth caller"), hover("return settle("));
    for part in [
        "Samples of cpu-clock",
        "fee › … › divide  ledger.c:7",
        "**Callers**",
        "audit  ledger.c:30",
        "div ",
    ] {
        assert!(inlining.contains(part), "{part} in {inlining}");
    }
    assert!(
        calling.contains("**Callees**") && calling.contains("settle  ledger.c:22"),
        "{calling}"
    );
    assert_eq!(hover("#include"), "");
}

#[test]
fn the_call_hierarchy_passes_through_inlined_calls() {
    let project = Project::ledger();
    let mut client = project.start(Value::Null);
    client.hints(&project.source);
    let at = cursor(&project.source, project.line("long audit("));
    let mut item = client.request("textDocument/prepareCallHierarchy", at)[0].take();
    let callers = client.request("callHierarchy/incomingCalls", json!({"item": item}));
    let mut names: Vec<_> =
        items(&callers).iter().map(|it| it["from"]["name"].to_string()).collect();
    names.sort();
    assert_eq!(names, ["\"audit\"", "\"main\""]);

    for (callee, site) in
        [("settle", "return settle("), ("fee", "fourth caller"), ("tax", "third caller")]
    {
        let calls = client.request("callHierarchy/outgoingCalls", json!({"item": item}));
        let call = items(&calls).iter().find(|it| it["to"]["name"] == callee).unwrap();
        assert_eq!(call["fromRanges"][0]["start"]["line"], project.line(site));
        assert_eq!(call["to"]["detail"].to_string().contains("inlined"), callee != "settle");
        item = call["to"].clone();
    }
}

#[test]
fn symbols_and_hot_spots_are_the_hot_functions() {
    let project = Project::new("cpp", "chase");
    let mut client = project.start_native();
    client.hints(&project.source);
    let symbols = client.request("workspace/symbol", json!({"query": "LOOK_up"}));
    assert_eq!(symbols[0]["location"]["range"]["start"]["line"], project.line("long look_up("));
    let spots = client.request("heatline/hotSpots", json!({}));
    let spot =
        |name| items(&spots).iter().find(|it| it["label"].to_string().contains(name)).unwrap();
    for (name, marker) in [("chase", "hot line"), ("look_up", "library call")] {
        assert_eq!(
            spot(name)["children"][0]["location"]["range"]["start"]["line"],
            project.line(marker)
        );
    }
}
