//! One pass over a trace: the filters, the limit, and the gaps that were met.

use std::ops::ControlFlow;
use std::sync::Arc;

use heatline_base::{FxHashMap, FxIndexMap};
use heatline_execution::{Block, Cause, Event, Gap, Moment, Note};
use heatline_profile::Thread;

use super::calls::Calls;
use super::describe::Describer;
use super::machine_code::Modules;
use super::{InsnEvent, InsnRequest, InsnWriter};
use crate::names;

pub(super) struct Session<'a> {
    request: &'a InsnRequest,
    pub(super) writer: &'a mut dyn InsnWriter,
    describer: Describer<'a>,
    calls: Option<Calls>,
    left: &'a mut u64,
    /// By block, whether it passes the filters.
    blocks: Vec<Option<bool>>,
    /// The last thread and CPU that were judged.
    judged: Option<(Arc<Thread>, Option<u32>, bool)>,
    has_run: bool,
    has_shown: bool,
    gaps: Gaps,
}

/// Counts gaps, taking those of one cause with nothing between them as one.
#[derive(Default)]
pub(super) struct Gaps {
    /// By thread, the cause of the gap that it is in.
    open: FxHashMap<i32, Cause>,
    counts: FxIndexMap<Cause, u64>,
}

impl Gaps {
    /// Whether the event starts a gap.
    #[inline]
    pub(super) fn note(&mut self, at: &Moment, event: &Event<'_>) -> bool {
        match event {
            Event::Gap(Gap { cause, .. }) if self.open.get(&at.thread.tid) != Some(cause) => {
                self.open.insert(at.thread.tid, cause.clone());
                *self.counts.entry(cause.clone()).or_default() += 1;
                return true;
            }
            Event::Run { .. } | Event::Sample(_) if !self.open.is_empty() => {
                _ = self.open.remove(&at.thread.tid)
            }
            _ => {}
        }
        false
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.counts.iter().map(|(cause, &count)| match count {
            1 => format!("1 gap in the trace: {cause}"),
            _ => format!("{count} gaps in the trace: {cause}"),
        })
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(
        modules: &'a Modules<'a>,
        request: &'a InsnRequest,
        left: &'a mut u64,
        writer: &'a mut dyn InsnWriter,
    ) -> Session<'a> {
        Session {
            request,
            writer,
            describer: Describer::new(modules, request),
            calls: request.calls.then(Calls::default),
            left,
            blocks: Vec::new(),
            judged: None,
            has_run: false,
            has_shown: false,
            gaps: Gaps::default(),
        }
    }

    #[inline]
    pub(super) fn take(&mut self, at: &Moment, event: Event<'_>) -> ControlFlow<()> {
        self.has_run |= matches!(event, Event::Run { .. });
        if !self.passes(at) {
            if event.is_loss() {
                self.gaps.note(at, &event);
            }
            return ControlFlow::Continue(());
        }
        let starts_gap = self.gaps.note(at, &event);
        let Event::Run { block, mut range, mut note } = event else {
            return self.take_other(at, &event, starts_gap);
        };
        let is_shown = match self.blocks.get(block.id.index()) {
            Some(&Some(is_shown)) => is_shown,
            _ => self.meet(at, block)?,
        };
        if !is_shown {
            return ControlFlow::Continue(());
        }
        if range.len() as u64 > *self.left {
            range.end = range.start + *self.left as usize;
            note = note.map(|note| Note { branch: None, ..note });
        }
        *self.left -= range.len() as u64;
        self.has_shown = true;
        match &mut self.calls {
            _ if range.is_empty() => {}
            Some(_) if note.is_some_and(|note| !note.is_confirmed) => {}
            Some(calls) => calls.run(at, block, range, self.writer)?,
            None => {
                self.writer.write(at, InsnEvent::Run { block: block.id.index(), range, note })?
            }
        }
        if *self.left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn take_other(&mut self, at: &Moment, event: &Event<'_>, starts_gap: bool) -> ControlFlow<()> {
        if let Some(calls) = &mut self.calls {
            calls.note(at, event, self.writer)?;
        }
        let is_narrowed = !self.request.symbols.is_empty() || !self.request.filter.dsos.is_empty();
        match event {
            Event::Sample(ip) => self.writer.write(at, InsnEvent::Sample(*ip)),
            // What is missing there is not what was asked for.
            Event::Gap(Gap { cause: Cause::NoCode(..) | Cause::Unmapped, .. }) if is_narrowed => {
                ControlFlow::Continue(())
            }
            Event::Gap(Gap { address, cause }) if starts_gap => self
                .writer
                .write(at, InsnEvent::Gap { address: *address, cause: &cause.to_string() }),
            _ => ControlFlow::Continue(()),
        }
    }

    #[inline]
    fn passes(&mut self, at: &Moment) -> bool {
        let filter = &self.request.filter;
        let passes = match &self.judged {
            Some((thread, cpu, passes)) if Arc::ptr_eq(thread, &at.thread) && *cpu == at.cpu => {
                *passes
            }
            _ => {
                let passes = filter.allows_thread(&at.thread) && filter.allows_cpu(at.cpu);
                self.judged.insert((at.thread.clone(), at.cpu, passes)).2
            }
        };
        passes
            && self
                .request
                .time
                .as_ref()
                .is_none_or(|range| at.time.is_some_and(|it| range.contains(&it)))
    }

    #[cold]
    fn meet(&mut self, at: &Moment, block: &Block) -> ControlFlow<(), bool> {
        let (id, wanted) = (block.id.index(), &self.request.symbols);
        let is_wanted = |name: &str| wanted.iter().any(|wanted| names::fit(name, wanted).is_some());
        let in_dsos = self.request.filter.allows_module(&block.module);
        let is_shown = match &mut self.calls {
            Some(calls) => {
                let is_wanted =
                    |name: Option<&str>| wanted.is_empty() || name.is_some_and(is_wanted);
                calls.describe(block, &self.describer.describe(block), in_dsos, is_wanted);
                true
            }
            None if in_dsos
                && (wanted.is_empty()
                    || self.describer.symbol(block).is_some_and(|it| is_wanted(&it))) =>
            {
                self.writer.write(
                    at,
                    InsnEvent::Block { id, instructions: &self.describer.describe(block) },
                )?;
                true
            }
            None => false,
        };
        self.blocks.resize(self.blocks.len().max(id + 1), None);
        self.blocks[id] = Some(is_shown);
        ControlFlow::Continue(is_shown)
    }

    /// Ends the calls in progress, and gives the warnings.
    pub(super) fn finish(self) -> Vec<String> {
        let has_shown = match self.calls {
            Some(calls) => calls.finish(self.writer),
            None => self.has_shown,
        };
        let mut warnings: Vec<_> = self.gaps.warnings().collect();
        match (has_shown, self.has_run) {
            (true, _) => {}
            (false, true) => warnings.push("no instruction passes the filters".into()),
            (false, false) => warnings.push("no instruction was decoded".into()),
        }
        warnings
    }
}
