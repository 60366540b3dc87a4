//! Going to where the cost is.

use std::cmp::Reverse;

use heatline_analysis::{Edge, Focus, SourceFunction, SourceLine, function_at};
use lsp_types::Location;

use super::{NO_FUNCTION, cursor};
use crate::protocol::{Arguments, LocationItem, Show};
use crate::server::{Answer, Server};
use crate::wording;

pub(super) async fn hot_lines(server: &Server) -> Answer<Show> {
    Ok(Show::Locations { title: "Hot lines".into(), items: ranked_lines(server)? })
}

/// From a line that is not hot, either direction leads to the hottest.
pub(super) async fn step(server: &Server, arguments: Arguments, by: isize) -> Answer<Show> {
    let mut lines = ranked_lines(server)?;
    let cursor = arguments.text_document.zip(arguments.position);
    let is_here = |Location { uri, range }: &Location| {
        cursor.as_ref().is_some_and(|it| (&it.0.uri, it.1.line) == (uri, range.start.line))
    };
    let here = lines.iter().position(|item| is_here(&item.location));
    let next = here.map_or(0, |here| (here as isize + by).rem_euclid(lines.len() as isize));
    Ok(Show::Jump { location: lines.swap_remove(next as usize).location })
}

/// The user's lines by their own cost plus that of the library code which they call, as in
/// `annotate`. Never empty.
fn ranked_lines(server: &Server) -> Answer<Vec<LocationItem>> {
    const MOST: usize = 200;
    // A flat profile has no line above the threshold, but still has hottest ones.
    const FEWEST: usize = 5;
    if server.state().heat().is_none() {
        return Err(server.why_no_answer());
    }
    let state = server.state();
    let pages: Vec<_> = state.own_pages().collect();
    let mut lines: Vec<_> = (pages.iter())
        .flat_map(|page| page.sheet.file.lines.iter().map(move |cost| (page, cost)))
        .filter(|(_, cost)| !cost.blamed.is_zero())
        .filter_map(|(page, cost)| Some((page, cost, page.place(cost.line)?)))
        .collect();
    lines.sort_by_key(|(_, cost, _)| Reverse(cost.blamed));
    let notable = lines.partition_point(|(page, cost, _)| page.is_notable(cost.blamed));
    lines.truncate(notable.clamp(FEWEST, MOST));
    if lines.is_empty() {
        let cause = state.status.warnings.first().cloned();
        return Err(cause.unwrap_or("no line that has a cost is left".into()));
    }
    let items = lines.into_iter().map(|(page, cost, placed)| {
        let share = wording::flag_stale(wording::percent(cost.blamed, page.whole), placed.stale);
        LocationItem {
            location: page.location(placed.line),
            label: format!("{share:>6}  {}", wording::excerpt(page.text(placed.line))),
            level: wording::line_level(cost, page.whole),
        }
    });
    Ok(items.collect())
}

/// Recursion and interrupts lead nowhere. On a line that calls nothing else, the whole function is
/// considered.
pub(super) async fn hottest_callee(server: &Server, arguments: Arguments) -> Answer<Show> {
    let at = cursor(server, &arguments)?;
    let callee = server.ask(move |db, selection| {
        let functions = db.functions(selection)?;
        let Some(function) = function_at(&functions, &at) else { return Ok(None) };
        let leads_on = |edge: &Edge| {
            edge.function != function && !is_interrupt_entry(&functions[edge.function].name)
        };
        for focus in [Focus::Line(at.clone()), Focus::Function(function)] {
            if let Some(edge) = db.calls(selection, &focus)?.callees.into_iter().find(leads_on) {
                return Ok(Some(functions[edge.function].clone()));
            }
        }
        Ok(None)
    });
    let callee = callee.await?.ok_or("no sampled call is made here")?;
    let hottest = callee.declared.clone().zip(callee.lines.first());
    let hottest = hottest.map(|(declared, &(line, _))| SourceLine { line, ..declared });
    let location = (hottest.and_then(|line| server.state().location(&line)))
        .ok_or_else(|| format!("the hottest callee is {}", without_source(&callee)))?;
    Ok(Show::Jump { location })
}

/// As Linux names them on x86 and arm64.
fn is_interrupt_entry(name: &str) -> bool {
    name.starts_with("asm_sysvec_")
        || ["asm_common_interrupt", "el0t_64_irq", "el1h_64_irq"].contains(&name)
}

pub(super) async fn callers(server: &Server, arguments: Arguments) -> Answer<Show> {
    let at = cursor(server, &arguments)?;
    let found = server.ask(move |db, selection| {
        let functions = db.functions(selection)?;
        let Some(function) = function_at(&functions, &at) else { return Ok(None) };
        Ok(Some((function, db.calls(selection, &Focus::Function(function))?, functions)))
    });
    let (function, calls, functions) = found.await?.ok_or(NO_FUNCTION)?;

    let state = server.state();
    let whole = state.overview().map(|overview| overview.whole).unwrap_or_default();
    let items = calls.callers_by_site().into_iter().filter_map(|(caller, site)| {
        let (share, caller) =
            (wording::percent(site.cost, whole), wording::name(&functions[caller].name));
        Some(LocationItem {
            location: state.location(site.at.as_ref()?)?,
            label: format!("{share:>6}  {caller}"),
            level: wording::level(site.cost.percent_of(whole)),
        })
    });
    let (name, items) = (wording::name(&functions[function].name), items.collect::<Vec<_>>());
    if items.is_empty() {
        return Err(match calls.callers.first().map(|edge| &functions[edge.function]) {
            Some(caller) => format!("{name} is called by {}", without_source(caller)),
            None => format!("no caller of {name} was sampled; record with --call-graph dwarf"),
        });
    }
    Ok(Show::Locations { title: format!("Callers of {name}"), items })
}

fn without_source(function: &SourceFunction) -> String {
    format!("{} in {}, whose source is not here", wording::name(&function.name), function.dso)
}
