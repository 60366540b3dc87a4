//! The call hierarchy as it was sampled: by cost, and through inlined calls.

use std::sync::Arc;

use heatline_analysis::{Calls, Database, Edge, Focus, SourceFunction, function_at};
use lsp_types::*;
use serde_json::{Value, json};

use crate::server::Server;
use crate::state::State;
use crate::wording::{self, SEPARATOR};

pub(crate) async fn prepare(
    server: &Server,
    params: TextDocumentPositionParams,
) -> Option<Vec<CallHierarchyItem>> {
    server.unless_loading().await?;
    let at = server.state().page(&params.text_document.uri)?.compiled_near(params.position.line);
    let functions = server.ask(Database::functions).await.ok()?;
    let (function, state) = (&functions[function_at(&functions, &at)?], server.state());
    let detail = wording::shares(function.costs, state.overview()?.whole);
    Some(vec![item(function, state.location(function.declared.as_ref()?)?, detail)])
}

pub(crate) async fn incoming(
    server: &Server,
    callee: CallHierarchyItem,
) -> Option<Vec<CallHierarchyIncomingCall>> {
    let (functions, calls) = calls_of(server, &callee).await?;
    let edges = edges(&server.state(), &functions, &calls.callers, &callee)?;
    let call = |(from, from_ranges)| CallHierarchyIncomingCall { from, from_ranges };
    Some(edges.into_iter().map(call).collect())
}

pub(crate) async fn outgoing(
    server: &Server,
    caller: CallHierarchyItem,
) -> Option<Vec<CallHierarchyOutgoingCall>> {
    let (functions, calls) = calls_of(server, &caller).await?;
    let edges = edges(&server.state(), &functions, &calls.callees, &caller)?;
    let call = |(to, from_ranges)| CallHierarchyOutgoingCall { to, from_ranges };
    Some(edges.into_iter().map(call).collect())
}

async fn calls_of(
    server: &Server,
    item: &CallHierarchyItem,
) -> Option<(Arc<[SourceFunction]>, Calls)> {
    let wanted = item.data.clone()?;
    let calls = server.ask(move |db, selection| {
        let functions = db.functions(selection)?;
        let focus = functions.iter().position(|it| identity(it) == wanted).map(Focus::Function);
        Ok((functions, focus.map(|it| db.calls(selection, &it)).transpose()?.unwrap_or_default()))
    });
    calls.await.ok()
}

/// The function at the other end of each, with the lines that make the calls.
fn edges(
    state: &State,
    functions: &[SourceFunction],
    edges: &[Edge],
    from: &CallHierarchyItem,
) -> Option<Vec<(CallHierarchyItem, Vec<Range>)>> {
    let whole = state.overview()?.whole;
    let edge = |edge: &Edge| {
        let function = &functions[edge.function];
        let mut detail = wording::percent(edge.cost, whole);
        if edge.sites.iter().all(|site| site.is_inlined) {
            detail += &format!("{SEPARATOR}inlined");
        }
        let sites = edge.sites.iter().filter_map(|site| state.location(site.at.as_ref()?));
        let sites: Vec<_> = sites.collect();
        // An item must be somewhere, so one without source stands where it is called.
        let declared = function.declared.as_ref().and_then(|at| state.location(at));
        let location = declared.unwrap_or_else(|| {
            detail += &format!("{SEPARATOR}{}", heatline_render::printable(&function.dso));
            sites.first().cloned().unwrap_or(Location::new(from.uri.clone(), from.range))
        });
        (item(function, location, detail), sites.into_iter().map(|site| site.range).collect())
    };
    Some(edges.iter().map(edge).collect())
}

fn item(function: &SourceFunction, location: Location, detail: String) -> CallHierarchyItem {
    CallHierarchyItem {
        name: wording::name(&function.name),
        kind: SymbolKind::FUNCTION,
        tags: None,
        detail: Some(detail),
        uri: location.uri,
        range: location.range,
        selection_range: location.range,
        data: Some(identity(function)),
    }
}

/// Unlike its index, this still names the function after the next recording of the same build.
fn identity(function: &SourceFunction) -> Value {
    match &function.declared {
        Some(at) => json!(format!("{}:{}", at.path.display(), at.line)),
        None => json!(format!("{} in {}", function.name, function.dso)),
    }
}
