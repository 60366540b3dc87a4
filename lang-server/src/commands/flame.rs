//! A flame graph whose frames lead to their source.

use heatline_analysis::{FlameRequest, SourceLine};
use heatline_base::FxHashMap;
use heatline_render::export::linked_svg;

use crate::protocol::Show;
use crate::server::{Answer, Server};

pub(super) async fn show(server: &Server, is_differential: bool) -> Answer<Show> {
    let drawn = server.ask(move |db, selection| {
        let baseline = is_differential.then(|| db.previous_recording(selection)).flatten();
        if is_differential && baseline.is_none() {
            return Ok(Err("there is no earlier recording of this command to compare with".into()));
        }
        let graph = db.flame_graph(
            selection,
            &FlameRequest { inline: true, baseline, ..FlameRequest::default() },
        )?;
        let drawn = linked_svg(&graph).map_err(|error| error.to_string());
        Ok(drawn.map(|(svg, nodes)| {
            (svg, nodes.iter().map(|node| node.source.clone()).collect::<Vec<_>>())
        }))
    });
    let (svg, sources) = drawn.await??;
    let state = server.state();
    let mut known = FxHashMap::default();
    let mut locate = |(path, line)| {
        known.entry(SourceLine { path, line }).or_insert_with_key(|at| state.location(at)).clone()
    };
    let links = sources.into_iter().map(|source| locate(source?)).collect();
    Ok(Show::FlameGraph { title: state.status.text.clone(), svg, links })
}
