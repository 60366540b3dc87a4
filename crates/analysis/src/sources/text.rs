//! The text of a source file, by line.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use heatline_base::Bytes;

use crate::db::Db;
use crate::files::{self, File};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceText {
    text: String,
    starts: Vec<usize>,
}

/// Which lines an edit replaced, and by how many. Unlike line numbers, these count from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineEdit {
    pub(super) removed: Range<usize>,
    pub(super) inserted: usize,
}

impl From<String> for SourceText {
    fn from(text: String) -> SourceText {
        SourceText { starts: line_starts(&text).collect(), text }
    }
}

impl SourceText {
    pub fn new(bytes: &[u8]) -> SourceText {
        encoding_rs::UTF_8.decode(bytes).0.into_owned().into()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn line_count(&self) -> u32 {
        self.starts.len() as u32
    }

    /// Lines count from one.
    pub fn line(&self, number: u32) -> Option<&str> {
        let index = Some(number.checked_sub(1)? as usize).filter(|&it| it < self.starts.len())?;
        Some(self.with_break(index).trim_end_matches(['\r', '\n']))
    }

    /// The offset of a line's first byte, or of the text's end for a line past it.
    pub fn line_start(&self, number: u32) -> usize {
        self.start(number.saturating_sub(1) as usize)
    }

    /// Replaces the bytes in `range`, whose ends must lie between characters.
    pub fn replace(&mut self, range: Range<usize>, with: &str) -> LineEdit {
        // A CR and an LF that the edit joins or parts are one line end, so both are replaced.
        let (before, after) = (&self.text[..range.start], &self.text[range.end..]);
        let old = &self.text[range.clone()];
        if before.ends_with('\r') && [old, with, after].iter().any(|it| it.starts_with('\n')) {
            return self.replace(range.start - 1..range.end, &format!("\r{with}"));
        } else if [old, with].iter().any(|it| it.ends_with('\r')) && after.starts_with('\n') {
            return self.replace(range.start..range.end + 1, &format!("{with}\n"));
        }
        let ends_line = |text: &str| text.is_empty() || text.ends_with(['\n', '\r']);
        let lines_before = |offset| self.starts.partition_point(|&start| start < offset);
        let first = match ends_line(&self.text[..range.start]) {
            true => lines_before(range.start),
            false => lines_before(range.start) - 1,
        };
        // The line on which the range ends is spared if it keeps both its text and its start.
        let left = if with.is_empty() { &self.text[..range.start] } else { with };
        let spares_last = ends_line(&self.text[..range.end]) && ends_line(left);
        let end = lines_before(range.end + usize::from(!spares_last));

        let shifted = |offset: usize| offset + with.len() - range.len();
        let region = self.start(first)..shifted(self.start(end));
        self.starts[end..].iter_mut().for_each(|start| *start = shifted(*start));
        self.text.replace_range(range, with);
        let starts: Vec<_> =
            line_starts(&self.text[region.clone()]).map(|start| region.start + start).collect();
        let inserted = starts.len();
        self.starts.splice(first..end, starts);
        LineEdit { removed: first..end, inserted }
    }

    /// Replaces the whole text, and says which part of it differs.
    pub fn replace_all(&mut self, with: String) -> LineEdit {
        let old = std::mem::replace(self, with.into());
        let (old_lines, new_lines) = (0..old.starts.len(), 0..self.starts.len());
        let (removed, inserted) =
            differing(old_lines, new_lines, |a, b| old.with_break(a) == self.with_break(b));
        LineEdit { removed, inserted: inserted.len() }
    }

    /// What pairs a line with another. Indentation does not count, and only ASCII does, because an
    /// editor may decode the rest in its own way.
    pub(super) fn content(&self, index: usize) -> Cow<'_, str> {
        match self.with_break(index) {
            line if line.is_ascii() => line.trim_ascii().into(),
            line => line.replace(|it: char| !it.is_ascii(), "").trim_ascii().to_owned().into(),
        }
    }

