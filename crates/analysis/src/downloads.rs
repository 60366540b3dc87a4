//! Asking debuginfod servers for what a profile lacks.
//!
//! No query waits for the network. Queries only look in the cache; a [`Downloader`] fills it from
//! outside the database, and the new files are then taken in like any other change.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use heatline_base::{BuildId, Cost, FxHashMap, FxHashSet, Task};
use heatline_debug_info::locate::debuginfod::{Artifact, Client};
use heatline_profile::ModuleKind;

use crate::db::{Db, config};
use crate::frames::{Detail, frames};
use crate::loaded::loaded;
use crate::selected::selected;
use crate::views::module_costs;
use crate::{Config, Database, Error, Result, Selection};

/// A binary or a source below this share of the profile is not worth a request.
const WORTH_PERCENT: f64 = 0.5;
/// A vmlinux is hundreds of megabytes.
const KERNEL_WORTH_PERCENT: f64 = 10.0;
const MOST_SOURCES: usize = 40;

/// Files of one binary, any of which is enough for now.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Download {
    id: BuildId,
    artifacts: Vec<Artifact>,
}

/// Asks for each file only once.
pub(crate) struct Downloader {
    client: Client,
    asked: FxHashSet<(BuildId, Artifact)>,
}

impl Downloader {
    /// `None` unless debuginfod is set up.
    fn new(config: &Config) -> Option<Downloader> {
        let client = Client::new(config.debuginfod.clone()?);
        Some(Downloader { client, asked: FxHashSet::default() })
    }

    /// Returns whether anything new is in the cache.
    fn fetch(&mut self, downloads: &[Download], task: &Task) -> bool {
        let mut fetch = |id: &BuildId, artifact: &Artifact| {
            let (stage, last) = (std::cell::OnceCell::new(), Cell::new(0));
            let progress = |done, size: Option<u64>| {
                let stage = stage.get_or_init(|| task.stage("downloading", size.unwrap_or(0)));
                stage.advance(done - last.replace(done).min(done));
            };
            self.asked.insert((id.clone(), artifact.clone()))
                && self.client.fetch(id, artifact, &progress)
        };
        let arrived =
            downloads.iter().filter(|it| it.artifacts.iter().any(|one| fetch(&it.id, one)));
        arrived.count() > 0
    }

    /// The failures since this was last called.
    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.client.warnings)
    }
}

/// One downloader serves a database for all its life, so that it remembers what failed.
fn with_downloader<T>(
    shared: &Mutex<Option<Downloader>>,
    config: &Config,
    work: impl FnOnce(&mut Downloader) -> T,
) -> Option<T> {
    let mut downloader = shared.lock().unwrap_or_else(|poison| poison.into_inner());
    *downloader = downloader.take().or_else(|| Downloader::new(config));
    downloader.as_mut().map(work)
}

impl Database {
    /// Downloads what the sampled binaries lack, and waits for it. This is for the tools, which have
    /// nothing to show in the meantime. Failures join the warnings of every answer.
    pub fn download_binaries(&mut self, selection: &Selection) -> Result<()> {
        self.download(|db| db.wanted_binaries(selection))
    }

    /// The same for the hottest sources.
    pub fn download_sources(&mut self, selection: &Selection) -> Result<()> {
        self.download(|db| db.wanted_sources(selection))
    }

