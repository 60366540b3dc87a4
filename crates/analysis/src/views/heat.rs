//! All that an editor needs to mark lines, so that typing asks the database nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use heatline_base::{BuildId, Cost, FxHashMap, FxIndexMap};
use heatline_profile::Module;

use super::overview::overview;
use super::source::line_costs;
use crate::code::Found;
use crate::db::{Db, config};
use crate::frames::{Detail, frames};
use crate::loaded::{Loaded, loaded};
use crate::selected::selected;
use crate::selection::Source;
use crate::sources::{self, Builds, Owner, SourceFile};
use crate::{
    Database, LineCost, LineMap, Overview, Result, Selection, SourceText, files, snapshots,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Heat {
    pub overview: Overview,
    /// Those of all events and threads, so some may have no cost.
    pub files: Vec<FileHeat>,
    /// What is wrong with the recording or its binaries, as against merely lacking.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileHeat {
    /// As other results name it.
    pub path: Arc<Path>,
    /// The file to open, with links resolved. It is the workspace's copy if the binary was built
    /// in another checkout.
    pub local: PathBuf,
    pub is_own: bool,
    /// In order of line.
    pub lines: Vec<LineCost>,
    /// The text that the lines refer to. Only the user's own files are read.
    pub base: Option<Arc<SourceText>>,
    /// The text that was compiled is lost, and `base` is a later one.
    pub stale: bool,
    /// `local` as it is on disk, again for the user's own files.
    pub saved: Option<Arc<SourceText>>,
    pub build: Option<Build>,
}

/// Tells one build of a binary from the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Build {
    Id(BuildId),
    Dated(Option<SystemTime>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadCost {
    pub tid: i32,
    /// The last that it had.
    pub name: String,
    pub cost: Cost,
}

impl Heat {
    /// Keeps the compiled texts that `earlier` knew and that have since been overwritten.
    pub fn remember(&mut self, earlier: &Heat) {
        let known: FxHashMap<_, _> =
            earlier.files.iter().map(|file| ((&file.path, &file.build), file)).collect();
        for file in self.files.iter_mut().filter(|file| file.build.is_some()) {
            if let Some(known) = known.get(&(&file.path, &file.build))
                && known.base.is_some()
                && (file.stale || !known.stale)
            {
                (file.base, file.stale) = (known.base.clone(), known.stale);
            }
        }
    }

    /// The builds that the user's own files come from.
    pub fn own_builds(&self) -> impl Iterator<Item = &Build> {
        self.files.iter().filter(|file| file.is_own).filter_map(|file| file.build.as_ref())
    }
}

impl Database {
    pub fn heat(&self, selection: &Selection) -> Result<Heat> {
        let view = selection.view(self);
        let costs = line_costs(self, view)?;
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let loaded = loaded(self, view.source(self))?;
        let builds = Builds::of(loaded);
        let locals = local_paths(self, view.source(self))?;
        let workspace: Vec<_> =
            self.config().workspace.iter().map(|it| sources::real_path(it)).collect();
        let file_heat = |(index, file): (usize, &SourceFile)| {
            let lines: Vec<_> = costs.files[index].iter().map(|&(line, _)| line).collect();
            // Where only the C library has lines, they are still not the user's.
            let is_here = || workspace.iter().any(|root| locals[index].real.starts_with(root));
            let is_own = file.owner == costs.own && (costs.own != Owner::System || is_here());
            let image = builds.image(file);
            let read = |path: &Path| is_own.then(|| sources::text(self, path)).flatten();
            let last_line = lines.last().map_or(0, |last| last.line);
            let compiled = is_own.then(|| file.compiled_text(self, image)).flatten();
            let compiled = compiled.filter(|text| last_line <= text.line_count());
            let (mut local, mut saved) = (locals[index].real.clone(), read(&file.path));
            if let Some(twin) = &locals[index].twin
                && let Some((ours, theirs)) = read(twin).zip(compiled.as_ref().or(saved.as_ref()))
                && are_akin(theirs, &ours)
            {
                (local, saved) = (twin.clone(), Some(ours));
            }
            FileHeat {
                path: file.path.clone(),
                local,
                is_own,
                lines,
                stale: is_own && compiled.is_none(),
                base: compiled.or(saved.clone()),
                saved,
                build: image.map(|image| match &image.binary().build_id {
                    Some(id) => Build::Id(id.clone()),
                    None => Build::Dated(files::modified(self, image.binary().path())),
                }),
            }
        };
        Ok(Heat {
            overview: overview(self, view, Detail::Lines)?.clone(),
            files: frames.files.iter().enumerate().map(file_heat).collect(),
            problems: problems(self, loaded),
        })
    }

    /// The text of any file as it is on disk.
    pub fn saved_text(&self, path: &Path) -> Option<Arc<SourceText>> {
        sources::text(self, path)
    }

    /// The selection's threads, the costliest first.
    pub fn thread_costs(&self, selection: &Selection) -> Result<Vec<ThreadCost>> {
        let view = selection.view(self);
        let profile = &loaded(self, view.source(self))?.profile;
        let mut costs = vec![Cost::ZERO; profile.threads.len()];
        for &(entry, cost) in &selected(self, view)?.entries {
            costs[entry.thread.index()] += cost;
        }
        let mut threads = FxIndexMap::<i32, ThreadCost>::default();
        for (thread, cost) in profile.threads.values().zip(costs).filter(|it| !it.1.is_zero()) {
            let cost = cost + threads.get(&thread.tid).map_or(Cost::ZERO, |known| known.cost);
            threads.insert(
                thread.tid,
                ThreadCost { tid: thread.tid, name: thread.comm.clone(), cost },
            );
        }
        let mut threads: Vec<_> = threads.into_values().collect();
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.cost));
        Ok(threads)
    }
}

