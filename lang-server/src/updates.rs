//! Takes in what the engine reports, and tells the client.

use std::sync::Arc;

use heatline_base::FxHashSet;
use heatline_render::printable;
use lsp_types::MessageType;

use crate::engine::Update;
use crate::progress::Bar;
use crate::protocol::Phase;
use crate::server::{Load, Server};
use crate::status::describe;
use crate::wire;
use crate::wording::file_name;

pub(crate) async fn follow(server: Arc<Server>) {
    let mut updates = server.updates.lock().await;
    let mut bar = None;
    // A problem is told once, and not again for as long as it lasts.
    let mut told: Vec<String> = Vec::new();
    let mut failures = FxHashSet::default();
    while let Some(update) = updates.recv().await {
        match update {
            Update::Loading(recording) => {
                let title = format!("Loading {}", file_name(&recording));
                let shows_progress = server.state().abilities.progress;
                bar = shows_progress.then(|| Bar::begin(server.client.clone(), title));
                server.load.send_modify(|load| {
                    *load = if *load == Load::First { Load::First } else { Load::Again };
                });
                show_busy(&server, format!("loading {}", file_name(&recording)));
            }
            Update::Waiting(recording) => {
                show_busy(&server, format!("waiting for {}", file_name(&recording)));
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
            Update::ChoreFailed(cause) => {
                if failures.insert(cause.clone()) {
                    server.tell(MessageType::WARNING, &cause).await;
                }
            }
            Update::Log(message) => {
                server.client.log_message(MessageType::WARNING, printable(&message)).await;
            }
        }
    }
}

/// Tells the client to ask for everything again, and the user what is wrong.
pub(crate) async fn announce(server: &Server) {
    let (abilities, complaints) = {
        let mut state = server.state();
        (state.abilities, std::mem::take(&mut state.complaints))
    };
    send_status(server);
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

fn show_busy(server: &Server, text: String) {
    {
        let status = &mut server.state().status;
        (status.state, status.text) = (Phase::Loading, text);
    }
    send_status(server);
}

fn send_status(server: &Server) {
    let state = server.state();
    if state.abilities.is_native {
        wire::notify("heatline/status", &state.status);
    }
}