    /// Downloads binaries and sources on a thread of their own, and gives the failures as an error.
    /// An interruption ends only the wait, so no change to the database waits for the network.
    pub fn download_in_background(&self, selection: &Selection) -> Result<()> {
        const POLL: Duration = Duration::from_millis(20);
        if self.config().debuginfod.is_none() {
            return Ok(());
        }
        let wanted = [self.wanted_binaries(selection)?, self.wanted_sources(selection)?].concat();
        let (shared, config) = (Db::shared(self).downloader.clone(), self.config().clone());
        let (finished, end) = channel();
        std::thread::spawn(move || {
            with_downloader(&shared, &config, |it| it.fetch(&wanted, &Task::default()));
            finished.send(())
        });
        while end.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            salsa::Database::unwind_if_revision_cancelled(self);
        }
        // If another download has begun since, its own wait reports these.
        let downloader = Db::shared(self).downloader.try_lock().ok();
        match downloader.and_then(|mut it| Some(it.as_mut()?.take_warnings())).unwrap_or_default() {
            warnings if warnings.is_empty() => Ok(()),
            warnings => Err(Error(warnings.join("; "))),
        }
    }

    fn download(&mut self, wanted: impl Fn(&Database) -> Result<Vec<Download>>) -> Result<()> {
        let (shared, config) = (Db::shared(self).downloader.clone(), self.config().clone());
        let outcome = with_downloader(&shared, &config, |downloader| {
            // Each file can reveal the need for another: a binary its callers, or its dwz file.
            while downloader.fetch(&wanted(self)?, &Db::shared(self).task) {
                self.refresh();
            }
            self.add_notices(downloader.take_warnings());
            Ok(())
        });
        outcome.unwrap_or(Ok(()))
    }

    /// What the sampled binaries lack, the hottest first.
    fn wanted_binaries(&self, selection: &Selection) -> Result<Vec<Download>> {
        let view = selection.view(self);
        let (loaded, selected) = (loaded(self, view.source(self))?, selected(self, view)?);
        let mut downloads = Vec::new();
        for (id, costs) in module_costs(&loaded.profile, selected) {
            let (module, image) =
                (&loaded.profile.modules[id], loaded.code(id).and_then(|it| it.image()));
            let is_kernel = matches!(module.kind, ModuleKind::Kernel { .. });
            let worth = if is_kernel { KERNEL_WORTH_PERCENT } else { WORTH_PERCENT };
            if costs.total.percent_of(selected.whole) < worth {
                continue;
            }
            let info = image.and_then(|image| image.debug_info());
            let lacks_code = !is_kernel && image.is_none_or(|image| !image.binary().has_code());
            let artifacts =
                [(lacks_code, Artifact::Executable), (info.is_none(), Artifact::DebugInfo)];
            let artifacts =
                artifacts.into_iter().filter_map(|(lacks, it)| lacks.then_some(it)).collect();
            // A recording may pad the id.
            let id =
                image.and_then(|image| image.binary().build_id.clone()).or(module.build_id.clone());
            downloads.extend(id.map(|id| Download { id, artifacts }));
            let supplement = info.and_then(|info| info.missing_supplement());
            downloads.extend(
                supplement.map(|it| Download { id: it.id, artifacts: vec![Artifact::DebugInfo] }),
            );
        }
        downloads.retain(|download| !download.artifacts.is_empty());
        Ok(downloads)
    }

    /// The hottest sources that are not on this machine.
    fn wanted_sources(&self, selection: &Selection) -> Result<Vec<Download>> {
        let view = selection.view(self);
        let (loaded, selected) = (loaded(self, view.source(self))?, selected(self, view)?);
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let mut costs = FxHashMap::<_, Cost>::default();
        let mut seen = FxHashSet::default();
        for &(entry, cost) in &selected.entries {
            seen.clear();
            for location in loaded.profile.stack_of(&entry) {
                for position in frames.chain(location).iter().filter_map(|frame| frame.position) {
                    let file = (position.file, loaded.module_of(location));
                    if seen.insert(file) {
                        *costs.entry(file).or_default() += cost;
                    }
                }
            }
        }
        let mut costs: Vec<_> = costs.into_iter().collect();
        costs.sort_by_key(|&(file, cost)| (Reverse(cost), file));
        let hot =
            costs.iter().take_while(|(_, cost)| cost.percent_of(selected.whole) >= WORTH_PERCENT);
        let wanted = hot.filter_map(|&((file, module), _)| {
            let id = loaded.code(module)?.image()?.binary().build_id.clone()?;
            let path = &frames.file(file).path;
            let artifact = Artifact::Source(path.to_path_buf());
            config(self).debuginfod.as_ref()?.path(&id, &artifact).filter(|_| !path.is_file())?;
            Some(Download { id, artifacts: vec![artifact] })
        });
        Ok(wanted.take(MOST_SOURCES).collect())
    }
}
