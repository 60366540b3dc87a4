//! From an address to its source line and the chain of inlined calls around it.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use heatline_base::{FileAddress, FxHashMap};

use crate::DebugInfo;
use crate::contexts::{Context, Contexts};
use crate::declaration::declaration;

/// One function's position at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame<'a> {
    /// The linkage name if there is one, so possibly mangled.
    pub function: Option<&'a [u8]>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// The compiler gave this code no line, and `line` is that of its nearest neighbour.
    pub approximate: bool,
    /// Tells apart two inlined copies of one function.
    instance: Option<gimli::UnitOffset>,
}

impl<'a> SourceFrame<'a> {
    /// A frame that something other than DWARF states.
    pub fn stated(function: Option<&'a [u8]>, file: Option<Arc<str>>, line: Option<u32>) -> Self {
        SourceFrame { function, file, line, approximate: false, instance: None }
    }
}

/// Where to look for a real line near code that has none: first in its basic block, then in its
/// function.
pub struct Neighbourhood {
    pub block: Range<FileAddress>,
    pub function: Range<FileAddress>,
}

/// Remembers the units that it has parsed, so one thread should keep one for many addresses.
pub struct Symbolizer<'a> {
    info: &'a DebugInfo,
    contexts: Contexts<'a>,
    /// By the place of the text in its context, which is never dropped before this map.
    files: FxHashMap<*const str, Arc<str>>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(info: &'a DebugInfo) -> Self {
        Symbolizer { info, contexts: Contexts::new(info), files: FxHashMap::default() }
    }

    /// The frames at `address`, innermost first. All but the last were inlined.
    pub fn frames(
        &mut self,
        address: FileAddress,
        neighbourhood: impl FnOnce() -> Option<Neighbourhood>,
    ) -> Vec<SourceFrame<'a>> {
        let Some((context, mut frames)) = self.look_up(address) else { return Vec::new() };
        if frames.iter().any(|frame| frame.line.is_none())
            && let Some(Neighbourhood { block, function }) = neighbourhood()
        {
            let _ = self.borrow_lines(&context, address, block, &mut frames)
                || self.borrow_lines(&context, address, function, &mut frames);
        }
        // Some functions have nothing but line 0.
        for frame in frames.iter_mut().filter(|frame| frame.line.is_none()) {
            if let Some(unit) = context.find_dwarf_and_unit(address.0).skip_all_loads()
                && let Some(declared) = frame.instance.and_then(|entry| declaration(unit, entry))
                && let Some(file) = declared.file(unit.dwarf)
            {
                (frame.file, frame.line, frame.approximate) =
                    (Some(file.into()), Some(declared.line), true);
            }
        }
        frames
    }

    /// For each of [`Self::frames`], the line on which its function is declared.
    pub fn declared_lines(&mut self, address: FileAddress) -> Vec<Option<u32>> {
        let Some((context, frames)) = self.look_up(address) else { return Vec::new() };
        let unit = context.find_dwarf_and_unit(address.0).skip_all_loads();
        frames.iter().map(|frame| Some(declaration(unit?, frame.instance?)?.line)).collect()
    }

    /// Frees what was parsed for single units. Reusing that memory is faster than getting more.
    pub fn forget_units(&mut self) {
        self.files.clear();
        self.contexts.forget_units();
    }

    /// The frames as the debug info states them, and the context that could read them.
    fn look_up(&mut self, address: FileAddress) -> Option<(Rc<Context<'a>>, Vec<SourceFrame<'a>>)> {
        let unit = self.info.unit_at(address)?;
        let mut context = self.contexts.narrow(unit)?;
        let stated = self.stated_frames(&context, address).or_else(|| {
            context = self.contexts.widen(unit)?;
            self.stated_frames(&context, address)
        });
        let frames = match stated {
            Some(frames) => frames,
            // The line table can be sound where the entries are not.
            None => vec![self.frame(Some(context.find_location(address.0).ok()??))],
        };
        Some((context, frames))
    }

    /// `None` if the entries cannot be read, as when they refer to a unit outside `context`.
    fn stated_frames(
        &mut self,
        context: &Context<'a>,
        address: FileAddress,
    ) -> Option<Vec<SourceFrame<'a>>> {
        let mut lookup = context.find_frames(address.0);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found.ok()?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.contexts.split(&load));
                }
            }
        };
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            frames.push(SourceFrame {
                function: frame.function.map(|function| function.name.slice()),
                instance: frame.dw_die_offset,
                ..self.frame(frame.location)
            });
        }
        Some(frames)
    }

    fn frame(&mut self, location: Option<addr2line::Location<'_>>) -> SourceFrame<'a> {
        let (file, line) = location.map_or((None, None), |at| (at.file, at.line));
        let file = file.map(|file| self.files.entry(file).or_insert_with(|| file.into()).clone());
        SourceFrame::stated(None, file, line.filter(|&line| line != 0))
    }

    /// Gives each frame that lacks a line the nearest one that the same frame has within `range`.
    /// Returns whether all now have one.
    fn borrow_lines(
        &mut self,
        context: &Context<'a>,
        address: FileAddress,
        range: Range<FileAddress>,
        frames: &mut [SourceFrame<'a>],
    ) -> bool {
        const BYTE_LIMIT: u64 = 4096;
        let start = range.start.0.max(address.0.saturating_sub(BYTE_LIMIT));
        let end = range.end.0.min(address.0.saturating_add(BYTE_LIMIT));
        let rows = context.find_location_range(start, end).into_iter().flatten();
        let mut neighbours: Vec<u64> =
            rows.map(|(row, size, _)| address.0.clamp(row, row + size.saturating_sub(1))).collect();
        neighbours.sort_unstable_by_key(|&neighbour| (neighbour.abs_diff(address.0), neighbour));
        neighbours.into_iter().filter(|&neighbour| neighbour != address.0).any(|neighbour| {
            let theirs = self.stated_frames(context, FileAddress(neighbour)).unwrap_or_default();
            for (ours, theirs) in frames.iter_mut().rev().zip(theirs.into_iter().rev()) {
                if ours.line.is_none() && theirs.line.is_some() && ours.instance == theirs.instance
                {
                    *ours = SourceFrame { approximate: true, ..theirs };
                }
            }
            frames.iter().all(|frame| frame.line.is_some())
        })
    }
}
