//! The database and its settings.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use heatline_base::{FxHashMap, Task, cache};
use heatline_debug_info::host::RunningSymbols;
use heatline_debug_info::locate::debuginfod::Servers;
use salsa::{Durability, Setter};

use crate::files::File;

/// Where to look for what a recording refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// A folder that stands for the root of the recorded machine.
    pub symfs: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
    /// Prefixes of source paths, and what to put in their place.
    pub source_maps: Vec<(PathBuf, PathBuf)>,
    /// The user's own folders, in which moved binaries and sources are looked for.
    pub workspace: Vec<PathBuf>,
    /// Folders and archives in which binaries and debug files are looked for by build id.
    pub search: Vec<PathBuf>,
    /// The cache that archives are unpacked to.
    pub archives: Option<PathBuf>,
    pub debuginfod: Option<Servers>,
    /// The snapshot cache. With none, snapshots are neither taken nor used.
    pub snapshots: Option<PathBuf>,
    /// Where a copy of the running kernel's symbols is kept.
    pub kernel_symbols: Option<PathBuf>,
    /// The database serves an editor, and so outlives the files that it reads.
    pub is_long_lived: bool,
    /// No function will be named, so the running kernel's slow list of symbols is not read.
    pub skips_running_kernel: bool,
}

impl Config {
    /// With the user's own caches. `HEATLINE_SNAPSHOTS=0` turns snapshots off.
    pub fn for_user() -> Config {
        let keeps_snapshots = std::env::var_os("HEATLINE_SNAPSHOTS").is_none_or(|it| it != "0");
        Config {
            build_id_cache: std::env::home_dir().map(|home| home.join(".debug")),
            snapshots: crate::snapshot_folder().filter(|_| keeps_snapshots),
            archives: cache::home().map(|caches| caches.join("heatline/archives/v1")),
            debuginfod: Servers::from_environment(),
            kernel_symbols: cache::in_memory().map(|folder| folder.join("heatline/kallsyms")),
            ..Config::default()
        }
    }
}

#[salsa::input(singleton)]
pub(crate) struct Settings {
    pub(crate) config: Config,
    /// Warnings from outside any query.
    #[default]
    notices: Vec<String>,
}

#[salsa::db]
pub(crate) trait Db: salsa::Database {
    fn shared(&self) -> &Shared;
}

/// What all handles to one database have in common, outside salsa.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) files: Mutex<FxHashMap<PathBuf, File>>,
    pub(crate) task: Task,
    pub(crate) downloader: Arc<Mutex<Option<crate::downloads::Downloader>>>,
    pub(crate) indexes: crate::code::Indexes,
    pub(crate) running_kernel: Mutex<Option<Arc<RunningSymbols>>>,
}

pub(crate) fn config(db: &dyn Db) -> &Config {
    Settings::get(db).config(db)
}

pub(crate) fn notices(db: &dyn Db) -> &[String] {
    Settings::get(db).notices(db)
}

/// A clone is a handle to the same database, for another thread. A change waits until all other
/// handles are dropped.
#[salsa::db]
#[derive(Clone)]
pub struct Database {
    storage: salsa::Storage<Self>,
    shared: Arc<Shared>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn shared(&self) -> &Shared {
        &self.shared
    }
}

impl Database {
    pub fn new(config: Config, task: Task) -> Database {
        Database::with_storage(salsa::Storage::default(), config, task)
    }

    /// A database that tells `listener` the name of each query that it runs.
    pub fn observed(config: Config, listener: impl Fn(&str) + Send + Sync + 'static) -> Database {
        let on_event = move |event: salsa::Event| {
            if let salsa::EventKind::WillExecute { database_key } = event.kind {
                let name = |db: &dyn salsa::Database| {
                    listener(&db.ingredient_debug_name(database_key.ingredient_index()));
                };
                salsa::with_attached_database(name);
            }
        };
        Database::with_storage(
            salsa::Storage::new(Some(Box::new(on_event))),
            config,
            Task::default(),
        )
    }

    fn with_storage(storage: salsa::Storage<Self>, config: Config, task: Task) -> Database {
        let db = Database { storage, shared: Arc::new(Shared { task, ..Shared::default() }) };
        let _ = Settings::builder(config).durability(Durability::HIGH).new(&db);
        db
    }

    pub fn config(&self) -> &Config {
        config(self)
    }

    pub fn set_config(&mut self, config: Config) {
        if *self.config() != config {
            self.interrupt();
            Settings::get(self).set_config(self).to(config);
        }
    }

    /// Adds to the warnings of every answer.
    pub(crate) fn add_notices(&mut self, more: Vec<String>) {
        if !more.is_empty() {
            let all = [notices(self), &more].concat();
            Settings::get(self).set_notices(self).to(all);
        }
    }

    /// Drops all that was read and computed. Salsa never frees an input, nor a memo whose key is
    /// no longer asked for, such as the last build of a binary.
    pub fn forget(&mut self) {
        self.interrupt();
        let config = self.config().clone();
        self.shared.files.lock().unwrap_or_else(|poison| poison.into_inner()).clear();
        self.storage = salsa::Storage::default();
        let _ = Settings::builder(config).durability(Durability::HIGH).new(self);
    }

    /// Stops the work on all other handles, and waits until they are dropped.
    pub fn interrupt(&mut self) {
        self.shared.task.set_cancelled(true);
        salsa::Database::trigger_cancellation(self);
        self.shared.task.set_cancelled(false);
    }

    /// Runs `work`, or gives `None` if a change on another handle interrupts it.
    pub fn unless_interrupted<T>(&self, work: impl FnOnce(&Database) -> T) -> Option<T> {
        match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(result) => Some(result),
            Err(panic)
                if panic.is::<salsa::Cancelled>() || panic.is::<heatline_base::Cancelled>() =>
            {
                None
            }
            Err(panic) => resume_unwind(panic),
        }
    }
}
