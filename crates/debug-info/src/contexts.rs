//! addr2line contexts that open no more of a file than one unit needs.
//!
//! A context opens every unit that it is shown, and libc or a kernel has thousands. So each unit
//! gets a context that is shown only that unit, or only the units of its object file if it refers
//! to others. The whole file is opened only when that proves too little, as after dwz.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AbbreviationsCacheStrategy, DebugInfoOffset, Section, UnitHeader};
use heatline_base::FxHashMap;

use crate::DebugInfo;
use crate::dwarf::{Dwarf, LINE_SECTIONS, Reader};

pub(crate) type Context<'a> = addr2line::Context<Reader<'a>>;

/// Only [`Self::forget_units`] drops a context, so until then the places of their strings differ.
pub(crate) struct Contexts<'a> {
    info: &'a DebugInfo,
    by_unit: FxHashMap<usize, Option<Rc<Context<'a>>>>,
    /// By the offset of the abbreviations that its units share.
    by_object: FxHashMap<usize, Option<Rc<Context<'a>>>>,
    latest_object: Option<usize>,
    whole: OnceCell<Option<Rc<Context<'a>>>>,
    outgrown: Vec<Rc<Context<'a>>>,
}

impl<'a> Contexts<'a> {
    pub(crate) fn new(info: &'a DebugInfo) -> Self {
        let (by_unit, by_object, latest_object, whole, outgrown) = Default::default();
        Contexts { info, by_unit, by_object, latest_object, whole, outgrown }
    }

    /// The smallest context that may serve the unit at this offset.
    pub(crate) fn narrow(&mut self, unit: usize) -> Option<Rc<Context<'a>>> {
        if let Some(context) = self.by_unit.get(&unit) {
            return context.clone();
        }
        let context = self.isolate(unit);
        self.by_unit.insert(unit, context.clone());
        context
    }

    pub(crate) fn forget_units(&mut self) {
        self.by_unit.clear();
        self.outgrown.clear();
        // An object's units are next to each other, so the latest may be needed again.
        self.by_object.retain(|&table, _| Some(table) == self.latest_object);
    }

    /// Makes the whole file this unit's context. `None` if it was already.
    pub(crate) fn widen(&mut self, unit: usize) -> Option<Rc<Context<'a>>> {
        let whole = self.whole()?;
        let before = self.by_unit.insert(unit, Some(whole.clone()))??;
        (!Rc::ptr_eq(&before, &whole)).then(|| {
            self.outgrown.push(before);
            whole
        })
    }

    /// The split unit that a context asks for. It reads the first unit that it is given.
    pub(crate) fn split(
        &self,
        load: &addr2line::SplitDwarfLoad<Reader<'a>>,
    ) -> Option<Arc<Dwarf<'a>>> {
        let (mut dwarf, unit) =
            self.info.find_split(&load.parent, load.dwo_id, load.comp_dir, load.path)?;
        show_only(&mut dwarf, &unit.header);
        Some(Arc::new(dwarf))
    }

    fn whole(&self) -> Option<Rc<Context<'a>>> {
        let whole = || {
            let mut dwarf = self.info.dwarf(&LINE_SECTIONS);
            dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            open(dwarf)
        };
        self.whole.get_or_init(whole).clone()
    }

    fn isolate(&mut self, unit: usize) -> Option<Rc<Context<'a>>> {
        let mut dwarf = self.info.dwarf(&LINE_SECTIONS);
        if dwarf.sup().is_some() {
            return self.whole();
        }
        let header = dwarf.unit_header(DebugInfoOffset(unit)).ok()?;
        let table = header.debug_abbrev_offset();
        if let Some(context) = self.by_object.get(&table.0) {
            return context.clone();
        }
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        // Compilers number their abbreviations from one without gaps.
        let refers_out = abbreviations.get(1).is_none()
            || ((1..).map_while(|code| abbreviations.get(code)).flat_map(|it| it.attributes()))
                .any(|attribute| attribute.form() == gimli::DW_FORM_ref_addr);
        let nothing = dwarf.debug_info.reader().range(0..0);
        dwarf.abbreviations_cache.set::<Reader<'_>>(table, abbreviations);
        if !refers_out {
            dwarf.debug_aranges = nothing.into();
            show_only(&mut dwarf, &header);
            return open(dwarf);
        }
        // References count from the section's start, so the units before must stay in place.
        // Without their abbreviations they are passed over.
        (dwarf.debug_abbrev, dwarf.debug_aranges) = (nothing.into(), nothing.into());
        let context = open(dwarf);
        self.latest_object = Some(table.0);
        self.by_object.insert(table.0, context.clone());
        context
    }
}

fn open(dwarf: Dwarf<'_>) -> Option<Rc<Context<'_>>> {
    Context::from_dwarf(dwarf).ok().map(Rc::new)
}

fn show_only<'a>(dwarf: &mut Dwarf<'a>, unit: &UnitHeader<Reader<'a>>) {
    let start = unit.offset().0;
    dwarf.debug_info =
        dwarf.debug_info.reader().range(start..start + unit.length_including_self()).into();
}
