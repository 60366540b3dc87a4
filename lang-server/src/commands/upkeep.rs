//! Reloading, and clearing the snapshot cache.

use tokio::sync::oneshot;

use crate::engine::Message;
use crate::protocol::Show;
use crate::server::{Answer, Server};

pub(super) async fn reload(server: &Server) -> Answer<Show> {
    let (done, shown) = oneshot::channel();
    server.engine.send(Message::Reload(done));
    let _ = shown.await;
    Ok(Show::Nothing)
}

pub(super) async fn clear_snapshots() -> Answer<Show> {
    let cleared = tokio::task::spawn_blocking(heatline_analysis::clear_snapshots).await;
    let bytes = cleared.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
    Ok(Show::Message(format!("cleared {:.1} MB of snapshots", bytes as f64 / 1e6)))
}
