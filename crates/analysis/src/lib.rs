//! The incremental database that every tool and the language server ask.
//!
//! ```text
//! File ─▶ recorded ─▶ loaded ─▶ frames ──┬─▶ views: report, call tree, source, listing
//!            ▲          ▲  └──▶ selected ┘
//! File ─▶ binary ───────┘
//! ```
//!
//! Only this crate knows salsa. Callers describe what they want with a [`Selection`], call a
//! method of [`Database`], and get plain structs back. Queries are keyed by recording, binary or
//! file, never by sample or address. Work inside a query fans out through
//! [`heatline_base::parallel`], which never sees the database.

mod bpf;
mod btf;
mod code;
mod compare;
mod db;
mod discover;
mod downloads;
mod error;
mod executed;
mod files;
mod frames;
mod imported;
mod loaded;
mod lost_callers;
mod merge;
mod names;
mod recorder;
mod recording;
mod selected;
mod selection;
mod skid;
mod snapshots;
mod sources;
mod tally;
pub mod trace;
mod tree;
mod types;
mod views;

pub use compare::*;
pub use db::{Config, Database};
pub use discover::{Discovery, FoundRecording, is_named_like_recording};
pub use error::{Error, Result};
pub use executed::{
    Call, Callee, InsnEvent, InsnRequest, InsnWriter, Launch, Moment, Note, Taken, TracedFrame,
    TracedInstruction,
};
pub use heatline_disasm::Syntax;
pub use heatline_profile::Unit;
pub use heatline_profile::perf::TimeRange;
pub use heatline_type_inference::{Access, DataType, Machinery, Target, Touched, Via};
pub use names::{short as short_name, shorten, without_clone_suffix};
pub use recorder::{Program, Recipe};
pub use selection::{Filter, Selection};
pub use snapshots::{clear_snapshots, snapshot_folder};
pub use sources::{Fate, LineEdit, LineMap, SourceText, real_path, without_stray_cr};
pub use tally::Costs;
pub use views::*;
