//! Opening units, and following references between their entries.

use std::rc::Rc;
use std::sync::Arc;

use gimli::{Abbreviations, AttributeValue, DebuggingInformationEntry, UnitOffset};
use heatline_base::FxHashMap;

use crate::DebugInfo;
use crate::dwarf::{Dwarf, LINE_SECTIONS, Reader};

pub(super) type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// Whether something is in the supplement, and its offset.
type Place = (bool, usize);

pub(super) struct Unit<'a> {
    pub(super) dwarf: Arc<Dwarf<'a>>,
    pub(super) raw: gimli::Unit<Reader<'a>>,
    /// For a split unit, that of its skeleton, which has its files.
    pub(super) place: Place,
}

pub(super) struct Units<'a> {
    info: &'a DebugInfo,
    dwarf: Arc<Dwarf<'a>>,
    /// rustc gives one table to all units of an object file, and dwz one to many more.
    abbreviations: FxHashMap<Place, Arc<Abbreviations>>,
    referred: FxHashMap<Place, Option<Rc<Unit<'a>>>>,
}

impl<'a> Units<'a> {
    pub(super) fn new(info: &'a DebugInfo) -> Self {
        let (abbreviations, referred) = Default::default();
        Units { info, dwarf: Arc::new(info.dwarf(&LINE_SECTIONS)), abbreviations, referred }
    }

    pub(super) fn open(&mut self, place: Place) -> Option<Unit<'a>> {
        let (in_supplement, offset) = place;
        let dwarf = if in_supplement { self.dwarf.sup.clone()? } else { self.dwarf.clone() };
        let header = self.info.section(in_supplement)?.header(offset)?;
        let table = (in_supplement, header.debug_abbrev_offset().0);
        let abbreviations = match self.abbreviations.get(&table) {
            Some(known) => known.clone(),
            None => dwarf.abbreviations(&header).ok()?,
        };
        self.abbreviations.insert(table, abbreviations.clone());
        let raw = gimli::Unit::new_with_abbreviations(&dwarf, header, abbreviations).ok()?;
        Some(Unit { dwarf, raw, place })
    }

    /// The unit that has the entries of `unit`, if that is a skeleton.
    pub(super) fn split(&self, unit: &Unit<'a>) -> Option<Unit<'a>> {
        let (dwarf, raw) = self.info.split_unit(&unit.dwarf, &unit.raw)?;
        Some(Unit { dwarf: Arc::new(dwarf), raw, place: unit.place })
    }

    /// Frees the abbreviations that no open unit uses.
    pub(super) fn tidy(&mut self) {
        self.abbreviations.retain(|_, table| Arc::strong_count(table) > 1);
    }

    /// An entry, and then those that it is an instance of or completes.
    pub(super) fn with_origins(
        &mut self,
        unit: &Rc<Unit<'a>>,
        offset: UnitOffset,
    ) -> impl Iterator<Item = (Rc<Unit<'a>>, Entry<'a>)> {
        const MOST_REFERENCES: usize = 16;
        let (mut unit, mut next) = (unit.clone(), Some(AttributeValue::UnitRef(offset)));
        let step = move || {
            let offset;
            (unit, offset) = self.follow(&unit, next.take()?)?;
            let entry = unit.raw.entry(offset).ok()?;
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            next = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification));
            Some((unit.clone(), entry))
        };
        std::iter::from_fn(step).take(MOST_REFERENCES)
    }

    fn follow(
        &mut self,
        unit: &Rc<Unit<'a>>,
        reference: AttributeValue<Reader<'a>>,
    ) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let (in_supplement, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((unit.clone(), offset)),
            AttributeValue::DebugInfoRef(offset) => match offset.to_unit_offset(&unit.raw.header) {
                Some(offset) => return Some((unit.clone(), offset)),
                // It counts from the start of the `.dwo`, and not of the file that we would read.
                None if unit.dwarf.file_type == gimli::DwarfFileType::Dwo => return None,
                None => (unit.place.0, offset.0),
            },
            AttributeValue::DebugInfoRefSup(offset) => (true, offset.0),
            _ => return None,
        };
        let place = (in_supplement, self.info.unit_containing(offset, in_supplement)?);
        if !self.referred.contains_key(&place) {
            // After dwz there are thousands, each with a long list of files that is seldom read.
            let unit = self.open(place).map(|mut unit| {
                unit.raw.line_program = None;
                Rc::new(unit)
            });
            self.referred.insert(place, unit);
        }
        Some((self.referred[&place].clone()?, UnitOffset(offset - place.1)))
    }
}
