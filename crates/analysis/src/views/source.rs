//! Source files with the cost of each line.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{Cost, FxHashMap, FxIndexMap, Id};
use heatline_profile::{Location, ModuleKind};

use super::overview::overview;
use crate::db::Db;
use crate::executed::runs::line_runs;
use crate::frames::{Detail, Frame, Frames, Function, frames};
use crate::loaded::loaded;
use crate::selected::selected;
use crate::selection::View;
use crate::sources::{self, Builds, Compiled, Owner, SourceFile};
use crate::tally::Keys;
use crate::{Costs, Database, Error, Overview, Result, Selection, SourceText};

#[derive(Clone, Debug, PartialEq)]
pub struct AnnotationRequest {
    /// Paths, or trailing parts of paths. With none, the user's own files.
    pub files: Vec<PathBuf>,
    /// A line is hot from this share on.
    pub percent_limit: f64,
    /// Lines to show around a hot one. `None` shows whole files.
    pub context: Option<u32>,
    /// The most hot lines to show.
    pub limit: Option<usize>,
}

impl AnnotationRequest {
    pub(super) fn keep_hottest<T>(&self, all: &mut Vec<T>, heat: fn(&T) -> Cost, whole: Cost) {
        // A flat profile has nothing above the limit, but still has hottest parts.
        const FEWEST: usize = 5;
        all.sort_by_key(|it| Reverse(heat(it)));
        let hot = all.partition_point(|it| heat(it).percent_of(whole) >= self.percent_limit);
        all.truncate(hot.max(FEWEST).min(self.limit.unwrap_or(usize::MAX)));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    pub overview: Overview,
    /// By self cost, descending.
    pub files: Vec<AnnotatedFile>,
    /// The parts worth reading, the hottest first.
    pub excerpts: Vec<Excerpt>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AnnotatedFile {
    pub path: Arc<Path>,
    /// `None` if the file was not found.
    pub text: Option<Arc<SourceText>>,
    /// The file changed after it was compiled, so the costs may be on the wrong lines.
    pub stale: bool,
    /// The lines that have a cost, in order.
    pub lines: Vec<LineCost>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineCost {
    pub line: u32,
    pub costs: Costs,
    /// Samples for which this is the innermost line of the user's own code: its self cost plus
    /// that of the library code that it calls.
    pub blamed: Cost,
    pub approximate: bool,
    /// How many times it ran, which only an instruction trace knows.
    pub runs: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// An index into [`Annotation::files`].
    pub file: usize,
    pub lines: RangeInclusive<u32>,
    pub hottest_line: u32,
    pub function: Option<Arc<str>>,
}

#[derive(PartialEq, Eq)]
pub(crate) struct LineCosts {
    /// By source file, in order of line, each with a function that the line belongs to.
    pub(crate) files: Vec<Vec<(LineCost, Id<Function>)>>,
    /// Files of this owner count as the user's. That is a dependency's when a whole program was
    /// built from a registry, as by `cargo install`.
    pub(crate) own: Owner,
}

#[salsa::tracked(returns(as_ref), lru = 8)]
pub(crate) fn line_costs<'db>(db: &'db dyn Db, view: View<'db>) -> Result<LineCosts> {
    let profile = &loaded(db, view.source(db))?.profile;
    let entries = &selected(db, view)?.entries;
    let frames = frames(db, view.source(db), Detail::Lines)?;
    let keys = Keys::new(frames.chains().map(|chain| chain.iter().map(|frame| frame.position)));
    let tallied = keys.tally(profile, entries);

    let owner = |key| frames.file(keys.distinct[key].file).owner;
    let own = tallied.iter().map(|&(key, _)| owner(key)).min().unwrap_or(Owner::User);
    let mut blamed = vec![Cost::ZERO; keys.distinct.len()];
    // If only the system's code has lines, the program's has none. Its cost is not that of the
    // line in the C library that started it.
    let is_program = |location: &Id<Location>| {
        own == Owner::System
            && keys.of(*location).iter().all(Option::is_none)
            && profile.modules[profile.locations[*location].module].kind == ModuleKind::File
    };
    for (entry, cost) in entries {
        let stack = profile.stack_of(entry).take_while(|it| !is_program(it));
        let mut lines = stack.flat_map(|location| keys.of(location)).flatten();
        if let Some(key) = lines.find(|&&key| owner(key) == own) {
            blamed[key.index()] += *cost;
        }
    }
    let mut examples = FxHashMap::<_, Frame>::default();
    for frame in frames.chains().flatten() {
        examples.entry(frame.position).or_insert(*frame).approximate |= frame.approximate;
    }

    let runs = line_runs(profile, frames, entries);
    let mut files = vec![Vec::new(); frames.files.len()];
    for (key, costs) in tallied {
        let position = keys.distinct[key];
        let Frame { function, approximate, .. } = examples[&Some(position)];
        let line = LineCost {
            line: position.line,
            costs,
            blamed: blamed[key.index()],
            approximate,
            runs: runs.get(&position).copied(),
        };
        files[position.file.index()].push((line, function));
    }
    files.iter_mut().for_each(|lines| lines.sort_unstable_by_key(|(cost, _)| cost.line));
    Ok(LineCosts { files, own })
}

impl Database {
    pub fn annotate(
        &self,
        selection: &Selection,
        request: &AnnotationRequest,
    ) -> Result<Annotation> {
        let view = selection.view(self);
        let costs = line_costs(self, view)?;
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let mut overview = overview(self, view, Detail::Lines)?.clone();

        let sampled =
            || frames.files.iter().enumerate().filter(|&(index, _)| !costs.files[index].is_empty());
        let mut chosen: Vec<usize> = Vec::new();
        for wanted in &request.files {
            let found: Vec<_> = sampled()
                .filter(|(_, file)| is_named(file, wanted))
                .map(|(index, _)| index)
                .collect();
            if found.is_empty() {
                return Err(no_such_file(wanted, &overview));
            }
            chosen.extend(found);
        }
        if request.files.is_empty() {
            chosen.extend(
                sampled().filter(|(_, file)| file.owner == costs.own).map(|(index, _)| index),
            );
        }
        chosen.sort_by_cached_key(|&index| {
            (Reverse(costs.files[index].iter().map(|(it, _)| it.costs.own).sum::<Cost>()), index)
        });
        chosen.dedup();

        let lines: Vec<_> = chosen.iter().map(|&index| &costs.files[index][..]).collect();
        let excerpts = excerpts(&lines, frames, overview.whole, request);
        let builds = Builds::of(loaded(self, view.source(self))?);
        let mut caveats = FxIndexMap::<_, Vec<&Path>>::default();
        let annotated = |(place, &index): (usize, &usize)| {
            let file = &frames.files[index];
            let is_shown = excerpts.iter().any(|excerpt| excerpt.file == place);
            let compiled = file.compiled(self, builds.image(file));
            let stale = compiled == Compiled::Lost;
            let (text, caveat) = text_to_show(self, &file.path, compiled, is_shown);
            if let Some(caveat) = caveat {
                caveats.entry(caveat).or_default().push(&file.path);
            }
            let lines = lines[place].iter().map(|&(line, _)| line).collect();
            AnnotatedFile { path: file.path.clone(), text, stale, lines }
        };
        let files = chosen.iter().enumerate().map(annotated).collect();
        overview.warnings.extend(caveats.iter().map(|(caveat, paths)| match paths.len() - 1 {
            0 => format!("{} {caveat}", paths[0].display()),
            more => format!("{} (and {more} more) {caveat}", paths[0].display()),
        }));
        Ok(Annotation { overview, files, excerpts })
    }
}

/// Also what to say of the file, if that is not simply its text on disk.
fn text_to_show(
    db: &dyn Db,
    path: &Path,
    compiled: Compiled,
    is_shown: bool,
) -> (Option<Arc<SourceText>>, Option<&'static str>) {
    let on_disk = || sources::text(db, path);
    let (text, caveat) = match compiled {
        Compiled::Kept(text) => (
            Some(text),
            "changed after it was compiled; its lines are those of the snapshot taken then",
        ),
        Compiled::Quoted(text) if on_disk().is_some() => {
            (Some(text), "changed after it was compiled; showing the lines that its BTF quotes")
        }
        Compiled::Quoted(text) => {
            (Some(text), "was not found; showing the lines that its BTF quotes")
        }
        Compiled::Lost => (
            is_shown.then(on_disk).flatten(),
            "changed after it was compiled, so costs may be on the wrong lines; rebuild and record again",
        ),
        _ => match is_shown.then(on_disk) {
            Some(None) => (None, "was not found; run in its project, or pass --source-map OLD=NEW"),
            text => return (text.flatten(), None),
        },
    };
    (text, Some(caveat))
}

fn is_named(file: &SourceFile, wanted: &Path) -> bool {
    match wanted.canonicalize() {
        Ok(real) if file.path.canonicalize().is_ok_and(|path| path == real) => true,
        _ => file.path.ends_with(wanted.strip_prefix(".").unwrap_or(wanted)),
    }
}

fn no_such_file(wanted: &Path, overview: &Overview) -> Error {
    let hint =
        overview.warnings.first().map_or("prof-report --sort srcline lists those that do", |it| it);
    Error(format!("no sample is in a file whose path ends with {}; {hint}", wanted.display()))
}

/// The hot lines with their context, joined where they meet.
fn excerpts(
    files: &[&[(LineCost, Id<Function>)]],
    frames: &Frames,
    whole: Cost,
    request: &AnnotationRequest,
) -> Vec<Excerpt> {
    // Among all files, a caller's total would repeat the cost of the lines that it calls.
    let heat =
        |line: &LineCost| if request.files.is_empty() { line.blamed } else { line.costs.total };
    let mut hot: Vec<_> = (files.iter().enumerate())
        .flat_map(|(file, lines)| {
            lines.iter().map(move |(line, function)| (file, line.line, heat(line), *function))
        })
        .collect();
    hot.retain(|(_, _, heat, _)| !heat.is_zero());
    request.keep_hottest(&mut hot, |it| it.2, whole);
    hot.sort_by_key(|&(file, line, ..)| (file, line));

    let context = request.context.unwrap_or(u32::MAX);
    let meet = |a: &(usize, u32, _, _), b: &(usize, u32, _, _)| {
        a.0 == b.0 && b.1 - a.1 <= context.saturating_mul(2).saturating_add(2)
    };
    let excerpt = |run: &[(usize, u32, Cost, Id<Function>)]| {
        let &(file, hottest_line, _, function) = run.iter().max_by_key(|it| it.2)?;
        let lines =
            run.first()?.1.saturating_sub(context).max(1)..=run.last()?.1.saturating_add(context);
        let heat: Cost = run.iter().map(|it| it.2).sum();
        Some((
            heat,
            Excerpt { file, lines, hottest_line, function: frames.name(function).cloned() },
        ))
    };
    let mut excerpts: Vec<_> = hot.chunk_by(meet).filter_map(excerpt).collect();
    if request.files.is_empty() {
        excerpts.sort_by_key(|&(heat, _)| Reverse(heat));
    }
    excerpts.into_iter().map(|(_, excerpt)| excerpt).collect()
}
