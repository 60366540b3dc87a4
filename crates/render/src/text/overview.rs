//! The heading that says what the numbers below it are.

use std::io::{self, Write};

use heatline_analysis::{Overview, Unit};

use crate::terminal::{BOLD, DIM};
use crate::{Terminal, printable};

pub fn overview(out: &mut impl Write, terminal: &Terminal, overview: &Overview) -> io::Result<()> {
    let Overview { whole, stacks, .. } = overview;
    let event = printable(overview.event.as_deref().unwrap_or("no event"));
    let amount = match overview.is_exact() {
        true => "instructions, each counted".to_owned(),
        false => format!("samples, {}", amount(overview.unit, whole.period)),
    };
    writeln!(out, "{}: {} {amount}", terminal.paint(BOLD, &event), grouped(whole.samples))?;

    let mut notes = Vec::new();
    let sampled = overview.events.iter().filter(|other| !other.cost.is_zero());
    let others: Vec<_> = sampled
        .map(|it| printable(&it.name))
        .filter(|name| event.split(" + ").all(|it| it != name))
        .collect();
    if !others.is_empty() {
        notes.push(format!("Other events (-e): {}", others.join(", ")));
    }
    if !stacks.are_recorded() {
        notes.push(
            "Total includes inlined code only; record with --call-graph dwarf to add callees."
                .into(),
        );
    } else {
        let mut note = format!("Stacks: {} complete", grouped(stacks.complete));
        if stacks.truncated > stacks.cut_short() {
            note += &format!(
                ", {} reach main or a thread's start",
                grouped(stacks.truncated - stacks.cut_short())
            );
        }
        if stacks.cut_short() > 0 {
            note +=
                &format!(", {} truncated, so total is a lower bound", grouped(stacks.cut_short()));
        }
        notes.push(note + ".");
    }
    if overview.skid_corrected {
        notes.push("Samples are moved back one instruction for skid; --skid 0 leaves them.".into());
    }
    notes.iter().try_for_each(|note| writeln!(out, "{}", terminal.paint(DIM, note)))?;
    writeln!(out)
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A sum of periods, with its unit.
pub fn amount(unit: Unit, period: u64) -> String {
    match unit {
        Unit::Nanoseconds => format!("{:.3} s", period as f64 / 1e9),
        Unit::Bytes => format!("{} bytes", grouped(period)),
        Unit::Count => format!("{} events", grouped(period)),
    }
}