fn problems(db: &dyn Db, loaded: &Loaded) -> Vec<String> {
    let problem = |(module, found): (&Module, &Found)| match &found.problem {
        Some(problem) => problem.is_refusal.then(|| problem.message.clone()),
        None => {
            let binary = found.code.as_ref()?.image()?.binary().path();
            let name = module.name();
            snapshots::has_outlived_original(db, binary).then(|| {
                format!(
                    "{name} was rebuilt or removed, so its snapshot is used; \
                     record again to measure a new build"
                )
            })
        }
    };
    const MOST_BINARIES: usize = 3;
    let binaries = loaded.profile.modules.values().zip(&loaded.found).filter_map(problem);
    // Many a sound recording has lost a few samples, or was throttled.
    let damage = loaded.profile.warnings.iter().filter(|it| !it.ends_with("a lower rate (-F)"));
    damage.cloned().chain(binaries.take(MOST_BINARIES)).collect()
}

#[derive(PartialEq, Eq)]
struct LocalPaths {
    real: PathBuf,
    twin: Option<PathBuf>,
}

/// By source file. A query, so that saving a file does not search the workspace again.
#[salsa::tracked(returns(as_ref), lru = 4)]
fn local_paths<'db>(db: &'db dyn Db, source: Source<'db>) -> Result<Vec<LocalPaths>> {
    let files = &frames(db, source, Detail::Lines)?.files;
    let real: Vec<_> = files.iter().map(|file| sources::real_path(&file.path)).collect();
    let twins = sources::twins_in(&config(db).workspace, files, &real);
    Ok(real.into_iter().zip(twins).map(|(real, twin)| LocalPaths { real, twin }).collect())
}

/// Whether two files are versions of one, and not strangers that share a name.
fn are_akin(theirs: &Arc<SourceText>, ours: &SourceText) -> bool {
    let map = LineMap::between(theirs.clone(), ours);
    let telling = (1..=theirs.line_count())
        .filter(|&line| theirs.line(line).is_some_and(|text| text.contains(char::is_alphanumeric)));
    let kept = telling.clone().filter_map(|line| map.fate(line, ours)).filter(|it| !it.is_changed);
    2 * kept.count() >= telling.count()
}
