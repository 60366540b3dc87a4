//! `textDocument/hover`: what lies behind a mark.

use heatline_analysis::{Database, Focus, LineCost, Overview, Result, Selection, SourceLine};
use heatline_base::Cost;
use heatline_render::printable;
use heatline_render::text::{amount, grouped};
use lsp_types::{Hover, HoverContents, MarkupContent, MarkupKind, TextDocumentPositionParams};

use crate::features::{HOVER_SECTIONS, HoverFeature, SLOW_HOVER_SECTIONS};
use crate::server::{Server, briefly};
use crate::state::State;
use crate::wording;

const MOST_ROWS: usize = 5;

/// A small table. One without rows is left out.
pub(crate) struct Section {
    pub(crate) title: &'static str,
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Row {
    /// Shown as a share of all selected samples.
    pub(crate) cost: Option<Cost>,
    pub(crate) text: String,
    pub(crate) at: Option<SourceLine>,
}

pub(crate) async fn hover(server: &Server, params: TextDocumentPositionParams) -> Option<Hover> {
    server.unless_loading().await?;
    let uri = &params.text_document.uri;
    let at = {
        let state = server.state();
        let page = state.page(uri)?;
        page.compiled(params.position.line).filter(|at| page.mark(at.line).is_some())?
    };
    let line = at.line;
    let mut sections = sections_of(server, HOVER_SECTIONS, at.clone()).await?;
    let slow = briefly(sections_of(server, SLOW_HOVER_SECTIONS, at)).await;
    sections.extend(slow.flatten().unwrap_or_default());

    let state = server.state();
    let (page, overview, markdown) =
        (state.page(uri)?, state.overview()?, state.abilities.markdown);
    let mark = page.mark(line)?;
    let mut paragraphs =
        vec![if markdown { format!("**{}**", escaped(&mark.label)) } else { mark.label }];
    let counts = page.cost(line).map(|cost| counts(cost, overview));
    let stale = mark.stale.then(|| match page.sheet.file.stale {
        true => {
            "The file changed after it was compiled, so this may be another line's cost.".into()
        }
        false => "The line changed after it was measured.".into(),
    });
    let prose = counts.into_iter().chain(stale);
    paragraphs.extend(prose.map(|text: String| if markdown { escaped(&text) } else { text }));
    // Interrupts leave a trace on every hot line.
    let total = page.cost(line).map(|cost| cost.costs.total).filter(|total| !total.is_zero());
    let matters =
        |row: &&Row| row.cost.zip(total).is_none_or(|(cost, total)| cost.percent_of(total) >= 1.0);
    for Section { title, rows } in &sections {
        let rows: Vec<_> =
            rows.iter().filter(matters).map(|row| row_text(&state, row, page.whole)).collect();
        if rows.is_empty() {
            continue;
        }
        paragraphs.push(match markdown {
            true => format!("**{title}**\n```text\n{}\n```", rows.join("\n")),
            false => format!("{title}\n{}", rows.join("\n")),
        });
    }
    let kind = if markdown { MarkupKind::Markdown } else { MarkupKind::PlainText };
    let contents = HoverContents::Markup(MarkupContent { kind, value: paragraphs.join("\n\n") });
    Some(Hover { contents, range: None })
}

/// One feature that fails takes nothing from the others.
async fn sections_of(
    server: &Server,
    features: &'static [HoverFeature],
    at: SourceLine,
) -> Option<Vec<Section>> {
    let sections = server.ask(move |db, selection| {
        Ok(features.iter().flat_map(|it| it(db, selection, &at)).flatten().collect())
    });
    sections.await.ok()
}

fn counts(cost: &LineCost, overview: &Overview) -> String {
    let count =
        |cost: Cost| format!("{} ({})", grouped(cost.samples), amount(overview.unit, cost.period));
    let event = printable(overview.event.as_deref().unwrap_or_default());
    let (own, total) = (count(cost.costs.own), count(cost.costs.total));
    let mut text = format!("Samples of {event}: {own} self, {total} total.");
    if !overview.stacks.are_recorded() {
        text += " Total includes inlined code only; record with call graphs to add callees.";
    } else if overview.stacks.cut_short() * 100 >= overview.whole.samples {
        text += " Some stacks are truncated, so total is a lower bound.";
    }
    if cost.approximate {
        text += " It includes nearby code that the compiler gave no line.";
    }
    text
}

/// It starts with a share or with spaces, so no text can end the block that it is in.
fn row_text(state: &State, row: &Row, whole: Cost) -> String {
    let share = row.cost.map(|cost| wording::percent(cost, whole)).unwrap_or_default();
    let place = row.at.as_ref().map(|at| {
        let line = state.location(at).map_or(at.line, |now| now.range.start.line + 1);
        format!("  {}:{line}", wording::file_name(&at.path))
    });
    format!("{share:>6}  {}{}", printable(&row.text), place.unwrap_or_default())
}

/// Puts each word that could be markup in a code span, since Neovim would show a backslash.
fn escaped(text: &str) -> String {
    let word = |word: &str| match word.contains(|it| "\\`*_[]<>&~".contains(it)) {
        true if word != wording::TINY_SHARE => format!("`{}`", word.replace('`', "'")),
        _ => word.to_owned(),
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

pub(crate) fn calls(db: &Database, selection: &Selection, at: &SourceLine) -> Result<Vec<Section>> {
    let functions = db.functions(selection)?;
    let calls = db.calls(selection, &Focus::Line(at.clone()))?;
    let name = |function: usize| wording::name(&functions[function].name);
    let inlined = calls.inlined.iter().map(|code| {
        let short = |&function: &usize| heatline_analysis::shorten(&functions[function].name, 36);
        let mut names: Vec<_> = code.functions.iter().map(short).collect();
        if names.len() > 3 {
            names.splice(1..names.len() - 1, ["…".to_owned()]);
        }
        Row { cost: Some(code.cost), text: names.join(" › "), at: code.at.clone() }
    });
    let callees = calls.outlined_callees.iter().map(|&(function, cost)| Row {
        cost: Some(cost),
        text: name(function),
        at: functions[function].declared.clone(),
    });
    let callers = calls.callers_by_site().into_iter().map(|(function, site)| Row {
        cost: Some(site.cost),
        text: name(function) + if site.is_inlined { " (inlined there)" } else { "" },
        at: site.at.clone(),
    });
    Ok(vec![
        Section { title: "Inlined here", rows: inlined.take(MOST_ROWS).collect() },
        Section { title: "Callees", rows: callees.take(MOST_ROWS).collect() },
        Section { title: "Callers", rows: callers.take(MOST_ROWS).collect() },
    ])
}

pub(crate) fn instructions(
    db: &Database,
    selection: &Selection,
    at: &SourceLine,
) -> Result<Vec<Section>> {
    let instructions = db.hot_instructions(selection, &Focus::Line(at.clone()), MOST_ROWS)?;
    let rows =
        instructions.into_iter().map(|it| Row { cost: Some(it.cost), text: it.text, at: None });
    Ok(vec![Section { title: "Instructions", rows: rows.collect() }])
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text() {
        let escaped = super::escaped("<0.1% self · _object.ob_refcnt, `[a](b)");
        assert_eq!(escaped, "<0.1% self · `_object.ob_refcnt,` `'[a](b)`");
    }
}
