//! The tools, end to end, on the project's own fixtures. These need only Rust and a C compiler.

#[path = "../support/mod.rs"]
mod support;

mod aarch64;
mod bad_input;
mod bpf;
mod btf;
mod caches;
mod comparing;
mod control_characters;
mod costs;
mod cut_short;
mod damage;
mod data_types;
mod debuginfod;
mod exports;
mod finding;
mod formats;
mod incremental;
mod instructions;
mod jit;
mod kernel;
mod layers;
mod lost_callers;
mod manual;
mod merging;
mod off_cpu;
mod recording;
mod server;
mod trace;
