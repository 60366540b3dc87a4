//! `.BTF.ext`: which function, source line and CO-RE relocation each instruction belongs to.
//!
//! The kernel hands back function and line records in the same form.

use std::fmt::Write;

use heatline_base::Cursor;

use crate::header::{byte_order, part_of};
use crate::{Btf, Error, Type, TypeId, c};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ext {
    pub functions: Vec<InSection<FunctionInfo>>,
    pub lines: Vec<InSection<LineInfo>>,
    pub relocations: Vec<InSection<Relocation>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InSection<T> {
    pub section: String,
    pub records: Vec<T>,
}

/// In each record, `offset` counts bytes in an object file, but instructions in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionInfo {
    pub offset: u32,
    pub function: TypeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineInfo {
    pub offset: u32,
    /// The offsets of strings.
    pub file: u32,
    pub text: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub root: TypeId,
    /// The offset of a string of indices, as `0:2:1`.
    pub access: u32,
    kind: u32,
}

impl FunctionInfo {
    pub fn parse(mut record: Cursor) -> Option<Self> {
        Some(FunctionInfo { offset: record.u32()?, function: TypeId(record.u32()?) })
    }
}

impl LineInfo {
    pub fn parse(mut record: Cursor) -> Option<Self> {
        let (offset, file, text, place) =
            (record.u32()?, record.u32()?, record.u32()?, record.u32()?);
        Some(LineInfo { offset, file, text, line: place >> 10, column: place & 0x3ff })
    }
}

impl Relocation {
    fn parse(mut record: Cursor) -> Option<Self> {
        let (offset, root) = (record.u32()?, TypeId(record.u32()?));
        Some(Relocation { offset, root, access: record.u32()?, kind: record.u32()? })
    }

    /// What the loader is to fill in, by libbpf's name for it.
    pub fn kind(&self) -> &'static str {
        const NAMES: &str = "byte_off byte_sz field_exists signed lshift_u64 rshift_u64 \
            local_type_id target_type_id type_exists type_size enumval_exists enumval_value \
            type_matches";
        NAMES.split(' ').nth(self.kind as usize).unwrap_or("unknown")
    }

    /// What it is about, as `struct task_struct::se.vruntime`, unless its indices fit no member.
    pub fn subject(&self, btf: &Btf) -> Option<String> {
        let root = btf.get(self.root)?;
        let indices = btf.string(self.access).split(':').map(|index| index.parse().ok());
        let indices: Vec<usize> = indices.collect::<Option<_>>()?;
        let part = match self.kind {
            0..=5 => member_path(root, &indices)?,
            10 | 11 => root.resolved().enumerators().nth(indices[0])?.name.to_owned(),
            _ => String::new(),
        };
        let separator = if part.is_empty() { "" } else { "::" };
        Some(format!("{}{separator}{part}", c::declaration(root, "")))
    }
}

fn member_path(mut ty: Type, indices: &[usize]) -> Option<String> {
    // The first index is applied to the pointer.
    let mut path = if indices[0] == 0 { String::new() } else { format!("[{}]", indices[0]) };
    for &index in &indices[1..] {
        let next = if let Some(array) = ty.resolved().array() {
            write!(path, "[{index}]").ok()?;
            array.element
        } else {
            let member = ty.resolved().members().nth(index)?;
            path += if path.is_empty() || member.name.is_empty() { "" } else { "." };
            path += member.name;
            member.ty
        };
        ty = ty.btf().type_at(next);
    }
    Some(path)
}

impl Ext {
    /// `btf` is the `.BTF` section of the same file, which holds the strings.
    pub fn parse(bytes: &[u8], btf: &Btf) -> Result<Ext, Error> {
        let file = Cursor::new(bytes, byte_order(bytes).ok_or(Error::NotBtf)?);
        part_of(bytes, ".BTF.ext header", 0, 8)?;
        let length = file.at(4).and_then(|mut it| it.u32()).unwrap_or_default();
        let header =
            Cursor::new(&bytes[part_of(bytes, ".BTF.ext header", 0, length)?], file.endian());
        // A shorter header lacks the later tables.
        let table = |name, at| match header.at(at).and_then(|mut it| it.u32().zip(it.u32())) {
            Some((offset, size)) => {
                let range = part_of(bytes, name, u64::from(length) + u64::from(offset), size)?;
                Ok::<_, Error>(Cursor::new(&bytes[range], file.endian()))
            }
            None => Ok(Cursor::default()),
        };
        let damaged = || Error::Malformed("a table in .BTF.ext ends inside a record");
        Ok(Ext {
            functions: sections(table("function info", 8)?, btf, FunctionInfo::parse)
                .ok_or_else(damaged)?,
            lines: sections(table("line info", 16)?, btf, LineInfo::parse).ok_or_else(damaged)?,
            relocations: sections(table("table of CO-RE relocations", 24)?, btf, Relocation::parse)
                .ok_or_else(damaged)?,
        })
    }
}

fn sections<T>(
    mut table: Cursor,
    btf: &Btf,
    parse: fn(Cursor) -> Option<T>,
) -> Option<Vec<InSection<T>>> {
    let mut sections = Vec::new();
    let record_size = table.u32().unwrap_or_default();
    while !table.rest().is_empty() {
        let (section, count) = (btf.string(table.u32()?).to_owned(), table.u32()?);
        let records = (0..count).map(|_| parse(table.take(record_size.into())?));
        sections.push(InSection { section, records: records.collect::<Option<_>>()? });
    }
    Some(sections)
}
