//! Results for programs: complete, with names in full and unknown values as null.

mod binaries;
mod comparison;
mod data_types;
pub(crate) mod inert;
mod layout;
mod listing;
mod programs;
mod report;
mod source;

use std::io::{self, Write};

use heatline_analysis::Overview;
use serde::Serialize;

pub use binaries::binaries;
pub use comparison::{check, compared_annotation, compared_types, comparison};
pub use data_types::data_types;
pub(crate) use data_types::{AccessKeys, access_keys};
pub use layout::layouts;
pub use listing::listing;
pub(crate) use listing::{SourceKeys, source_keys};
pub use programs::programs;
pub use report::report;
pub use source::annotation;

/// Raised when a key changes its meaning or goes away. New keys may appear at any time.
const SCHEMA: u32 = 1;

/// Writes the keys of `body` after those that every document has.
pub(crate) fn document(
    out: &mut impl Write,
    overview: Option<&Overview>,
    body: impl Serialize,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a, T> {
        schema: u32,
        #[serde(flatten)]
        overview: Option<&'a Overview>,
        #[serde(flatten)]
        body: T,
    }
    inert::write(&mut *out, &Document { schema: SCHEMA, overview, body })?;
    writeln!(out)
}
