//! A source file's costs, placed on the text that the editor has now.
//!
//! Compiled lines count from one, as in all results. The editor's count from zero.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use heatline_analysis::{Fate, FileHeat, LineCost, LineMap, SourceLine, SourceText};
use heatline_base::Cost;
use lsp_types::{Location, Position, Range, Url};

use crate::document::{Document, columns};
use crate::features::Note;
use crate::protocol::Mark;
use crate::state::State;
use crate::wording;

/// What there is to show on one file, by compiled line.
pub(crate) struct Sheet {
    pub(crate) file: FileHeat,
    pub(crate) notes: BTreeMap<u32, Vec<Note>>,
    /// To the text on disk, for while the file is not open.
    saved_map: OnceLock<LineMap>,
}

impl Sheet {
    pub(crate) fn new(file: FileHeat) -> Sheet {
        Sheet { file, notes: BTreeMap::new(), saved_map: OnceLock::new() }
    }

    fn saved(&self) -> Option<(&LineMap, &SourceText)> {
        let (base, saved) = (self.file.base.as_ref()?, self.file.saved.as_deref()?);
        Some((self.saved_map.get_or_init(|| LineMap::between(base.clone(), saved)), saved))
    }
}

pub(crate) struct Page<'a> {
    pub(crate) sheet: &'a Sheet,
    pub(crate) uri: Url,
    /// The cost that shares refer to.
    pub(crate) whole: Cost,
    threshold: f64,
    /// `None` for a library's file that is not open, which is taken to be unchanged.
    edited: Option<(&'a LineMap, &'a SourceText)>,
}

/// Where a compiled line is in the editor.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub(crate) line: u32,
    pub(crate) stale: bool,
}

impl<'a> Page<'a> {
    pub(crate) fn new(
        state: &State,
        sheet: &'a Sheet,
        uri: Url,
        document: Option<&'a Document>,
        whole: Cost,
    ) -> Page<'a> {
        let open = document.and_then(|document| Some((document.map.as_ref()?, &document.text)));
        let edited = open.or_else(|| sheet.saved());
        Page { sheet, uri, whole, threshold: state.options.threshold, edited }
    }

    /// `None` for a line that was deleted.
    pub(crate) fn place(&self, compiled: u32) -> Option<Placed> {
        let Fate { line, is_changed } = match self.edited {
            Some((map, text)) => map.fate(compiled, text)?,
            None => Fate { line: compiled, is_changed: false },
        };
        Some(Placed { line: line.checked_sub(1)?, stale: is_changed || self.sheet.file.stale })
    }

    /// The compiled line that is now at `line`, if there is one.
    pub(crate) fn compiled(&self, line: u32) -> Option<SourceLine> {
        let number = line.saturating_add(1);
        let compiled = self.edited.map_or(Some(number), |(map, text)| map.origin(number, text))?;
        self.place(compiled).map(|_| self.source_line(compiled))
    }

    /// Like [`Self::compiled`], but a new line stands for the nearest compiled one above it.
    pub(crate) fn compiled_near(&self, line: u32) -> SourceLine {
        let number = line.saturating_add(1);
        let near = || self.source_line(self.edited.map_or(number, |it| it.0.origin_near(number)));
        self.compiled(line).unwrap_or_else(near)
    }

    fn source_line(&self, line: u32) -> SourceLine {
        SourceLine { path: self.sheet.file.path.clone(), line }
    }

    pub(crate) fn text(&self, line: u32) -> &'a str {
        self.edited.and_then(|(_, text)| text.line(line.checked_add(1)?)).unwrap_or_default()
    }

    /// A line without its indentation.
    pub(crate) fn range(&self, line: u32) -> Range {
        let text = self.text(line);
        let indent = columns(&text[..text.len() - text.trim_start().len()]);
        Range::new(Position::new(line, indent), Position::new(line, columns(text)))
    }

    pub(crate) fn location(&self, line: u32) -> Location {
        Location::new(self.uri.clone(), self.range(line))
    }

    pub(crate) fn location_near(&self, compiled: u32) -> Location {
        let near = || self.edited.map_or(0, |(map, _)| map.line_near(compiled) - 1);
        self.location(self.place(compiled).map_or_else(near, |placed| placed.line))
    }

    pub(crate) fn cost(&self, compiled: u32) -> Option<&'a LineCost> {
        let lines = &self.sheet.file.lines;
        Some(&lines[lines.binary_search_by_key(&compiled, |cost| cost.line).ok()?])
    }

    pub(crate) fn is_notable(&self, cost: Cost) -> bool {
        !cost.is_zero() && cost.percent_of(self.whole) >= self.threshold
    }

    /// That a line ran at all is worth knowing where the counts are exact.
    fn is_marked(&self, line: &LineCost) -> bool {
        line.runs.is_some() || self.is_notable(line.costs.total)
    }

    /// In order of line.
    pub(crate) fn marks(&self) -> Vec<Mark> {
        let costly = self.sheet.file.lines.iter().filter(|line| self.is_marked(line));
        let lines = costly.map(|cost| cost.line).chain(self.sheet.notes.keys().copied());
        let mut marks: Vec<_> = lines.filter_map(|line| self.mark(line)).collect();
        marks.sort_by_key(|mark| mark.line);
        marks.dedup_by_key(|mark| mark.line);
        marks
    }

    /// `None` if the compiled line is gone, or too cool to be marked.
    pub(crate) fn mark(&self, compiled: u32) -> Option<Mark> {
        let notes = self.sheet.notes.get(&compiled).map_or(&[][..], Vec::as_slice);
        let shares = notes.iter().filter_map(|note| note.percent);
        let share = shares.filter(|&percent| percent >= self.threshold).reduce(f64::max);
        let cost = self.cost(compiled);
        if share.is_none() && !cost.is_some_and(|cost| self.is_marked(cost)) {
            return None;
        }
        let Placed { line, stale } = self.place(compiled)?;
        let measured = cost.map(|cost| wording::shares(cost.costs, self.whole));
        let parts: Vec<_> =
            measured.iter().chain(notes.iter().map(|note| &note.text)).cloned().collect();
        let level =
            cost.map(|cost| wording::line_level(cost, self.whole)).max(share.map(wording::level));
        Some(Mark {
            line,
            level: level.unwrap_or_default(),
            label: wording::flag_stale(parts.join(wording::SEPARATOR), stale),
            stale,
            own: cost.map(|cost| cost.costs.own.percent_of(self.whole)),
            total: cost.map(|cost| cost.costs.total.percent_of(self.whole)),
        })
    }
}
