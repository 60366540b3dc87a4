//! From an address to its source line and the chain of inlined calls around it.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{DebugInfoOffset, Section};
use heatline_base::{FileAddress, FxHashMap};

use crate::DebugInfo;
use crate::dwarf::{Dwarf, LINE_SECTIONS, Reader};

type Context<'a> = addr2line::Context<Reader<'a>>;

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
    /// By unit, with `None` for the whole file.
    contexts: FxHashMap<Option<usize>, Option<Rc<Context<'a>>>>,
    /// By the place of the text in its context, which is never dropped before this map.
    files: FxHashMap<*const str, Arc<str>>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(info: &'a DebugInfo) -> Self {
        Symbolizer { info, contexts: FxHashMap::default(), files: FxHashMap::default() }
    }

    /// The frames at `address`, innermost first. All but the last were inlined.
    pub fn frames(
        &mut self,
        address: FileAddress,
        neighbourhood: impl FnOnce() -> Option<Neighbourhood>,
    ) -> Vec<SourceFrame<'a>> {
        let Some(context) = self.context(self.info.unit_at(address)) else { return Vec::new() };
        let mut frames = self.stated_frames(&context, address);
        if frames.iter().any(|frame| frame.line.is_none())
            && let Some(Neighbourhood { block, function }) = neighbourhood()
        {
            let _ = self.borrow_lines(&context, address, block, &mut frames)
                || self.borrow_lines(&context, address, function, &mut frames);
        }
        frames
    }

    /// For each of [`Self::frames`], the line on which its function is declared.
    pub fn declared_lines(&mut self, address: FileAddress) -> Vec<Option<u32>> {
        let Some(context) = self.context(self.info.unit_at(address)) else { return Vec::new() };
        let unit = context.find_dwarf_and_unit(address.0).skip_all_loads();
        let frames = self.stated_frames(&context, address);
        frames
            .iter()
            .map(|frame| crate::declaration::declared_line(unit?, frame.instance?))
            .collect()
    }

    fn stated_frames(
        &mut self,
        context: &Context<'a>,
        address: FileAddress,
    ) -> Vec<SourceFrame<'a>> {
        let mut frames = Vec::new();
        let Ok(mut found) = context.find_frames(address.0).skip_all_loads() else { return frames };
        while let Ok(Some(frame)) = found.next() {
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            frames.push(SourceFrame {
                function: frame.function.map(|function| function.name.slice()),
                file: file
                    .map(|file| self.files.entry(file).or_insert_with(|| file.into()).clone()),
                line: line.filter(|&line| line != 0),
                approximate: false,
                instance: frame.dw_die_offset,
            });
        }
        frames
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
            let theirs = self.stated_frames(context, FileAddress(neighbour));
            for (ours, theirs) in frames.iter_mut().rev().zip(theirs.into_iter().rev()) {
                if ours.line.is_none() && theirs.line.is_some() && ours.instance == theirs.instance
                {
                    *ours = SourceFrame { approximate: true, ..theirs };
                }
            }
            frames.iter().all(|frame| frame.line.is_some())
        })
    }

    /// A context opens every unit that it is given, and libc or a kernel has thousands. So a unit
    /// that refers to no other gets a context of its own.
    fn context(&mut self, unit: Option<usize>) -> Option<Rc<Context<'a>>> {
        if let Some(context) = self.contexts.get(&unit) {
            return context.clone();
        }
        let dwarf = self.info.dwarf(&LINE_SECTIONS);
        let open = |dwarf| Context::from_dwarf(dwarf).ok().map(Rc::new);
        let context = match unit {
            None => open(dwarf),
            Some(unit) => isolate(dwarf, unit).map_or_else(|| self.context(None), open),
        };
        self.contexts.insert(unit, context.clone());
        context
    }
}

/// `dwarf` with only the unit at `offset`, unless that refers to others.
fn isolate(mut dwarf: Dwarf<'_>, offset: usize) -> Option<Dwarf<'_>> {
    let header = dwarf.unit_header(DebugInfoOffset(offset)).ok()?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    // Compilers number their abbreviations from one without gaps.
    abbreviations.get(1)?;
    let mut attributes =
        (1..).map_while(|code| abbreviations.get(code)).flat_map(|it| it.attributes());
    if attributes.any(|attribute| attribute.form() == gimli::DW_FORM_ref_addr) {
        return None;
    }
    let all = *dwarf.debug_info.reader();
    dwarf.debug_info = all.range(offset..offset + header.length_including_self()).into();
    dwarf.debug_aranges = all.range(0..0).into();
    dwarf.abbreviations_cache.set::<Reader<'_>>(header.debug_abbrev_offset(), abbreviations);
    Some(dwarf)
}
