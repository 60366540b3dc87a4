//! `perf-PID.map`: lines of `START SIZE NAME`, in hexadecimal.

use std::collections::BTreeMap;

use heatline_base::FileAddress;

use crate::{Binding, SymbolTable, SymbolTableBuilder};

/// The names in a map. It has no times, so where code was replaced it cannot say which of the two
/// a sample was in, and those addresses get both names.
pub fn parse_map(text: &str) -> SymbolTable {
    let functions: Vec<_> = text.split(['\n', '\r']).filter_map(parse_line).collect();
    let mut edges: Vec<_> = (functions.iter().enumerate())
        .flat_map(|(index, &(start, end, _))| [(start, index), (end, index)])
        .collect();
    edges.sort_unstable();
    let (mut table, mut open) = (SymbolTableBuilder::default(), BTreeMap::new());
    for (&(start, index), &(end, _)) in edges.iter().zip(edges.iter().skip(1)) {
        if open.remove(&index).is_none() {
            open.insert(index, functions[index].2);
        }
        if start < end && !open.is_empty() {
            let name = either(open.values().rev().copied());
            table.add(name.as_bytes(), FileAddress(start)..FileAddress(end), Binding::Global);
        }
    }
    table.build()
}

/// The latest few distinct names, joined.
fn either<'a>(latest_first: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 3;
    const MOST_COMPARED: usize = 64;
    let mut names = Vec::new();
    for name in latest_first.take(MOST_COMPARED) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.len() > MOST {
        names.splice(MOST.., ["…"]);
    }
    names.join(" or ")
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    // Maps that were joined keep their byte-order marks.
    let mut rest = line.trim_start_matches('\u{feff}').trim();
    let mut number = || {
        let (digits, after) = rest.split_once([' ', '\t'])?;
        rest = after.trim_start();
        u64::from_str_radix(digits.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
    };
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some((start, start.checked_add(size)?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_code_has_both_names() {
        let table = parse_map(
            "1000 20 old one\r\n\r\n0x1010 0x20 new\n2000 8 same\r2000 8 same\nnonsense\n3000 0 x\n",
        );
        let name = |address| {
            table.containing(FileAddress(address)).map(|it| str::from_utf8(it.name).unwrap())
        };
        assert_eq!(name(0x100f), Some("old one"));
        assert_eq!(name(0x1010), Some("new or old one"));
        assert_eq!(name(0x102f), Some("new"));
        assert_eq!(name(0x2007), Some("same"));
        assert_eq!((name(0x1030), name(0x3000)), (None, None));
    }
}
