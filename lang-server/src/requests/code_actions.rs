//! `textDocument/codeAction`: the commands that need a cursor, on marked lines only.

use lsp_types::{CodeActionParams, CodeActionResponse};

use crate::commands;
use crate::server::Server;

pub(crate) fn code_actions(
    server: &Server,
    params: CodeActionParams,
) -> Option<CodeActionResponse> {
    let (state, uri, cursor) = (server.state(), &params.text_document.uri, params.range.start);
    // A client that asks for certain kinds wants fixes, as on saving.
    let page = state.page(uri).filter(|_| params.context.only.is_none())?;
    page.mark(page.compiled(cursor.line)?.line)?;
    Some(commands::all_at_cursor(uri, cursor).map(Into::into).collect())
}
