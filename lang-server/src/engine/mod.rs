//! The thread that owns the database. It decides when to load, and lends the database to jobs.

mod heap;
mod load;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use heatline_analysis::{Config, Database, Discovery, Filter, Heat, Selection};
use heatline_base::{Progress, Task};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

pub(crate) use self::load::Shown;
use self::watch::Watch;
use crate::features::{self, Notes};
use crate::server::Answer;

/// Between an event and looking at the files, so that a burst is one change.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// Network and container file systems send no events, so files are also looked at unprompted.
const POLL: Duration = Duration::from_secs(2);
const SEARCH_AGAIN: Duration = Duration::from_secs(30);

/// What the user wants to see.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Wish {
    pub(crate) config: Config,
    /// With none, the newest.
    pub(crate) recording: Option<PathBuf>,
    pub(crate) skid: Option<bool>,
    pub(crate) filter: Filter,
}

/// It is dropped unrun if nothing is shown, and run again if it is interrupted.
type Job = Box<dyn FnMut(&Database, &Selection) + Send>;
/// Closes when the next result is on show.
type Waiter = oneshot::Sender<()>;

pub(crate) enum Message {
    Want(Box<Wish>, Waiter),
    /// Drops all that is known, and loads again.
    Reload(Waiter),
    Ask(Job),
    Touched(notify::Event),
    Loaded {
        load: u64,
        outcome: Answer<Shown>,
    },
}

#[expect(clippy::large_enum_variant, reason = "a few are sent for each load")]
pub(crate) enum Update {
    Loading(PathBuf),
    /// The recording is still being written.
    Waiting(PathBuf),
    Progress(Progress),
    /// With no outcome, there is no recording.
    Loaded {
        outcome: Option<(PathBuf, Answer<Shown>)>,
        waiters: Vec<Waiter>,
    },
    Notes {
        feature: usize,
        notes: Notes,
    },
    ChoreFailed(String),
    Log(String),
}

#[derive(Clone)]
pub(crate) struct Engine(mpsc::Sender<Message>);

impl Engine {
    pub(crate) fn start(updates: UnboundedSender<Update>) -> Engine {
        heap::map_large_blocks();
        let (sender, messages) = mpsc::channel();
        let engine = Engine(sender);
        let handle = engine.clone();
        std::thread::spawn(move || Owner::new(handle, updates).run(&messages));
        engine
    }

    pub(crate) fn send(&self, message: Message) {
        // The engine ends only with the process.
        let _ = self.0.send(message);
    }
}

struct Owner {
    db: Database,
    engine: Engine,
    updates: UnboundedSender<Update>,
    wish: Option<Wish>,
    discovery: Discovery,
    searched: Instant,
    watch: Watch,
    next_look: Instant,
    /// The recording that is shown, or is being loaded.
    recording: Option<PathBuf>,
    /// The number of the last load that was started.
    load: u64,
    is_loading: bool,
    is_waiting: bool,
    selection: Option<Selection>,
    /// The last result, even if a later load failed.
    heat: Option<Arc<Heat>>,
    /// The database holds a build that is no longer shown.
    has_garbage: bool,
    held_jobs: Vec<Job>,
    waiters: Vec<Waiter>,
}

impl Owner {
    fn new(engine: Engine, updates: UnboundedSender<Update>) -> Owner {
        let progress = updates.clone();
        let task = Task::reporting_to(move |it| _ = progress.send(Update::Progress(it)));
        Owner {
            db: Database::new(Config::default(), task),
            watch: Watch::new(engine.clone()),
            engine,
            updates,
            wish: None,
            discovery: Discovery::default(),
            searched: Instant::now(),
            next_look: Instant::now() + POLL,
            recording: None,
            load: 0,
            is_loading: false,
            is_waiting: false,
            selection: None,
            heat: None,
            has_garbage: false,
            held_jobs: Vec::new(),
            waiters: Vec::new(),
        }
    }

