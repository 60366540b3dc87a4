//! `heatline/marks` and `heatline/lineCosts`.

use heatline_analysis::{Costs, LineCost};
use serde::Serialize;

use crate::page::Placed;
use crate::protocol::{DocumentParams, Marks};
use crate::server::Server;

#[derive(Serialize)]
pub(crate) struct MeasuredLine {
    line: u32,
    #[serde(flatten)]
    costs: Costs,
    stale: bool,
}

pub(crate) async fn marks(server: &Server, params: DocumentParams) -> Marks {
    server.first_load().await;
    let (state, uri) = (server.state(), &params.text_document.uri);
    Marks {
        version: state.documents.get(uri).map(|document| document.version),
        marks: state.page(uri).map(|page| page.marks()).unwrap_or_default(),
    }
}

pub(crate) async fn line_costs(server: &Server, params: DocumentParams) -> Vec<MeasuredLine> {
    server.first_load().await;
    let state = server.state();
    let Some(page) = state.page(&params.text_document.uri) else { return Vec::new() };
    let measured = |cost: &LineCost| {
        let Placed { line, stale } = page.place(cost.line)?;
        Some(MeasuredLine { line, costs: cost.costs, stale })
    };
    page.sheet.file.lines.iter().filter_map(measured).collect()
}
