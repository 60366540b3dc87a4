//! Turns the records of a trace.dat into events, pairing each return with its call.

use std::io;
use std::sync::Arc;

use heatline_base::FxHashSet;
use heatline_trace_dat::{Common, Format, ReadAt, Record, Records, Style, TraceDat, Warning};

use super::event::{Call, Entered, Frame, Phase, Return, TraceEvent};
use super::filter::Judge;
use super::functions::Functions;
use super::roles::{CallFields, Role, roles};
use super::tasks::{Task, Tasks};
use super::{Gaps, Trace, Visit, Walked};

/// The kernel keeps 50 frames for a task, or as many as fit in a page.
const DEPTH_LIMIT: usize = 1024;

struct Walk<'a, 'v> {
    trace: &'a Trace,
    roles: &'a [Option<(&'a Format, Role<'a>)>],
    functions: Functions<'a>,
    judge: Judge<'a>,
    tasks: Tasks<'a>,
    gaps: Gaps,
    has_arguments: bool,
    visit: &'a mut Visit<'v>,
}

pub(super) fn walk(
    trace: &Trace,
    dat: &TraceDat,
    file: &Arc<dyn ReadAt>,
    judge: Judge<'_>,
    visit: &mut Visit<'_>,
) -> Walked {
    let mut records = dat.records(file.clone());
    let mut walk = Walk {
        trace,
        roles: &roles(&dat.kernel),
        functions: Functions::new(dat, &trace.types),
        judge,
        tasks: Tasks::new(dat),
        gaps: Gaps::default(),
        has_arguments: false,
        visit,
    };
    let interruption = loop {
        match walk.step(&mut records) {
            Ok(true) => {}
            end => break end.err(),
        }
    };

    let mut seen = FxHashSet::default();
    seen.extend(
        dat.warnings().any(|it| *it == Warning::IndexLost).then(|| Warning::CutShort.to_string()),
    );
    let mut warnings: Vec<_> = (dat.warnings().chain(records.warnings()))
        .map(ToString::to_string)
        .chain(trace.types.warning())
        .filter(|warning| seen.insert(warning.clone()))
        .collect();
    if !walk.functions.all.is_empty() && dat.kernel.symbols.is_empty() {
        warnings.push("the trace has no symbols; pass --kallsyms with the traced boot's".into());
    }
    let untyped = walk.functions.untyped.into_iter().filter(|_| walk.has_arguments).collect();
    Walked { interruption, warnings, gaps: walk.gaps, functions: walk.functions.all, untyped }
}

