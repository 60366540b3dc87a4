//! A unit in which addresses are looked up, and the frames that it states for them.

use std::rc::Rc;
use std::sync::Arc;

use gimli::UnitOffset;
use heatline_base::FxHashMap;

use super::SourceFrame;
use super::functions::Functions;
use super::table::{LineTable, file_path};
use super::units::{Unit, Units};
use crate::DebugInfo;

pub(super) struct SampledUnit<'a> {
    info: &'a DebugInfo,
    /// Has the line table.
    main: Rc<Unit<'a>>,
    /// Has the entries: the same unit, unless that is a skeleton.
    pub(super) full: Rc<Unit<'a>>,
    pub(super) lines: LineTable,
    functions: Functions,
    instances: FxHashMap<UnitOffset, Instance<'a>>,
    files: FxHashMap<u64, Option<Arc<str>>>,
}

/// A function, or an inlined call of one.
#[derive(Clone, Copy, Default)]
struct Instance<'a> {
    name: Option<&'a [u8]>,
    call: Position,
}

/// The number of a file, and a line or zero.
type Position = (Option<u64>, u32);

impl<'a> SampledUnit<'a> {
    pub(super) fn open(info: &'a DebugInfo, units: &mut Units<'a>, offset: usize) -> Option<Self> {
        let main = Rc::new(info.sound(units.open((false, offset)))?);
        let full = units.split(&main).map_or_else(|| main.clone(), Rc::new);
        let (lines, (functions, instances, files)) =
            (LineTable::read(info, &main.raw), Default::default());
        Some(SampledUnit { info, main, full, lines, functions, instances, files })
    }

    /// Innermost first.
    pub(super) fn frames(&mut self, units: &mut Units<'a>, address: u64) -> Vec<SourceFrame<'a>> {
        let row = self.lines.row_at(address);
        let mut frame = |function, instance, (file, line): Position| {
            let path = |&number: &u64| {
                file_path(self.main.raw.unit_ref(&self.main.dwarf), number).map(Arc::from)
            };
            let file = file.and_then(|it| self.files.entry(it).or_insert_with_key(path).clone());
            SourceFrame {
                instance,
                ..SourceFrame::stated(function, file, (line != 0).then_some(line))
            }
        };
        let mut position = row.map_or((None, 0), |row| (Some(row.file.into()), row.line));
        let Some(chain) = self.functions.chain(self.info, &self.full, address) else {
            // Assembly has lines and no functions.
            return row.map(|_| frame(None, None, position)).into_iter().collect();
        };
        let describe = |entry| {
            let read = || Instance::read(units, &self.full, entry);
            let Instance { name, call } = *self.instances.entry(entry).or_insert_with(read);
            frame(name, Some(entry), std::mem::replace(&mut position, call))
        };
        chain.map(describe).collect()
    }
}

impl<'a> Instance<'a> {
    fn read(units: &mut Units<'a>, unit: &Rc<Unit<'a>>, offset: UnitOffset) -> Instance<'a> {
        let mut instance = Instance::default();
        for (step, (unit, entry)) in units.with_origins(unit, offset).enumerate() {
            let number = |name| entry.attr(name)?.udata_value();
            if step == 0 {
                let line = number(gimli::DW_AT_call_line).and_then(|it| it.try_into().ok());
                instance.call = (number(gimli::DW_AT_call_file), line.unwrap_or(0));
            }
            let text = |name| {
                Some(unit.dwarf.attr_string(&unit.raw, entry.attr_value(name)?).ok()?.slice())
            };
            let linked =
                text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            if linked.is_some() {
                return Instance { name: linked, ..instance };
            }
            instance.name = instance.name.or_else(|| text(gimli::DW_AT_name));
        }
        instance
    }
}
