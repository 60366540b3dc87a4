//! `textDocument/inlayHint`: each mark's label at the end of its line.

use lsp_types::{InlayHint, InlayHintParams};

use crate::protocol::Mark;
use crate::server::Server;

pub(crate) async fn inlay_hints(
    server: &Server,
    params: InlayHintParams,
) -> Option<Vec<InlayHint>> {
    server.first_load().await;
    let state = server.state();
    let page = state.page(&params.text_document.uri).filter(|_| state.options.inlay_hints)?;
    let hint = |mark: Mark| InlayHint {
        position: page.range(mark.line).end,
        label: mark.label.into(),
        kind: None,
        text_edits: None,
        tooltip: None,
        padding_left: Some(true),
        padding_right: None,
        data: None,
    };
    let wanted = params.range.start..=params.range.end;
    Some(page.marks().into_iter().map(hint).filter(|it| wanted.contains(&it.position)).collect())
}