/// These steps are all inlined into one loop, since copying events between them stalls the CPU.
impl<'a> Walk<'a, '_> {
    fn role(&self, common: Common) -> Option<&'a (&'a Format, Role<'a>)> {
        self.roles.get(usize::from(common.id))?.as_ref()
    }

    /// Returns whether there was a record.
    #[inline(always)]
    fn step(&mut self, records: &mut Records) -> io::Result<bool> {
        let Some(record) = records.peek() else { return Ok(false) };
        let Record { instance, cpu, time, lost, data } = record;
        let Some(common) = Common::read(data, self.tasks.boot.kernel.layout.endian) else {
            records.advance(instance);
            return Ok(true);
        };
        self.tasks.select(&record, common.tid);
        if lost.is_some() {
            self.gaps.losses += 1;
            self.tasks.forget_calls(instance);
        }
        let role = self.role(common);
        let format = role.map(|(format, _)| *format);
        let head = TraceEvent {
            kernel: self.tasks.boot.kernel,
            instance,
            cpu,
            time,
            pid: None,
            comm: "",
            common,
            lost,
            format,
            record: &[],
            call: None,
            stack: None,
        };
        let event = TraceEvent { record: data, ..head };

        match role {
            Some((_, Role::Call(fields))) if let Some(address) = fields.address(data) => {
                let depth = fields.depth(data);
                if let Some(returned) = fields.returned(data) {
                    self.exit(event, address, depth, returned)?;
                } else if fields.phase == Phase::Exit {
                    self.offer(event, None)?;
                } else {
                    let frame = self.open(address, depth, fields.phase);
                    fields.read_arguments(data, frame);
                    frame.entered = Some(Entered { time, cpu, common });
                    let has_arguments = frame.register_count > 0;
                    self.has_arguments |= has_arguments;
                    if fields.phase == Phase::Entry {
                        return self.enter(head, address, records).map(|()| true);
                    }
                    self.offer(event, Some((Phase::Hit, None)))?;
                    self.tasks.current.stack.pop();
                }
            }
            _ => self.offer(event, None)?,
        }
        if let Some((_, Role::NamesTasks(tasks))) = role
            && self.trace.style == Style::Short
        {
            for (tid, name) in
                tasks.iter().filter_map(|(id, name)| id.number(data).zip(name.text(data)))
            {
                self.tasks.learn(tid as i32, name);
            }
        }
        records.advance(instance);
        Ok(true)
    }

    /// Puts a call on top of the stack. Those that were as deep have lost their exits.
    #[inline(always)]
    fn open(&mut self, address: u64, depth: i32, phase: Phase) -> &mut Frame {
        let stack = &mut self.tasks.current.stack;
        let shallower = stack.iter().rposition(|open| open.depth < depth || phase == Phase::Hit);
        stack.truncate(shallower.map_or(0, |at| at + 1).min(DEPTH_LIMIT));
        stack.push_mut(Frame::new(self.functions.at(self.tasks.boot, address), depth))
    }

    /// Consumes the entry's record, and the exit's too if that comes straight after it.
    #[inline(always)]
    fn enter(
        &mut self,
        event: TraceEvent<'_>,
        address: u64,
        records: &mut Records,
    ) -> io::Result<()> {
        let verdict = self.verdict(event, Some((Phase::Entry, None)));
        if verdict.is_none()
            && let Some(frame) = self.tasks.current.stack.last_mut()
        {
            frame.is_deferred = true;
        }
        if self.trace.style != Style::Short || verdict == Some(false) {
            if verdict == Some(true)
                && let Some(record) = records.peek_in(event.instance)
            {
                self.show(TraceEvent { record: record.data, ..event }, Some((Phase::Entry, None)))?;
            }
            records.advance(event.instance);
            return Ok(());
        }
        records.advance(event.instance);
        if let Some(returned) = self.own_exit(&event, address, records) {
            records.advance(event.instance);
            self.offer(event, Some((Phase::Whole, Some(returned))))?;
            self.close(returned);
        } else if verdict.is_some() {
            self.show(event, Some((Phase::Entry, None)))?;
        }
        Ok(())
    }

    /// As in trace-cmd, an event on another CPU in between keeps the two apart.
    #[inline(always)]
    fn own_exit(&self, entry: &TraceEvent<'_>, address: u64, records: &Records) -> Option<Return> {
        let next = records
            .peek_in(entry.instance)
            .filter(|it| it.cpu == entry.cpu && it.lost.is_none())?;
        let common = Common::read(next.data, entry.kernel.layout.endian)?;
        let (_, Role::Call(fields @ CallFields { phase: Phase::Exit, .. })) = self.role(common)?
        else {
            return None;
        };
        (common.tid == entry.common.tid && fields.address(next.data)? == address)
            .then(|| fields.returned(next.data))?
    }

    #[inline(always)]
    fn exit(
        &mut self,
        event: TraceEvent<'_>,
        address: u64,
        depth: i32,
        returned: Return,
    ) -> io::Result<()> {
        let stack = &mut self.tasks.current.stack;
        while stack.pop_if(|open| open.depth > depth).is_some() {}
        let is_own = |open: &&Frame| {
            open.depth == depth && self.functions.all[open.function.index()].address == address
        };
        match stack.last().filter(is_own) {
            Some(&Frame {
                is_deferred: true,
                entered: Some(Entered { time, cpu, common }),
                ..
            }) if self.trace.style == Style::Short => {
                let format = self.role(common).map(|(format, _)| *format);
                let entry = TraceEvent { time, cpu, common, format, record: &[], ..event };
                self.offer(entry, Some((Phase::Whole, Some(returned))))?;
            }
            open => {
                if open.is_none() {
                    self.gaps.exits_without_entry += 1;
                    self.open(address, depth, Phase::Exit);
                }
                self.offer(event, Some((Phase::Exit, Some(returned))))?;
            }
        }
        self.close(returned);
        Ok(())
    }

    #[inline(always)]
    fn close(&mut self, returned: Return) {
        let stack = &mut self.tasks.current.stack;
        stack.pop();
        if let Some(caller) = stack.last_mut() {
            caller.time_in_callees = caller.time_in_callees.saturating_add(returned.duration);
        }
    }

    #[inline(always)]
    fn offer(&mut self, event: TraceEvent<'_>, call: Option<TopCall>) -> io::Result<()> {
        if self.verdict(event, call) == Some(true) { self.show(event, call) } else { Ok(()) }
    }

    #[inline(always)]
    fn verdict(&mut self, event: TraceEvent<'_>, call: Option<TopCall>) -> Option<bool> {
        if self.judge.allows_all() {
            return Some(true);
        }
        self.judge.verdict(&complete(event, call, &self.tasks.current, &self.functions))
    }

    #[inline(always)]
    fn show(&mut self, event: TraceEvent<'_>, call: Option<TopCall>) -> io::Result<()> {
        (self.visit)(&complete(event, call, &self.tasks.current, &self.functions))
    }
}

/// What has happened to the call on top of the stack.
type TopCall = (Phase, Option<Return>);

#[inline(always)]
fn complete<'a>(
    event: TraceEvent<'a>,
    call: Option<TopCall>,
    task: &'a Task,
    functions: &'a Functions<'_>,
) -> TraceEvent<'a> {
    let call = match (call, task.stack.split_last()) {
        (Some((phase, returned)), Some((frame, callers))) => {
            let function = &functions.all[frame.function.index()];
            Some(Call { phase, function, frame, callers, returned, kernel: event.kernel })
        }
        _ => None,
    };
    TraceEvent { comm: &task.comm, call, ..event }
}
