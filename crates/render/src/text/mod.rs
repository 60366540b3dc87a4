//! Results for people to read.

mod binaries;
mod call_tree;
mod comparison;
mod data_types;
pub(crate) mod heading;
mod layout;
mod listing;
mod overview;
mod place;
mod programs;
mod report;
mod source;

pub use binaries::binaries;
pub use call_tree::call_tree;
pub use comparison::{check, compared_annotation, compared_tree, compared_types, comparison};
pub use data_types::{TypeDetail, data_types, type_cost};
pub use layout::layout;
pub use listing::listing;
pub use overview::{amount, grouped, overview};
pub use programs::{perf_program_header, programs};
pub use report::report;
pub use source::annotation;
