//! The targets of indirect jumps through tables.
//!
//! Compilers emit the few instructions of a table jump close together, so a scan in order of
//! address finds them without any control flow. Each entry must be the start of an instruction.

use heatline_base::{FileAddress, FxHashMap};
use heatline_disasm::lift::{Lifted, Op, Register, Sum};

use crate::{Program, Word};

const MOST_ENTRIES: u64 = 4096;

#[derive(Default)]
pub(crate) struct JumpTables {
    /// By the step that jumps.
    pub(crate) targets: FxHashMap<usize, Vec<usize>>,
    /// The steps that read a table.
    pub(crate) readers: Vec<usize>,
}

/// Its targets are `base + entry * scale`.
#[derive(Clone, Copy)]
struct Table {
    start: u64,
    width: u16,
    signed: bool,
    base: i64,
    scale: i64,
    bound: Option<i64>,
    reader: usize,
}

#[derive(Clone, Copy, Default)]
struct Tracked {
    /// The last constant in the register. A table's address may be loaded long before its jump,
    /// with other paths' uses of the register in between.
    constant: Option<i64>,
    is_constant: bool,
    entry: Option<Table>,
}

struct Scan {
    registers: [Tracked; 256],
}

impl JumpTables {
    pub(crate) fn find(lifted: &Lifted, program: &dyn Program) -> JumpTables {
        let mut tables = JumpTables::default();
        if !lifted.ops.iter().any(|op| matches!(op, Op::Jump(_))) {
            return tables;
        }
        let jumps = Scan { registers: [Tracked::default(); 256] }.run(lifted);
        let mut starts: Vec<_> = jumps.iter().map(|(_, table)| table.start).collect();
        starts.sort_unstable();
        for (step, table) in jumps {
            let next = starts.get(starts.partition_point(|&start| start <= table.start));
            let room = next.map_or(u64::MAX, |next| (next - table.start) / u64::from(table.width));
            // Nearly any byte is a plausible entry, so only the comparison can end such a table.
            let count = match table.bound {
                Some(bound) if table.width < 4 => bound.cast_unsigned().saturating_add(1),
                _ => MOST_ENTRIES,
            };
            let mut targets: Vec<_> = (0..count.min(room).min(MOST_ENTRIES))
                .map_while(|index| lifted.step_at(table.target(index, program)?))
                .collect();
            targets.sort_unstable();
            targets.dedup();
            if !targets.is_empty() {
                tables.targets.insert(step, targets);
                tables.readers.push(table.reader);
            }
        }
        tables
    }
}

impl Table {
    fn target(&self, index: u64, program: &dyn Program) -> Option<FileAddress> {
        let address = self.start.wrapping_add(index * u64::from(self.width));
        if let (8, Some(Word::Address(target))) = (self.width, program.word(address)) {
            return Some(FileAddress(target));
        }
        let mut bytes = [0; 8];
        let width = usize::from(self.width);
        bytes[..width].copy_from_slice(program.bytes(address)?.get(..width)?);
        let (entry, unused) = (i64::from_le_bytes(bytes), 64 - 8 * width);
        let entry = if self.signed { entry << unused >> unused } else { entry };
        Some(FileAddress(self.base.wrapping_add(entry.wrapping_mul(self.scale)).cast_unsigned()))
    }
}

impl Scan {
    fn get(&self, register: Option<Register>) -> Tracked {
        register.map_or(Tracked::default(), |register| self.registers[usize::from(register)])
    }

    fn run(&mut self, lifted: &Lifted) -> Vec<(usize, Table)> {
        let (mut jumps, mut bound) = (Vec::new(), None);
        for step in 0..lifted.steps.len() {
            for &op in lifted.ops_of(step) {
                let (mut constant, mut entry) = (None, None);
                match op {
                    Op::Compare(with) => bound = Some(with),
                    Op::Jump(register) => {
                        jumps.extend(self.get(Some(register)).entry.map(|table| (step, table)));
                    }
                    Op::Load { address, size: width @ (1 | 2 | 4 | 8), signed, .. } => {
                        entry = self.table_start(address).map(|start| Table {
                            start,
                            width,
                            signed,
                            base: 0,
                            scale: 1,
                            bound,
                            reader: step,
                        });
                    }
                    Op::Extend { from, signed, .. } => {
                        entry = self.get(Some(from)).entry.map(|table| Table { signed, ..table });
                    }
                    Op::Assign { value, narrow, .. } => (constant, entry) = self.sum(value, narrow),
                    _ => {}
                }
                if let Some(register) = op.written() {
                    let tracked = &mut self.registers[usize::from(register)];
                    let is_constant = constant.is_some();
                    *tracked =
                        Tracked { constant: constant.or(tracked.constant), is_constant, entry };
                }
            }
        }
        jumps
    }

    fn table_start(&self, address: Sum) -> Option<u64> {
        address.index?;
        let (base, index) = (self.get(address.base), self.get(address.index));
        let start = match address.base {
            None => 0,
            Some(_) if index.is_constant && address.scale == 1 && !base.is_constant => {
                index.constant?
            }
            Some(_) => base.constant?,
        };
        Some(start.wrapping_add(address.constant).cast_unsigned())
    }

    fn sum(&self, value: Sum, narrow: bool) -> (Option<i64>, Option<Table>) {
        let (base, index) = (self.get(value.base), self.get(value.index));
        let relative =
            |table: Table, to: Tracked, scale| Some(Table { base: to.constant?, scale, ..table });
        match (value.base, value.index, base.entry, index.entry) {
            (None, None, ..) => (Some(value.constant).filter(|it| it.unsigned_abs() >= 256), None),
            (_, None, Some(table), _) => {
                (None, Some(Table { signed: table.signed || narrow, ..table }))
            }
            (_, None, ..) => {
                let constant = base.constant.filter(|_| base.is_constant);
                (constant.map(|it| it.wrapping_add(value.constant)), None)
            }
            (.., Some(table)) => (None, relative(table, base, value.scale)),
            (_, _, Some(table), _) => (None, relative(table, index, 1)),
            _ => (None, None),
        }
    }
}
