//! Where a record's members lie, and the holes between them.

use serde::Serialize;

use crate::{MAX_DEPTH, Member, Record, Role, TypeGraph, TypeId};

pub const CACHE_LINE: u64 = 64;

/// Bounds the rows of a layout, which nested records could otherwise multiply without end.
const MOST_FIELDS: usize = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub name: String,
    pub size: u64,
    /// Each member, followed by its own members where it is expanded.
    #[serde(skip)]
    pub fields: Vec<Field>,
    /// Unused space after the last member.
    pub padding: Gap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Field {
    /// From the outermost record, as `limits.ceiling`. Bases and anonymous members add nothing to
    /// the paths of what they hold.
    pub path: String,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    /// From the start of the outermost record. For a bit-field, this and the size are those of
    /// the integer that holds it.
    pub offset: u64,
    pub size: u64,
    pub bits: Option<Bits>,
    /// Unused space between the member before and this one.
    pub hole_before: Gap,
    pub depth: usize,
    pub role: Role,
    /// The rows that follow, one level deeper, are its members.
    pub expanded: bool,
    #[serde(skip)]
    pub ty: TypeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bits {
    pub offset: u32,
    pub size: u32,
}

/// Unused space. It counts as bits where it lies within an integer that holds a bit-field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub bytes: u64,
    pub bits: u64,
}

impl Gap {
    pub fn is_empty(self) -> bool {
        self == Gap::default()
    }
}

impl Layout {
    /// The record's own members, without theirs.
    pub fn members(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.depth == 0)
    }

    pub fn cache_lines(&self) -> u64 {
        self.size.div_ceil(CACHE_LINE)
    }
}

impl dyn TypeGraph + '_ {
    /// Bases and anonymous members are always expanded, and named records where `expand` says so.
    /// A type that is no record has no fields.
    pub fn layout(&self, id: TypeId, expand: &dyn Fn(&Field) -> bool) -> Layout {
        let mut rows = Rows { types: self, expand, fields: Vec::new() };
        let padding = self.record(id).map(|record| rows.add(record, "", 0, 0));
        Layout {
            name: self.plain_name(id),
            size: self.size(id).unwrap_or(0),
            fields: rows.fields,
            padding: padding.unwrap_or_default(),
        }
    }
}

struct Rows<'a> {
    types: &'a dyn TypeGraph,
    expand: &'a dyn Fn(&Field) -> bool,
    fields: Vec<Field>,
}

impl Rows<'_> {
    /// Returns the record's padding.
    fn add(&mut self, record: &Record, prefix: &str, base: u64, depth: usize) -> Gap {
        let mut filled = Filled::default();
        for member in &record.members {
            if self.fields.len() >= MOST_FIELDS {
                break;
            }
            let mut field = self.field(member, prefix, depth);
            let hole = filled.advance(member, &field);
            if !record.kind.overlaps() {
                field.hole_before = hole;
            }
            field.offset = field.offset.saturating_add(base);
            let inner = (self.types.record(member.ty))
                .filter(|inner| depth < MAX_DEPTH && !inner.members.is_empty())
                .filter(|_| member.name.is_none() || (self.expand)(&field));
            field.expanded = inner.is_some();
            let nested = inner.map(|inner| (inner, field.path.clone(), field.offset));
            self.fields.push(field);
            if let Some((inner, path, offset)) = nested {
                let prefix = if member.name.is_some() { &path } else { prefix };
                self.add(inner, prefix, offset, depth + 1);
            }
        }
        let end = record.size.saturating_mul(8);
        if record.kind.overlaps() { Gap::default() } else { filled.gap(end, end) }
    }

    fn field(&self, member: &Member, prefix: &str, depth: usize) -> Field {
        let size = self.types.size(member.ty).unwrap_or(0);
        let type_name = self.types.name(member.ty);
        let offset = match member.bit_size {
            Some(_) => member.offset() - member.offset() % size.max(1),
            None => member.offset(),
        };
        let own = member.name.clone().unwrap_or_else(|| format!("<{type_name}>"));
        Field {
            path: if prefix.is_empty() { own } else { format!("{prefix}.{own}") },
            name: member.name.clone(),
            type_name,
            offset,
            size,
            bits: (member.bit_size)
                .map(|size| Bits { offset: (member.bit_offset - offset * 8) as u32, size }),
            hole_before: Gap::default(),
            depth,
            role: member.role,
            expanded: false,
            ty: member.ty,
        }
    }
}

/// How far a record is taken up, in bits.
#[derive(Default)]
struct Filled {
    used: u64,
    /// The end of the integer that holds the latest bit-fields.
    holder_end: u64,
}

impl Filled {
    /// The space up to `start`, for a member held in an integer that begins at `holder_start`.
    fn gap(&self, start: u64, holder_start: u64) -> Gap {
        let unused = start.saturating_sub(self.used);
        let bytes = holder_start.min(start).saturating_sub(self.used.max(self.holder_end)) / 8;
        Gap { bytes, bits: unused - bytes * 8 }
    }

    fn advance(&mut self, member: &Member, field: &Field) -> Gap {
        let (start, holder_start) = (member.bit_offset, field.offset * 8);
        let gap = self.gap(start, holder_start);
        let width = field.size.saturating_mul(8);
        let end = start.saturating_add(member.bit_size.map_or(width, u64::from));
        self.used = self.used.max(end);
        self.holder_end = match member.bit_size {
            Some(_) => {
                let own = end.checked_next_multiple_of(width).unwrap_or(end);
                self.holder_end.max(own)
            }
            None => 0,
        };
        gap
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn integer(table: &mut TypeTable, name: &str, size: u64) -> TypeId {
        table.add(name, Kind::Scalar { size, encoding: Encoding::Integer })
    }

    #[test]
    fn holes_are_told_apart_from_unused_bits() {
        let mut table = TypeTable::default();
        let (int, long) = (integer(&mut table, "int", 4), integer(&mut table, "long", 8));
        let members = vec![
            Member { bit_size: Some(3), ..Member::field("flags", int, 0) },
            Member::field("count", long, 8),
            Member::field("last", int, 16),
        ];
        let id = table.add("s", Kind::Record(Record { size: 24, members, ..Record::default() }));
        let layout = <dyn TypeGraph>::layout(&table, id, &|_| false);
        assert_eq!(layout.name, "struct s");
        assert_eq!(layout.fields[1].hole_before, Gap { bytes: 4, bits: 29 });
        assert_eq!(layout.padding, Gap { bytes: 4, bits: 0 });
    }

    #[test]
    fn a_record_that_holds_itself_has_a_bounded_layout() {
        let mut table = TypeTable::default();
        let members = vec![Member::field("", TypeId(0), 0); 4];
        let id = table.add("s", Kind::Record(Record { size: 8, members, ..Record::default() }));
        let layout = <dyn TypeGraph>::layout(&table, id, &|_| true);
        assert_eq!(layout.fields.len(), super::MOST_FIELDS);
    }
}
