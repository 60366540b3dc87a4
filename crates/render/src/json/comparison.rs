//! The documents of `--baseline`: the plain ones, with more keys.

use std::cmp::Reverse;
use std::io::{self, Write};

use heatline_analysis::{
    Change, Check, ComparedAnnotation, ComparedPart, ComparedRow, Comparison, Contrast, Costs,
    Edit, FlameGraph, Outcome, Overview, TypeComparison,
};
use heatline_base::Cost;
use serde::Serialize;

use super::report::{JsonRow, row};
use super::source::{self, File};

#[derive(Serialize)]
struct Changes {
    #[serde(rename = "self")]
    own: Change,
    total: Option<Change>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum JsonEdit {
    Rewritten { first: u32, last: u32 },
    Removed,
}

#[derive(Serialize)]
struct Compared<T> {
    #[serde(flatten)]
    plain: T,
    baseline: Option<Costs>,
    change: Option<Changes>,
    edit: Option<JsonEdit>,
}

fn compared<T>(plain: T, row: &ComparedRow) -> Compared<T> {
    Compared {
        plain,
        baseline: row.change.map(|change| change.baseline),
        change: row.change.map(|change| Changes { own: change.own, total: change.total }),
        edit: row.edit.as_ref().map(|edit| match edit {
            Edit::Rewritten(lines) => {
                JsonEdit::Rewritten { first: *lines.start(), last: *lines.end() }
            }
            Edit::Removed(_) => JsonEdit::Removed,
        }),
    }
}

pub(super) fn document(
    out: &mut impl Write,
    overview: &Overview,
    baseline: Option<&Contrast>,
    body: impl Serialize,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a, T> {
        baseline: Option<&'a Contrast>,
        #[serde(flatten)]
        body: T,
    }
    super::document(out, Some(overview), Body { baseline, body })
}

pub fn comparison(
    out: &mut impl Write,
    comparison: &Comparison,
    tree: Option<&FlameGraph>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        rows: Vec<Compared<JsonRow<'a>>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tree: Option<Vec<Node<'a>>>,
    }
    #[derive(Serialize)]
    struct Node<'a> {
        depth: usize,
        name: &'a str,
        #[serde(flatten)]
        costs: Costs,
        baseline: Option<Costs>,
        change: Option<Change>,
    }
    let rows =
        comparison.rows.iter().map(|it| compared(row(&it.row, comparison.request), it)).collect();
    let tree = tree.map(|graph| {
        let nodes = graph.nodes.iter().map(|node| {
            let (baseline, change) = node.baseline.unzip();
            Node {
                depth: node.depth,
                name: &graph.frames[node.frame].name,
                costs: node.costs,
                baseline,
                change,
            }
        });
        nodes.collect()
    });
    document(out, &comparison.overview, Some(&comparison.contrast), Body { rows, tree })
}

pub fn compared_annotation(out: &mut impl Write, both: &ComparedAnnotation) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line {
        line: Option<u32>,
        #[serde(flatten)]
        costs: Costs,
    }
    let files = both.annotation.files.iter().map(|file| {
        let rows =
            both.comparison.rows.iter().filter(|it| it.row.place.file.as_ref() == Some(&file.path));
        let mut lines: Vec<_> = rows
            .map(|it| compared(Line { line: it.row.place.line, costs: it.row.costs }, it))
            .collect();
        lines.sort_by_key(|line| Reverse(line.plain.costs));
        File { path: file.path.to_string_lossy(), stale: file.stale, lines }
    });
    document(
        out,
        &both.annotation.overview,
        Some(&both.comparison.contrast),
        source::Body { files: files.collect() },
    )
}

pub fn compared_types(out: &mut impl Write, all: &TypeComparison) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        types: Vec<Type<'a>>,
    }
    #[derive(Serialize)]
    struct Type<'a> {
        name: &'a str,
        #[serde(flatten)]
        sides: Sides,
        fields: Vec<Field<'a>>,
    }
    #[derive(Serialize)]
    struct Field<'a> {
        path: &'a str,
        #[serde(flatten)]
        sides: Sides,
    }
    #[derive(Serialize)]
    struct Sides {
        #[serde(flatten)]
        after: Side,
        baseline: Side,
        change: Changes,
    }
    #[derive(Serialize)]
    struct Side {
        offset: Option<u64>,
        size: Option<u64>,
        #[serde(rename = "self")]
        own: Cost,
    }
    let sides = |part: &ComparedPart| {
        let [baseline, after] = [part.before, part.after].map(|it| Side {
            offset: it.map(|it| it.offset),
            size: it.map(|it| it.size),
            own: it.map_or(Cost::ZERO, |it| it.cost),
        });
        Sides { after, baseline, change: Changes { own: part.change, total: None } }
    };
    let types = all.types.iter().map(|it| {
        let mut fields: Vec<_> = it
            .fields
            .iter()
            .map(|field| Field { path: &field.name, sides: sides(field) })
            .collect();
        fields.sort_by_key(|field| Reverse(field.sides.after.own));
        Type { name: &it.whole.name, sides: sides(&it.whole), fields }
    });
    document(out, &all.overview, Some(&all.contrast), Body { types: types.collect() })
}

pub fn check(out: &mut impl Write, check: &Check) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        checks: &'a [Outcome],
    }
    document(out, &check.overview, Some(&check.contrast), Body { checks: &check.outcomes })
}
