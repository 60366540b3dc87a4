//! Where a feature adds to the marks and the hover. Commands are listed in `commands/mod.rs`.
//!
//! All of these run on threads of their own after the first marks are out, so they may be slow.
//! A change to any file interrupts them, and they are run again.

use std::sync::Arc;

use heatline_analysis::{Database, FileHeat, Result, Selection, SourceLine, real_path};
use heatline_base::FxIndexMap;

use crate::requests::hover::{self, Section};
use crate::traced_calls;

/// Each gives words for the ends of lines. They follow the line's cost, in this order.
pub(crate) const NOTES: &[Feature<Vec<Note>>] =
    &[crate::changes::notes, crate::fields::notes, traced_calls::notes, crate::runs::notes];

/// Each gives sections for the hover of a marked line, in this order.
pub(crate) const HOVER_SECTIONS: &[HoverFeature] =
    &[traced_calls::values, hover::calls, hover::instructions];

/// These follow. They may take long after a load, and a hover then goes without them.
pub(crate) const SLOW_HOVER_SECTIONS: &[HoverFeature] = &[crate::fields::hover];

/// Each runs once after a load. Its error is shown. A file that it writes is noticed like any
/// other.
pub(crate) const CHORES: &[Feature<()>] =
    &[Database::take_snapshots, Database::download_in_background, |db, selection| {
        db.functions(selection).map(drop)
    }];

type Feature<T> = fn(&Database, &Selection) -> Result<T>;
pub(crate) type HoverFeature = fn(&Database, &Selection, &SourceLine) -> Result<Vec<Section>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Note {
    /// In a file with samples, a line as compiled. In any other, a line as it is on disk.
    pub(crate) at: SourceLine,
    pub(crate) text: String,
    /// With a share above the threshold, the note marks its line. Otherwise it only adds to a
    /// mark that is there anyway.
    pub(crate) percent: Option<f64>,
}

/// One feature's notes, and the files that they are in.
#[derive(Default, PartialEq)]
pub(crate) struct Notes {
    pub(crate) notes: Vec<Note>,
    pub(crate) files: Vec<FileHeat>,
}

impl Notes {
    pub(crate) fn new(db: &Database, notes: Vec<Note>) -> Notes {
        let marking = notes.iter().filter(|note| note.percent.is_some());
        let paths: FxIndexMap<_, _> = marking.map(|note| (&note.at.path, ())).collect();
        let file = |path: &Arc<std::path::Path>| FileHeat {
            path: path.clone(),
            local: real_path(path),
            is_own: false,
            lines: Vec::new(),
            base: db.saved_text(path),
            stale: false,
            saved: db.saved_text(path),
            build: None,
        };
        Notes { files: paths.into_keys().map(file).collect(), notes }
    }
}
