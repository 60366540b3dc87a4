//! What a caller asks about, and the keys that queries are memoized by.

use std::path::PathBuf;

use crate::TimeRange;
use crate::db::Db;
use crate::files::{File, file};

/// Which samples to look at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    /// Several are merged.
    pub recordings: Vec<PathBuf>,
    pub time: Option<TimeRange>,
    /// Whether to move samples back to the instruction before. By default only x86's move.
    pub skid: Option<bool>,
    pub filter: Filter,
}

/// An empty list lets everything through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// By default the first that has samples.
    pub event: Option<String>,
    pub pids: Vec<i32>,
    pub tids: Vec<i32>,
    pub comms: Vec<String>,
    pub cpus: Vec<std::ops::RangeInclusive<u32>>,
    /// The short name or the path of the module that was sampled.
    pub dsos: Vec<String>,
    /// Keys and values. A sample must have one of the values of each key.
    pub labels: Vec<(String, String)>,
}

/// All that decides what is read from disk.
#[salsa::interned]
pub(crate) struct Recordings<'db> {
    pub(crate) files: Vec<File>,
    pub(crate) time: Option<TimeRange>,
    /// Whether a merge keeps process ids, thread ids and hosts.
    #[returns(copy)]
    pub(crate) by_thread: bool,
}

/// All that decides where each sample lies.
#[salsa::interned]
pub(crate) struct Source<'db> {
    #[returns(copy)]
    pub(crate) recordings: Recordings<'db>,
    #[returns(copy)]
    pub(crate) skid: Option<bool>,
}

#[salsa::interned]
pub(crate) struct View<'db> {
    #[returns(copy)]
    pub(crate) source: Source<'db>,
    pub(crate) filter: Filter,
}

impl Selection {
    pub(crate) fn view<'db>(&self, db: &'db dyn Db) -> View<'db> {
        self.view_with(db, false)
    }

    pub(crate) fn view_with<'db>(&self, db: &'db dyn Db, by_thread: bool) -> View<'db> {
        let Filter { pids, tids, labels, .. } = &self.filter;
        let filters_threads = !(pids.is_empty() && tids.is_empty() && labels.is_empty());
        let by_thread = by_thread || filters_threads || self.recordings.len() == 1;
        let files: Vec<File> = self.recordings.iter().map(|path| file(db, path)).collect();
        let recordings = Recordings::new(db, files, self.time.clone(), by_thread);
        View::new(db, Source::new(db, recordings, self.skid), self.filter.clone())
    }
}
