//! A function's annotated assembly, with each line linked to its source.

use std::path::Path;

use heatline_analysis::{
    Database, Focus, FunctionListing, HotInstruction, InstructionRow, ListingFrame, ListingRequest,
    Result, Selection, SourceLine, function_at, short_name, shorten,
};
use heatline_base::{Cost, FxHashMap};
use heatline_render::printable;
use lsp_types::Location;

use super::{NO_FUNCTION, cursor};
use crate::protocol::{Arguments, Document, Link, Mark, Show};
use crate::server::{Answer, Server};
use crate::state::State;
use crate::wording;

/// Columns before the offset, for the two shares.
const MARGIN: usize = 16;

pub(super) async fn show(server: &Server, arguments: Arguments) -> Answer<Show> {
    let at = cursor(server, &arguments)?;
    let path = at.path.clone();
    let found = server.ask(move |db, selection| listing_at(db, selection, &at));
    let (function, hottest) = found.await?.ok_or(format!("{NO_FUNCTION} and code"))?;
    Ok(Show::Document(document(&server.state(), &function, &hottest, &path)))
}

/// Code that was inlined in several places is shown in the symbol where it costs most.
fn listing_at(
    db: &Database,
    selection: &Selection,
    at: &SourceLine,
) -> Result<Option<(FunctionListing, HotInstruction)>> {
    let functions = db.functions(selection)?;
    let Some(function) = function_at(&functions, at) else { return Ok(None) };
    let mut hottest = None;
    // The line of a function's name has only its prologue.
    if functions[function].declared.as_ref() != Some(at) {
        hottest = db.hot_instructions(selection, &Focus::Line(at.clone()), 1)?.pop();
    }
    if hottest.is_none() {
        hottest = db.hot_instructions(selection, &Focus::Function(function), 1)?.pop();
    }
    let Some(hottest) = hottest else { return Ok(None) };
    let request = ListingRequest { symbol: hottest.symbol.clone(), ..ListingRequest::default() };
    let mut namesakes = db.listing(selection, &request)?.functions.into_iter();
    Ok(namesakes.find(|function| function.start == hottest.start).zip(Some(hottest)))
}

struct Writer<'a> {
    state: &'a State,
    document: Document,
    lines: u32,
    locations: FxHashMap<SourceLine, Option<Location>>,
}

impl Writer<'_> {
    fn line(&mut self, text: &str, source: Option<Location>) {
        self.document.text.extend([text.trim_end(), "\n"]);
        self.document.links.extend(source.map(|location| Link { line: self.lines, location }));
        self.lines += 1;
    }

    fn location(&mut self, frame: &ListingFrame) -> Option<Location> {
        let at = SourceLine { path: frame.file.clone()?, line: frame.line? };
        self.locations.entry(at).or_insert_with_key(|at| self.state.location(at)).clone()
    }

    /// The innermost line in the file that the user came from, or else in any that is here.
    fn source(&mut self, row: &InstructionRow, path: &Path) -> Option<Location> {
        let in_file = row.frames.iter().filter(|frame| frame.file.as_deref() == Some(path));
        in_file.chain(&row.frames).find_map(|frame| self.location(frame))
    }

    fn frame(&mut self, function: &FunctionListing, frame: &ListingFrame, depth: usize) {
        let (Some(path), Some(compiled)) = (&frame.file, frame.line) else { return };
        let location = self.location(frame);
        let line = location.as_ref().map_or(compiled, |now| now.range.start.line + 1);
        let mut text = format!(
            "{:MARGIN$}# {}{}:{line}",
            "",
            "  ".repeat(depth.min(12)),
            wording::file_name(path)
        );
        if let Some(name) = frame.symbol.as_ref().filter(|_| frame.inlined) {
            text += &format!(" {} (inlined)", shorten(&printable(name), 40));
        }
        let source = function.sources.get(path).and_then(|text| text.line(compiled));
        self.line(&format!("{text}  {}", wording::excerpt(source.unwrap_or_default())), location);
    }
}

fn document(
    state: &State,
    function: &FunctionListing,
    hottest: &HotInstruction,
    path: &Path,
) -> Document {
    let whole = state.overview().map(|overview| overview.whole).unwrap_or_default();
    let share =
        |cost: Cost| if cost.is_zero() { String::new() } else { wording::percent(cost, whole) };
    let document = Document {
        title: format!("{}.s", wording::name(&function.symbol).replace('/', "_")),
        language: "asm".into(),
        ..Document::default()
    };
    let mut out = Writer { state, document, lines: 0, locations: FxHashMap::default() };
    let (symbol, dso) = (printable(&function.symbol), printable(&function.dso));
    out.line(
        &format!("# {symbol} in {dso}: {} self", wording::percent(function.self_cost(), whole)),
        None,
    );
    out.line("# total    self", None);
    // A jump within the function names its target as the margin does.
    let own_label = format!(" {}+0x", short_name(&function.symbol));
    let mut previous: &[ListingFrame] = &[];
    for row in &function.instructions {
        row.frames_since(previous).for_each(|(depth, frame)| out.frame(function, frame, depth));
        previous = &row.frames;
        if row.address == hottest.address {
            out.document.line = out.lines;
        }
        let percent = row.costs.total.percent_of(whole);
        if !row.costs.total.is_zero() && percent >= state.options.threshold {
            out.document.marks.push(Mark {
                line: out.lines,
                level: wording::level(percent),
                own: Some(row.costs.own.percent_of(whole)),
                total: Some(percent),
                ..Mark::default()
            });
        }
        let (total, own) = (share(row.costs.total), share(row.costs.own));
        let offset = format!(
            "+{:#x}{}",
            row.address - function.start,
            if row.is_branch_target { ':' } else { ' ' }
        );
        let source = out.source(row, path);
        let text = row.text.replace(&own_label, " +0x");
        out.line(&format!("{total:>7} {own:>7} {offset:>9} {}", printable(&text)), source);
    }
    out.document
}
