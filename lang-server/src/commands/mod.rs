//! The commands. Each turns its arguments into something to show, and knows no editor.

mod accesses;
mod assembly;
mod flame;
mod navigate;
mod present;
mod record;
mod select;
mod upkeep;

use std::pin::Pin;
use std::sync::Arc;

use heatline_analysis::SourceLine;
use lsp_types::{Command, Position, TextDocumentIdentifier, Url};
use serde_json::{Value, json};
use tower_lsp::jsonrpc;

pub(crate) use self::select::complete;
use crate::protocol::{Arguments, CommandInfo, Show};
use crate::server::{Answer, Server};

pub(crate) const SHOW_ASSEMBLY: &str = "heatline.showAssembly";

type Running<'a> = Pin<Box<dyn Future<Output = Answer<Show>> + Send + 'a>>;

struct Entry {
    command: &'static str,
    /// What the user types.
    name: &'static str,
    title: &'static str,
    /// It is offered as a code action, which is how a plain editor sends the cursor.
    uses_cursor: bool,
    run: for<'a> fn(&'a Server, Arguments) -> Running<'a>,
}

const COMMANDS: &[Entry] = &[
    Entry {
        command: select::RECORDING,
        name: "recording",
        title: "Choose the recording",
        uses_cursor: false,
        run: |server, arguments| Box::pin(select::recording(server, arguments)),
    },
    Entry {
        command: select::EVENT,
        name: "event",
        title: "Choose the event",
        uses_cursor: false,
        run: |server, arguments| Box::pin(select::event(server, arguments)),
    },
    Entry {
        command: select::THREAD,
        name: "thread",
        title: "Choose the thread",
        uses_cursor: false,
        run: |server, arguments| Box::pin(select::thread(server, arguments)),
    },
    Entry {
        command: "heatline.hotLines",
        name: "lines",
        title: "List the hot lines",
        uses_cursor: false,
        run: |server, _| Box::pin(navigate::hot_lines(server)),
    },
    Entry {
        command: "heatline.nextHotLine",
        name: "next",
        title: "Go to the next hot line",
        uses_cursor: true,
        run: |server, arguments| Box::pin(navigate::step(server, arguments, 1)),
    },
    Entry {
        command: "heatline.previousHotLine",
        name: "previous",
        title: "Go to the previous hot line",
        uses_cursor: true,
        run: |server, arguments| Box::pin(navigate::step(server, arguments, -1)),
    },
    Entry {
        command: "heatline.hottestCallee",
        name: "callee",
        title: "Go to the hottest callee",
        uses_cursor: true,
        run: |server, arguments| Box::pin(navigate::hottest_callee(server, arguments)),
    },
    Entry {
        command: "heatline.callers",
        name: "callers",
        title: "List the sampled callers",
        uses_cursor: true,
        run: |server, arguments| Box::pin(navigate::callers(server, arguments)),
    },
    Entry {
        command: SHOW_ASSEMBLY,
        name: "assembly",
        title: "Show the annotated assembly",
        uses_cursor: true,
        run: |server, arguments| Box::pin(assembly::show(server, arguments)),
    },
    Entry {
        command: "heatline.flameGraph",
        name: "flame",
        title: "Show a flame graph",
        uses_cursor: false,
        run: |server, _| Box::pin(flame::show(server, false)),
    },
    Entry {
        command: "heatline.flameGraphChanges",
        name: "flame-changes",
        title: "Show a flame graph of the changes since the last recording",
        uses_cursor: false,
        run: |server, _| Box::pin(flame::show(server, true)),
    },
    Entry {
        command: "heatline.recordAgain",
        name: "record",
        title: "Record again",
        uses_cursor: false,
        run: |server, arguments| Box::pin(record::again(server, arguments)),
    },
    Entry {
        command: "heatline.fieldAccesses",
        name: "accesses",
        title: "List the lines that access the field",
        uses_cursor: true,
        run: |server, arguments| Box::pin(accesses::list(server, arguments)),
    },
    Entry {
        command: "heatline.reload",
        name: "reload",
        title: "Load everything again",
        uses_cursor: false,
        run: |server, _| Box::pin(upkeep::reload(server)),
    },
    Entry {
        command: "heatline.clearSnapshots",
        name: "clear-snapshots",
        title: "Clear the snapshot cache",
        uses_cursor: false,
        run: |_, _| Box::pin(upkeep::clear_snapshots()),
    },
];

pub(crate) fn list() -> Vec<CommandInfo> {
    let info = |&Entry { command, name, title, .. }| CommandInfo { command, name, title };
    COMMANDS.iter().map(info).collect()
}

pub(crate) async fn execute(
    server: &Arc<Server>,
    command: &str,
    arguments: Vec<Value>,
) -> jsonrpc::Result<()> {
    let shown = run(server, command, arguments)?.await;
    present::present(server, shown).await;
    Ok(())
}

fn run<'a>(
    server: &'a Server,
    command: &str,
    arguments: Vec<Value>,
) -> jsonrpc::Result<Running<'a>> {
    let entry = (COMMANDS.iter().find(|entry| entry.command == command))
        .ok_or_else(|| jsonrpc::Error::invalid_params(format!("no command {command}")))?;
    let mut arguments: Arguments = match arguments.into_iter().next() {
        // A command line, as Helix's, gives the value alone.
        Some(Value::String(value)) => Arguments { value: Some(value), ..Arguments::default() },
        Some(Value::Number(value)) => {
            Arguments { value: Some(value.to_string()), ..Arguments::default() }
        }
        Some(object @ Value::Object(_)) => serde_json::from_value(object)
            .map_err(|error| jsonrpc::Error::invalid_params(error.to_string()))?,
        _ => Arguments::default(),
    };
    arguments.value.take_if(|value| value.is_empty());
    Ok(Box::pin(async move {
        server.first_load().await;
        (entry.run)(server, arguments).await
    }))
}

pub(crate) fn at_cursor(command: &str, title: String, uri: &Url, position: Position) -> Command {
    let text_document = Some(TextDocumentIdentifier::new(uri.clone()));
    let arguments = Arguments { text_document, position: Some(position), value: None };
    Command::new(title, command.into(), Some(vec![json!(arguments)]))
}

pub(crate) fn all_at_cursor(uri: &Url, position: Position) -> impl Iterator<Item = Command> {
    (COMMANDS.iter().filter(|entry| entry.uses_cursor))
        .map(move |it| at_cursor(it.command, format!("heatline: {}", it.title), uri, position))
}

/// The compiled line at the cursor, or the nearest above it.
fn cursor(server: &Server, arguments: &Arguments) -> Answer<SourceLine> {
    if server.state().heat().is_none() {
        return Err(server.why_no_answer());
    }
    let (document, position) = (arguments.text_document.as_ref().zip(arguments.position))
        .ok_or("this command needs the cursor; run it from a source file, or as a code action")?;
    let state = server.state();
    Ok(state.page(&document.uri).ok_or("no sample is in this file")?.compiled_near(position.line))
}

const NO_FUNCTION: &str = "the cursor is in no function that has samples";
