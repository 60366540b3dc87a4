//! `heatline/hotSpots`: the user's functions and their lines, by the cost that stops there.

use std::cmp::Reverse;

use heatline_analysis::{Database, LineCost, SourceFunction};
use heatline_base::{Cost, FxHashMap};

use crate::page::Page;
use crate::protocol::HotSpot;
use crate::server::Server;
use crate::wording;

const MOST_FUNCTIONS: usize = 50;
const MOST_LINES: usize = 10;

pub(crate) async fn hot_spots(server: &Server) -> Option<Vec<HotSpot>> {
    let functions = server.ask(Database::functions).await.ok()?;
    server.first_load().await;
    let state = server.state();
    let pages: FxHashMap<_, _> = state.own_pages().map(|it| (&it.sheet.file.path, it)).collect();
    let spot = |function: &SourceFunction| {
        function_spot(pages.get(&function.declared.as_ref()?.path)?, function)
    };
    let mut ranked: Vec<_> = functions.iter().filter_map(spot).collect();
    ranked.sort_by_key(|&(blamed, _)| Reverse(blamed));
    Some(ranked.into_iter().take(MOST_FUNCTIONS).map(|(_, spot)| spot).collect())
}

fn function_spot(page: &Page<'_>, function: &SourceFunction) -> Option<(Cost, HotSpot)> {
    let mut lines: Vec<_> =
        function.lines.iter().filter_map(|&(line, _)| page.cost(line)).collect();
    // A closure shares a line with the function around it.
    let blamed = lines.iter().map(|line| line.blamed).sum::<Cost>().min(function.costs.total);
    if blamed.is_zero() {
        return None;
    }
    lines.sort_by_key(|line| Reverse(line.blamed));
    let notable = lines.partition_point(|line| page.is_notable(line.blamed));
    let shown = lines.into_iter().take(notable.clamp(1, MOST_LINES));
    let spot = HotSpot {
        label: format!(
            "{}  {}",
            wording::percent(blamed, page.whole),
            wording::name(&function.name)
        ),
        description: wording::file_name(&page.sheet.file.local),
        tooltip: format!(
            "{}\n{}",
            heatline_render::printable(&function.name),
            wording::shares(function.costs, page.whole)
        ),
        level: wording::level(blamed.percent_of(page.whole)),
        location: Some(page.location_near(function.declared.as_ref()?.line)),
        children: shown.filter_map(|line| line_spot(page, line)).collect(),
    };
    Some((blamed, spot))
}

fn line_spot(page: &Page<'_>, cost: &LineCost) -> Option<HotSpot> {
    let placed = page.place(cost.line)?;
    let share = wording::percent(cost.blamed, page.whole);
    Some(HotSpot {
        label: format!("{share}  {}", wording::excerpt(page.text(placed.line))),
        description: wording::flag_stale(format!("line {}", placed.line + 1), placed.stale),
        tooltip: wording::shares(cost.costs, page.whole),
        level: wording::line_level(cost, page.whole),
        location: Some(page.location(placed.line)),
        children: Vec::new(),
    })
}
