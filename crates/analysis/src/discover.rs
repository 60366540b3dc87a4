//! Finding the recordings in a workspace.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::first_bytes;
use crate::recording::is_of_known_kind;

/// The workspace may be a home folder, so the search is bounded. Shallow folders come first.
const MOST_FOLDERS: usize = 400;
const MOST_ENTRIES: usize = 30_000;
const DEEPEST: usize = 4;
/// These are large, and no place for a recording.
const SKIPPED: [&str; 5] = ["node_modules", "incremental", "deps", "CMakeFiles", "__pycache__"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    /// The newest first.
    pub recordings: Vec<FoundRecording>,
    /// The folders that were searched.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundRecording {
    pub path: PathBuf,
    pub modified: SystemTime,
}

impl Discovery {
    /// Ignore files are not obeyed, because recordings are nearly always ignored.
    pub fn search(roots: &[PathBuf]) -> Discovery {
        let mut found = Discovery::default();
        let mut queue: VecDeque<_> = roots.iter().map(|root| (root.clone(), 0)).collect();
        let mut seen = 0;
        while let Some((folder, depth)) = queue.pop_front()
            && found.folders.len() < MOST_FOLDERS
        {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES - seen)
            {
                seen += 1;
                let (path, name) = (entry.path(), entry.file_name());
                if let Some(recording) = FoundRecording::at(&path) {
                    found.recordings.push(recording);
                } else if depth < DEEPEST
                    && entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !name.as_encoded_bytes().starts_with(b".")
                    && !SKIPPED.iter().any(|skipped| name == *skipped)
                {
                    queue.push_back((path, depth + 1));
                }
            }
            found.folders.push(folder);
        }
        found.recordings.sort_by(|a, b| (b.modified, &a.path).cmp(&(a.modified, &b.path)));
        found.recordings.dedup();
        found
    }

    /// What a recorder moved aside to `*.old` is shown only when asked for.
    pub fn newest(&self) -> Option<&Path> {
        let mut paths = self.recordings.iter().map(|recording| recording.path.as_path());
        paths.find(|path| path.extension().is_none_or(|extension| extension != "old"))
    }
}

impl FoundRecording {
    fn at(path: &Path) -> Option<FoundRecording> {
        let metadata = is_named_like_recording(path).then(|| path.metadata().ok())??;
        let header = if metadata.is_dir() { path.join("data") } else { path.to_owned() };
        // A damaged file under a recorder's own default name deserves a message.
        let is_default = ["perf.data", "trace.dat"].iter().any(|name| path.ends_with(name));
        let modified = metadata.modified().ok()?;
        (is_default || is_of_known_kind(&first_bytes(&header)))
            .then(|| FoundRecording { path: path.to_owned(), modified })
    }
}

/// Whether a file of this name is worth opening to see if it is a recording.
pub fn is_named_like_recording(path: &Path) -> bool {
    const PARTS: [&str; 5] = ["data", "dat", "perf", "trace", "steps"];
    const PPROF_PARTS: [&str; 3] = ["pprof", "prof", "pb"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // Anything in gzip starts as pprof does, and an archive of a recording is newer than it.
    let is_packed = name.ends_with(".gz") || name.ends_with(".tgz");
    let is_telling = |part| PPROF_PARTS.contains(&part) || !is_packed && PARTS.contains(&part);
    !name.starts_with('.') && name.split('.').skip(1).any(is_telling)
}
