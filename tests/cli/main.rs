//! The tools, end to end, on the project's own fixtures. These need only Rust and a C compiler.

#[path = "../support/mod.rs"]
mod support;

mod aarch64;
mod bad_input;
mod costs;
mod damage;
mod formats;
mod incremental;
mod manual;
mod comparing;
mod exports;
mod merging;
mod recording;
mod server;
