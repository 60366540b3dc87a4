//! A row for each field that has samples.

use std::io::{self, Write};

use heatline_analysis::DataTypes;

use super::{COST_TITLES, Table};

pub fn data_types(out: &mut impl Write, all: &DataTypes) -> io::Result<()> {
    let titles = ["type", "field", "offset", "size", "load_samples", "store_samples"];
    let mut table = Table::new(out, titles.into_iter().chain(COST_TITLES.into_iter().take(3)))?;
    for cost in &all.types {
        let fields = cost.layout.fields.iter().map(Some).zip(&cost.fields);
        let whole_type = cost.layout.fields.is_empty().then_some((None, &cost.usage));
        for (field, usage) in fields.chain(whole_type).filter(|(_, it)| !it.own().is_zero()) {
            table.text(Some(&cost.layout.name))?;
            table.text(field.map(|field| &*field.path))?;
            let (offset, size) = field.map_or((0, cost.layout.size), |it| (it.offset, it.size));
            let own = usage.own();
            for number in
                [offset, size, usage.loads.samples, usage.stores.samples, own.samples, own.period]
            {
                table.value(Some(number))?;
            }
            table.value(Some(format_args!("{:.3}", own.percent_of(all.whole))))?;
            table.end_row()?;
        }
    }
    table.finish()
}
