//! Cost by type and field, drawn on each type's layout.

use std::io::{self, Write};

use heatline_analysis::{Counts, DataTypes, Reordering, TypeCost, Usage};
use heatline_base::Cost;
use heatline_type_graph::Language;

use super::layout::{Margin, MarginRow, count, fields, summary};
use crate::terminal::{BOLD, DIM, PATH};
use crate::{Terminal, printable};

/// How much to show.
#[derive(Clone, Copy, Debug)]
pub struct TypeDetail {
    /// Types below this share are left out, once a few are shown.
    pub percent_limit: f64,
    pub most_types: usize,
    /// Under each field.
    pub most_lines: usize,
    /// In a layout with more rows, runs of fields without samples are folded.
    pub most_rows: usize,
}

pub fn data_types(
    out: &mut impl Write,
    terminal: &Terminal,
    all: &DataTypes,
    detail: TypeDetail,
) -> io::Result<()> {
    const FEWEST: usize = 5;
    super::overview(out, terminal, &all.overview)?;
    if all.is_by_latency {
        let cycles = super::grouped(all.whole.period);
        writeln!(
            out,
            "{}\n",
            terminal.paint(DIM, format_args!("Shares are of latency: {cycles} cycles in all."))
        )?;
    }
    let hot = all
        .types
        .partition_point(|it| it.usage.own().percent_of(all.whole) >= detail.percent_limit);
    let (shown, rest) =
        all.types.split_at(hot.max(FEWEST).min(detail.most_types).min(all.types.len()));
    for cost in shown {
        type_cost(out, terminal, cost, all.whole, detail)?;
        writeln!(out)?;
    }
    let row = |out: &mut dyn Write, cost, text: &str| {
        writeln!(out, "{}  {text}", terminal.percent(cost, all.whole))
    };
    if !rest.is_empty() {
        let text =
            format!("{}; name one with --data-type=NAME", count(rest.len() as u64, "more type"));
        row(out, rest.iter().map(|it| it.usage.own()).sum(), &text)?;
    }
    all.machinery.iter().try_for_each(|&(label, cost)| row(out, cost, label))?;
    all.untyped
        .iter()
        .try_for_each(|&(reason, cost)| row(out, cost, &format!("no type: {reason}")))?;
    let part = |Counts { typed, machinery, unknown }| {
        format!("{} of {}", typed + machinery, typed + machinery + unknown)
    };
    let (stack, other) = (part(all.coverage.stack), part(all.coverage.other));
    let note =
        format!("Sampled memory instructions explained: {stack} on the stack, {other} elsewhere.");
    writeln!(out, "\n{}", terminal.paint(DIM, note))
}

pub fn type_cost(
    out: &mut impl Write,
    terminal: &Terminal,
    cost: &TypeCost,
    whole: Cost,
    detail: TypeDetail,
) -> io::Result<()> {
    let TypeCost { layout, usage, .. } = cost;
    let (share, summary) = (terminal.percent(usage.own(), whole), summary(layout));
    let name = terminal.paint(BOLD, terminal.name(&layout.name, summary.len() + 11));
    writeln!(out, "{share}  {name}: {summary}")?;
    if layout.fields.is_empty() {
        let (loads, stores) = (usage.loads.percent_of(whole), usage.stores.percent_of(whole));
        writeln!(out, "{:9}{loads:.2}% loads, {stores:.2}% stores", "")?;
        let details = details(terminal, usage, whole, detail);
        return details.iter().try_for_each(|line| writeln!(out, "{:9}{line}", ""));
    }
    let most = cost.fields.iter().map(Usage::own).max().unwrap_or_default();
    let folds = layout.fields.len() > detail.most_rows;
    // In a long layout, a field that is a small part of the type's cost gets no lines.
    let is_notable = |field: &Usage| !folds || field.own().percent_of(usage.own()) >= 5.0;
    let row = |(usage, field): (&Usage, &heatline_type_graph::Field)| {
        let [own, loads, stores] =
            [usage.own(), usage.loads, usage.stores].map(|it| terminal.percent(it, whole));
        MarginRow {
            cells: format!("{own} {} {loads} {stores}", terminal.bar(usage.own(), most, whole)),
            below: if is_notable(usage) {
                details(terminal, usage, whole, detail)
            } else {
                Vec::new()
            },
            is_folded: folds && usage.own().is_zero() && !(field.expanded && field.name.is_some()),
        }
    };
    let rows = cost.fields.iter().zip(&layout.fields).map(row).collect();
    fields(out, terminal, layout, &Margin { title: "   Self         Loads  Stores", rows })?;
    if let Some(Reordering { cache_lines_now: now, cache_lines_after: after, first }) =
        &cost.reordering
    {
        let manner = if cost.language == Language::Rust { ", under #[repr(C)]" } else { "" };
        writeln!(out, "{:9}The hot fields are on {now} cache lines and would fit on {after}.", "")?;
        writeln!(out, "{:9}Declare these first{manner}: {}", "", printable(&first.join(", ")))?;
    }
    Ok(())
}

/// The cache levels, and the costliest source lines.
fn details(terminal: &Terminal, usage: &Usage, whole: Cost, detail: TypeDetail) -> Vec<String> {
    let levels: Vec<_> = (usage.levels.iter())
        .map(|(level, cost)| format!("{level} {:.0}%", cost.percent_of(usage.own())))
        .collect();
    let mut lines: Vec<_> = (usage.lines.iter().take(detail.most_lines))
        .map(|(at, cost)| {
            let file = at.path.file_name().unwrap_or_default().to_string_lossy();
            let place = terminal.paint(PATH, format!("{}:{}", printable(&file), at.line));
            format!("{place} {:.2}%", cost.percent_of(whole))
        })
        .collect();
    let more = usage.lines.len() - lines.len();
    lines.extend((more > 0 && !lines.is_empty()).then(|| format!("{more} more")));
    levels.chunks(4).chain(lines.chunks(4)).map(|some| some.join(", ")).collect()
}
