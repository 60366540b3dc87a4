//! Showing a command's result, with no more than standard LSP where the client has no more.

use std::sync::Arc;

use lsp_types::{
    Location, MessageActionItem, MessageType, Position, Range, ShowDocumentParams, Url,
};

use crate::protocol::{LocationItem, Show};
use crate::server::{Answer, Server};
use crate::{wire, wording};

pub(super) async fn present(server: &Arc<Server>, shown: Answer<Show>) {
    let is_native = server.state().abilities.is_native;
    match shown {
        Err(problem) => server.tell(MessageType::WARNING, &problem).await,
        Ok(Show::Message(message)) => server.tell(MessageType::INFO, &message).await,
        Ok(Show::Nothing) => {}
        Ok(show) if is_native => wire::notify("heatline/show", &show),
        Ok(show) => {
            // The user may take any time to choose, and the command need not wait.
            let server = server.clone();
            tokio::spawn(async move {
                if let Err(problem) = present_plainly(&server, show).await {
                    server.tell(MessageType::WARNING, &problem).await;
                }
            });
        }
    }
}

async fn present_plainly(server: &Server, mut show: Show) -> Answer<()> {
    loop {
        show = match show {
            Show::Pick { title, mut items } => {
                let labels = items.iter().map(|it| format!("{} ({})", it.label, it.description));
                let Some(chosen) = choose(server, title, labels.collect()).await else {
                    return Ok(());
                };
                let command = items.swap_remove(chosen).command;
                let running =
                    super::run(server, &command.command, command.arguments.unwrap_or_default());
                running.map_err(|error| error.to_string())?.await?
            }
            Show::Locations { title, mut items } => {
                let label = |LocationItem { label, location, .. }: &LocationItem| {
                    format!("{}  {}", place(location), label.trim_start())
                };
                match choose(server, title, items.iter().map(label).collect()).await {
                    Some(chosen) => Show::Jump { location: items.swap_remove(chosen).location },
                    None => Show::Nothing,
                }
            }
            Show::Document(document) => {
                let start = Position::new(document.line, 0);
                let uri = scratch_file(server, &document.title, &document.text)?;
                Show::Jump { location: Location::new(uri, Range::new(start, start)) }
            }
            Show::FlameGraph { svg, .. } => {
                open(server, scratch_file(server, "flame.svg", &svg)?, None).await
            }
            Show::Run { argv, cwd, .. } => {
                let quoted =
                    argv.and_then(|it| shlex::try_join(it.iter().map(String::as_str)).ok());
                let command = quoted.unwrap_or("heatline record -- COMMAND".into());
                Show::Message(format!("in a terminal in {cwd}, run: {command}"))
            }
            Show::Jump { location } => open(server, location.uri, Some(location.range.start)).await,
            Show::Message(message) => {
                server.tell(MessageType::INFO, &message).await;
                return Ok(());
            }
            Show::Nothing => return Ok(()),
        };
    }
}

/// An editor that has no such dialog, as Helix, is told the first few choices.
async fn choose(server: &Server, title: String, labels: Vec<String>) -> Option<usize> {
    const MOST_OFFERED: usize = 20;
    const MOST_TOLD: usize = 5;
    let action =
        |title: &String| MessageActionItem { title: title.clone(), properties: Default::default() };
    let actions = labels.iter().take(MOST_OFFERED).map(action).collect();
    let asking = server.client.show_message_request(MessageType::INFO, &title, Some(actions));
    let Ok(chosen) = asking.await else {
        let first = labels[..labels.len().min(MOST_TOLD)].join(" | ");
        server.tell(MessageType::INFO, &format!("{title}: {first}")).await;
        return None;
    };
    let chosen = chosen?;
    labels.iter().position(|label| *label == chosen.title)
}

/// Without a cursor the file goes to another program. An editor that cannot open it is told where.
async fn open(server: &Server, uri: Url, cursor: Option<Position>) -> Show {
    let path = uri.to_file_path().unwrap_or_default();
    let line = cursor.map(|cursor| format!(":{}", cursor.line + 1)).unwrap_or_default();
    let params = ShowDocumentParams {
        uri,
        external: Some(cursor.is_none()),
        take_focus: Some(true),
        selection: cursor.map(|cursor| Range::new(cursor, cursor)),
    };
    let is_able = server.state().abilities.show_document;
    match is_able && server.client.show_document(params).await == Ok(true) {
        true => Show::Nothing,
        false => Show::Message(format!("see {}{line}", path.display())),
    }
}

fn place(location: &Location) -> String {
    let path = location.uri.to_file_path().unwrap_or_default();
    format!("{}:{}", wording::file_name(&path), location.range.start.line + 1)
}

fn scratch_file(server: &Server, name: &str, text: &str) -> Answer<Url> {
    let write = || {
        let scratch = &mut server.state().scratch;
        let folder =
            scratch.take().map_or_else(|| tempfile::TempDir::with_prefix("heatline-"), Ok)?;
        let path = scratch.insert(folder).path().join(name);
        std::fs::write(&path, text).map(|()| path)
    };
    let path = write().map_err(|error| format!("cannot write {name}: {error}"))?;
    Url::from_file_path(&path).map_err(|()| format!("see {}", path.display()))
}
