//! From a field to the lines that access it.

use super::cursor;
use crate::protocol::{Arguments, LocationItem, Show};
use crate::server::{Answer, Server};
use crate::{fields, wording};

pub(super) async fn list(server: &Server, arguments: Arguments) -> Answer<Show> {
    // A header with no samples of its own is known only once types have been inferred.
    let heat = server.ask(|db, selection| db.field_heat(selection)).await?;
    let accesses = fields::accesses_from(&heat, &cursor(server, &arguments)?);
    let state = server.state();
    let items = accesses.iter().filter_map(|(field, at, cost)| {
        Some(LocationItem {
            location: state.location(at)?,
            label: format!("{:>6}  {field}", wording::percent(*cost, heat.whole)),
            level: wording::level(cost.percent_of(heat.whole)),
        })
    });
    let items: Vec<_> = items.collect();
    if items.is_empty() {
        return Err(
            "the line at the cursor neither declares nor touches a field that has samples".into()
        );
    }
    Ok(Show::Locations { title: "Field accesses".into(), items })
}
