//! `annotate`'s files and lines.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, Write};

use heatline_analysis::{AnnotatedFile, Annotation, Costs};
use heatline_base::Cost;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Body<'a, L> {
    pub(super) files: Vec<File<'a, L>>,
}

#[derive(Serialize)]
pub(super) struct File<'a, L> {
    pub(super) path: Cow<'a, str>,
    pub(super) stale: bool,
    pub(super) lines: Vec<L>,
}

#[derive(Serialize)]
struct Line {
    line: u32,
    #[serde(flatten)]
    costs: Costs,
    blamed: Cost,
    approximate: bool,
    runs: Option<u64>,
}

pub fn annotation(out: &mut impl Write, annotation: &Annotation) -> io::Result<()> {
    super::document(
        out,
        Some(&annotation.overview),
        Body { files: annotation.files.iter().map(file).collect() },
    )
}

fn file(file: &AnnotatedFile) -> File<'_, Line> {
    let mut lines: Vec<_> = file
        .lines
        .iter()
        .map(|it| Line {
            line: it.line,
            costs: it.costs,
            blamed: it.blamed,
            approximate: it.approximate,
            runs: it.runs,
        })
        .collect();
    lines.sort_by_key(|line| Reverse(line.costs));
    File { path: file.path.to_string_lossy(), stale: file.stale, lines }
}
