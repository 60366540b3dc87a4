//! Variables that have one address, in the image or in each thread.

use gimli::Operation;
use heatline_base::{FileAddress, FxHashMap};
use heatline_type_graph::{Global, TypeGraph};

use super::DwarfTypes;
use super::entry::Entry;
use super::units::{NOWHERE, Unit};
use crate::{DataPlace, Symbol, demangle};

/// All numbers are offsets of entries.
#[derive(Default)]
pub(super) struct Globals<'a> {
    /// Sorted.
    defined: Vec<(DataPlace, usize)>,
    /// By the name of their symbol.
    declared: FxHashMap<&'a [u8], usize>,
}

impl<'a> Unit<'a> {
    fn globals(&self) -> &Globals<'a> {
        let index = self.index();
        index.globals.get_or_init(|| {
            let mut globals = Globals::default();
            for entry in index.variables.iter().filter_map(|&offset| self.entry(offset)) {
                let offset = entry.raw.offset.0;
                let place = place(&entry);
                globals.defined.extend(place.map(|place| (place, offset)));
                // In split DWARF, gcc gives a thread-local variable an address and not its offset.
                if entry.flag(gimli::DW_AT_declaration)
                    || place.is_some_and(|it| it.is_thread_local)
                {
                    let name = entry.text(gimli::DW_AT_linkage_name).or_else(|| entry.name_bytes());
                    globals.declared.extend(name.map(|name| (name, offset)));
                }
            }
            globals.defined.sort_unstable();
            globals
        })
    }
}

fn place(entry: &Entry<'_, '_>) -> Option<DataPlace> {
    let Unit { dwarf, unit, .. } = entry.unit;
    let mut operations =
        entry.value(gimli::DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } | Operation::UnsignedConstant { value: address } => address,
        Operation::AddressIndex { index } | Operation::ConstantIndex { index } => {
            dwarf.address(unit, index).ok()?
        }
        _ => return None,
    };
    // LLVM merges small globals into one block.
    let (is_thread_local, address) = match operations.next().ok()? {
        None => (false, address),
        Some(Operation::TLS) => (true, address),
        Some(Operation::PlusConstant { value }) => (false, address.wrapping_add(value)),
        _ => return None,
    };
    operations.next().ok()?.is_none().then_some(DataPlace { is_thread_local, address })
}

impl<'a> DwarfTypes<'a> {
    /// The variable that covers a place, as the code at `user` knows it. `symbols` gives those
    /// that the symbol table has there. The result's start is in the place's own terms.
    pub fn global<'s>(
        &self,
        user: FileAddress,
        place: DataPlace,
        symbols: impl FnOnce() -> Vec<Symbol<'s>>,
    ) -> Option<Global> {
        let unit = self.unit_at(user)?;
        if let Some(global) = self.defined_in(unit, place) {
            return Some(global);
        }
        let symbols = symbols();
        let symbol = symbols.first()?;
        let names = symbols.iter().filter_map(|it| it.name.split(|&byte| byte == b'@').next());
        let name = names.clone().next()?;
        let declared = self.with_imports(unit).find_map(|unit| {
            names.clone().find_map(|name| unit.entry(*unit.globals().declared.get(name)?))
        });
        let undescribed = || Global {
            name: demangle(name).into(),
            ty: NOWHERE,
            start: symbol.start.0.cast_signed(),
        };
        let global = declared.and_then(|entry| self.describe(entry, symbol.start.0));
        let elsewhere = || {
            self.units_with_address(symbol.start.0).find_map(|unit| self.defined_in(unit, place))
        };
        Some(global.or_else(elsewhere).unwrap_or_else(undescribed))
    }

    fn defined_in(&self, unit: &Unit<'a>, place: DataPlace) -> Option<Global> {
        let defined = &unit.globals().defined;
        let &(start, offset) = defined[..defined.partition_point(|&(it, _)| it <= place)].last()?;
        let global = self.describe(unit.entry(offset)?, start.address)?;
        let size = <dyn TypeGraph>::size(self, global.ty)?;
        let is_inside =
            start.is_thread_local == place.is_thread_local && place.address - start.address < size;
        is_inside.then_some(global)
    }

    fn describe(&self, entry: Entry<'_, 'a>, start: u64) -> Option<Global> {
        let ty = self.result_type(&entry)?;
        Some(Global { name: self.qualified_name(entry)?.into(), ty, start: start.cast_signed() })
    }
}
