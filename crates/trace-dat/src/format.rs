//! The description of one kind of event, as in tracefs's `format` files.

use std::sync::OnceLock;

use heatline_base::{Bytes, Endian};

use crate::Layout;
use crate::print::Printer;

#[derive(Debug)]
pub struct Format {
    pub id: u16,
    pub system: String,
    pub name: String,
    layout: Layout,
    text: Bytes,
    fields: OnceLock<Vec<Field>>,
    pub(crate) printer: OnceLock<Printer>,
}

impl Format {
    /// Reads only the name and the id.
    pub(crate) fn new(system: &str, text: Bytes, layout: Layout) -> Option<Format> {
        let mut lines = text.split(|&byte| byte == b'\n');
        let mut value = |key| Some(str::from_utf8(lines.next()?).ok()?.strip_prefix(key)?.trim());
        let (name, id) = (value("name:")?.to_owned(), value("ID:")?.parse().ok()?);
        let (fields, printer) = Default::default();
        Some(Format { id, system: system.to_owned(), name, layout, text, fields, printer })
    }

    /// With those that all events have.
    pub fn all_fields(&self) -> &[Field] {
        self.fields.get_or_init(|| Field::parse_all(&self.text, self.layout))
    }

    pub fn own_fields(&self) -> impl Iterator<Item = &Field> {
        self.all_fields().iter().filter(|field| !field.name.starts_with("common_"))
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.all_fields().iter().find(|field| field.name == name)
    }

    /// The C that prints the event.
    pub(crate) fn print_source(&self) -> Option<&[u8]> {
        const LABEL: &[u8] = b"\nprint fmt:";
        Some(&self.text[memchr::memmem::find(&self.text, LABEL)? + LABEL.len()..])
    }
}

/// A C integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    /// In bytes, from 1 to 8.
    pub size: u8,
    pub is_signed: bool,
}

impl Integer {
    pub const INT: Integer = Integer::signed(4);

    pub const fn signed(size: u8) -> Integer {
        Integer { size, is_signed: true }
    }

    pub const fn unsigned(size: u8) -> Integer {
        Integer { size, is_signed: false }
    }

    /// Converts to this type, and extends the result to 64 bits.
    #[inline]
    pub fn wrap(self, bits: u64) -> u64 {
        let unused = 64 - 8 * u32::from(self.size);
        match self.is_signed {
            true => ((bits << unused) as i64 >> unused) as u64,
            false => bits << unused >> unused,
        }
    }

    /// The number that the bits stand for in this type.
    #[inline]
    pub fn value(self, bits: u64) -> i128 {
        if self.is_signed { (self.wrap(bits) as i64).into() } else { self.wrap(bits).into() }
    }

    /// The first one in `bytes`, not extended.
    #[inline]
    pub fn read(self, bytes: &[u8], endian: Endian) -> Option<u64> {
        let mut cursor = heatline_base::Cursor::new(bytes, endian);
        match self.size {
            8 => cursor.u64(),
            4 => cursor.u32().map(u64::from),
            2 => cursor.u16().map(u64::from),
            _ => cursor.u8().map(u64::from),
        }
    }

