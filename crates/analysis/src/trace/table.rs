//! Calls, time and argument values for each function of a function-graph trace.

use std::cmp::Reverse;
use std::sync::Arc;

use heatline_base::FxHashMap;
use heatline_trace_dat::MAGIC;

use super::profile::NO_CALLS;
use super::{Call, Question, Trace, TraceRequest, Value};
use crate::db::Db;
use crate::frames::{Detail, frames};
use crate::loaded::loaded;
use crate::selection::View;
use crate::{Database, Error, Result, Selection, SourceLine, files};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallTable {
    /// By self time descending.
    pub functions: Vec<FunctionCalls>,
    pub warnings: Vec<String>,
}

/// Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionCalls {
    pub name: String,
    pub module: Option<String>,
    pub address: u64,
    /// The line of its first instruction. Only [`Database::traced_calls`] looks for it.
    pub entry: Option<SourceLine>,
    pub calls: u64,
    pub own_time: u64,
    /// A recursive call is part of the outermost one, and is not added again.
    pub total_time: u64,
    pub worst_time: u64,
    /// When the slowest call began, or when it ended if its start is not in the trace.
    pub worst_at: u64,
    /// Each parameter, and then the result. Empty unless asked for.
    pub arguments: Vec<ArgumentValues>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgumentValues {
    pub name: String,
    /// The number of calls in which it was known.
    pub calls: u64,
    /// The text of a few values, with the number of calls that had each.
    pub commonest: Vec<(String, u64)>,
    /// There were too many different values to count them all, so the counts are lower bounds.
    pub is_approximate: bool,
}

const SHOWN_VALUES: usize = 5;
const COUNTED_VALUES: usize = 128;

/// Finds the frequent values in fixed memory, by dropping the rarer half whenever it is full.
#[derive(Default)]
struct Frequent {
    name: String,
    calls: u64,
    counts: FxHashMap<Box<[u8]>, u64>,
    is_approximate: bool,
}

impl Frequent {
    fn add(&mut self, text: &[u8]) {
        self.calls += 1;
        if let Some(count) = self.counts.get_mut(text) {
            return *count += 1;
        }
        if self.counts.len() == COUNTED_VALUES {
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(COUNTED_VALUES / 2).1;
            self.counts.retain(|_, count| *count > median);
            self.is_approximate = true;
        }
        self.counts.insert(text.into(), 1);
    }

    fn finish(self) -> ArgumentValues {
        let Frequent { name, calls, counts, is_approximate } = self;
        let mut counts: Vec<_> =
            counts.into_iter().map(|(text, count)| (Reverse(count), text)).collect();
        counts.sort_unstable();
        let shown = counts.iter().take(SHOWN_VALUES);
        let commonest =
            shown.map(|(count, text)| (String::from_utf8_lossy(text).into(), count.0)).collect();
        ArgumentValues { name, calls, commonest, is_approximate }
    }
}

fn count_values(counters: &mut Vec<Frequent>, call: &Call<'_>, text: &mut Vec<u8>) {
    let Some(signature) = &call.function.signature else { return };
    if counters.is_empty() {
        let names = signature.parameters.iter().chain(&signature.result).map(|it| it.name.clone());
        counters.extend(names.map(|name| Frequent { name, ..Frequent::default() }));
    }
    let arguments = call.arguments().into_iter().flatten().map(|(_, value)| value).enumerate();
    for (index, value) in arguments.chain(call.result().map(|it| (signature.parameters.len(), it)))
    {
        if !matches!(value, Value::Unknown) {
            text.clear();
            value.write(text);
            counters[index].add(text);
        }
    }
}

fn tabulate(db: &dyn Db, trace: &Trace, with_values: bool) -> CallTable {
    let (mut rows, mut text) = (Vec::<(FunctionCalls, Vec<Frequent>)>::new(), Vec::new());
    let walked = trace.for_each_return(db, |event, call, returned| {
        let id = call.function.id;
        if id.index() >= rows.len() {
            rows.resize_with(id.index() + 1, Default::default);
        }
        let (row, counters) = &mut rows[id.index()];
        row.calls += 1;
        row.own_time = row.own_time.saturating_add(call.own_time().unwrap_or(0));
        if call.callers.iter().all(|frame| frame.function != id) {
            row.total_time = row.total_time.saturating_add(returned.duration);
        }
        if returned.duration >= row.worst_time {
            (row.worst_time, row.worst_at) =
                (returned.duration, call.frame.entered.map_or(event.time, |it| it.time));
        }
        if with_values {
            count_values(counters, call, &mut text);
        }
    });
    let mut functions: Vec<_> = (rows
        .into_iter()
        .zip(&walked.functions)
        .filter(|((row, _), _)| row.calls > 0))
    .map(|((row, counters), function)| FunctionCalls {
        name: function.label(),
        module: function.module.clone(),
        address: function.address,
        arguments: counters.into_iter().filter(|it| it.calls > 0).map(Frequent::finish).collect(),
        ..row
    })
    .collect();
    functions.sort_by_key(|row| Reverse(row.own_time));
    CallTable { functions, warnings: walked.warnings }
}

impl Database {
    pub fn call_table(&self, request: &TraceRequest) -> Result<CallTable> {
        let table = tabulate(self, &self.trace(request)?, request.with_values);
        if table.functions.is_empty() && request.question == Question::default() {
            return Err(Error::in_file(&request.path, NO_CALLS));
        }
        Ok(table)
    }

    /// The calls behind a profile, if that comes from one function-graph trace.
    pub fn traced_calls(&self, selection: &Selection) -> Option<Arc<CallTable>> {
        traced_calls(self, selection.view(self)).clone()
    }
}

#[salsa::tracked(no_eq, lru = 4)]
fn traced_calls<'db>(db: &'db dyn Db, view: View<'db>) -> Option<Arc<CallTable>> {
    let recordings = view.source(db).recordings(db);
    let &[file] = &recordings.files(db)[..] else { return None };
    file.stamp(db).filter(|_| files::first_bytes(file.path(db)).starts_with(MAGIC))?;
    let question = Question {
        time: recordings.time(db).clone(),
        threads: view.filter(db).clone(),
        ..Question::default()
    };
    let request = TraceRequest { question, with_values: true, ..TraceRequest::default() };
    let trace = Trace::open(db, file, &request).ok()?;
    let mut table = tabulate(db, &trace, true);

    let locations = &loaded(db, view.source(db)).ok()?.profile.locations;
    let by_address: FxHashMap<_, _> = locations.iter().map(|(id, it)| (it.offset.0, id)).collect();
    let frames = frames(db, view.source(db), Detail::Lines).ok()?;
    for row in &mut table.functions {
        let outermost = by_address.get(&row.address).and_then(|&id| frames.chain(id).last());
        row.entry = (outermost.and_then(|frame| frame.position))
            .map(|at| SourceLine { path: frames.file(at.file).path.clone(), line: at.line });
    }
    Some(Arc::new(table))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_common_value_is_found_among_any_number_of_rare_ones() {
        let mut frequent = super::Frequent::default();
        for number in 0..100_000 {
            frequent.add(
                if number > 500 && number % 4 == 0 { "late".into() } else { number.to_string() }
                    .as_bytes(),
            );
            assert!(frequent.counts.len() <= super::COUNTED_VALUES);
        }
        let values = frequent.finish();
        assert!(
            values.is_approximate
                && values.commonest[0].0 == "late"
                && values.commonest[0].1 > 24_000
        );
    }
}
