//! Data types in the editor: the fields that a line touches, and heat on a type's declaration.

use heatline_analysis::{
    Database, DeclaredMember, DeclaredType, FieldHeat, FieldId, Result, Selection, SourceLine,
    shorten,
};
use heatline_base::{Cost, FxIndexMap};
use heatline_render::text::{TypeDetail, type_cost};
use heatline_render::{Terminal, printable};

use crate::features::Note;
use crate::requests::hover::{Row, Section};
use crate::wording;

const MOST_ROWS: usize = 8;

pub(crate) fn notes(db: &Database, selection: &Selection) -> Result<Vec<Note>> {
    const MOST_IN_A_HINT: usize = 2;
    let heat = db.field_heat(selection)?;
    let touched = heat.lines.iter().filter_map(|(at, fields)| {
        // A plain `long` or `char` says nothing that the line does not.
        let named = fields.iter().filter(|((_, row), _)| row.is_some());
        let hottest = named.clone().next()?.1;
        let notable =
            named.take_while(|(_, cost)| cost.percent_of(hottest) >= 10.0).take(MOST_IN_A_HINT);
        let names: Vec<_> = notable.map(|&(field, _)| field_name(&heat, field, 24)).collect();
        Some(Note { at: at.clone(), text: names.join(", "), percent: None })
    });

    // All instances of a template share its lines, and a short declaration has only one.
    let mut declared = FxIndexMap::<&SourceLine, (Cost, FxIndexMap<&str, [Cost; 2]>)>::default();
    for ty in &heat.types {
        if let Some(at) = &ty.at {
            declared.entry(at).or_default().0 += ty.cost.usage.own();
        }
        for member in &ty.members {
            for usage in
                member.rows.iter().map(|&row| &ty.cost.fields[row]).filter(|it| !it.own().is_zero())
            {
                let [loads, stores] =
                    declared.entry(&member.at).or_default().1.entry(&member.name).or_default();
                *loads += usage.loads;
                *stores += usage.stores;
            }
        }
    }
    let share = |cost| wording::percent(cost, heat.whole);
    let declarations = declared.into_iter().map(|(at, (whole_type, members))| {
        let is_alone = whole_type.is_zero() && members.len() == 1;
        let member = |(name, &[loads, stores]): (&&str, &[Cost; 2])| {
            if !is_alone {
                return format!("{} {}", printable(name), share(loads + stores));
            }
            let kinds =
                [(loads, "loads"), (stores, "stores")].into_iter().filter(|it| !it.0.is_zero());
            kinds
                .map(|(cost, kind)| format!("{} {kind}", share(cost)))
                .collect::<Vec<_>>()
                .join(" · ")
        };
        let heading =
            (!whole_type.is_zero()).then(|| format!("{} in this type", share(whole_type)));
        let parts: Vec<_> = heading.into_iter().chain(members.iter().map(member)).collect();
        let cost = whole_type.max(members.values().flatten().copied().sum());
        Note {
            at: at.clone(), text: parts.join(" · "), percent: Some(cost.percent_of(heat.whole))
        }
    });
    Ok(touched.chain(declarations).collect())
}

pub(crate) fn hover(db: &Database, selection: &Selection, at: &SourceLine) -> Result<Vec<Section>> {
    let heat = db.field_heat(selection)?;
    let touched = heat.lines.get(at).into_iter().flatten().take(MOST_ROWS);
    let touched = touched.map(|&(field, cost)| Row {
        cost: Some(cost),
        text: field_name(&heat, field, 60),
        at: None,
    });
    let accesses = accesses(&heat, at).into_iter().take(MOST_ROWS);
    let accesses = accesses.map(|(text, at, cost)| Row { cost: Some(cost), text, at: Some(at) });

    let is_here =
        |ty: &&DeclaredType| ty.at.as_ref() == Some(at) || ty.members.iter().any(|it| it.at == *at);
    let mut drawing = Vec::new();
    if let Some(ty) = heat.types.iter().filter(is_here).max_by_key(|ty| ty.cost.usage.own()) {
        let terminal = Terminal { width: Some(100), ..Terminal::default() };
        let detail = TypeDetail { percent_limit: 0.0, most_types: 1, most_lines: 0, most_rows: 32 };
        type_cost(&mut drawing, &terminal, &ty.cost, heat.whole, detail)
            .expect("memory takes any text");
    }
    let drawing = String::from_utf8_lossy(&drawing);
    let layout = drawing.lines().map(|line| Row { cost: None, text: line.to_owned(), at: None });
    Ok(vec![
        Section { title: "Data", rows: touched.collect() },
        Section { title: "Accessed at", rows: accesses.collect() },
        Section { title: "Layout", rows: layout.collect() },
    ])
}

/// The lines that access what is declared at `at`, or else the hottest field that it touches.
pub(crate) fn accesses_from(heat: &FieldHeat, at: &SourceLine) -> Vec<(String, SourceLine, Cost)> {
    let declared = accesses(heat, at);
    let touched =
        heat.lines.get(at).and_then(|fields| fields.iter().find(|(field, _)| field.1.is_some()));
    match touched {
        Some(&(field, _)) if declared.is_empty() => lines_of(heat, [field].into_iter()),
        _ => declared,
    }
}

/// For a type's own line, the accesses to all of its fields.
fn accesses(heat: &FieldHeat, at: &SourceLine) -> Vec<(String, SourceLine, Cost)> {
    let fields = heat.types.iter().enumerate().flat_map(|(index, ty)| {
        let here = ty.members.iter().filter(|member| member.at == *at);
        let rows: Vec<_> = match ty.at.as_ref() == Some(at) {
            true => (0..ty.cost.fields.len()).collect(),
            false => here.flat_map(|DeclaredMember { rows, .. }| rows).copied().collect(),
        };
        rows.into_iter().map(move |row| (index, Some(row)))
    });
    lines_of(heat, fields)
}

/// The costliest first.
fn lines_of(
    heat: &FieldHeat,
    fields: impl Iterator<Item = FieldId>,
) -> Vec<(String, SourceLine, Cost)> {
    let mut lines: Vec<_> = fields
        .flat_map(|field @ (ty, row)| {
            let lines = row.into_iter().flat_map(move |row| &heat.types[ty].cost.fields[row].lines);
            lines.map(move |(at, cost)| (field_name(heat, field, 24), at.clone(), *cost))
        })
        .collect();
    lines.sort_by_key(|&(.., cost)| std::cmp::Reverse(cost));
    lines
}

/// `Node.next`
fn field_name(heat: &FieldHeat, (ty, row): FieldId, room: usize) -> String {
    let layout = &heat.types[ty].cost.layout;
    let name = ["struct ", "union "].iter().find_map(|it| layout.name.strip_prefix(it));
    let name = shorten(name.unwrap_or(&layout.name), room);
    let name = row.map_or(name.clone(), |row| format!("{name}.{}", layout.fields[row].path));
    printable(&name).into_owned()
}