    /// Whether a line reads as one of `other` does. Bytes that were not UTF-8 may stand for anything.
    pub(super) fn reads_as(&self, index: usize, other: &SourceText, other_index: usize) -> bool {
        let lines = [self.with_break(index), other.with_break(other_index)];
        let [ours, theirs] = lines.map(|line| line.trim_start_matches('\u{feff}').trim_ascii());
        ours == theirs
            || lines.iter().any(|line| line.contains(char::REPLACEMENT_CHARACTER))
                && self.content(index) == other.content(other_index)
    }

    fn with_break(&self, index: usize) -> &str {
        &self.text[self.start(index)..self.start(index + 1)]
    }

    fn start(&self, index: usize) -> usize {
        self.starts.get(index).copied().unwrap_or(self.text.len())
    }
}

/// The two ranges without the start and the end that they share.
pub(super) fn differing(
    mut a: Range<usize>,
    mut b: Range<usize>,
    same: impl Fn(usize, usize) -> bool,
) -> (Range<usize>, Range<usize>) {
    let head = a.clone().zip(b.clone()).take_while(|&(a, b)| same(a, b)).count();
    (a.start, b.start) = (a.start + head, b.start + head);
    let tail = a.clone().rev().zip(b.clone().rev()).take_while(|&(a, b)| same(a, b)).count();
    (a.start..a.end - tail, b.start..b.end - tail)
}

/// Lines end with LF, CRLF or a lone CR, both for C compilers and for editors.
fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let breaks =
        memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    [0].into_iter().chain(breaks.map(|at| at + 1)).filter(|&start| start < text.len())
}

/// `text` with a space for each CR that no LF follows.
pub fn without_stray_cr(text: &str) -> String {
    let pieces: Vec<_> = text.split("\r\n").map(|piece| piece.replace('\r', " ")).collect();
    pieces.join("\r\n")
}

/// The file as it is on disk, if it is.
pub(crate) fn text(db: &dyn Db, path: &Path) -> Option<Arc<SourceText>> {
    // A relative path is relative to a build folder that is not known.
    path.is_absolute().then(|| source_text(db, files::file(db, path)))?
}

/// The text of a copy of the file at `original`. While they are equal, they share their memory.
pub(crate) fn copied_text(db: &dyn Db, copy: &Path, original: &Path) -> Option<Arc<SourceText>> {
    let bytes = source_bytes(db, copy)?;
    text(db, original).filter(|it| it.as_str().as_bytes() == bytes).or_else(|| text(db, copy))
}

#[salsa::tracked(returns(clone), lru = 256)]
fn source_text(db: &dyn Db, file: File) -> Option<Arc<SourceText>> {
    let path = file.path(db);
    let text = SourceText::new(&source_bytes(db, path)?);
    // Unlike C's, these compilers count only LF.
    let has_stray_cr =
        path.extension().is_some_and(|it| it == "rs" || it == "go") && text.as_str().contains('\r');
    Some(Arc::new(if has_stray_cr { without_stray_cr(text.as_str()).into() } else { text }))
}

/// Debug info may name any file. One without a size, as in `/proc`, may never end.
pub(super) fn source_bytes(db: &dyn Db, path: &Path) -> Option<Bytes> {
    const LARGEST: u64 = 256 << 20;
    let stamp = files::file(db, path).stamp(db).filter(|stamp| !stamp.is_folder)?;
    match stamp.size {
        0 => Some(Bytes::new()),
        1..=LARGEST => files::read(db, path).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_edit_leaves_the_lines_that_reading_afresh_gives() {
        for text in ["", "a", "a\n", "ab\n\ncd", "\n\nab\nc\n", "a\rb\n\r\nc\r"] {
            for with in ["", "x", "\n", "x\r\n", "\ny", "x\ry\nz", "\r"] {
                for (start, end) in (0..=text.len()).flat_map(|end| (0..=end).zip([end; 9])) {
                    let mut edited = SourceText::from(text.to_owned());
                    let before = edited.starts.len();
                    let edit = edited.replace(start..end, with);
                    let expected = format!("{}{with}{}", &text[..start], &text[end..]);
                    assert_eq!(edited, expected.into(), "{text:?} {start}..{end} {with:?}");
                    assert_eq!(before - edit.removed.len() + edit.inserted, edited.starts.len());
                }
            }
        }
    }
}
