//! What a recording says of its code besides paths and build ids.

use std::path::PathBuf;
use std::sync::Arc;

use heatline_base::FxHashMap;
use heatline_perf_data::PerfData;
use heatline_profile::Module;
use heatline_profile::perf::Timeline;

use super::{Found, jit, simpleperf};
use crate::db::Db;
use crate::files::{self, File};
use crate::recording::Origin;

#[derive(Default)]
pub(crate) struct Clues {
    /// The bundle that `perf archive` makes beside a recording.
    pub(super) archive: Option<PathBuf>,
    /// A process that mapped each file, by path.
    pub(super) users: FxHashMap<String, i32>,
    /// By process.
    pub(super) jit_dumps: FxHashMap<i32, Found>,
    pub(super) embedded: FxHashMap<Module, Arc<simpleperf::EmbeddedCode>>,
}

impl Clues {
    /// Also tells `timeline` where generated code was replaced.
    pub(crate) fn gather(
        db: &dyn Db,
        (file, origin): (File, &Origin),
        data: &PerfData,
        timeline: &mut Timeline,
    ) -> Clues {
        let archive = std::path::absolute(file.path(db).with_added_extension("tar.bz2")).ok();
        let users = timeline.mappings.iter();
        Clues {
            archive: archive.filter(|path| files::modified(db, path).is_some()),
            users: users.map(|it| (timeline.modules[it.module].path.clone(), it.pid)).collect(),
            embedded: simpleperf::by_module(data, timeline),
            jit_dumps: jit::dumps(db, origin, data, timeline),
        }
    }
}

impl std::fmt::Debug for Clues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Clues").field("archive", &self.archive).finish_non_exhaustive()
    }
}
