//! What a recording says of its kernel: event formats, symbols, constant strings and task names.

use std::sync::{LazyLock, OnceLock};

use heatline_base::{Bytes, Cursor, Endian, FxHashMap, parallel};

use crate::file::Preamble;
use crate::print::Template;
use crate::{Error, Field, Format, Integer, Symbols};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub endian: Endian,
    /// The size of the kernel's `long`: 4 or 8.
    pub word: u8,
}

/// The fields that every event starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Common {
    pub id: u16,
    pub flags: u8,
    pub preempt_count: u8,
    pub tid: i32,
}

impl Common {
    #[inline]
    pub fn read(record: &[u8], endian: Endian) -> Option<Common> {
        let mut record = Cursor::new(record.first_chunk::<8>()?, endian);
        let (id, flags, preempt_count) = (record.u16()?, record.u8()?, record.u8()?);
        Some(Common { id, flags, preempt_count, tid: record.i32()? })
    }
}

/// A string in the kernel's image, which events refer to by address.
#[derive(Debug)]
pub(crate) struct Constant {
    /// Still escaped, as C.
    pub(crate) text: Bytes,
    pub(crate) template: OnceLock<Template>,
}

#[derive(Debug)]
pub struct Kernel {
    pub layout: Layout,
    /// They may still be being unpacked, in which case their first use waits.
    pub symbols: LazyLock<Symbols, Box<dyn FnOnce() -> Symbols + Send>>,
    /// The last name that each thread was seen with.
    pub task_names: FxHashMap<i32, String>,
    pub(crate) constants: FxHashMap<u64, Constant>,
    formats: FxHashMap<u16, Format>,
}

impl Kernel {
    /// Reads the tracing data of a perf.data file.
    pub fn from_tracing_data(bytes: &Bytes) -> Result<Kernel, Error> {
        let (preamble, mut rest) = Preamble::read(bytes)?;
        Kernel::read_in_sequence(preamble.layout, bytes, &mut rest)
    }

    pub(crate) fn new(layout: Layout) -> Kernel {
        let (task_names, constants, formats) = Default::default();
        let symbols = LazyLock::new(Box::new(Symbols::default) as _);
        Kernel { layout, symbols, task_names, constants, formats }
    }

    pub fn set_symbols(&mut self, symbols: Symbols) {
        self.symbols = LazyLock::new(Box::new(|| symbols));
    }

    pub fn format(&self, id: u16) -> Option<&Format> {
        self.formats.get(&id)
    }

    /// In no particular order.
    pub fn formats(&self) -> impl Iterator<Item = &Format> {
        self.formats.values()
    }

    /// The constant string at this address.
    pub fn string_at(&self, address: u64) -> Option<&[u8]> {
        Some(&self.constants.get(&address)?.text)
    }

    pub fn has_string(&self, text: &str) -> bool {
        self.constants.values().any(|constant| constant.text == text)
    }

    /// Reads the parts that version 6 and perf store one after another.
    pub(crate) fn read_in_sequence(
        layout: Layout,
        file: &Bytes,
        rest: &mut Cursor<'_>,
    ) -> Result<Kernel, Error> {
        let mut kernel = Kernel::new(layout);
        kernel.read_page_header(rest).ok_or(Error::Damaged("header"))?;
        (kernel.read_system("ftrace", file, rest).and_then(|()| kernel.read_systems(file, rest)))
            .ok_or(Error::Damaged("event formats"))?;
        let symbols = sized(rest, 4).ok_or(Error::Damaged("symbols"))?;
        let symbols = file.slice_ref(symbols);
        kernel.symbols = LazyLock::new(Box::new(parallel::ahead(|| Symbols::new(symbols))));
        kernel.read_constants(file, rest).ok_or(Error::Damaged("strings"))?;
        Ok(kernel)
    }

    /// The file's own word size is the recorder's, which may be a 32-bit program on a 64-bit
    /// kernel. The page header has the kernel's.
    pub(crate) fn read_page_header(&mut self, rest: &mut Cursor<'_>) -> Option<()> {
        let mut part = |label: &[u8]| (rest.c_string()? == label).then(|| sized(rest, 8))?;
        let fields = Field::parse_all(part(b"header_page")?, self.layout);
        part(b"header_event")?;
        if let Some(commit) =
            fields.iter().find(|it| it.name == "commit" && matches!(it.size, 4 | 8))
        {
            self.layout.word = commit.integer.size;
        }
        Some(())
    }

    pub(crate) fn read_systems(&mut self, file: &Bytes, rest: &mut Cursor<'_>) -> Option<()> {
        (0..rest.u32()?).try_for_each(|_| {
            self.read_system(&String::from_utf8_lossy(rest.c_string()?), file, rest)
        })
    }

    pub(crate) fn read_system(
        &mut self,
        name: &str,
        file: &Bytes,
        rest: &mut Cursor<'_>,
    ) -> Option<()> {
        for _ in 0..rest.u32()? {
            if let Some(format) = Format::new(name, file.slice_ref(sized(rest, 8)?), self.layout) {
                self.formats.entry(format.id).or_insert(format);
            }
        }
        Some(())
    }

    /// Lines of `0xADDRESS : "TEXT"`.
    pub(crate) fn read_constants(&mut self, file: &Bytes, rest: &mut Cursor<'_>) -> Option<()> {
        let constants = sized(rest, 4)?.split(|&byte| byte == b'\n').filter_map(|line| {
            let (address, text) = line.split_at(memchr::memchr(b':', line)?);
            let address = str::from_utf8(address).ok()?.trim().trim_start_matches("0x");
            let text = text[1..].trim_ascii().strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            let text = file.slice_ref(text.strip_suffix(b"\\n").unwrap_or(text));
            Some((
                u64::from_str_radix(address, 16).ok()?,
                Constant { text, template: OnceLock::new() },
            ))
        });
        self.constants.extend(constants);
        Some(())
    }

    /// Lines of `TID NAME`.
    pub(crate) fn read_task_names(&mut self, rest: &mut Cursor<'_>) -> Option<()> {
        let text = String::from_utf8_lossy(sized(rest, 8)?);
        let names = text.lines().filter_map(|line| line.split_once(' '));
        self.task_names
            .extend(names.filter_map(|(tid, name)| Some((tid.parse().ok()?, name.into()))));
        Some(())
    }
}

/// Bytes that follow their length, which takes `width` bytes.
pub(crate) fn sized<'a>(rest: &mut Cursor<'a>, width: u8) -> Option<&'a [u8]> {
    let length = Integer::unsigned(width).read(rest.bytes(width.into())?, rest.endian())?;
    rest.bytes(length)
}
