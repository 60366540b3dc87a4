//! Folded stacks: `thread;outer;inner WEIGHT`, one a line.

use std::io::{self, Write};

use heatline_analysis::{FlameGraph, FlameNode};
use heatline_base::Cost;

use crate::printable;

/// What the number after a stack counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    #[default]
    Period,
    Samples,
}

impl Weight {
    pub(super) fn of(self, cost: Cost) -> u64 {
        match self {
            Weight::Period => cost.period,
            Weight::Samples => cost.samples,
        }
    }
}

/// With a baseline, each stack has two numbers: the baseline's and then its own, each for one run.
pub fn folded(out: &mut impl Write, graph: &FlameGraph, weight: Weight) -> io::Result<()> {
    let names: Vec<_> = graph.frames.iter().map(|frame| frame_text(&frame.name)).collect();
    let [old_runs, new_runs] =
        graph.contrast.as_ref().map_or([1, 1], |it| it.runs.map(|runs| runs as u64));
    let mut stack = StackText::default();
    for node in &graph.nodes {
        let stack = stack.enter(node, &names[node.frame]);
        let own = weight.of(node.costs.own);
        match node.baseline.map(|(costs, _)| weight.of(costs.own)) {
            None | Some(0) if own == 0 => {}
            None => writeln!(out, "{stack} {own}")?,
            Some(before) => writeln!(out, "{stack} {} {}", before / old_runs, own / new_runs)?,
        }
    }
    Ok(())
}

/// The frames from the root to a node, for nodes in depth-first order.
#[derive(Default)]
pub(super) struct StackText {
    text: String,
    ends: Vec<usize>,
}

impl StackText {
    pub(super) fn enter(&mut self, node: &FlameNode, name: &str) -> &str {
        self.ends.truncate(node.depth);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
        if node.depth > 0 {
            self.text.push(';');
        }
        self.text.push_str(name);
        self.ends.push(self.text.len());
        &self.text
    }
}

/// The format has no quoting, so a name must not look like two frames, a count or a comment. The
/// two characters that XML forbids besides controls go too.
pub(super) fn frame_text(name: &str) -> String {
    let mut text =
        printable(name).trim().replace(';', ",").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit() || it == '.');
    if let Some(space) = text.rfind(' ').filter(|&space| is_number(&text[space + 1..])) {
        text.replace_range(space..=space, "_");
    }
    match text.as_str() {
        "" => "[unknown]".into(),
        _ if text == "#" || text.starts_with("# ") => format!("_{text}"),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_always_one_frame() {
        for (name, text) in [
            ("<[u8; 8]>::fmt", "<[u8, 8]>::fmt"),
            ("Worker 12", "Worker_12"),
            ("a\nb 1;c", "a\\nb 1,c"),
            ("# note", "_# note"),
            (" ", "[unknown]"),
        ] {
            assert_eq!(super::frame_text(name), text);
        }
    }
}
