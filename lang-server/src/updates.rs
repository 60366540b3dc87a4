//! Takes in what the engine reports, and tells the client.

use std::path::Path;
use std::sync::Arc;

use heatline_analysis::{FileHeat, Heat};
use heatline_render::{Terminal, printable, text};
use lsp_types::MessageType;

use crate::engine::{Shown, Update};
use crate::progress::Bar;
use crate::protocol::{Phase, Status};
use crate::server::{Answer, Load, Server};
use crate::wording::{SEPARATOR, file_name};

const NO_RECORDING: &str = "no recording was found in the workspace; make one with \
    `heatline record -- PROGRAM` or `perf record PROGRAM`, or set the option `recording`";

pub(crate) async fn follow(server: Arc<Server>) {
    let mut updates = server.updates.lock().await;
    let mut bar = None;
    // A problem is told once, and not again for as long as it lasts.
    let mut told: Vec<String> = Vec::new();
    while let Some(update) = updates.recv().await {
        match update {
            Update::Loading(recording) => {
                let title = format!("Loading {}", file_name(&recording));
                let shows_progress = server.state().abilities.progress;
                bar = shows_progress.then(|| Bar::begin(server.client.clone(), title));
                server.load.send_modify(|load| {
                    *load = if *load == Load::First { Load::First } else { Load::Again };
                });
                show_busy(&server, format!("loading {}", file_name(&recording))).await;
            }
            Update::Waiting(recording) => {
                show_busy(&server, format!("waiting for {}", file_name(&recording))).await;
            }
            Update::Progress(progress) => bar.iter().for_each(|bar| bar.advance(progress)),
            Update::Loaded { outcome, waiters } => {
                bar = None;
                let (status, problems) = describe(&server, outcome.as_ref());
                let heat = outcome.and_then(|(_, shown)| Some(shown.ok()?.heat));
                let is_new = {
                    let mut state = server.state();
                    let untold = problems.iter().filter(|problem| !told.contains(problem));
                    state.complaints.extend(untold.cloned());
                    let is_new_status =
                        std::mem::replace(&mut state.status, status.clone()) != status;
                    state.set_heat(heat) || is_new_status
                };
                told = problems;
                server.load.send_replace(Load::Done);
                if is_new {
                    announce(&server).await;
                    for warning in &status.warnings {
                        server.client.log_message(MessageType::WARNING, warning).await;
                    }
                }
                drop(waiters);
            }
            Update::Notes { feature, notes } => {
                if server.state().set_notes(feature, notes) {
                    announce(&server).await;
                }
            }
            Update::Log(message) => server.client.log_message(MessageType::WARNING, message).await,
        }
    }
}

/// Tells the client to ask for everything again, and the user what is wrong.
pub(crate) async fn announce(server: &Server) {
    let (abilities, complaints) = {
        let mut state = server.state();
        (state.abilities, std::mem::take(&mut state.complaints))
    };
    send_status(server).await;
    // The replies are of no use, and may never come.
    let (for_hints, for_lenses) = (server.client.clone(), server.client.clone());
    if abilities.refresh_hints {
        tokio::spawn(async move { for_hints.inlay_hint_refresh().await });
    }
    if abilities.refresh_lenses {
        tokio::spawn(async move { for_lenses.code_lens_refresh().await });
    }
    for complaint in complaints {
        server.tell(MessageType::WARNING, &complaint).await;
    }
}

async fn show_busy(server: &Server, text: String) {
    {
        let status = &mut server.state().status;
        (status.state, status.text) = (Phase::Loading, text);
    }
    send_status(server).await;
}

async fn send_status(server: &Server) {
    let status =
        Some(server.state()).filter(|it| it.abilities.is_native).map(|it| it.status.clone());
    if let Some(status) = status {
        server.client.send_notification::<Status>(status).await;
    }
}

/// The status, and those of its problems that deserve a message.
fn describe(
    server: &Server,
    outcome: Option<&(std::path::PathBuf, Answer<Shown>)>,
) -> (Status, Vec<String>) {
    let Some((path, shown)) = outcome else {
        let (text, detail) = ("no recording".into(), NO_RECORDING.into());
        // Our own clients start in every project, and have a status bar to say it in.
        let problems = (!server.state().abilities.is_native).then(|| NO_RECORDING.into());
        let status = Status { state: Phase::Empty, text, detail, ..Status::default() };
        return (status, problems.into_iter().collect());
    };
    let recording = Some(path.display().to_string());
    match shown {
        Err(error) => {
            let text = format!("cannot show {}", file_name(path));
            let detail = printable(error).into_owned();
            let status =
                Status { state: Phase::Error, text, detail, recording, ..Status::default() };
            (status, vec![error.clone()])
        }
        Ok(Shown { selection, heat }) => {
            let mut problems = heat.problems.clone();
            if problems.is_empty() {
                problems.extend(why_nothing_shows(path, heat));
            }
            let others = heat.overview.warnings.iter().filter(|it| !problems.contains(it));
            let warnings = problems.iter().chain(others).cloned().chain(staleness(heat));
            let warnings: Vec<_> = warnings.map(|it| printable(&it).into_owned()).collect();

            let (filter, event) = (&selection.filter, heat.overview.event.clone());
            let threads =
                filter.tids.iter().map(|tid| format!("thread {tid}")).chain(filter.comms.clone());
            let parts: Vec<_> =
                [file_name(path)].into_iter().chain(event.clone()).chain(threads).collect();
            let text = printable(&parts.join(SEPARATOR)).into_owned();
            let mut heading = Vec::new();
            let _ = text::overview(&mut heading, &Terminal::default(), &heat.overview);
            let detail = format!("{}{}", String::from_utf8_lossy(&heading), warnings.join("\n"));
            let detail = detail.trim_end().to_owned();
            (Status { state: Phase::Ready, text, detail, recording, event, warnings }, problems)
        }
    }
}

fn costly_own_files(heat: &Heat) -> impl Iterator<Item = &FileHeat> {
    heat.files.iter().filter(|file| file.is_own && !file.lines.is_empty())
}

fn why_nothing_shows(recording: &Path, heat: &Heat) -> Option<String> {
    if costly_own_files(heat).any(|file| file.saved.is_some()) {
        return None;
    }
    let missing = costly_own_files(heat).next().map(|file| {
        let path = file.path.display();
        format!("{path} was not found; open its project, or set the option `sourceMap`")
    });
    let warning = heat.overview.warnings.first().cloned();
    let cause = missing.or(warning);
    let cause = cause.as_deref().unwrap_or("no sample is in code with debug info; build with -g");
    Some(format!("{} has no lines to show: {cause}", file_name(recording)))
}

fn staleness(heat: &Heat) -> Option<String> {
    let mut stale = costly_own_files(heat).filter(|file| file.stale && file.saved.is_some());
    let first = file_name(&stale.next()?.local);
    let files = match stale.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    };
    Some(format!(
        "{files} changed after the build, so the marks are stale; rebuild and record again"
    ))
}
