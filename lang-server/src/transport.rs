//! Runs the server on standard input and output, and ends it.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::Notify;
use tower_lsp::jsonrpc::Request;
use tower_service::Service;

use crate::backend;

/// Requests may wait for a load, and must not hold up the edits behind them.
const MOST_PENDING: usize = 4096;
/// For the last responses to be written.
const GRACE: Duration = Duration::from_millis(500);

/// Serves one client. The status is 0 if it asked for `shutdown` before it left.
pub fn serve() -> io::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let ending = Arc::new(Ending::default());
    runtime.block_on(async {
        let (service, socket) = backend::service();
        // tower-lsp reads on after `exit`, so its input passes through a pipe that closes then.
        let (input, mut pipe) = tokio::io::duplex(1 << 20);
        let feed = async {
            let mut stdin = tokio::io::BufReader::with_capacity(1 << 18, tokio::io::stdin());
            tokio::select! {
                _ = tokio::io::copy_buf(&mut stdin, &mut pipe) => {}
                () = ending.exit.notified() => {}
            }
            drop(pipe);
            tokio::time::sleep(GRACE).await;
        };
        let server = tower_lsp::Server::new(input, tokio::io::stdout(), socket)
            .concurrency_level(MOST_PENDING)
            .serve(Watched { service, ending: ending.clone() });
        tokio::select! {
            () = server => {}
            () = feed => {}
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    Ok(ExitCode::from(u8::from(!ending.was_shut_down.load(Ordering::Relaxed))))
}

#[derive(Default)]
struct Ending {
    was_shut_down: AtomicBool,
    exit: Notify,
}

/// Sees each message before tower-lsp does.
struct Watched<S> {
    service: S,
    ending: Arc<Ending>,
}

impl<S: Service<Request>> Service<Request> for Watched<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> S::Future {
        match request.method() {
            "shutdown" => self.ending.was_shut_down.store(true, Ordering::Relaxed),
            "exit" => self.ending.exit.notify_one(),
            _ => {}
        }
        // Clients send `null`, `{}` or `[]` for no parameters, and tower-lsp refuses them all.
        if !backend::WITHOUT_PARAMETERS.contains(&request.method()) {
            return self.service.call(request);
        }
        let (method, id, _) = request.into_parts();
        let bare = id.into_iter().fold(Request::build(method), |request, id| request.id(id));
        self.service.call(bare.finish())
    }
}
