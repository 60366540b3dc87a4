//! The text that a binary was compiled from, which its line numbers refer to.

use std::path::Path;
use std::sync::Arc;

use heatline_base::FxHashMap;
use heatline_debug_info::Image;

use super::{SourceFile, SourceText, text};
use crate::db::Db;
use crate::loaded::Loaded;
use crate::{files, snapshots};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Compiled {
    /// The file on disk, as far as anything tells. It may be missing.
    OnDisk,
    /// The file has changed since, and this is its snapshot.
    Kept(Arc<SourceText>),
    /// The file has changed since, and there is no snapshot.
    Lost,
    /// The file is missing or has changed, and these are the lines that the code itself quotes.
    Quoted(Arc<SourceText>),
}

/// The binaries of a recording, by the paths that [`SourceFile`] knows them by.
pub(crate) struct Builds<'a>(FxHashMap<&'a Path, &'a Image>);

impl<'a> Builds<'a> {
    pub(crate) fn of(loaded: &'a Loaded) -> Builds<'a> {
        let images = loaded.found.iter().filter_map(|found| found.code.as_ref()?.image());
        Builds(images.map(|image| (image.binary().path(), image)).collect())
    }

    /// The binary whose debug info names `file`.
    pub(crate) fn image(&self, file: &SourceFile) -> Option<&'a Image> {
        self.0.get(file.binary.as_deref()?).copied()
    }
}

impl SourceFile {
    pub(crate) fn compiled(&self, db: &dyn Db, image: Option<&Image>) -> Compiled {
        if let Some(quoted) = &self.quoted {
            let is_there = text(db, &self.path).is_some_and(|text| quoted.fits(&text));
            return if is_there {
                Compiled::OnDisk
            } else {
                Compiled::Quoted(quoted.text().into())
            };
        }
        let build = image.and_then(|image| image.binary().build_id.as_ref());
        match build.and_then(|build| snapshots::source(db, build, &self.path)) {
            Some(kept) if Some(&kept) == text(db, &self.path).as_ref() => Compiled::OnDisk,
            Some(kept) => Compiled::Kept(kept),
            None if self.is_stale(db) => Compiled::Lost,
            None => Compiled::OnDisk,
        }
    }

    /// `None` if the file is missing, or has changed and left no snapshot.
    pub(crate) fn compiled_text(
        &self,
        db: &dyn Db,
        image: Option<&Image>,
    ) -> Option<Arc<SourceText>> {
        match self.compiled(db, image) {
            // The file is read later than it is dated, and may be saved in between.
            Compiled::OnDisk => text(db, &self.path).filter(|_| files::is_current(db, &self.path)),
            Compiled::Kept(text) | Compiled::Quoted(text) => Some(text),
            Compiled::Lost => None,
        }
    }
}
