//! Types and fields against a baseline. They are matched by name, so a field that moved is still
//! the same field.

use heatline_base::{Cost, FxIndexMap};

use super::{Baseline, Change, Contrast, Pair, Scale};
use crate::frames::Detail;
use crate::{DataTypes, Database, Error, Overview, Result, Selection};

#[derive(Clone, Debug, PartialEq)]
pub struct TypeComparison {
    pub overview: Overview,
    pub contrast: Contrast,
    /// The amounts of types and fields are sums of latencies, and not of periods.
    pub is_by_latency: bool,
    /// By self cost, descending.
    pub types: Vec<ComparedType>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ComparedType {
    pub whole: ComparedPart,
    /// In the order of today's layout, and then those that are gone.
    pub fields: Vec<ComparedPart>,
}

/// A type, or one field of it.
#[derive(Clone, Debug, PartialEq)]
pub struct ComparedPart {
    /// A type's name or a field's path.
    pub name: String,
    /// `None` on a side that lacks the field, or has no sample on its type.
    pub before: Option<Part>,
    pub after: Option<Part>,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    pub size: u64,
    pub cost: Cost,
}

impl Database {
    pub fn compare_types(
        &self,
        selection: &Selection,
        baseline: &Baseline,
        name: Option<&str>,
    ) -> Result<TypeComparison> {
        let pair = Pair::new(self, selection, baseline, Detail::Lines)?;
        let sides = [&pair.before, &pair.after];
        let mut earlier =
            Selection { recordings: baseline.recordings.clone(), ..selection.clone() };
        earlier.filter = pair.before.view.filter(self).clone();
        let all = [self.data_types(&earlier, None)?, self.data_types(selection, None)?];
        // Without its code a side has no types, and every field would seem new or gone.
        for (index, side) in ["baseline", "recording"].into_iter().enumerate() {
            if all[index].types.is_empty() {
                let hint = sides[index].overview.warnings.first();
                let hint = hint.map_or(
                    "types need its binary, of which heatline record keeps a snapshot",
                    |it| it,
                );
                return Err(Error(format!("no sample of the {side} has a type; {hint}")));
            }
        }
        if all[0].is_by_latency != all[1].is_by_latency {
            return Err(Error(
                "only one side has latencies, so their types cannot be compared".into(),
            ));
        }
        let mut scale = pair.scale;
        (scale.before.whole, scale.after.whole) = (all[0].whole, all[1].whole);

        let mut types = match_types(&all, &scale);
        if let Some(name) = name {
            let fitting = types.into_iter().map(|it| {
                let fit = crate::names::fit(&it.whole.name, name);
                (it, fit)
            });
            types = crate::names::best(fitting);
            if types.is_empty() {
                return Err(Error(format!("no sample of either side is on a type named '{name}'")));
            }
        }
        types.sort_by_key(|it| std::cmp::Reverse(it.whole.after.map(|part| part.cost)));
        Ok(TypeComparison {
            overview: pair.overview(),
            contrast: pair.contrast(),
            is_by_latency: all[0].is_by_latency,
            types,
        })
    }
}

type Sides = [Option<Part>; 2];

fn match_types(all: &[DataTypes; 2], scale: &Scale) -> Vec<ComparedType> {
    let mut types = FxIndexMap::<&str, (Sides, FxIndexMap<&str, Sides>)>::default();
    for side in [1, 0] {
        // Types that share a name are summed, under the layout of the costliest.
        let add = |sides: &mut Sides, offset, size, cost| {
            sides[side].get_or_insert(Part { offset, size, cost: Cost::ZERO }).cost += cost;
        };
        for it in &all[side].types {
            let (whole, fields) = types.entry(&it.layout.name).or_default();
            add(whole, 0, it.layout.size, it.usage.own());
            for (field, usage) in it.layout.fields.iter().zip(&it.fields) {
                if !field.expanded || !usage.own().is_zero() {
                    add(
                        fields.entry(&field.path).or_default(),
                        field.offset,
                        field.size,
                        usage.own(),
                    );
                }
            }
        }
    }
    let compare = |(name, [before, after]): (&str, Sides)| {
        let cost = |part: Option<Part>| part.map_or(Cost::ZERO, |it| it.cost);
        ComparedPart {
            name: name.to_owned(),
            before,
            after,
            change: scale.change(cost(before), cost(after)),
        }
    };
    let compare_type =
        |(name, (whole, fields)): (&str, (Sides, FxIndexMap<&str, Sides>))| ComparedType {
            whole: compare((name, whole)),
            fields: fields.into_iter().map(compare).collect(),
        };
    types.into_iter().map(compare_type).collect()
}
