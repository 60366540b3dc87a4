//! A table of named address ranges, whatever its source.

use std::cmp::Reverse;
use std::ops::Range;

use heatline_base::FileAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// As the linker knows it, so mangled.
    pub name: &'a [u8],
    pub start: FileAddress,
    pub end: FileAddress,
}

impl Symbol<'_> {
    pub fn range(&self) -> Range<FileAddress> {
        self.start..self.end
    }
}

/// In rising order of preference among aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Debug)]
struct Entry {
    start: FileAddress,
    end: FileAddress,
    name: Range<u32>,
    binding: Binding,
    has_size: bool,
}

/// Symbols by address, one for each start.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable {
    entries: Vec<Entry>,
    names: Vec<u8>,
}

impl SymbolTable {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn containing(&self, address: FileAddress) -> Option<Symbol<'_>> {
        // A function can enclose smaller symbols, as hand-written assembly does.
        const NESTED_LIMIT: usize = 8;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let entry = before.iter().rev().take(NESTED_LIMIT).find(|entry| address < entry.end)?;
        Some(self.symbol(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let name = &self.names[entry.name.start as usize..entry.name.end as usize];
        Symbol { name, start: entry.start, end: entry.end }
    }
}

#[derive(Debug, Default)]
pub struct SymbolTableBuilder(SymbolTable);

impl SymbolTableBuilder {
    pub(crate) fn with_capacity(symbols: usize) -> Self {
        let (entries, names) = (Vec::with_capacity(symbols), Vec::with_capacity(32 * symbols));
        SymbolTableBuilder(SymbolTable { entries, names })
    }

    pub fn add(&mut self, name: &[u8], range: Range<FileAddress>, binding: Binding) {
        self.push(name, range, binding, true);
    }

    /// Adds a symbol of unknown size. It reaches to the next one, or to `limit` if that is nearer.
    pub fn add_unsized(
        &mut self,
        name: &[u8],
        start: FileAddress,
        limit: FileAddress,
        binding: Binding,
    ) {
        self.push(name, start..limit, binding, false);
    }

    /// Takes back the last symbol if it starts at `start`.
    pub(crate) fn remove_last_at(&mut self, start: FileAddress) {
        self.0.entries.pop_if(|last| last.start == start);
    }

    fn push(&mut self, name: &[u8], range: Range<FileAddress>, binding: Binding, has_size: bool) {
        let SymbolTable { entries, names } = &mut self.0;
        let Ok(name_end) = u32::try_from(names.len() + name.len()) else { return };
        let Range { start, end } = range;
        entries.push(Entry { start, end, name: names.len() as u32..name_end, binding, has_size });
        names.extend_from_slice(name);
    }

    pub fn build(self) -> SymbolTable {
        let SymbolTable { mut entries, names } = self.0;
        entries.sort_unstable_by_key(|entry| (entry.start, entry.name.start));
        // Among aliases, pick the name that perf users know: public, least decorated, longest.
        let rank = |entry: &Entry| {
            let name = &names[entry.name.start as usize..entry.name.end as usize];
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (entry.has_size, entry.binding, Reverse(underscores), name.len())
        };
        entries.dedup_by(|alias, kept| {
            if alias.start == kept.start && rank(alias) > rank(kept) {
                std::mem::swap(alias, kept);
            }
            alias.start == kept.start
        });
        let mut next_start = FileAddress(u64::MAX);
        for entry in entries.iter_mut().rev() {
            if !entry.has_size {
                entry.end = entry.end.min(next_start);
            }
            next_start = entry.start;
        }
        SymbolTable { entries, names }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_gaps_and_nesting() {
        let mut builder = SymbolTableBuilder::default();
        let range = |start, end| FileAddress(start)..FileAddress(end);
        builder.add(b"__libc_malloc", range(0x10, 0x40), Binding::Global);
        builder.add(b"malloc", range(0x10, 0x40), Binding::Global);
        builder.add(b"inner", range(0x20, 0x28), Binding::Local);
        builder.add_unsized(b"label", FileAddress(0x50), FileAddress(0x100), Binding::Local);
        builder.add(b"last", range(0x60, 0x68), Binding::Local);
        let table = builder.build();
        let name = |address| table.containing(FileAddress(address)).map(|symbol| symbol.name);
        assert_eq!(name(0x20), Some(&b"inner"[..]));
        assert_eq!(name(0x30), Some(&b"malloc"[..]));
        assert_eq!(name(0x40), None);
        assert_eq!(name(0x5f), Some(&b"label"[..]));
        assert_eq!(name(0x68), None);
    }
}
