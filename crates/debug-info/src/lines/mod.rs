//! From an address to its source line and the chain of inlined calls around it.
//!
//! Only the units that hold the addresses are opened, and those that their entries refer to. Only
//! the functions that hold them are read, and only the names and paths that are returned.

mod functions;
mod sampled;
mod table;
mod units;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::UnitOffset;
use heatline_base::{FileAddress, FxHashMap};

use self::sampled::SampledUnit;
pub(crate) use self::table::file_path;
use self::units::{Unit, Units};
use crate::DebugInfo;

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
    instance: Option<UnitOffset>,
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
    units: Units<'a>,
    sampled: FxHashMap<usize, Option<SampledUnit<'a>>>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(info: &'a DebugInfo) -> Self {
        Symbolizer { info, units: Units::new(info), sampled: FxHashMap::default() }
    }

    /// The frames at `address`, innermost first. All but the last were inlined.
    pub fn frames(
        &mut self,
        address: FileAddress,
        neighbourhood: impl FnOnce() -> Option<Neighbourhood>,
    ) -> Vec<SourceFrame<'a>> {
        let Some((unit, units)) = self.unit_at(address) else { return Vec::new() };
        let mut frames = unit.frames(units, address.0);
        if frames.iter().any(|frame| frame.line.is_none())
            && let Some(Neighbourhood { block, function }) = neighbourhood()
        {
            let _ = borrow_lines(unit, units, address.0, block, &mut frames)
                || borrow_lines(unit, units, address.0, function, &mut frames);
        }
        // Some functions have nothing but line 0.
        for frame in frames.iter_mut().filter(|frame| frame.line.is_none()) {
            if let Some(entry) = frame.instance
                && let Some(line) = declared_line(units, &unit.full, entry)
                && let Some(file) = declared_file(units, &unit.full, entry)
            {
                (frame.file, frame.line, frame.approximate) = (Some(file.into()), Some(line), true);
            }
        }
        frames
    }

    /// For each of [`Self::frames`], the line on which its function is declared.
    pub fn declared_lines(&mut self, address: FileAddress) -> Vec<Option<u32>> {
        let Some((unit, units)) = self.unit_at(address) else { return Vec::new() };
        let frames = unit.frames(units, address.0);
        frames.iter().map(|frame| declared_line(units, &unit.full, frame.instance?)).collect()
    }

    /// Frees what was parsed for single units. Reusing that memory is faster than getting more.
    pub fn forget_units(&mut self) {
        // In this order, since the next unit may share the last one's abbreviations.
        self.units.tidy();
        self.sampled.clear();
    }

    fn unit_at(&mut self, address: FileAddress) -> Option<(&mut SampledUnit<'a>, &mut Units<'a>)> {
        let Symbolizer { info, units, sampled } = self;
        let offset = info.unit_at(address)?;
        let unit = sampled.entry(offset).or_insert_with(|| SampledUnit::open(info, units, offset));
        Some((unit.as_mut()?, units))
    }
}

/// Gives each frame that lacks a line the nearest one that the same frame has within `range`.
/// Returns whether all now have one.
fn borrow_lines<'a>(
    unit: &mut SampledUnit<'a>,
    units: &mut Units<'a>,
    address: u64,
    range: Range<FileAddress>,
    frames: &mut [SourceFrame<'a>],
) -> bool {
    const BYTE_LIMIT: u64 = 4096;
    let start = range.start.0.max(address.saturating_sub(BYTE_LIMIT));
    let end = range.end.0.min(address.saturating_add(BYTE_LIMIT));
    let rows = unit.lines.rows_around(address, start..end).filter(|row| !row.is_empty());
    let mut neighbours: Vec<u64> = rows.map(|row| address.clamp(row.start, row.end - 1)).collect();
    neighbours.sort_unstable_by_key(|&neighbour| (neighbour.abs_diff(address), neighbour));
    neighbours.into_iter().filter(|&neighbour| neighbour != address).any(|neighbour| {
        let theirs = unit.frames(units, neighbour);
        for (ours, theirs) in frames.iter_mut().rev().zip(theirs.into_iter().rev()) {
            if ours.line.is_none() && theirs.line.is_some() && ours.instance == theirs.instance {
                *ours = SourceFrame { approximate: true, ..theirs };
            }
        }
        frames.iter().all(|frame| frame.line.is_some())
    })
}

fn declared_line<'a>(units: &mut Units<'a>, unit: &Rc<Unit<'a>>, at: UnitOffset) -> Option<u32> {
    let mut entries = units.with_origins(unit, at);
    let line = entries.find_map(|(_, entry)| entry.attr(gimli::DW_AT_decl_line)?.udata_value())?;
    line.try_into().ok().filter(|&line| line != 0)
}

/// A definition leaves out its file if that is its declaration's, whatever its line.
fn declared_file<'a>(units: &mut Units<'a>, unit: &Rc<Unit<'a>>, at: UnitOffset) -> Option<String> {
    let (place, number) = units.with_origins(unit, at).find_map(|(unit, entry)| {
        Some((unit.place, entry.attr(gimli::DW_AT_decl_file)?.udata_value()?))
    })?;
    let unit = units.open(place)?;
    file_path(unit.raw.unit_ref(&unit.dwarf), number)
}
