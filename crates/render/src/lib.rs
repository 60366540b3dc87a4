//! Writes analysis results as text, JSON and CSV. It computes nothing.
//!
//! Every string that comes from an input passes through [`printable`] on its way to a terminal,
//! and through the CSV writer's guard on its way to a spreadsheet.

pub mod amounts;
pub mod btf;
pub mod csv;
mod data_type;
pub mod export;
pub mod insn_trace;
pub mod json;
mod terminal;
pub mod text;
pub mod trace;

pub use data_type::access_remark;
pub use terminal::{Terminal, printable};
