//! `prof-report`'s rows and trees.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use heatline_analysis::{
    CallTree, Columns, Costs, Direction, Place, Report, ReportRequest, Row, TreeNode,
};
use heatline_base::FileOffset;
use serde::Serialize;

#[derive(Serialize)]
struct Body<'a> {
    rows: Vec<JsonRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callees: Option<Vec<Node<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callers: Option<Vec<Node<'a>>>,
}

/// A group of keys is left out unless it was sorted on.
#[derive(Serialize)]
pub(super) struct JsonRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    comm: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Option<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<Option<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<BTreeMap<&'a str, String>>,
    #[serde(flatten)]
    place: JsonPlace<'a>,
    #[serde(flatten)]
    costs: Costs,
}

#[derive(Serialize)]
struct Node<'a> {
    depth: usize,
    #[serde(flatten)]
    place: JsonPlace<'a>,
    #[serde(flatten)]
    costs: Costs,
}

#[derive(Serialize)]
struct JsonPlace<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    dso: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dso_path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<FileOffset>,
    #[serde(flatten)]
    position: Option<Position<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined: Option<bool>,
}

#[derive(Serialize)]
struct Position<'a> {
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    approximate: bool,
}

pub fn report(out: &mut impl Write, report: &Report, trees: &[CallTree]) -> io::Result<()> {
    let tree = |direction| {
        Some(
            trees.iter().find(|tree| tree.direction == direction)?.nodes.iter().map(node).collect(),
        )
    };
    let rows = report.rows.iter().map(|it| row(it, report.request)).collect();
    let body = Body { rows, callees: tree(Direction::Callees), callers: tree(Direction::Callers) };
    super::document(out, Some(&report.overview), body)
}

pub(super) fn row(row: &Row, request: ReportRequest) -> JsonRow<'_> {
    let known = |id| (id >= 0).then_some(id);
    JsonRow {
        comm: row.comm.as_deref(),
        pid: row.pid.map(known),
        tid: row.tid.map(known),
        cpu: request.cpu.then_some(row.cpu),
        labels: request
            .labels
            .then(|| row.labels.iter().map(|it| (&*it.key, it.value.to_string())).collect()),
        place: place(&row.place, request.columns),
        costs: row.costs,
    }
}

fn node(node: &TreeNode) -> Node<'_> {
    let all = Columns { dso: true, symbol: true, line: true, inline: true };
    Node { depth: node.depth, place: place(&node.place, all), costs: node.costs }
}

fn place(place: &Place, columns: Columns) -> JsonPlace<'_> {
    let file = place.file.as_ref().map(|path| path.to_string_lossy());
    JsonPlace {
        dso: place.dso.as_deref(),
        dso_path: place.dso_path.as_deref(),
        symbol: (columns.symbol || columns.line && place.line.is_none())
            .then_some(place.symbol.as_deref()),
        address: place.address,
        position: columns.line.then_some(Position {
            file,
            line: place.line,
            approximate: place.approximate,
        }),
        inlined: (columns.symbol || columns.line).then_some(place.inlined),
    }
}
