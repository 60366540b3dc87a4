//! The handlers' way to the state, the database and the client.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heatline_analysis::{Database, Selection};
use heatline_render::printable;
use lsp_types::MessageType;
use tokio::sync::{mpsc, oneshot, watch};
use tower_lsp::Client;

use crate::engine::{Engine, Message, Update};
use crate::protocol::Phase;
use crate::state::State;

/// A result, or one line for the user on why there is none.
pub(crate) type Answer<T> = Result<T, String>;

pub(crate) struct Server {
    pub(crate) client: Client,
    pub(crate) engine: Engine,
    pub(crate) updates: tokio::sync::Mutex<mpsc::UnboundedReceiver<Update>>,
    pub(crate) load: watch::Sender<Load>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    First,
    Again,
    Done,
}

impl Server {
    pub(crate) fn new(client: Client) -> Server {
        let (sender, updates) = mpsc::unbounded_channel();
        Server {
            client,
            engine: Engine::start(sender),
            updates: updates.into(),
            load: watch::Sender::new(Load::First),
            state: Mutex::default(),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts loading what the state now asks for. The receiver closes once that is shown.
    pub(crate) fn show_wanted(&self) -> oneshot::Receiver<()> {
        let (done, receiver) = oneshot::channel();
        self.engine.send(Message::Want(Box::new(self.state().wish()), done));
        receiver
    }

    /// During later loads, the last result is still there to answer from.
    pub(crate) async fn first_load(&self) {
        let _ = self.load.subscribe().wait_for(|&load| load != Load::First).await;
    }

    /// Waits only briefly, and gives `None` if the load goes on.
    pub(crate) async fn unless_loading(&self) -> Option<()> {
        briefly(self.load.subscribe().wait_for(|&load| load == Load::Done)).await.map(drop)
    }

    /// Asks the database about what is shown, on another thread. If a file changes meanwhile, the
    /// question is asked again.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl Fn(&Database, &Selection) -> heatline_analysis::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        let mut reply = Some(reply);
        self.engine.send(Message::Ask(Box::new(move |db, selection| {
            if reply.as_ref().is_some_and(|reply| !reply.is_closed()) {
                let answer = question(db, selection);
                reply.take().map(|reply| reply.send(answer));
            }
        })));
        match answer.await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => {
                self.first_load().await;
                Err(self.why_no_answer())
            }
        }
    }

    pub(crate) fn why_no_answer(&self) -> String {
        let status = &self.state().status;
        match status.state {
            Phase::Empty | Phase::Error => status.detail.clone(),
            _ => "there is no answer; the server's log may say why".into(),
        }
    }

    pub(crate) async fn tell(&self, kind: MessageType, message: &str) {
        self.client.show_message(kind, format!("heatline: {}", printable(message))).await;
    }
}

/// Gives up soon. Editors show a hover or a list of symbols when all their servers have answered,
/// so waiting would hold up the others.
pub(crate) async fn briefly<T>(work: impl Future<Output = T>) -> Option<T> {
    const PATIENCE: Duration = Duration::from_millis(1500);
    tokio::time::timeout(PATIENCE, work).await.ok()
}
