//! Choosing the recording, the event and the thread.

use std::time::Duration;

use heatline_analysis::{Discovery, Filter, FoundRecording, Selection, ThreadCost};
use heatline_render::printable;
use heatline_render::text::grouped;
use lsp_types::Command;
use serde_json::json;

use crate::protocol::{Arguments, PickItem, Show};
use crate::server::{Answer, Server};
use crate::wording;

pub(super) const RECORDING: &str = "heatline.selectRecording";
pub(super) const EVENT: &str = "heatline.selectEvent";
pub(super) const THREAD: &str = "heatline.selectThread";

const NEWEST: &str = "newest";
const ALL: &str = "all";

struct Choice {
    value: String,
    description: String,
    current: bool,
}

pub(super) async fn recording(server: &Server, arguments: Arguments) -> Answer<Show> {
    let Some(value) = arguments.value else {
        return Ok(pick("Recording", RECORDING, recordings(server).await?));
    };
    let path = Some(server.state().resolve(value.as_ref())).filter(|_| value != NEWEST);
    if let Some(missing) = path.as_ref().filter(|path| !path.exists()) {
        return Err(format!("{}: no such file", missing.display()));
    }
    server.state().recording = path;
    show_choice(server).await
}

pub(super) async fn event(server: &Server, arguments: Arguments) -> Answer<Show> {
    let Some(value) = arguments.value else { return Ok(pick("Event", EVENT, events(server)?)) };
    let event = Some(value.clone());
    let check = server.ask(move |db, selection| {
        db.overview(&refiltered(selection, |filter| filter.event = event.clone()))
    });
    check.await?;
    server.state().filter.event = Some(value);
    show_choice(server).await
}

pub(super) async fn thread(server: &Server, arguments: Arguments) -> Answer<Show> {
    let Some(value) = arguments.value else {
        return Ok(pick("Thread", THREAD, threads(server).await?));
    };
    let (known, _) = thread_costs(server).await?;
    let (tids, comms) = match value.parse() {
        _ if value == ALL => Default::default(),
        Ok(tid) if known.iter().any(|thread| thread.tid == tid) => (vec![tid], Vec::new()),
        _ if known.iter().any(|thread| thread.name == value) => (Vec::new(), vec![value]),
        _ => return Err(format!("no thread with the id or name '{value}' has samples")),
    };
    {
        let filter = &mut server.state().filter;
        (filter.tids, filter.comms) = (tids, comms);
    }
    show_choice(server).await
}

/// The values that a command takes.
pub(crate) async fn complete(server: &Server, command: &str) -> Vec<String> {
    let choices = match command {
        RECORDING => recordings(server).await,
        _ if server.unless_loading().await.is_none() => return Vec::new(),
        EVENT => events(server),
        THREAD => threads(server).await,
        _ => return Vec::new(),
    };
    choices.into_iter().flatten().map(|choice| choice.value).collect()
}

async fn show_choice(server: &Server) -> Answer<Show> {
    let _ = server.show_wanted().await;
    Ok(Show::Nothing)
}

fn pick(title: &str, command: &str, choices: Vec<Choice>) -> Show {
    let item = |Choice { value, description, current }| {
        let label = printable(&value).into_owned();
        let command =
            Command::new(label.clone(), command.into(), Some(vec![json!({"value": value})]));
        PickItem { label, description, current, command }
    };
    Show::Pick { title: title.into(), items: choices.into_iter().map(item).collect() }
}

async fn recordings(server: &Server) -> Answer<Vec<Choice>> {
    let roots = server.state().wish().config.workspace;
    let search = tokio::task::spawn_blocking(move || Discovery::search(&roots));
    let found = search.await.map_err(|error| error.to_string())?.recordings;
    let state = server.state();
    let choice = |FoundRecording { path, modified }| Choice {
        value: state.relative(&path),
        description: age(modified.elapsed().unwrap_or_default()),
        current: state.recording.as_ref() == Some(&path),
    };
    let description = "whichever was made last".into();
    let newest = Choice { value: NEWEST.into(), description, current: state.recording.is_none() };
    Ok([newest].into_iter().chain(found.into_iter().map(choice)).collect())
}

fn age(age: Duration) -> String {
    match age.as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn events(server: &Server) -> Answer<Vec<Choice>> {
    let overview = server.state().overview().cloned();
    let overview = overview.ok_or_else(|| server.why_no_answer())?;
    let shown = overview.event.unwrap_or_default();
    let sampled = overview.events.into_iter().filter(|event| !event.cost.is_zero());
    let choices = sampled.map(|event| Choice {
        description: format!("{} samples", grouped(event.cost.samples)),
        current: shown.split(" + ").any(|name| name == event.name),
        value: event.name,
    });
    Ok(choices.collect())
}

async fn threads(server: &Server) -> Answer<Vec<Choice>> {
    let (threads, filter) = thread_costs(server).await?;
    let whole = threads.iter().map(|thread| thread.cost).sum();
    let choice = |ThreadCost { tid, name, cost }| Choice {
        value: tid.to_string(),
        description: [printable(&name).into(), wording::percent(cost, whole)]
            .join(wording::SEPARATOR),
        current: filter.tids.contains(&tid) || filter.comms.contains(&name),
    };
    let current = filter.tids.is_empty() && filter.comms.is_empty();
    let all = Choice { value: ALL.into(), description: "every thread".into(), current };
    Ok([all].into_iter().chain(threads.into_iter().map(choice)).collect())
}

/// All threads, and the filter that is in force.
async fn thread_costs(server: &Server) -> Answer<(Vec<ThreadCost>, Filter)> {
    let costs = server.ask(|db, selection| {
        let all = refiltered(selection, |filter| (filter.tids, filter.comms) = Default::default());
        Ok((db.thread_costs(&all)?, selection.filter.clone()))
    });
    costs.await
}

fn refiltered(selection: &Selection, change: impl FnOnce(&mut Filter)) -> Selection {
    let mut selection = selection.clone();
    change(&mut selection.filter);
    selection
}
