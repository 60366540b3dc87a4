//! Matching sources that were built elsewhere to the workspace's files, by the ends of their paths.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use heatline_base::FxHashMap;

use super::{Owner, SourceFile, real_path};

/// The search gives up in a folder this large, which is unlikely to be a project.
const ENTRY_LIMIT: usize = 200_000;

/// Fills the gaps in `found` for the user's own files. A match must be the longest from both
/// sides: no other workspace file shares as much of the built path, and no other built path as
/// much of the workspace file's.
pub(super) fn match_by_suffix(
    roots: &[&Path],
    built: &[PathBuf],
    owners: &[Owner],
    found: &mut [Option<PathBuf>],
) {
    let mut namesakes = FxHashMap::<_, Vec<_>>::default();
    built.iter().for_each(|path| namesakes.entry(name(path)).or_default().push(path));
    let mut searched: Vec<&Path> = Vec::new();
    for &root in roots {
        let missing: Vec<usize> = (0..built.len())
            .filter(|&it| found[it].is_none() && owners[it] == Owner::User)
            .collect();
        if missing.is_empty() || searched.contains(&root) {
            continue;
        }
        searched.push(root);
        let candidates = files_named(root, missing.iter().map(|&index| name(&built[index])));
        for index in missing {
            let (path, name) = (&built[index], name(&built[index]));
            found[index] = closest(path, candidates.get(&name).into_iter().flatten())
                .filter(|local| closest(local, namesakes[&name].iter().copied()) == Some(path))
                .cloned();
        }
    }
}

/// For each of the user's files that exists outside the workspace, as in another checkout, its
/// match inside. `real` holds the files' paths with links resolved.
pub(crate) fn twins_in(
    workspace: &[PathBuf],
    files: &[SourceFile],
    real: &[PathBuf],
) -> Vec<Option<PathBuf>> {
    let roots: Vec<_> = workspace.iter().map(|root| real_path(root)).collect();
    let needs_none =
        |path: &&PathBuf| roots.iter().any(|it| path.starts_with(it)) || !path.exists();
    let mut found: Vec<_> =
        real.iter().map(|path| Some(path).filter(needs_none).cloned()).collect();
    let owners: Vec<_> = files.iter().map(|file| file.owner).collect();
    let roots: Vec<_> = roots.iter().map(PathBuf::as_path).collect();
    match_by_suffix(&roots, real, &owners, &mut found);
    found.into_iter().zip(real).map(|(twin, real)| twin.filter(|twin| twin != real)).collect()
}

/// As text, since that is all that is left of a name in debug info that was not UTF-8.
fn name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn files_named<'a>(
    root: &Path,
    names: impl Iterator<Item = Cow<'a, str>>,
) -> FxHashMap<Cow<'a, str>, Vec<PathBuf>> {
    let mut files: FxHashMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    for (count, entry) in ignore::Walk::new(root).flatten().enumerate() {
        if count == ENTRY_LIMIT {
            // What was not seen could make any match ambiguous.
            return FxHashMap::default();
        }
        if let Some(paths) = files.get_mut(&*name(entry.path())) {
            paths.push(entry.into_path());
        }
    }
    files
}

/// The one among `others` that ends in the most components of `path`.
fn closest<'a>(
    path: &Path,
    others: impl Iterator<Item = &'a PathBuf> + Clone,
) -> Option<&'a PathBuf> {
    let shared = |other: &Path| {
        let parts = path.iter().rev().zip(other.iter().rev());
        parts.take_while(|(a, b)| a.to_string_lossy() == b.to_string_lossy()).count()
    };
    let most = others.clone().map(|other| shared(other)).max().filter(|&most| most > 0)?;
    let mut best = others.filter(|other| shared(other) == most);
    best.next().filter(|&first| best.all(|other| other == first))
}
