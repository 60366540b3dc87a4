//! From the source paths in debug info to files on this machine.

mod compiled;
mod line_map;
mod owner;
mod quoted;
mod resemblance;
mod text;
mod toolchain;
mod workspace;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heatline_base::{FxHashMap, Id, Interner};

pub(crate) use self::compiled::{Builds, Compiled};
pub use self::line_map::{Fate, LineMap};
pub(crate) use self::owner::Owner;
pub(crate) use self::quoted::add_quotations;
pub use self::text::{LineEdit, SourceText, without_stray_cr};
pub(crate) use self::text::{copied_text, text};
pub(crate) use self::workspace::twins_in;
use crate::code::{Code, KernelTree, downloaded_source};
use crate::db::{Db, config};
use crate::files;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceFile {
    /// Where it was found, or else where it was at build time.
    pub(crate) path: Arc<Path>,
    pub(crate) owner: Owner,
    /// The first binary whose debug info names it.
    binary: Option<PathBuf>,
    /// A text newer than this is not the one that was compiled.
    built: Option<SystemTime>,
    /// It was found elsewhere than it was compiled, so its date says little.
    is_moved: bool,
    quoted: Option<quoted::Quotation>,
}

/// Finds each of the `recorded` paths, which come with the binary that names them. `folders` are
/// searched besides the workspace. Returns the distinct files, and which one each path became.
pub(crate) fn locate(
    db: &dyn Db,
    recorded: &[(&str, Option<&dyn Code>)],
    folders: &[PathBuf],
) -> (Vec<SourceFile>, Vec<Id<SourceFile>>) {
    // A checkout writes a binary and its sources in any order.
    const COPY_SLACK: Duration = Duration::from_secs(2);
    let config = config(db);
    let codes: Vec<_> = recorded.iter().map(|&(_, code)| code).collect();
    let recorded: Vec<_> = recorded
        .iter()
        .map(|&(path, code)| (path, code.and_then(|it| it.provenance().file())))
        .collect();
    let mut toolchains = toolchain::Toolchains::default();
    let remap = |path: &Path| {
        let mut maps = config.source_maps.iter();
        maps.find_map(|(old, new)| std::path::absolute(new.join(path.strip_prefix(old).ok()?)).ok())
    };
    let built: Vec<PathBuf> = recorded.iter().map(|(path, _)| tidy(path.as_ref())).collect();
    let mut owners = owner::owners(&built, recorded.iter().map(|&(_, binary)| binary));
    let mut found: Vec<Option<PathBuf>> = (built.iter().zip(&recorded))
        .map(|(path, (raw, _))| {
            let in_symfs = || {
                Some(config.symfs.as_ref()?.join(path.strip_prefix("/").ok()?))
                    .filter(|it| it.is_file())
            };
            (remap(path).or_else(|| remap(raw.as_ref())))
                .or_else(|| toolchains.source(path))
                .or_else(|| std::path::absolute(in_symfs()?).ok())
                .or_else(|| (path.is_absolute() && path.is_file()).then(|| path.clone()))
        })
        .collect();
    // The dates of a checkout or a download say nothing about edits.
    let mut is_undated = vec![false; built.len()];
    let kernel = codes.iter().find_map(|&code| code?.kernel_of());
    let tree = kernel.and_then(|machine| KernelTree::find(db, machine, folders));
    for (index, code) in codes.iter().enumerate() {
        if let (Some(tree), None, Some(_)) = (&tree, &found[index], code.and_then(Code::kernel_of))
        {
            (found[index], is_undated[index]) = (tree.source(&built[index]), true);
            owners[index] = if found[index].is_some() { Owner::User } else { Owner::Dependency };
        }
    }
    // An editor's workspace is the project. A tool may be run from anywhere.
    let roots = match config.is_long_lived {
        true => config.workspace.iter().chain(folders),
        false => folders.iter().chain(config.workspace.as_slice()),
    };
    let roots: Vec<_> = roots.map(PathBuf::as_path).collect();
    workspace::match_by_suffix(&roots, &built, &owners, &mut found);
    for (index, found) in found.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
        *found = codes[index].and_then(|code| downloaded_source(db, code, &built[index]));
        is_undated[index] = true;
    }

    merge_links(&mut found);

    let (mut paths, mut files) = (Interner::<PathBuf>::default(), Vec::new());
    let mut number = |index: usize| {
        let path = found[index].as_ref().unwrap_or(&built[index]);
        let id = paths.intern(path.clone()).index();
        if id == files.len() {
            let is_moved = *path != built[index];
            let slack = if is_moved { COPY_SLACK } else { Duration::ZERO };
            // Packages keep their own dates, which say nothing about edits.
            let binary =
                recorded[index].1.filter(|_| owners[index] == Owner::User && !is_undated[index]);
            let built =
                binary.and_then(|binary| files::modified(db, binary)).map(|time| time + slack);
            let binary = recorded[index].1.map(Path::to_owned);
            files.push(SourceFile {
                path: path.as_path().into(),
                owner: owners[index],
                binary,
                built,
                is_moved,
                quoted: None,
            });
        }
        Id::new(id)
    };
    let renumbered = (0..recorded.len()).map(&mut number).collect();
    (files, renumbered)
}

/// `path` with its links resolved, even if its last part does not exist.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().ok().or_else(|| in_real_folder(path)).unwrap_or_else(|| path.to_owned())
}

fn in_real_folder(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Gives one spelling to a file that was compiled both through a link and directly.
fn merge_links(found: &mut [Option<PathBuf>]) {
    let mut paths: Vec<&mut PathBuf> = found.iter_mut().flatten().collect();
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    for namesakes in paths.chunk_by_mut(|a, b| a.file_name() == b.file_name()) {
        if namesakes.iter().any(|path| *path != namesakes[0]) {
            let mut first = FxHashMap::default();
            for path in namesakes {
                **path = first.entry(real_path(path)).or_insert(path.clone()).clone();
            }
        }
    }
}

/// Removes `.` and `..`. Only the file system can resolve `..` rightly through a link.
fn tidy(path: &Path) -> PathBuf {
    let climbs = path.is_absolute() && path.components().any(|part| part == Component::ParentDir);
    climbs.then(|| in_real_folder(path)).flatten().unwrap_or_else(|| {
        let mut tidy = PathBuf::new();
        for part in path.components().filter(|&part| part != Component::CurDir) {
            match part {
                Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
                _ => tidy.push(part),
            }
        }
        tidy
    })
}
