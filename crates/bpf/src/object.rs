//! The programs in an object file, before any loader has touched them.

use std::sync::Arc;

use heatline_base::{Endian, FxHashMap, FxHashSet};
use heatline_btf::Btf;
use heatline_btf::ext::{Ext, InSection};
use heatline_debug_info::{CodeSection, Reference};
use heatline_disasm::ebpf::{self, SLOT};

use crate::{Function, Line, Map, Program, declared_maps, kinds};

/// Functions here are only called. Those in any other section are programs.
const LIBRARY: &str = ".text";

pub struct Object {
    pub programs: Vec<Program>,
    pub maps: Vec<Map>,
}

/// A function of the file, and what it uses.
struct Unit<'a> {
    function: Function,
    /// By instruction, byte offsets in [`LIBRARY`].
    callees: Vec<(u32, u64)>,
    /// The names of symbols and of their sections.
    data: FxHashSet<&'a str>,
}

pub fn read(sections: &[CodeSection], endian: Endian, btf: Option<Arc<Btf>>, ext: &Ext) -> Object {
    let maps = btf.as_ref().map(declared_maps).unwrap_or_default();
    let units = |section| units(section, endian, btf.as_deref(), ext);
    let library = sections.iter().filter(|section| section.name == LIBRARY).flat_map(units);
    let library: FxHashMap<u64, Unit> =
        library.map(|unit| (u64::from(unit.function.first_instruction) * SLOT, unit)).collect();

    let mut programs = Vec::new();
    for section in sections.iter().filter(|section| section.name != LIBRARY) {
        for main in units(section) {
            let (mut members, mut seen, mut next) = (vec![&main], FxHashSet::default(), 0);
            while let Some(&member) = members.get(next) {
                let unseen = member.callees.iter().filter(|(_, offset)| seen.insert(*offset));
                members.extend(unseen.filter_map(|(_, offset)| library.get(offset)));
                next += 1;
            }
            let is_used = |map: &&Map| members.iter().any(|unit| unit.data.contains(&*map.name));
            programs.push(Program {
                name: main.function.symbol.clone(),
                kind: kinds::of_section(&section.name),
                section: Some(section.name.clone()),
                btf: btf.clone(),
                endian,
                functions: members.iter().map(|unit| unit.with_callees_named(&library)).collect(),
                maps: maps.iter().filter(is_used).cloned().collect(),
                ..Program::default()
            });
        }
    }
    Object { programs, maps }
}

fn units<'a>(
    section: &'a CodeSection,
    endian: Endian,
    btf: Option<&Btf>,
    ext: &Ext,
) -> Vec<Unit<'a>> {
    let unit = |(name, bytes): &(String, std::ops::Range<u64>)| {
        let code = section.bytes.get(bytes.start as usize..bytes.end as usize)?;
        let function = Function {
            symbol: name.clone(),
            size: code.len() as u64,
            ebpf: code.to_vec(),
            first_instruction: (bytes.start / SLOT) as u32,
            ..Function::default()
        };
        let mut unit = Unit { function, callees: Vec::new(), data: FxHashSet::default() };
        unit.link(section, endian);
        let Some(btf) = btf else { return Some(unit) };

        let function = &mut unit.function;
        let is_ours = |offset: u32| bytes.contains(&offset.into());
        let slot = |offset: u32| offset / SLOT as u32;
        function.declaration =
            of(&ext.functions, section).find(|it| is_ours(it.offset)).map(|it| it.function);
        let lines = of(&ext.lines, section).filter(|it| is_ours(it.offset));
        function.lines = lines.map(|it| Line::new(btf, it, slot(it.offset))).collect();
        for it in of(&ext.relocations, section).filter(|it| is_ours(it.offset)) {
            let text = format!("CO-RE <{}> {}", it.kind(), it.subject(btf).unwrap_or_default());
            function.relocations.insert(slot(it.offset), text);
        }
        Some(unit)
    };
    section.functions.iter().filter_map(unit).collect()
}

fn of<'a, T>(table: &'a [InSection<T>], section: &CodeSection) -> impl Iterator<Item = &'a T> {
    table.iter().filter(|it| it.section == section.name).flat_map(|it| &it.records)
}

impl<'a> Unit<'a> {
    fn with_callees_named(&self, library: &FxHashMap<u64, Unit>) -> Function {
        let mut function = self.function.clone();
        let name = |&(index, offset)| Some((index, library.get(&offset)?.function.symbol.clone()));
        function.relocations.extend(self.callees.iter().filter_map(name));
        function
    }

    /// Notes what the instructions refer to.
    fn link(&mut self, section: &'a CodeSection, endian: Endian) {
        let function = &mut self.function;
        for (index, instruction) in ebpf::decode(&function.ebpf, endian, function.first_instruction)
        {
            let here = u64::from(index) * SLOT;
            let reference = section.references.get(&here);
            let distance = instruction.call_distance().map(|slots| slots * SLOT as i64);
            match reference {
                Some(Reference { section, offset, .. }) if section == LIBRARY => {
                    // A call counts instructions, but the address of a callback counts bytes.
                    let addend = distance.unwrap_or(instruction.immediate.into());
                    self.callees.push((index, offset.wrapping_add_signed(addend)));
                }
                Some(Reference { section, symbol, .. }) => {
                    self.data.extend(symbol.as_deref().into_iter().chain([&**section]));
                    function.relocations.insert(index, symbol.as_ref().unwrap_or(section).clone());
                }
                None if section.name == LIBRARY => {
                    self.callees
                        .extend(distance.map(|bytes| (index, here.wrapping_add_signed(bytes))));
                }
                None => {}
            }
        }
    }
}
