//! `heatline record`

mod perf;
mod remedy;
mod shelf;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use heatline_analysis::{AnnotationRequest, Database, Recipe, Selection};
use heatline_render::text;

use self::perf::{Perf, Settings};
use self::shelf::Shelf;
use crate::flags::Search;
use crate::output::{Color, Format, print, warn};
use crate::{Tool, compare};

/// Record a command with perf, and show its hot lines and what changed since last time
#[derive(clap::Parser)]
#[command(name = "record", version, after_help = EXAMPLES)]
pub struct Record {
    /// The command to record [default: the one that made the last recording]
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Where the recording goes; the one that was there becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// Print no report
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    color: Color,
}

const EXAMPLES: &str = "\
Examples:
  heatline record -- ./app input.txt     record, and show the hot lines
  make && heatline record                the same command again, with the change on each line
  heatline record --any-exit -- ./server stop it with Ctrl-C";

impl Tool for Record {
    fn run(mut self) -> anyhow::Result<ExitCode> {
        let folder = match self.command.is_empty() {
            true => self.recall()?,
            false => std::env::current_dir()?,
        };
        let program = perf::find_program(self.command[0].as_ref(), &folder)
            .with_context(|| format!("{}: no such command", self.command[0].display()))?;
        let perf = Perf::find()?;
        let options = perf.options(&self.settings, self.search.database().program(&program));
        let shelf = Shelf::new(&self.output)?;
        let ending = perf.record(&options, &shelf.draft(), &self.command, &folder)?;

        let has_samples = self.search.database().has_samples(&selection(&shelf.draft()));
        let failure = ending.failure().filter(|_| !self.settings.any_exit || has_samples.is_err());
        if has_samples.is_err() && !ending.was_interrupted {
            perf.diagnose(&options, &shelf.draft())?;
        }
        let kept = match (has_samples, &failure) {
            (Ok(true), None) => shelf.replace()?,
            (Ok(true), Some(_)) => shelf.set_aside()?,
            (_, Some(failure)) => bail!("{failure}, and nothing was recorded"),
            (Ok(false), None) => {
                bail!("the command ended before the first sample; give it more work, or raise -F")
            }
            (Err(error), None) => return Err(error).context("perf left no readable recording"),
        };
        let arguments =
            self.settings.arguments().into_iter().chain(["--".into()]).chain(self.command.clone());
        if failure.is_none()
            && let Err(error) = (Recipe { folder, arguments: arguments.collect() }).save(&kept)
        {
            warn(&format!("the command cannot be remembered: {error}"));
        }

        // A database reads each file's state once, so the one for the report is made only now.
        let db = self.search.database();
        if let Err(error) = db.take_snapshots(&selection(&kept)) {
            warn(&error.to_string());
        }
        let reported = if self.quiet { Ok(()) } else { self.report(&db, &kept) };
        if let Some(failure) = failure {
            let (kept, output) = (kept.display(), self.output.display());
            bail!(
                "{failure}, so the recording is {kept} and {output} is untouched; --any-exit accepts such a run"
            );
        }
        reported.map(|()| ExitCode::SUCCESS)
    }
}

impl Record {
    /// Takes over the last recording's command, and its settings unless others were given.
    /// Returns the folder that it ran in.
    fn recall(&mut self) -> anyhow::Result<PathBuf> {
        let Some(recipe) = Recipe::of(&self.output) else {
            let message =
                format!("no command is known for {}; give one after --", self.output.display());
            Record::command().error(ErrorKind::MissingRequiredArgument, message).exit();
        };
        let last = Record::try_parse_from(["record".into()].into_iter().chain(recipe.arguments));
        let last = last
            .ok()
            .filter(|it| !it.command.is_empty())
            .context("the last command is unreadable; give one after --")?;
        self.command = last.command;
        if self.settings.arguments().is_empty() {
            self.settings = last.settings;
        }
        Ok(recipe.folder)
    }

    fn report(&self, db: &Database, recording: &Path) -> anyhow::Result<()> {
        let (selection, terminal) = (selection(recording), self.color.terminal());
        let request = AnnotationRequest {
            files: Vec::new(),
            percent_limit: 1.0,
            context: Some(2),
            limit: Some(15),
        };
        if let Some(baseline) = db.previous_recording(&selection) {
            return compare::show_source(
                db,
                (&selection, &baseline),
                &request,
                Format::Text,
                &terminal,
            );
        }
        let annotation = db.annotate(&selection, &request)?;
        Ok(print(&annotation.overview.warnings, |out| {
            text::annotation(out, &terminal, &annotation)
        })?)
    }
}

fn selection(recording: &Path) -> Selection {
    Selection { recordings: vec![recording.to_owned()], ..Selection::default() }
}
