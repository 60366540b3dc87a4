//! The phrases and heat levels that all requests share.

use std::path::Path;

use heatline_analysis::{Costs, LineCost, shorten, without_clone_suffix};
use heatline_base::Cost;
use heatline_render::printable;

pub(crate) const SEPARATOR: &str = " · ";
pub(crate) const TINY_SHARE: &str = "<0.1%";

pub(crate) fn percent(cost: Cost, whole: Cost) -> String {
    match cost.percent_of(whole) {
        _ if cost.is_zero() => "0%".into(),
        ..0.05 => TINY_SHARE.into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Most lines either call nothing or only call, and then one number says it all.
pub(crate) fn shares(costs: Costs, whole: Cost) -> String {
    match (percent(costs.own, whole), percent(costs.total, whole)) {
        (_, total) if costs.own.is_zero() => format!("{total} total"),
        (own, total) if own == total => format!("{own} self"),
        (own, total) => format!("{own} self{SEPARATOR}{total} total"),
    }
}

pub(crate) fn flag_stale(label: String, stale: bool) -> String {
    if stale { label + " (stale)" } else { label }
}

pub(crate) fn level(percent: f64) -> u8 {
    1 + [1.0, 3.0, 8.0, 20.0].iter().filter(|&&least| percent >= least).count() as u8
}

/// A line that only calls the user's other code is no more than warm, or `main` would outshine
/// the lines where the time goes.
pub(crate) fn line_level(line: &LineCost, whole: Cost) -> u8 {
    const WARM: u8 = 2;
    let spent_here = level(line.blamed.max(line.costs.own).percent_of(whole));
    spent_here.max(level(line.costs.total.percent_of(whole)).min(WARM))
}

pub(crate) fn name(function: &str) -> String {
    // Clones are shown as one function.
    let function = without_clone_suffix(function);
    shorten(&printable(function).replace("(anonymous namespace)::", ""), 60)
}

pub(crate) fn file_name(path: &Path) -> String {
    printable(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()).into_owned()
}

/// A line of source, for a list.
pub(crate) fn excerpt(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    printable(&words.join(" ")).chars().take(120).collect()
}
