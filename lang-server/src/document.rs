//! A file that is open in the editor.

use std::path::PathBuf;
use std::sync::Arc;

use heatline_analysis::{LineMap, SourceText, without_stray_cr};
use lsp_types::{Position, TextDocumentContentChangeEvent};

use crate::options::Abilities;

pub(crate) struct Document {
    /// With links resolved.
    pub(crate) path: PathBuf,
    pub(crate) version: i32,
    pub(crate) text: SourceText,
    /// Only a document that has had costs is followed.
    pub(crate) map: Option<LineMap>,
    keeps_stray_cr: bool,
}

impl Document {
    pub(crate) fn new(path: PathBuf, version: i32, text: String, client: Abilities) -> Document {
        let keeps_stray_cr = client.keeps_stray_cr && text.contains('\n');
        let text = if keeps_stray_cr { without_stray_cr(&text) } else { text };
        Document { path, version, text: text.into(), map: None, keeps_stray_cr }
    }

    /// Follows edits from `base`, or from the present text if the compiled one was not read.
    pub(crate) fn follow_from(&mut self, base: Option<&Arc<SourceText>>) {
        if self.map.as_ref().is_none_or(|map| base.is_some_and(|base| base != map.base())) {
            let base = base.cloned().unwrap_or_else(|| Arc::new(self.text.clone()));
            self.map = Some(LineMap::between(base, &self.text));
        }
    }

    pub(crate) fn change(&mut self, version: i32, changes: Vec<TextDocumentContentChangeEvent>) {
        self.version = version;
        for mut change in changes {
            if self.keeps_stray_cr {
                change.text = without_stray_cr(&change.text);
            }
            let edit = match change.range {
                Some(range) => {
                    let start = offset(&self.text, range.start);
                    let end = offset(&self.text, range.end).max(start);
                    self.text.replace(start..end, &change.text)
                }
                None => self.text.replace_all(change.text),
            };
            if let Some(map) = &mut self.map {
                map.follow(&edit, &self.text);
            }
        }
    }
}

/// A position past the end of its line, or of the text, means that end.
fn offset(text: &SourceText, position: Position) -> usize {
    let number = position.line.saturating_add(1);
    let mut units = 0;
    let is_before = |letter: &char| {
        units += letter.len_utf16();
        units <= position.character as usize
    };
    let before = text.line(number).unwrap_or_default().chars().take_while(is_before);
    text.line_start(number) + before.map(char::len_utf8).sum::<usize>()
}

/// The length of `text` in the units of LSP's columns.
pub(crate) fn columns(text: &str) -> u32 {
    text.encode_utf16().count() as u32
}
