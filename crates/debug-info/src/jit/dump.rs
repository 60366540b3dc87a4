//! jitdump: each function that a JIT compiler made, with its time, code and line table.
//!
//! A compiler reuses the memory of code that it discards. Each function still gets addresses of
//! its own here: its real ones, with the number of their earlier tenants in the top 16 bits.

use std::collections::BTreeMap;
use std::ops::Range;

use heatline_base::{Arch, Bytes, Cursor, Endian, FileAddress, FxHashMap, RuntimeAddress};

use super::lines::Tables;
use crate::{SourceFrame, Symbol};

const GENERATION: u64 = 1 << 48;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a jitdump file")]
pub struct DumpError;

/// A function at addresses that another had before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reuse {
    pub time: u64,
    pub start: RuntimeAddress,
    pub length: u64,
    /// Where the dump has it.
    pub address: FileAddress,
}

pub struct JitDump {
    pub arch: Option<Arch>,
    /// Times are CPU ticks rather than `CLOCK_MONOTONIC`.
    pub counts_ticks: bool,
    endian: Endian,
    line_bias: u64,
    /// By start.
    functions: Vec<Function>,
}

#[derive(Clone)]
struct Function {
    time: u64,
    start: FileAddress,
    name: Bytes,
    code: Bytes,
    /// The body of its debug record, which is read only if the function was sampled.
    lines: Bytes,
}

impl Function {
    fn range(&self) -> Range<FileAddress> {
        self.start..self.start + self.code.len() as u64
    }

    fn symbol(&self) -> Symbol<'_> {
        Symbol { name: &self.name, start: self.start, end: self.range().end }
    }

    fn real_range(&self) -> Range<u64> {
        let start = self.start.0 % GENERATION;
        start..start + self.code.len() as u64
    }
}

impl JitDump {
    /// Reads up to the first record that is not whole, since the compiler may still be writing.
    pub fn parse(bytes: &Bytes) -> Result<JitDump, DumpError> {
        let endian = match bytes.get(..4) {
            Some(b"DTiJ") => Endian::Little,
            Some(b"JiTD") => Endian::Big,
            _ => return Err(DumpError),
        };
        let (mut dump, records) = JitDump::header(Cursor::new(bytes, endian)).ok_or(DumpError)?;
        dump.read_records(bytes, records);
        dump.separate_generations();
        Ok(dump)
    }

    fn header(file: Cursor<'_>) -> Option<(JitDump, Cursor<'_>)> {
        const V8_PADDING: u32 = 0xdead_beef;
        let mut header = file.at(8)?;
        let (size, machine, padding) = (header.u32()?, header.u32()?, header.u32()?);
        let arch = match machine {
            3 => Some(Arch::X86),
            22 => Some(Arch::S390x),
            40 => Some(Arch::Arm),
            62 => Some(Arch::X86_64),
            183 => Some(Arch::Aarch64),
            _ => None,
        };
        let elf_header_size = if matches!(arch, Some(Arch::X86 | Arch::Arm)) { 0x34 } else { 0x40 };
        let dump = JitDump {
            arch,
            counts_ticks: header.at(12)?.u64()? & 1 != 0,
            endian: file.endian(),
            line_bias: if padding == V8_PADDING { elf_header_size } else { 0 },
            functions: Vec::new(),
        };
        Some((dump, file.at(size.into())?))
    }

