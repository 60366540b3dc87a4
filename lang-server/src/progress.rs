//! Work-done progress for a load.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use heatline_base::Progress;
use lsp_types::notification::Progress as Notification;
use lsp_types::request::WorkDoneProgressCreate;
use lsp_types::*;
use tokio::sync::watch;
use tower_lsp::Client;

/// Ends when it is dropped.
pub(crate) struct Bar(watch::Sender<Option<Progress>>);

impl Bar {
    pub(crate) fn begin(client: Client, title: String) -> Bar {
        let (sender, steps) = watch::channel(None);
        tokio::spawn(report(client, title, steps));
        Bar(sender)
    }

    pub(crate) fn advance(&self, progress: Progress) {
        self.0.send_replace(Some(progress));
    }
}

async fn report(client: Client, title: String, mut steps: watch::Receiver<Option<Progress>>) {
    const PAUSE: Duration = Duration::from_millis(100);
    static BARS: AtomicU64 = AtomicU64::new(0);
    let token = ProgressToken::String(format!("heatline/{}", BARS.fetch_add(1, Ordering::Relaxed)));
    let params = WorkDoneProgressCreateParams { token: token.clone() };
    if client.send_request::<WorkDoneProgressCreate>(params).await.is_err() {
        return;
    }
    let send = |step| {
        let value = ProgressParamsValue::WorkDone(step);
        client.send_notification::<Notification>(ProgressParams { token: token.clone(), value })
    };
    send(WorkDoneProgress::Begin(WorkDoneProgressBegin { title, ..Default::default() })).await;
    while steps.changed().await.is_ok() {
        // Each stage starts again from zero, which LSP's own percentage may not.
        let message = steps.borrow().map(|Progress { stage, done, total }| {
            format!("{stage} {:.0}%", 100.0 * done as f64 / total.max(1) as f64)
        });
        send(WorkDoneProgress::Report(WorkDoneProgressReport { message, ..Default::default() }))
            .await;
        tokio::time::sleep(PAUSE).await;
    }
    send(WorkDoneProgress::End(WorkDoneProgressEnd::default())).await;
}
