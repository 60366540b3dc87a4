//! The text of a source file, by line.

use std::path::Path;
use std::sync::Arc;

use crate::db::Db;
use crate::files::{self, File};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct SourceText {
    text: String,
    starts: Vec<usize>,
}

impl SourceText {
    pub fn new(bytes: &[u8]) -> SourceText {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        let after_breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|index| index + 1);
        let starts =
            [0].into_iter().chain(after_breaks).filter(|&start| start < text.len()).collect();
        SourceText { text, starts }
    }

    pub fn line_count(&self) -> u32 {
        self.starts.len() as u32
    }

    /// Lines count from one.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.text[*self.starts.get(number.checked_sub(1)? as usize)?..].lines().next()
    }
}

/// The file as it is on disk, if it is.
pub(crate) fn text(db: &dyn Db, path: &Path) -> Option<Arc<SourceText>> {
    // A relative path is relative to a build folder that is not known.
    path.is_absolute().then(|| source_text(db, files::file(db, path)))?
}

#[salsa::tracked(returns(clone), lru = 64)]
fn source_text(db: &dyn Db, file: File) -> Option<Arc<SourceText>> {
    Some(Arc::new(SourceText::new(&files::read(db, file.path(db)).ok()?)))
}
