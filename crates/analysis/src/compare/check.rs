//! The check for CI: has a cost grown past its bound, beyond noise?

use heatline_base::Cost;

use super::identity::{Identities, Identity};
use super::{Baseline, Change, Contrast, Pair, Side};
use crate::frames::Detail;
use crate::tally::Keys;
use crate::{Columns, Database, Error, Overview, Result, Selection, names};

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Bound {
    /// With none, the bound is on all selected samples.
    pub function: Option<String>,
    #[serde(rename = "max_growth")]
    pub percent: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub overview: Overview,
    pub contrast: Contrast,
    pub outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub bound: Bound,
    pub change: Change,
    pub passed: bool,
}

impl Outcome {
    /// A pass means little where the noise is wider than the bound.
    fn bluntness(&self) -> Option<String> {
        let Change { before, noise, .. } = self.change;
        let (noise, bound) = (100.0 * noise / before, self.bound.percent);
        (self.passed && before > 0.0 && noise > bound).then(|| {
            format!(
                "{}: only growth beyond {:.0}% would have failed; record longer, faster or several runs",
                self.bound.function.as_deref().unwrap_or("all samples"),
                bound + noise
            )
        })
    }
}

impl Database {
    /// A function's cost is its total cost, wherever it was inlined. A check that cannot be made
    /// is an error, so that it never passes by accident.
    pub fn check(
        &self,
        selection: &Selection,
        baseline: &Baseline,
        bounds: &[Bound],
    ) -> Result<Check> {
        let needs_names = bounds.iter().any(|bound| bound.function.is_some());
        let detail = if needs_names { Detail::Lines } else { Detail::Symbols };
        let pair = Pair::new(self, selection, baseline, detail)?;
        let columns = Columns { symbol: needs_names, inline: true, ..Columns::default() };
        let identities = Identities::new(self, &pair, columns);
        let outcome = |bound: &Bound| {
            let change = match &bound.function {
                Some(name) => function_change(&pair, &identities, name)?,
                None => pair.scale.whole(),
            };
            let passed = change.difference - change.noise <= change.before * bound.percent / 100.0;
            Ok(Outcome { bound: bound.clone(), change, passed })
        };
        let outcomes: Vec<Outcome> = bounds.iter().map(outcome).collect::<Result<_>>()?;
        let mut overview = pair.overview();
        overview.warnings.extend(outcomes.iter().filter_map(Outcome::bluntness));
        Ok(Check { overview, contrast: pair.contrast(), outcomes })
    }
}

fn function_change(pair: &Pair<'_>, identities: &Identities, name: &str) -> Result<Change> {
    let refuse = |cause: &str| Err(Error(format!("'{name}' cannot be checked: {cause}")));
    let all = identities.before.distinct.values().chain(identities.after.distinct.values());
    let wanted = names::without_clone_suffix(name);
    let meant = names::best(
        all.map(|it| (it, identities.function(it).and_then(|name| names::fit(name, wanted)))),
    );
    if !meant.iter().all(|it| identities.is_comparable(it)) {
        return refuse(
            "one side lacks the symbols or lines of its binary; keep the baseline as --format pprof",
        );
    }
    if !pair.has_like_totals() {
        return refuse("only one side has call graphs");
    }
    let total = |side: &Side<'_>, keys: &Keys<Identity>| -> Cost {
        let is_meant: Vec<bool> = keys.distinct.values().map(|it| meant.contains(&it)).collect();
        let passes_through =
            |entry| keys.along(&side.loaded.profile, entry).any(|key| is_meant[key.index()]);
        side.selected
            .entries
            .iter()
            .filter(|(entry, _)| passes_through(entry))
            .map(|&(_, cost)| cost)
            .sum()
    };
    match (total(&pair.before, &identities.before), total(&pair.after, &identities.after)) {
        (Cost::ZERO, Cost::ZERO) => {
            refuse("no sample of either side has such a function on its stack")
        }
        (before, after) => Ok(pair.scale.change(before, after)),
    }
}
