//! Recording again. The editor runs the command, in a terminal where the user can see and stop it.

use std::path::{Path, PathBuf};

use heatline_analysis::Recipe;

use crate::protocol::{Arguments, Show};
use crate::server::{Answer, Server};

/// A `value` is a command line to record in place of the remembered one.
pub(super) async fn again(server: &Server, arguments: Arguments) -> Answer<Show> {
    let state = server.state();
    let default = state.resolve("perf.data".as_ref());
    let shown = state.status.recording.as_ref().map(PathBuf::from);
    let known =
        shown.iter().chain([&default]).find_map(|path| Some((path, Recipe::of(path)?.folder)));
    // The tools are installed together, but an editor's PATH may not lead to them.
    let beside = std::env::current_exe()
        .ok()
        .map(|it| it.with_file_name("heatline"))
        .filter(|it| it.is_file());
    let program = beside.map_or("heatline".into(), |it| it.display().to_string());
    let record =
        |output: &Path| vec![program, "record".into(), format!("--output={}", output.display())];
    let workspace = default.with_file_name("");
    let (argv, folder) = match (arguments.value, known) {
        (Some(typed), _) => {
            let words = shlex::split(&typed).ok_or("the command has an unclosed quote")?;
            (Some([record(&default), vec!["--".into()], words].concat()), workspace)
        }
        (None, Some((path, folder))) => (Some(record(path)), folder),
        (None, None) => (None, workspace),
    };
    Ok(Show::Run { title: "heatline record".into(), argv, cwd: folder.display().to_string() })
}
