//! Recording again. The editor runs the command, in a terminal where the user can see and stop it.

use std::path::PathBuf;

use heatline_analysis::Recipe;

use crate::protocol::Show;
use crate::server::{Answer, Server};

pub(super) async fn again(server: &Server) -> Answer<Show> {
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
    let folder =
        known.as_ref().map_or_else(|| default.with_file_name(""), |(_, folder)| folder.clone());
    Ok(Show::Run {
        title: "heatline record".into(),
        argv: known.map(|(path, _)| {
            vec![program, "record".into(), format!("--output={}", path.display())]
        }),
        cwd: folder.display().to_string(),
    })
}
