//! Finds the names in a filter that nothing in the trace has, before any output.
//!
//! Which parameters exist depends on which functions were traced, so the trace is read until each
//! name has been met. That is usually within the first few events.

use std::collections::BTreeSet;
use std::io;

use heatline_base::FxHashSet;

use super::bound::{Place, Subject};
use super::syntax::{Comparison, Condition, Operator, Pattern};
use super::{Judge, Sieve, binding_key};
use crate::trace::Trace;
use crate::{Error, Result};

enum Name<'a> {
    Subject(&'a Pattern),
    Function(&'a Pattern),
    Compared(&'a Comparison),
}

struct Doubt<'a> {
    name: Name<'a>,
    /// Patterns that narrow down whose field it is: one of each group must match.
    scope: Vec<&'a Condition>,
    names_seen: BTreeSet<String>,
    /// The names of values, once the field itself has been found.
    values_seen: Option<BTreeSet<String>>,
}

impl Sieve {
    pub(in crate::trace) fn check(&self, trace: &Trace) -> Result<()> {
        let mut doubts = Vec::new();
        collect(&self.condition, &[], &mut doubts);
        // An event that was named is a fair question even if it never fired.
        let kernel = trace.kernel();
        for format in kernel.formats().filter(|_| self.names_events) {
            let subject = Subject { kernel, format: Some(format), function: None };
            doubts.retain_mut(|it| {
                matches!(it.name, Name::Compared(_)) && it.scope.is_empty()
                    || !it.is_settled_by(subject)
            });
        }
        if doubts.is_empty() {
            return Ok(());
        }
        let mut seen = FxHashSet::default();
        trace.walk(Judge::default(), |event| {
            if seen.insert(binding_key(event)) {
                doubts.retain_mut(|doubt| !doubt.is_settled_by(Subject::of(event)));
            }
            if doubts.is_empty() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
        });
        doubts.first().map_or(Ok(()), |doubt| Err(doubt.error()))
    }
}

fn is_scope(condition: &Condition) -> bool {
    let is_pattern = |it: &Condition| matches!(it, Condition::Subject(_) | Condition::Function(_));
    matches!(condition, Condition::Any(parts) if !parts.is_empty() && parts.iter().all(is_pattern))
}

fn collect<'a>(condition: &'a Condition, scope: &[&'a Condition], doubts: &mut Vec<Doubt<'a>>) {
    let name = match condition {
        Condition::All(parts) => {
            let narrower: Vec<_> =
                scope.iter().copied().chain(parts.iter().filter(|it| is_scope(it))).collect();
            return parts
                .iter()
                .for_each(|it| collect(it, if is_scope(it) { &[] } else { &narrower }, doubts));
        }
        Condition::Any(parts) => return parts.iter().for_each(|part| collect(part, scope, doubts)),
        Condition::Not(inner) => return collect(inner, scope, doubts),
        Condition::Subject(pattern) => Name::Subject(pattern),
        Condition::Function(pattern) => Name::Function(pattern),
        Condition::Compare(comparison) => Name::Compared(comparison),
    };
    doubts.push(Doubt {
        name,
        scope: scope.into(),
        names_seen: BTreeSet::new(),
        values_seen: None,
    });
}

impl Doubt<'_> {
    fn is_settled_by(&mut self, subject: Subject<'_>) -> bool {
        let (pattern, names) = match self.name {
            Name::Subject(pattern) => (pattern, subject.names()),
            Name::Function(pattern) => {
                (pattern, subject.function.iter().map(|it| it.label()).collect())
            }
            Name::Compared(comparison) => {
                return self.scope.iter().all(|it| subject.is_named_in(it))
                    && self.is_compared_in(subject, comparison);
            }
        };
        let is_found = names.iter().any(|name| pattern.regex.is_match(name));
        self.names_seen.extend(names);
        is_found
    }

    fn is_compared_in(&mut self, subject: Subject<'_>, comparison: &Comparison) -> bool {
        let Some(place) = subject.place(&comparison.field) else {
            self.names_seen.extend(subject.places().into_iter().map(|(name, _)| name));
            return false;
        };
        let names = subject.value_names(&place);
        let may_be_symbol = matches!(place, Place::Field(_) | Place::Argument(_) | Place::Result)
            && names.is_empty();
        let is_address = || {
            subject.kernel.symbols.address_of(&comparison.operand).is_some()
                || subject.kernel.has_string(&comparison.operand)
        };
        self.values_seen.get_or_insert_default().extend(names.into_iter().map(|(_, name)| name));
        Subject::is_text(&place)
            || matches!(comparison.operator, Operator::Matches(_))
            || subject.number(&place, &comparison.operand).is_some()
            || may_be_symbol && is_address()
    }

    fn error(&self) -> Error {
        let (problem, typed, known) = match (&self.name, &self.values_seen) {
            (Name::Subject(it), _) => (
                format!("the trace has no event or function '{}'", it.source),
                &it.source,
                &self.names_seen,
            ),
            (Name::Function(it), _) => {
                (format!("the trace has no call of '{}'", it.source), &it.source, &self.names_seen)
            }
            (Name::Compared(it), None) => (
                format!(
                    "the events that the filter selects have no field or argument '{}'",
                    it.field
                ),
                &it.field,
                &self.names_seen,
            ),
            (Name::Compared(it), Some(values)) => (
                format!(
                    "'{}' is not a number, nor the name of a value of '{}'",
                    it.operand, it.field
                ),
                &it.operand,
                values,
            ),
        };
        let typed = typed.trim_start_matches('-').to_lowercase();
        let likeness = |name: &&String| {
            (1e6 * strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase())) as u32
        };
        Error(match known.iter().rev().max_by_key(likeness) {
            Some(nearest) => format!("{problem}; the nearest is '{nearest}'"),
            None => problem,
        })
    }
}
