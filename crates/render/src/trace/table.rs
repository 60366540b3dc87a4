//! The table of calls and time for each function.

use std::io::{self, Write};

use heatline_analysis::trace::{ArgumentValues, CallTable, FunctionCalls};
use serde_json::json;

use crate::csv::Table;
use crate::terminal::{BOLD, DIM};
use crate::{Terminal, printable};

pub fn table_text(out: &mut impl Write, terminal: &Terminal, table: &CallTable) -> io::Result<()> {
    let titles = format!(
        "{:>9} {:>14} {:>14} {:>13}  Function",
        "Calls", "Self (us)", "Total (us)", "Worst (us)"
    );
    writeln!(out, "{}", terminal.paint(BOLD, titles))?;
    for row in &table.functions {
        let [own, total, worst] = [row.own_time, row.total_time, row.worst_time]
            .map(|it| format!("{}.{:03}", it / 1000, it % 1000));
        let module =
            row.module.as_ref().map(|name| format!(" [{}]", printable(name))).unwrap_or_default();
        writeln!(
            out,
            "{:9} {own:>14} {total:>14} {worst:>13}  {}{module}",
            row.calls,
            printable(&row.name)
        )?;
        for ArgumentValues { name, commonest, is_approximate, .. } in &row.arguments {
            let at_least = if *is_approximate { "≥" } else { "" };
            let values: Vec<_> = commonest
                .iter()
                .map(|(text, count)| format!("{text} ({at_least}{count})"))
                .collect();
            let line = format!("{name}: {}", values.join(", "));
            writeln!(out, "{:57}{}", "", terminal.paint(DIM, printable(&line)))?;
        }
    }
    Ok(())
}

pub fn table_json(out: &mut impl Write, table: &CallTable) -> io::Result<()> {
    let values = |it: &ArgumentValues| {
        let commonest: Vec<_> = it
            .commonest
            .iter()
            .map(|(text, calls)| json!({"value": text, "calls": calls}))
            .collect();
        json!({"name": it.name, "calls": it.calls, "commonest": commonest, "approximate": it.is_approximate})
    };
    let row = |it: &FunctionCalls| {
        json!({
            "function": it.name, "module": it.module, "calls": it.calls, "self": it.own_time,
            "total": it.total_time, "worst": it.worst_time, "worst_at": it.worst_at,
            "values": it.arguments.iter().map(values).collect::<Vec<_>>(),
        })
    };
    let functions: Vec<_> = table.functions.iter().map(row).collect();
    crate::json::document(out, None, json!({"functions": functions, "warnings": table.warnings}))
}

pub fn table_csv(out: &mut impl Write, table: &CallTable) -> io::Result<()> {
    let mut csv = Table::new(
        out,
        ["function", "module", "calls", "self_ns", "total_ns", "worst_ns", "worst_at"],
    )?;
    for row in &table.functions {
        csv.text(Some(&row.name))?;
        csv.text(row.module.as_deref())?;
        for number in [row.calls, row.own_time, row.total_time, row.worst_time, row.worst_at] {
            csv.value(Some(number))?;
        }
        csv.end_row()?;
    }
    csv.finish()
}
