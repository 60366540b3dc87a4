//! Choosing events by name, thread, time, duration and value.

mod bound;
mod check;
mod syntax;

use heatline_base::{FxHashMap, Id};

use self::bound::{Bound, Subject};
pub use self::syntax::parse_duration;
use self::syntax::{Condition, Pattern, parse};
use super::{Function, TraceEvent};
use crate::{Filter, Result, TimeRange};

/// Which events to show. All of its parts must hold, and one that is empty always does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    pub threads: Filter,
    pub time: Option<TimeRange>,
    /// Globs, of which one must match.
    pub functions: Vec<String>,
    pub conditions: Vec<String>,
    /// `NAME,…[: CONDITION]` as in trace-cmd's `-F`, of which one must match.
    pub events: Vec<String>,
    /// The same, of which none may.
    pub excluded_events: Vec<String>,
}

/// A question, parsed.
pub(super) struct Sieve {
    threads: Filter,
    time: Option<TimeRange>,
    condition: Condition,
    names_events: bool,
    is_empty: bool,
}

impl Sieve {
    pub(super) fn new(question: &Question) -> Result<Sieve> {
        let Question { threads, time, functions, conditions, events, excluded_events } = question;
        let any_of = |texts: &[String], parse: fn(&str) -> Result<Condition>| {
            texts.iter().map(|text| parse(text)).collect::<Result<_>>().map(Condition::Any)
        };
        let mut parts = Vec::new();
        if !functions.is_empty() {
            parts.push(any_of(functions, |glob| Pattern::glob(glob).map(Condition::Function))?);
        }
        if !events.is_empty() {
            parts.push(any_of(events, event_filter)?);
        }
        parts.push(Condition::Not(any_of(excluded_events, event_filter)?.into()));
        for condition in conditions {
            parts.push(parse(condition)?);
        }
        Ok(Sieve {
            threads: threads.clone(),
            time: time.clone(),
            condition: Condition::All(parts),
            names_events: !events.is_empty() || !excluded_events.is_empty(),
            is_empty: *question == Question::default(),
        })
    }

    /// Whether it may look at arguments or results.
    pub(super) fn compares(&self) -> bool {
        self.condition.compares()
    }

    pub(super) fn judge(&self) -> Judge<'_> {
        Judge { sieve: Some(self).filter(|_| !self.is_empty), ..Judge::default() }
    }

    fn allows_place(&self, event: &TraceEvent<'_>) -> bool {
        let Filter { pids, tids, comms, cpus, .. } = &self.threads;
        let tid = event.common.tid;
        (pids.is_empty() || pids.contains(&event.pid.unwrap_or(tid)))
            && (tids.is_empty() || tids.contains(&tid))
            && (comms.is_empty() || comms.iter().any(|comm| comm == event.comm))
            && (cpus.is_empty() || cpus.iter().any(|range| range.contains(&event.cpu)))
            && self.time.as_ref().is_none_or(|range| range.contains(&event.time))
    }
}

fn event_filter(text: &str) -> Result<Condition> {
    // perf's `system:event` has a colon too, but no comparison or space after it.
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "_.*,:".contains(it))
    };
    let colon = text.match_indices(':').map(|(at, _)| at).find(|&at| {
        let after = &text[at + 1..];
        !is_name(after.split_once(':').map_or(after, |(name, _)| name))
    });
    let (names, condition) = colon.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let subjects = names.split(',').map(|name| Pattern::regex(name.trim()).map(Condition::Subject));
    let mut parts = vec![Condition::Any(subjects.collect::<Result<_>>()?)];
    if !condition.trim().is_empty() {
        parts.push(parse(condition)?);
    }
    Ok(Condition::All(parts))
}

type BindingKey = (u16, Option<Id<Function>>);

fn binding_key(event: &TraceEvent<'_>) -> BindingKey {
    (event.common.id, event.call.map(|call| call.function.id))
}

/// Applies a sieve during one walk. By default it allows everything.
#[derive(Default)]
pub(super) struct Judge<'a> {
    sieve: Option<&'a Sieve>,
    /// `None` for events that go with the one before.
    bindings: FxHashMap<BindingKey, Option<Bound<'a>>>,
    /// By instance and CPU.
    last_verdicts: FxHashMap<(usize, u32), Option<bool>>,
}

impl Judge<'_> {
    #[inline]
    pub(super) fn allows_all(&self) -> bool {
        self.sieve.is_none()
    }

    /// `None` at the entry of a call if that depends on how it returns.
    pub(super) fn verdict(&mut self, event: &TraceEvent<'_>) -> Option<bool> {
        let Some(sieve) = self.sieve else { return Some(true) };
        let last = self.last_verdicts.entry((event.instance, event.cpu)).or_insert(Some(false));
        let (subject, condition) = (Subject::of(event), &sieve.condition);
        let bind = || (!subject.follows_last_event(condition)).then(|| subject.bind(condition));
        if !sieve.allows_place(event) {
            *last = Some(false);
        } else if let Some(bound) = self.bindings.entry(binding_key(event)).or_insert_with(bind) {
            *last = bound.holds(event);
        }
        *last
    }
}
