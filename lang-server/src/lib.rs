//! The language server. Only this crate knows LSP and tokio.
//!
//! ```text
//! editor ◀─▶ transport ─▶ backend ─▶ requests, commands ──ask──▶ engine ─▶ a thread for each job
//!                            │              │                      │ owns the database,
//!                            └──▶ state ◀───┘◀──── updates ◀───────┘ watches the files
//! ```
//!
//! Handlers run on one thread, and each changes the state before its first `await`, so edits
//! apply in order. They never touch the database: marks come from the last result and a line map
//! for each document. So typing neither waits for a load nor restarts one.

mod backend;
mod changes;
mod commands;
mod document;
mod engine;
mod features;
mod fields;
mod options;
mod page;
mod progress;
mod protocol;
mod requests;
mod runs;
mod server;
mod state;
mod status;
mod traced_calls;
mod transport;
mod updates;
mod wire;
mod wording;

pub use transport::serve;
