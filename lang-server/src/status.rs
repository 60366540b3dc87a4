//! What is shown and what is wrong with it, in words.

use std::path::{Path, PathBuf};

use heatline_analysis::{FileHeat, Heat};
use heatline_render::{Terminal, printable, text};

use crate::engine::Shown;
use crate::protocol::{Phase, Status};
use crate::server::{Answer, Server};
use crate::wording::{SEPARATOR, file_name};

const NO_RECORDING: &str = "no recording was found in the workspace; make one with \
    `heatline record -- PROGRAM` or `perf record PROGRAM`, or set the option `recording`";

/// The status, and those of its problems that deserve a message.
pub(crate) fn describe(
    server: &Server,
    outcome: Option<&(PathBuf, Answer<Shown>)>,
) -> (Status, Vec<String>) {
    let Some((path, shown)) = outcome else {
        let (text, detail) = ("no recording".into(), NO_RECORDING.into());
        // Our own clients start in every project, and have a status bar to say it in.
        let problems = (!server.state().abilities.is_native).then(|| NO_RECORDING.into());
        let status = Status { state: Phase::Empty, text, detail, ..Status::default() };
        return (status, problems.into_iter().collect());
    };
    let recording = Some(path.display().to_string());
    match shown {
        Err(error) => {
            let text = format!("cannot show {}", file_name(path));
            let detail = printable(error).into_owned();
            let status =
                Status { state: Phase::Error, text, detail, recording, ..Status::default() };
            (status, vec![error.clone()])
        }
        Ok(Shown { selection, heat }) => {
            let mut problems = heat.problems.clone();
            if problems.is_empty() {
                problems.extend(why_nothing_shows(path, heat));
            }
            let others = heat.overview.warnings.iter().filter(|it| !problems.contains(it));
            let warnings = problems.iter().chain(others).cloned().chain(staleness(heat));
            let warnings: Vec<_> = warnings.map(|it| printable(&it).into_owned()).collect();

            let (filter, event) = (&selection.filter, heat.overview.event.clone());
            let threads =
                filter.tids.iter().map(|tid| format!("thread {tid}")).chain(filter.comms.clone());
            let parts: Vec<_> =
                [file_name(path)].into_iter().chain(event.clone()).chain(threads).collect();
            let text = printable(&parts.join(SEPARATOR)).into_owned();
            let mut heading = Vec::new();
            let _ = text::overview(&mut heading, &Terminal::default(), &heat.overview);
            let detail = format!("{}{}", String::from_utf8_lossy(&heading), warnings.join("\n"));
            let detail = detail.trim_end().to_owned();
            (Status { state: Phase::Ready, text, detail, recording, event, warnings }, problems)
        }
    }
}

fn costly_own_files(heat: &Heat) -> impl Iterator<Item = &FileHeat> {
    heat.files.iter().filter(|file| file.is_own && !file.lines.is_empty())
}

fn why_nothing_shows(recording: &Path, heat: &Heat) -> Option<String> {
    if costly_own_files(heat).any(|file| file.saved.is_some()) {
        return None;
    }
    let missing = costly_own_files(heat).next().map(|file| {
        let path = file.path.display();
        format!("{path} was not found; open its project, or set the option `sourceMap`")
    });
    let warning = heat.overview.warnings.first().cloned();
    let cause = missing.or(warning);
    let cause = cause.as_deref().unwrap_or("no sample is in code with debug info; build with -g");
    Some(format!("{} has no lines to show: {cause}", file_name(recording)))
}

fn staleness(heat: &Heat) -> Option<String> {
    let mut stale = costly_own_files(heat).filter(|file| file.stale && file.saved.is_some());
    let first = file_name(&stale.next()?.local);
    let files = match stale.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    };
    Some(format!(
        "{files} changed after the build, so the marks are stale; rebuild and record again"
    ))
}
