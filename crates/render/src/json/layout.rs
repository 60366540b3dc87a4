//! Layouts of records, without costs.

use std::io::{self, Write};

use heatline_type_graph::{Field, Layout};
use serde::Serialize;

/// A layout and its fields, which may carry more than [`Field`] does.
#[derive(Serialize)]
pub(super) struct WithFields<'a, F> {
    #[serde(flatten)]
    pub(super) layout: &'a Layout,
    pub(super) fields: F,
}

pub fn layouts(out: &mut impl Write, layouts: &[Layout]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        types: Vec<WithFields<'a, &'a [Field]>>,
    }
    let types = layouts.iter().map(|layout| WithFields { layout, fields: &layout.fields[..] });
    super::document(out, None, Body { types: types.collect() })
}
