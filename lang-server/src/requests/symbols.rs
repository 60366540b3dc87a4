//! `workspace/symbol`: the hot functions, the costliest first.

use std::cmp::Reverse;

use heatline_analysis::{Database, SourceFunction};
use lsp_types::{SymbolInformation, SymbolKind};

use crate::server::Server;
use crate::wording;

const MOST: usize = 200;

pub(crate) async fn symbols(server: &Server, query: &str) -> Option<Vec<SymbolInformation>> {
    server.unless_loading().await?;
    let functions = server.ask(Database::functions).await.ok()?;
    let state = server.state();
    let whole = state.overview()?.whole;
    let is_hot = |function: &&SourceFunction| {
        let total = function.costs.total;
        !total.is_zero() && total.percent_of(whole) >= state.options.threshold
    };
    let mut hot: Vec<_> = functions.iter().filter(is_hot).collect();
    hot.sort_by_key(|function| Reverse(function.costs));
    let symbol = |function: &SourceFunction| {
        #[expect(deprecated, reason = "the field cannot be left out")]
        Some(SymbolInformation {
            name: Some(wording::name(&function.name)).filter(|name| has_letters(name, query))?,
            kind: SymbolKind::FUNCTION,
            tags: None,
            deprecated: None,
            location: state.location(function.declared.as_ref()?)?,
            container_name: Some(wording::shares(function.costs, whole)),
        })
    };
    Some(hot.into_iter().filter_map(symbol).take(MOST).collect())
}

/// Whether the letters of `query` are in `name`, in order. Editors rank the matches themselves.
fn has_letters(name: &str, query: &str) -> bool {
    let mut letters = name.chars();
    query.chars().all(|wanted| letters.any(|letter| letter.eq_ignore_ascii_case(&wanted)))
}