    /// The type that these words name, if it is one that every kernel defines alike.
    pub(crate) fn named<'a>(words: impl Iterator<Item = &'a str>, word: u8) -> Option<Integer> {
        let (mut size, mut is_signed, mut longs) = (None, None, 0);
        for name in words {
            let fixed = |bits: &str| {
                Some(bits.parse::<u8>().ok().filter(|it| matches!(it, 8 | 16 | 32 | 64))? / 8)
            };
            match name.trim_start_matches('_') {
                "const" | "volatile" => {}
                "unsigned" => is_signed = Some(false),
                "signed" => is_signed = Some(true),
                "int" | "pid_t" => size = size.or(Some(4)),
                "short" => size = Some(2),
                "char" => size = Some(1),
                "long" => longs += 1,
                "ssize_t" => longs = 1,
                "loff_t" | "ktime_t" => longs = 2,
                "size_t" | "uintptr_t" => (longs, is_signed) = (1, Some(false)),
                other => {
                    let (sign, bits) = other.split_at(other.find(|it: char| it.is_ascii_digit())?);
                    is_signed = Some(match sign {
                        "s" | "int" => true,
                        "u" | "uint" | "le" | "be" => false,
                        _ => return None,
                    });
                    size = Some(fixed(bits.trim_end_matches("_t"))?);
                }
            }
        }
        let size = match longs {
            0 => size.or(is_signed.map(|_| 4))?,
            1 => word,
            _ => 8,
        };
        Some(Integer { size, is_signed: is_signed.unwrap_or(true) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    Number,
    Pointer,
    /// Of a fixed size, or up to the end of the record if that is zero. Also a struct.
    Array,
    /// The field holds the place and length of its data.
    Dynamic {
        is_relative: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// Without the length of an array.
    pub type_name: String,
    pub kind: FieldKind,
    /// The field's own type, or that of its elements.
    pub integer: Integer,
    pub offset: usize,
    pub size: usize,
    /// Old kernels declare the data that ends a record without brackets.
    pub(crate) has_brackets: bool,
    endian: Endian,
}

impl Field {
    pub(crate) fn parse_all(text: &[u8], layout: Layout) -> Vec<Field> {
        let text = String::from_utf8_lossy(text);
        let lines = text.lines().take_while(|line| !line.starts_with("print fmt:"));
        lines.filter_map(|line| Field::parse(line, layout)).collect()
    }

    /// `field:TYPE NAME[LENGTH]; offset:N; size:N; signed:N;`
    fn parse(line: &str, layout: Layout) -> Option<Field> {
        let (declaration, rest) =
            line.trim().strip_prefix("field")?.split_once(':')?.1.split_once(';')?;
        let property =
            |key| rest.split(';').find_map(|it| it.trim().strip_prefix(key)?.parse::<u32>().ok());
        let (offset, size) = (property("offset:")? as usize, property("size:")? as usize);
        let (declaration, length) = match declaration.trim().strip_suffix(']') {
            Some(open) => open.split_once('[').map(|(before, length)| (before, Some(length)))?,
            None => (declaration.trim(), None),
        };
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (place, element) = type_name.trim().split_once(' ').unwrap_or_default();
        let kind = match place {
            "__data_loc" | "__rel_loc" => FieldKind::Dynamic { is_relative: place == "__rel_loc" },
            _ if length.is_some() || !matches!(size, 1 | 2 | 4 | 8) => FieldKind::Array,
            _ if type_name.contains('*') => FieldKind::Pointer,
            _ => FieldKind::Number,
        };
        let type_name = if let FieldKind::Dynamic { .. } = kind { element } else { type_name };
        let type_name = type_name.trim().trim_end_matches("[]");
        let by_name = || Some(Integer::named(type_name.split(' '), layout.word)?.size.into());
        let element_size = match kind {
            FieldKind::Number | FieldKind::Pointer => Some(size),
            _ => length.and_then(|it| size.checked_div(it.parse().ok()?)).or_else(by_name),
        };
        let integer = Integer {
            size: element_size.filter(|size| matches!(size, 2 | 4 | 8)).unwrap_or(1) as u8,
            is_signed: property("signed:") == Some(1),
        };
        let (name, type_name) = (name.to_owned(), type_name.to_owned());
        Some(Field {
            name,
            type_name,
            kind,
            integer,
            offset,
            size,
            has_brackets: length.is_some(),
            endian: layout.endian,
        })
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, FieldKind::Number | FieldKind::Pointer)
    }

    /// An array of plain `char`.
    pub fn is_text(&self) -> bool {
        !self.is_scalar() && matches!(&*self.type_name, "char" | "const char")
    }

    /// The bits of a scalar, not extended.
    #[inline]
    pub fn number(&self, record: &[u8]) -> Option<u64> {
        self.integer.read(record.get(self.offset..)?, self.endian)
    }

    /// The number in a scalar. A system call's `int` is recorded in an unsigned long, whose upper
    /// half is undefined.
    pub fn value(&self, record: &[u8]) -> Option<i128> {
        let is_widened = self.size == 8 && self.type_name.trim_start_matches("const ") == "int";
        Some(if is_widened { Integer::INT } else { self.integer }.value(self.number(record)?))
    }

    #[inline]
    pub fn bytes<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let rest = record.get(self.offset..)?;
        match self.kind {
            FieldKind::Dynamic { is_relative } => {
                // Before Linux 2.6.32 there was a place and no length.
                let has_length = self.size > 2;
                let word = Integer::unsigned(if has_length { 4 } else { 2 })
                    .read(rest, self.endian)? as usize;
                let base = if is_relative { self.offset + self.size } else { 0 };
                let data = record.get(base + (word & 0xffff)..)?;
                if has_length { data.get(..word >> 16) } else { Some(data) }
            }
            _ if self.size == 0 => Some(rest),
            _ => rest.get(..self.size),
        }
    }

    /// The bytes before the first NUL.
    pub fn text<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes(record).map(until_nul)
    }

    /// Like [`Self::elements`], into `slots`. Returns how many were filled.
    #[inline]
    pub fn read_elements(&self, bytes: &[u8], slots: &mut [u64]) -> usize {
        let fill = |(slot, bits): (&mut u64, u64)| *slot = bits;
        // Nearly every trace is of this kind, for which the loop becomes a plain copy.
        if (self.integer.size, self.endian) == (8, Endian::Little) {
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            return slots.iter_mut().zip(words).map(fill).count();
        }
        slots.iter_mut().zip(self.elements(bytes)).map(fill).count()
    }

    /// The bits of each element in some of the field's bytes.
    #[inline]
    pub fn elements<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        let (integer, endian) = (self.integer, self.endian);
        bytes.chunks(integer.size.into()).map_while(move |it| integer.read(it, endian))
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
