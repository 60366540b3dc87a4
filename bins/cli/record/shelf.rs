//! Where a new recording is written, so that no earlier one is touched until it is known to be good.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use heatline_analysis::previous_path;
use heatline_base::cache::Draft;

pub(super) struct Shelf {
    output: PathBuf,
    /// Beside the output, so that moving is atomic, and hidden, so that no editor loads a draft.
    draft: Draft,
}

impl Shelf {
    pub(super) fn new(output: &Path) -> anyhow::Result<Shelf> {
        for path in [output.to_owned(), previous_path(output)] {
            let is_replaceable = path.symlink_metadata().ok().is_none_or(|it| it.is_file());
            ensure!(
                is_replaceable,
                "{}: not a regular file; choose another with -o",
                path.display()
            );
        }
        let absolute = std::path::absolute(output)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let draft = Draft::new_in(folder)
            .with_context(|| format!("{} cannot be written", output.display()))?;
        Ok(Shelf { output: output.to_owned(), draft })
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.draft.path()
    }

    /// Makes the draft the recording, and the recording its baseline.
    pub(super) fn replace(self) -> anyhow::Result<PathBuf> {
        let replace = || {
            if self.output.exists() {
                fs::rename(&self.output, previous_path(&self.output))?;
            }
            fs::rename(self.draft(), &self.output)
        };
        replace().with_context(|| format!("{} cannot be replaced", self.output.display()))?;
        Ok(self.output)
    }

    /// Keeps the draft under a name that nothing has.
    pub(super) fn set_aside(self) -> anyhow::Result<PathBuf> {
        let mut path = self.output.with_added_extension("partial");
        for number in 2.. {
            if path.symlink_metadata().is_err() {
                break;
            }
            path = self.output.with_added_extension(format!("partial{number}"));
        }
        fs::rename(self.draft(), &path).with_context(|| path.display().to_string())?;
        Ok(path)
    }
}
