//! The loop in the editor: the change on each line, flame graphs, and recording again.

use serde_json::{Value, json};

use crate::support::lsp::Client;
use crate::support::project::{Project, SOURCE};
use crate::support::{items, line_of, run};

fn start(project: &Project) -> Client {
    let params = json!({"capabilities": {"experimental": {"heatline": true}}});
    let mut client = Client::start(&mut project.tool("ls"), project.path(""), params);
    client.open(project.path("app.c"));
    client
}

fn shown(client: &mut Client, command: &str) -> Value {
    client.command(command, Value::Null);
    client.receive("heatline/show")
}

#[test]
fn a_fixed_line_shows_its_gain_even_with_no_sample_left() {
    let project = Project::new();
    project.record(&[("// slow", 1000), ("// steady", 500)], &["true"]).success();
    let mut client = start(&project);
    let source = project.path("app.c");
    assert!(!client.label(&source, line_of(&source, "// slow") - 1).unwrap().contains('▼'));

    let edited = format!("// One more line.\n{}", SOURCE.replace("n / sink", "n >> 1"));
    client.edit(&source, Value::Null, &edited);
    project.build(&edited, &[]);
    project.save(".bin/next", &[("// steady", 510)]);
    let again = shown(&mut client, "recordAgain");
    let argv: Vec<_> = items(&again["argv"]).iter().map(|it| it.as_str().unwrap()).collect();
    run(project.tool(argv[1]).args(&argv[2..]).current_dir("/")).success();

    let label = |client: &mut Client, marker| client.label(&source, line_of(&source, marker) - 1);
    client.until(|client| label(client, "// slow").is_some_and(|it| it == "▼ gone (1.00 s → 0)"));
    assert_eq!(label(&mut client, "// steady").unwrap(), "100.0% self");
    assert!(
        shown(&mut client, "flameGraphChanges")["svg"].as_str().unwrap().contains("work [-66%]")
    );
}

#[test]
fn a_strangers_recording_names_no_command_to_run() {
    let project = Project::new();
    project.save("perf.data", &[("// slow", 10)]);
    assert_eq!(shown(&mut start(&project), "recordAgain")["argv"], Value::Null);
}

#[test]
fn each_frame_of_a_flame_graph_leads_to_its_hottest_line() {
    let project = Project::new();
    project.save("perf.data", &[("// slow", 10), ("// steady", 50), ("// call", 20)]);
    let graph = shown(&mut start(&project), "flameGraph");
    let svg = graph["svg"].as_str().unwrap();
    let line = |name: &str| {
        let before = &svg[..svg.find(&format!("\"><title>{name} (")).unwrap()];
        let frame: usize = before.rsplit("data-frame=\"").next().unwrap().parse().unwrap();
        graph["links"][frame]["range"]["start"]["line"].as_u64().map(|line| line + 1)
    };
    let marked = |marker| Some(line_of(project.path("app.c"), marker));
    assert_eq!(
        [line("work"), line("main"), line("app")],
        [marked("// steady"), marked("// call"), None]
    );
    assert!(svg.ends_with("</g></svg></svg>") && svg.matches("</svg>").count() == 2);
    assert!(!svg.contains("function init"), "the editor draws it without scripts");
}
