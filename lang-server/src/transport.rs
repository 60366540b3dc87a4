//! Runs the server on standard input and output, and ends it.

use std::io;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Duration;

use futures::{FutureExt, SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tower_lsp::LspService;
use tower_lsp::jsonrpc::{Error, Id, Request, Response};
use tower_service::Service;

use crate::backend::{self, Backend};
use crate::wire;

/// For the last responses to be written.
const GRACE: Duration = Duration::from_millis(500);

enum Incoming {
    /// Or a notification.
    Request(Request),
    Response(Response),
    Unreadable(Error),
}

/// Serves one client. The status is 0 if it asked for `shutdown` before it left.
pub fn serve() -> io::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (sender, incoming) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        std::iter::from_fn(|| wire::read(&mut input)).all(|body| sender.send(parse(&body)).is_ok())
    });
    let was_shut_down = runtime.block_on(route(incoming));
    runtime.shutdown_background();
    Ok(ExitCode::from(u8::from(!was_shut_down)))
}

fn parse(body: &str) -> Incoming {
    let Ok(mut message) = serde_json::from_str::<Value>(body) else {
        return Incoming::Unreadable(Error::parse_error());
    };
    let parsed = match message["method"].as_str() {
        None => serde_json::from_value(message).map(Incoming::Response),
        Some(method) => {
            // Clients send `null`, `{}` or `[]` for no parameters, and tower-lsp refuses them all.
            if backend::WITHOUT_PARAMETERS.contains(&method) {
                message.as_object_mut().map(|message| message.remove("params"));
            }
            serde_json::from_value(message).map(Incoming::Request)
        }
    };
    parsed.unwrap_or(Incoming::Unreadable(Error::invalid_request()))
}

/// Handlers start in the order of their messages. Returns whether the server was shut down.
async fn route(mut incoming: mpsc::UnboundedReceiver<Incoming>) -> bool {
    let (mut service, socket) = backend::service();
    let (outgoing, mut responses) = socket.split();
    tokio::spawn(outgoing.for_each(async |request| wire::write(&request)));
    let (mut handlers, mut was_shut_down) = (JoinSet::new(), false);
    while let Some(message) = incoming.recv().await {
        match message {
            Incoming::Unreadable(error) => wire::write(&Response::from_error(Id::Null, error)),
            Incoming::Response(response) => _ = responses.send(response).await,
            Incoming::Request(request) => match request.method() {
                "exit" => break,
                // These two decide how the next message is answered.
                "initialize" => _ = answer(&mut service, request).await,
                "shutdown" => was_shut_down |= answer(&mut service, request).await,
                _ => _ = handlers.spawn(answer(&mut service, request)),
            },
        }
        while handlers.try_join_next().is_some() {}
    }
    let _ = tokio::time::timeout(GRACE, handlers.join_all()).await;
    was_shut_down
}

/// Every request gets a response, even if its handler panics. Gives whether it succeeded.
fn answer(
    service: &mut LspService<Backend>,
    request: Request,
) -> impl Future<Output = bool> + use<> {
    let id = request.id().cloned();
    AssertUnwindSafe(service.call(request)).catch_unwind().map(|outcome| {
        let Some(id) = id else { return true };
        let response = match outcome {
            Ok(Ok(Some(response))) => response,
            // tower-lsp ignores unknown methods that start with `$/`, as only notifications may be.
            Ok(_) => Response::from_error(id, Error::method_not_found()),
            Err(_) => Response::from_error(id, Error::internal_error()),
        };
        wire::write(&response);
        response.is_ok()
    })
}
