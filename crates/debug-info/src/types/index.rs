//! Where a unit's functions, scopes, records and globals are, from one quick pass over it.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{Abbreviation, DwAt};
use heatline_base::FxHashMap;
use heatline_type_graph::{Language, TypeId};

use super::entry::Entry;
use super::globals::Globals;
use super::units::Unit;

/// All numbers are offsets of entries.
#[derive(Default)]
pub(super) struct Index<'a> {
    /// What gives its name to the entries in it, in order.
    scopes: Vec<Scope>,
    functions: Vec<usize>,
    records: Vec<usize>,
    /// Those that have one location throughout, or are only declared.
    pub(super) variables: Vec<usize>,
    pub(super) imports: Vec<usize>,
    /// Not so with `-g1`, nor in Rust's standard library.
    pub(super) has_types: bool,
    by_address: OnceLock<Vec<(Range<u64>, usize)>>,
    by_name: OnceLock<FxHashMap<&'a [u8], Vec<usize>>>,
    pub(super) globals: OnceLock<Globals<'a>>,
}

struct Scope {
    entries: Range<usize>,
    /// An index into the scopes.
    parent: Option<usize>,
}

impl<'a> Unit<'a> {
    pub(super) fn index(&self) -> &Index<'a> {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            // What comes before any damage is kept.
            let _ = self.scan(&mut index);
            index
        })
    }

    fn scan(&self, index: &mut Index<'a>) -> gimli::Result<()> {
        let mut entries = self.unit.entries_raw(None)?;
        // The scopes that are open, each with its depth.
        let mut open: Vec<(isize, usize)> = Vec::new();
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset().0, entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                if let Some((_, scope)) = open.pop_if(|(opened, _)| *opened == depth - 1) {
                    index.scopes[scope].entries.end = offset;
                }
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            index.has_types = index.has_types || has(abbreviation, gimli::DW_AT_type);
            let is_scope = match abbreviation.tag() {
                gimli::DW_TAG_subprogram => {
                    if has(abbreviation, gimli::DW_AT_low_pc)
                        || has(abbreviation, gimli::DW_AT_ranges)
                    {
                        index.functions.push(offset);
                    }
                    !has(abbreviation, gimli::DW_AT_declaration)
                }
                gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type => {
                    index.records.extend(abbreviation.has_children().then_some(offset));
                    true
                }
                gimli::DW_TAG_variable => {
                    index.variables.extend(may_be_global(abbreviation).then_some(offset));
                    false
                }
                gimli::DW_TAG_imported_unit => {
                    index.imports.push(offset);
                    false
                }
                tag => tag == gimli::DW_TAG_namespace,
            };
            if is_scope && abbreviation.has_children() && self.has_scopes() {
                let parent = open.last().map(|&(_, scope)| scope);
                open.push((depth, index.scopes.len()));
                index.scopes.push(Scope { entries: offset..usize::MAX, parent });
            }
        }
        Ok(())
    }

    fn has_scopes(&self) -> bool {
        matches!(self.language, Language::Cpp | Language::Rust)
    }

    /// The scopes around an entry, from the innermost.
    pub(super) fn scopes_around(&self, offset: usize) -> impl Iterator<Item = Entry<'_, 'a>> {
        let scopes = if self.has_scopes() { &self.index().scopes } else { &[][..] };
        let latest = scopes.partition_point(|scope| scope.entries.start < offset).checked_sub(1);
        std::iter::successors(latest, |&scope| scopes[scope].parent)
            .map(|scope| &scopes[scope].entries)
            .filter(move |entries| entries.contains(&offset))
            .filter_map(|entries| self.entry(entries.start))
    }

    pub(super) fn function_at(&self, address: u64) -> Option<Entry<'_, 'a>> {
        let index = self.index();
        let functions = index.by_address.get_or_init(|| {
            let entries = index.functions.iter().filter_map(|&offset| self.entry(offset));
            let mut ranges: Vec<_> = entries
                .flat_map(|entry| entry.ranges().map(move |range| (range, entry.raw.offset.0)))
                .collect();
            ranges.sort_unstable_by_key(|(range, offset)| (range.start, *offset));
            ranges
        });
        let (range, offset) =
            functions[..functions.partition_point(|(it, _)| it.start <= address)].last()?;
        self.entry(*offset).filter(|_| range.contains(&address))
    }

    /// By the name without its qualifiers.
    pub(super) fn records_named(&self, name: &[u8]) -> impl Iterator<Item = TypeId> {
        let index = self.index();
        let records = index.by_name.get_or_init(|| {
            let mut records = FxHashMap::<_, Vec<_>>::default();
            for &offset in &index.records {
                if let Some(name) = self.entry(offset).and_then(|entry| entry.name_bytes()) {
                    records.entry(name).or_default().push(offset);
                }
            }
            records
        });
        records.get(name).into_iter().flatten().map(|&offset| self.key.id(offset))
    }
}

fn has(abbreviation: &Abbreviation, name: DwAt) -> bool {
    abbreviation.attributes().iter().any(|attribute| attribute.name() == name)
}

fn may_be_global(abbreviation: &Abbreviation) -> bool {
    abbreviation.attributes().iter().any(|attribute| match attribute.name() {
        gimli::DW_AT_location => {
            matches!(attribute.form(), gimli::DW_FORM_exprloc | gimli::DW_FORM_block1)
        }
        name => name == gimli::DW_AT_declaration,
    })
}
