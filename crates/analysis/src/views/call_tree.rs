//! Trees of callees and of callers, through inline frames.

use std::cmp::Reverse;

use super::overview::overview;
use super::places::{PlaceKey, Places};
use crate::frames::frames;
use crate::loaded::loaded;
use crate::selected::selected;
use crate::tree::{ROOT, Tree};
use crate::{Columns, Costs, Database, Error, Overview, Place, Result, Selection, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the roots down to what they call.
    Callees,
    /// From the sampled code up to what called it.
    Callers,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TreeRequest {
    pub direction: Direction,
    /// A node for each source line, rather than for each function.
    pub by_line: bool,
    pub inline: bool,
    /// Start at this function.
    pub focus: Option<String>,
    /// Leave out nodes whose total is below this share.
    pub percent_limit: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallTree {
    pub overview: Overview,
    pub direction: Direction,
    /// Each node is followed by its children, the costliest first.
    pub nodes: Vec<TreeNode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeNode {
    pub depth: usize,
    pub place: Place,
    pub costs: Costs,
}

impl Database {
    pub fn call_tree(&self, selection: &Selection, request: &TreeRequest) -> Result<CallTree> {
        let view = selection.view(self);
        let profile = &loaded(self, view.source(self))?.profile;
        let selected = selected(self, view)?;
        let columns =
            Columns { dso: true, symbol: true, line: request.by_line, inline: request.inline };
        let frames = frames(self, view.source(self), columns.detail())?;
        let places = Places::new(profile, frames, columns);

        let mut is_start = vec![request.focus.is_none(); places.keys.distinct.len()];
        if let Some(focus) = &request.focus {
            let fit = |key: &PlaceKey| names::fit(frames.name(key.function?)?, focus);
            let starts = names::best(places.keys.distinct.iter().map(|(id, key)| (id, fit(key))));
            if starts.is_empty() {
                return Err(Error(format!(
                    "no sample has a function named '{focus}' on its stack"
                )));
            }
            starts.iter().for_each(|start| is_start[start.index()] = true);
        }

        let mut tree = Tree::<PlaceKey, Costs>::default();
        let mut path = Vec::new();
        for (entry, cost) in &selected.entries {
            path.clear();
            path.extend(places.keys.along(profile, entry));
            if request.direction == Direction::Callees {
                path.reverse();
            }
            let Some(start) = path.iter().position(|key| is_start[key.index()]) else { continue };
            let leaf = if request.direction == Direction::Callees { path.len() - 1 } else { 0 };
            let mut node = ROOT;
            for (index, &key) in path.iter().enumerate().skip(start) {
                node = tree.child(node, key);
                tree.nodes[node].value.total += *cost;
                if index == leaf {
                    tree.nodes[node].value.own += *cost;
                }
            }
        }

        let total = |child: usize| tree.nodes[child].value.total;
        let nodes = tree.depth_first(|children| {
            children
                .retain(|&child| total(child).percent_of(selected.whole) >= request.percent_limit);
            children.sort_by_key(|&child| (Reverse(total(child)), tree.nodes[child].key));
        });
        let nodes = nodes
            .map(|(depth, key, &costs)| TreeNode { depth, place: places.describe(key), costs })
            .collect();
        let overview = overview(self, view, columns.detail())?.clone();
        Ok(CallTree { overview, direction: request.direction, nodes })
    }
}
