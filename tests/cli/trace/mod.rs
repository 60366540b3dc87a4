//! `trace-report`, and function-graph traces as profiles.

mod container;
mod questions;
mod values;
mod views;
mod writer;

use std::path::Path;

use crate::support::{Outcome, fixture, heatline};

fn report(folder: impl AsRef<Path>, arguments: &[&str]) -> Outcome {
    heatline("trace-report", folder, arguments)
}

/// A report on one of the recorded fixtures.
fn recorded(file: &str, arguments: &[&str]) -> Outcome {
    report(fixture("trace"), &[&["-i", file], arguments].concat())
}

/// Of each line of a function graph, what follows the bar.
fn calls(outcome: &Outcome) -> Vec<&str> {
    outcome.success().lines().filter_map(|line| Some(line.split_once("|  ")?.1)).collect()
}

fn json_lines(outcome: &Outcome) -> Vec<serde_json::Value> {
    outcome.success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
