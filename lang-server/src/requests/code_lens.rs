//! `textDocument/codeLens`: each hot function's cost, which opens its assembly.

use heatline_analysis::{Database, SourceFunction};
use lsp_types::{CodeLens, CodeLensParams};

use crate::commands::{self, SHOW_ASSEMBLY};
use crate::server::Server;
use crate::wording;

pub(crate) async fn code_lenses(server: &Server, params: CodeLensParams) -> Option<Vec<CodeLens>> {
    server.unless_loading().await?;
    let uri = &params.text_document.uri;
    Some(server.state()).filter(|state| state.options.code_lens)?.page(uri)?;
    let functions = server.ask(Database::functions).await.ok()?;

    let state = server.state();
    let page = state.page(uri)?;
    let lens = |function: &SourceFunction| {
        let declared = function.declared.as_ref().filter(|it| it.path == page.sheet.file.path)?;
        let placed = page.place(declared.line)?;
        let is_edited = |&(line, _): &(u32, _)| page.place(line).is_none_or(|it| it.stale);
        let stale = function.lines.iter().any(is_edited);
        let title = wording::flag_stale(wording::shares(function.costs, page.whole), stale);
        let range = page.range(placed.line);
        let command = commands::at_cursor(SHOW_ASSEMBLY, title, uri, range.start);
        Some(CodeLens { range, command: Some(command), data: None })
    };
    let hot = functions.iter().filter(|function| page.is_notable(function.costs.total));
    let mut lenses: Vec<_> = hot.filter_map(lens).collect();
    lenses.sort_by_key(|lens| lens.range.start);
    Some(lenses)
}
