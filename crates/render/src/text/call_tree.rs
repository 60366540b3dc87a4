//! A call tree, drawn with lines.

use std::io::{self, Write};

use heatline_analysis::{CallTree, Direction};
use unicode_width::UnicodeWidthStr;

use super::place::{self, INLINED};
use crate::Terminal;
use crate::terminal::{BOLD, DIM, PATH};

/// Writes the tree alone, so that several can follow one overview.
pub fn call_tree(out: &mut impl Write, terminal: &Terminal, tree: &CallTree) -> io::Result<()> {
    let title = match tree.direction {
        Direction::Callees => "Functions, each above what it calls",
        Direction::Callers => "Functions, each above its callers",
    };
    writeln!(out, "{}", terminal.paint(BOLD, format_args!("  Total     Self  {title}")))?;
    let whole = tree.overview.whole;
    let depths: Vec<_> = tree.nodes.iter().map(|node| node.depth).collect();
    for (node, lines) in tree.nodes.iter().zip(branches(&depths)) {
        let position = place::position(terminal, &node.place, 32);
        let used = 18 + lines.width() + position.as_ref().map_or(0, |it| it.width() + 2);
        let (total, own) =
            (terminal.percent(node.costs.total, whole), terminal.percent(node.costs.own, whole));
        let lines = terminal.paint(DIM, lines);
        write!(out, "{total}  {own}  {lines}{}", place::function(terminal, &node.place, used))?;
        if node.place.symbol.is_none() {
            write!(out, " in {}", place::dso(&node.place))?;
        }
        if let Some(position) = position {
            write!(out, "  {}", terminal.paint(PATH, position))?;
        }
        if node.place.inlined {
            write!(out, "{}", terminal.paint(DIM, INLINED))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// The lines before each node of a tree, from the nodes' depths in depth-first order.
pub(super) fn branches(depths: &[usize]) -> impl Iterator<Item = String> {
    // For each ancestor, the margin of the rows below it.
    let mut margins: Vec<String> = Vec::new();
    next_siblings(depths).into_iter().enumerate().map(move |(index, has_next_sibling)| {
        let depth = depths[index];
        margins.truncate(depth);
        let margin = margins.last().cloned().unwrap_or_default();
        let is_first = index > 0 && depths[index - 1] < depth;
        // An only child stays in its parent's column, or deep stacks would run off the screen.
        let (joint, below) = match (depth, is_first, has_next_sibling) {
            (0, ..) => ("", "  "),
            (_, true, false) => ("", ""),
            (_, _, true) => ("├ ", "│ "),
            (_, false, false) => ("└ ", "  "),
        };
        margins.push(margin.clone() + below);
        margin + joint
    })
}

/// Whether each node has a sibling after it.
fn next_siblings(depths: &[usize]) -> Vec<bool> {
    let mut seen = Vec::new();
    let mut has_next: Vec<bool> = (depths.iter().rev())
        .map(|&depth| {
            seen.resize(depth + 1, false);
            std::mem::replace(&mut seen[depth], true)
        })
        .collect();
    has_next.reverse();
    has_next
}
