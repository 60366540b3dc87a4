//! Hearing of changes to files, and telling when their writers are done.
//!
//! Events only say when to look. What has changed is decided by the database, from the files.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use heatline_analysis::{is_named_like_recording, real_path};
use heatline_base::{FxHashMap, FxHashSet};
use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::{Engine, Message};

/// A file is taken to be finished this long after it last changed.
const QUIET: Duration = Duration::from_millis(150);
/// The same while its writer has it open, as perf has between two flushes.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(10);
/// Watches are scarce, and editors need theirs. Files in other folders are polled.
const MOST_FOLDERS: usize = 1000;

pub(super) struct Watch {
    /// `None` if the system has no more to give.
    watcher: Option<RecommendedWatcher>,
    folders: FxHashSet<PathBuf>,
    /// The files that changed lately, and when each will count as finished.
    busy_until: FxHashMap<PathBuf, Instant>,
    needs_search: bool,
    waiting_since: Option<Instant>,
}

impl Watch {
    pub(super) fn new(engine: Engine) -> Watch {
        let forward = move |event: notify::Result<Event>| {
            event.into_iter().for_each(|event| engine.send(Message::Touched(event)));
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_event_kinds(kinds);
        Watch {
            watcher: RecommendedWatcher::new(forward, config).ok(),
            folders: FxHashSet::default(),
            busy_until: FxHashMap::default(),
            needs_search: false,
            waiting_since: None,
        }
    }

    /// Watches just these folders and those of these files. Files are replaced too often to be
    /// watched themselves.
    pub(super) fn cover(&mut self, folders: &[PathBuf], files: impl Iterator<Item = PathBuf>) {
        let Some(watcher) = &mut self.watcher else { return };
        let parents: FxHashSet<_> =
            files.filter_map(|file| Some(file.parent()?.to_owned())).collect();
        let wanted = folders.iter().chain(&parents).take(MOST_FOLDERS);
        let wanted: FxHashSet<_> = wanted.map(|folder| real_path(folder)).collect();
        for gone in self.folders.extract_if(|folder| !wanted.contains(folder)) {
            let _ = watcher.unwatch(&gone);
        }
        for folder in wanted {
            if !self.folders.contains(&folder)
                && watcher.watch(&folder, RecursiveMode::NonRecursive).is_ok()
            {
                self.folders.insert(folder);
            }
        }
    }

    pub(super) fn note(&mut self, event: Event) {
        let is_open = match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) => true,
            // perf makes its file well before it writes to it. A new link is never closed.
            EventKind::Create(CreateKind::File) => {
                event.paths.iter().any(|path| path.metadata().is_ok_and(|it| it.len() == 0))
            }
            EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write) => return,
            _ => false,
        };
        let is_write = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
        let is_gone =
            matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
        self.needs_search |=
            event.need_rescan() || event.kind == EventKind::Create(CreateKind::Folder);
        for path in event.paths {
            let ended_watch = is_gone && self.folders.remove(&path);
            self.needs_search |= ended_watch || !is_write && is_named_like_recording(&path);
            let quiet = if is_open { QUIET_WHILE_OPEN } else { QUIET };
            // A change of owner or mode does not mean that the writer has closed the file.
            if !matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))) {
                self.busy_until.insert(path, Instant::now() + quiet);
            }
        }
    }

    /// Whether a recording may have come or gone since this was last asked.
    pub(super) fn take_need_to_search(&mut self) -> bool {
        self.busy_until.retain(|_, until| *until > Instant::now());
        std::mem::take(&mut self.needs_search)
    }

    /// `path` may be a folder, as `perf record --threads` makes.
    pub(super) fn is_being_written(&self, path: &Path) -> bool {
        let real = real_path(path);
        let age = path.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        let mut busy = self.busy_until.iter().filter(|&(_, until)| *until > Instant::now());
        age.is_some_and(|age| age < QUIET) || busy.any(|(file, _)| file.starts_with(&real))
    }

    /// Whether any of these is being written. A file that never rests is not waited for forever.
    pub(super) fn is_worth_waiting_for(&mut self, files: &[PathBuf]) -> bool {
        let since = self.waiting_since.take().unwrap_or_else(Instant::now);
        let waits =
            since.elapsed() < QUIET_WHILE_OPEN && files.iter().any(|it| self.is_being_written(it));
        self.waiting_since = waits.then_some(since);
        waits
    }
}