    fn read_records(&mut self, bytes: &Bytes, mut records: Cursor<'_>) -> Option<()> {
        const LOAD: u32 = 0;
        const MOVE: u32 = 1;
        const DEBUG_INFO: u32 = 2;
        // A line table comes before its function.
        let (mut tables, mut by_index) = (FxHashMap::default(), FxHashMap::default());
        loop {
            let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
            let mut body = records.take(u64::from(size).checked_sub(16)?)?;
            let (index, function) = match kind {
                DEBUG_INFO => {
                    tables.insert({ body }.u64()?, bytes.slice_ref(body.rest()));
                    continue;
                }
                LOAD => {
                    body = body.at(16)?;
                    let (start, size, index) = (body.u64()?, body.u64()?, body.u64()?);
                    let name = bytes.slice_ref(body.c_string()?);
                    let code = bytes.slice_ref(body.bytes(size)?);
                    let lines = tables.remove(&start).unwrap_or_default();
                    (index, Function { time, start: FileAddress(start), name, code, lines })
                }
                MOVE => {
                    body = body.at(24)?;
                    let (start, _size, index) = (body.u64()?, body.u64()?, body.u64()?);
                    let Some(&moved) = by_index.get(&index) else { continue };
                    let moved: &Function = &self.functions[moved];
                    (index, Function { time, start: FileAddress(start), ..moved.clone() })
                }
                _ => continue,
            };
            if !function.code.is_empty() && function.start.0 < GENERATION {
                by_index.insert(index, self.functions.len());
                self.functions.push(function);
            }
        }
    }

    fn separate_generations(&mut self) {
        self.functions.sort_by_key(|function| function.time);
        // Ranges that do not overlap, by start: their end and their latest generation.
        let mut used = BTreeMap::<u64, (u64, u64)>::new();
        for function in &mut self.functions {
            let Range { start, end } = function.real_range();
            let mut generation = 0;
            while let Some((&other, &(other_end, theirs))) = used.range(..end).next_back()
                && other_end > start
            {
                generation = generation.max(theirs + 1);
                used.remove(&other);
                used.extend((other < start).then_some((other, (start, theirs))));
                used.extend((other_end > end).then_some((end, (other_end, theirs))));
            }
            used.insert(start, (end, generation));
            function.start = FileAddress(start.wrapping_add(generation.wrapping_mul(GENERATION)));
        }
        self.functions.sort_by_key(|function| function.start);
    }

    /// In order of time.
    pub fn reuses(&self) -> Vec<Reuse> {
        let later = self.functions.iter().filter(|function| function.start.0 >= GENERATION);
        let mut reuses: Vec<_> = later
            .map(|function| Reuse {
                time: function.time,
                start: RuntimeAddress(function.real_range().start),
                length: function.code.len() as u64,
                address: function.start,
            })
            .collect();
        reuses.sort_by_key(|reuse| reuse.time);
        reuses
    }

    fn function_at(&self, address: FileAddress) -> Option<&Function> {
        let before = self.functions.partition_point(|function| function.start <= address);
        self.functions[..before].last().filter(|function| function.range().contains(&address))
    }

    pub fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        Some(self.function_at(address)?.symbol())
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.functions.iter().map(Function::symbol)
    }

    /// The code from `address` to the end of its function.
    pub fn code_from(&self, address: FileAddress) -> Option<&[u8]> {
        let function = self.function_at(address)?;
        function.code.get((address - function.start) as usize..)
    }

    pub fn has_lines(&self) -> bool {
        self.functions.iter().any(|function| !function.lines.is_empty())
    }

    /// The line of each of these sorted addresses.
    pub fn source_frames(&self, addresses: &[FileAddress]) -> Vec<Option<SourceFrame<'_>>> {
        let names = self.functions.iter().map(|function| &*function.name).collect();
        let mut tables = Tables::new(self.line_bias, names);
        let (mut current, mut rows) = (None, Vec::new());
        let frame = |&address: &FileAddress| {
            let function = self.function_at(address)?;
            if current.replace(function.start) != Some(function.start) {
                let table = Cursor::new(&function.lines, self.endian);
                rows = tables
                    .rows(table, &function.name, function.code.len() as u64)
                    .unwrap_or_default();
            }
            let after = rows.partition_point(|row| row.offset <= address - function.start);
            let row = rows.get(after.saturating_sub(1))?;
            let mut frame = SourceFrame::stated(None, Some(row.file.clone()?), Some(row.line));
            // The prologue comes before the first row.
            frame.approximate = after == 0;
            Some(frame).filter(|_| row.line > 0)
        };
        addresses.iter().map(frame).collect()
    }
}