    fn run(mut self, messages: &mpsc::Receiver<Message>) {
        loop {
            match messages.recv_timeout(self.next_look.saturating_duration_since(Instant::now())) {
                Ok(message) => self.handle(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.next_look <= Instant::now() {
                self.look();
            }
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Want(wish, waiter) => {
                self.waiters.push(waiter);
                if self.wish.as_ref() != Some(&wish) || !self.is_loading {
                    self.db.set_config(wish.config.clone());
                    self.wish = Some(*wish);
                    self.start_afresh();
                }
            }
            Message::Reload(waiter) => {
                self.waiters.push(waiter);
                (self.has_garbage, self.recording) = (true, None);
                self.start_afresh();
            }
            Message::Ask(job) if self.is_loading => self.held_jobs.push(job),
            Message::Ask(job) => self.spawn(job),
            Message::Touched(event) => {
                self.watch.note(event);
                self.next_look = self.next_look.min(Instant::now() + DEBOUNCE);
            }
            Message::Loaded { load, outcome } if load == self.load => {
                self.finish_load(Some(outcome))
            }
            Message::Loaded { .. } => {}
        }
    }

    fn start_afresh(&mut self) {
        // A recording that the user named needs no search before its first marks.
        if self.wish.as_ref().is_some_and(|wish| wish.recording.is_none()) {
            self.search();
        }
        self.start_load();
    }

    fn search(&mut self) {
        self.discovery = Discovery::search(&self.db.config().workspace);
        self.searched = Instant::now();
    }

    fn wanted_recording(&self) -> Option<PathBuf> {
        let newest = || self.discovery.newest().map(Path::to_owned);
        // One that was deleted stays the subject of a message until another appears.
        let in_workspace =
            |path: &PathBuf| self.db.config().workspace.iter().any(|root| path.starts_with(root));
        let deleted = || self.recording.clone().filter(|it| !it.exists() && in_workspace(it));
        self.wish.as_ref()?.recording.clone().or_else(newest).or_else(deleted)
    }

    /// Loads again if a file has changed and its writer is done.
    fn look(&mut self) {
        self.next_look = Instant::now() + POLL;
        let Some(wish) = &self.wish else { return };
        let is_due = self.watch.take_need_to_search() || self.searched.elapsed() > SEARCH_AGAIN;
        if is_due && wish.recording.is_none() {
            self.search();
            self.watch_folders();
        }
        let (recording, changed) = (self.wanted_recording(), self.db.changed_files());
        if recording == self.recording && changed.is_empty() && !self.is_waiting {
            return;
        }
        if let Some(recording) = recording.filter(|path| self.watch.is_being_written(path)) {
            if !std::mem::replace(&mut self.is_waiting, true) {
                self.update(Update::Waiting(recording));
            }
        } else if !self.watch.is_worth_waiting_for(&changed) {
            return self.start_load();
        }
        self.next_look = Instant::now() + DEBOUNCE;
    }

    fn start_load(&mut self) {
        let recording = self.wanted_recording();
        let changed = self.db.refresh();
        if std::mem::take(&mut self.has_garbage) {
            self.db.forget();
        }
        // The result of a load that is still running would be for an older wish.
        self.db.interrupt();
        let is_new = recording != self.recording || recording.iter().any(|it| changed.contains(it));
        (self.recording, self.load, self.is_waiting) = (recording.clone(), self.load + 1, false);
        let (Some(recording), Some(wish)) = (recording, &self.wish) else {
            return self.finish_load(None);
        };
        let selection = Selection {
            recordings: vec![recording.clone()],
            skid: wish.skid,
            filter: wish.filter.clone(),
            ..Selection::default()
        };
        if is_new {
            self.update(Update::Loading(recording));
        }
        self.is_loading = true;
        let (db, engine, load) = (self.db.clone(), self.engine.clone(), self.load);
        let earlier = self.heat.clone();
        std::thread::spawn(move || {
            if let Some(outcome) = load::load(db, selection, earlier) {
                engine.send(Message::Loaded { load, outcome });
            }
        });
    }

    fn finish_load(&mut self, outcome: Option<Answer<Shown>>) {
        let shown = outcome.as_ref().and_then(|outcome| outcome.as_ref().ok());
        self.selection = shown.map(|shown| shown.selection.clone());
        if let Some(Shown { heat, .. }) = shown {
            let earlier = self.heat.replace(heat.clone());
            let mut earlier = earlier.iter().flat_map(|earlier| earlier.own_builds());
            self.has_garbage |= earlier.any(|build| heat.own_builds().all(|kept| kept != build));
        }
        self.is_loading = false;
        let (outcome, waiters) =
            (self.recording.clone().zip(outcome), std::mem::take(&mut self.waiters));
        self.update(Update::Loaded { outcome, waiters });
        std::mem::take(&mut self.held_jobs).into_iter().for_each(|job| self.spawn(job));
        self.start_features();
        self.watch_folders();
    }

    fn start_features(&self) {
        for chore in features::CHORES {
            self.spawn_once(|db, selection| {
                chore(db, selection).err().map(|error| Update::ChoreFailed(error.to_string()))
            });
        }
        for (feature, notes) in features::NOTES.iter().enumerate() {
            self.spawn_once(move |db, selection| {
                Some(match notes(db, selection) {
                    Ok(notes) => Update::Notes { feature, notes: Notes::new(db, notes) },
                    Err(error) => Update::Log(error.to_string()),
                })
            });
        }
    }

    /// For work that need not run again when interrupted, since the next load starts it anyway.
    fn spawn_once(
        &self,
        work: impl FnOnce(&Database, &Selection) -> Option<Update> + Send + 'static,
    ) {
        let Some(selection) = self.selection.clone() else { return };
        let (db, updates) = (self.db.clone(), self.updates.clone());
        std::thread::spawn(move || {
            let Some(update) = db.unless_interrupted(|db| work(db, &selection)) else { return };
            // Sent while the database is held, so before the result of any later load.
            update.into_iter().for_each(|update| _ = updates.send(update));
            drop(db);
            heap::release_free_pages();
        });
    }

    fn spawn(&self, mut job: Job) {
        let Some(selection) = self.selection.clone() else { return };
        let (db, engine) = (self.db.clone(), self.engine.clone());
        std::thread::spawn(move || {
            if db.unless_interrupted(|db| job(db, &selection)).is_none() {
                engine.send(Message::Ask(job));
            }
        });
    }

    fn watch_folders(&mut self) {
        let files = self.recording.iter().cloned().chain(self.db.files_read());
        self.watch.cover(&self.discovery.folders, files);
    }

    fn update(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}
