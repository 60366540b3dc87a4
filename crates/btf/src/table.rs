//! One table of types, which may continue a base.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use heatline_base::{Bytes, Endian};

use crate::header::Header;
use crate::names::NameIndex;
use crate::types::{HEAD_WORDS, Word, kind_number, member_count};
use crate::{Error, Kind, Type, TypeId, validate};

pub struct Btf {
    base: Option<Arc<Btf>>,
    endian: Endian,
    /// Little-endian whatever the file's order, so that readers need not ask.
    records: Bytes,
    /// The word at which each record starts, and then the end of the last.
    starts: Vec<u32>,
    first_id: u32,
    /// UTF-8, and NUL-terminated unless empty.
    strings: Bytes,
    first_string: u32,
    pointer_size: OnceLock<u32>,
    pub(crate) names: OnceLock<NameIndex>,
}

impl Btf {
    /// Reads BTF that stands alone.
    pub fn parse(bytes: Bytes) -> Result<Btf, Error> {
        Btf::parse_on(bytes, None)
    }

    /// Reads BTF whose ids and strings continue those of `base`.
    pub fn parse_split(bytes: Bytes, base: Arc<Btf>) -> Result<Btf, Error> {
        Btf::parse_on(bytes, Some(base))
    }

    fn parse_on(bytes: Bytes, base: Option<Arc<Btf>>) -> Result<Btf, Error> {
        let header = Header::parse(&bytes)?;
        let strings = bytes.slice(header.strings);
        if strings.last().is_some_and(|&last| last != 0) {
            return Err(Error::Malformed("the last string has no end"));
        }
        if base.is_none() && strings.first() != Some(&0) {
            return Err(Error::NeedsBase);
        }
        if base.as_ref().is_some_and(|base| base.endian != header.endian) {
            return Err(Error::WrongBase("it has the other byte order".into()));
        }
        let mut records = bytes.slice(header.types);
        if header.endian == Endian::Big {
            let mut swapped = records.to_vec();
            swapped.chunks_mut(4).for_each(<[u8]>::reverse);
            records = swapped.into();
        }
        Btf::assemble(base, header.endian, records, &bytes[header.kind_sizes], as_utf8(strings))
    }

    pub(crate) fn assemble(
        base: Option<Arc<Btf>>,
        endian: Endian,
        records: Bytes,
        kind_sizes: &[u8],
        strings: Bytes,
    ) -> Result<Btf, Error> {
        let first_id = base.as_ref().map_or(1, |base| base.id_count());
        let first_string = base.as_ref().map_or(0, |base| base.string_range().end);
        if u64::from(first_string) + strings.len() as u64 > i32::MAX as u64 {
            return Err(Error::Malformed("it has more than 2 GB of strings"));
        }
        let btf = Btf {
            starts: record_starts(&records, kind_sizes, first_id)?,
            base,
            endian,
            records,
            first_id,
            strings,
            first_string,
            pointer_size: OnceLock::new(),
            names: OnceLock::new(),
        };
        validate::check(&btf)?;
        Ok(btf)
    }

    /// States the size of a pointer, for a container that knows it better than the types do.
    pub fn with_pointer_size(mut self, bytes: u32) -> Btf {
        self.pointer_size = bytes.into();
        self
    }

    /// BTF does not record this, but a `long` has the same size on every Linux target.
    pub fn pointer_size(&self) -> u32 {
        *self.pointer_size.get_or_init(|| {
            let is_long = |ty: &Type| {
                let mut words = ty.name().split(' ');
                let rest = words.clone().filter(|&word| word != "long");
                words.clone().count() == rest.count() + 1
                    && words.all(|word| matches!(word, "long" | "unsigned" | "signed" | "int"))
            };
            let mut words =
                self.types().filter(|ty| ty.kind() == Kind::Int && matches!(ty.raw_size(), 4 | 8));
            words.find(is_long).map_or(8, Type::raw_size)
        })
    }

    pub fn base(&self) -> Option<&Arc<Btf>> {
        self.base.as_ref()
    }

    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// One more than the highest id.
    #[inline]
    pub fn id_count(&self) -> u32 {
        self.first_id + self.starts.len() as u32 - 1
    }

    /// The ids of the types that are not the base's.
    #[inline]
    pub fn own_ids(&self) -> Range<u32> {
        self.first_id..self.id_count()
    }

    /// Every type but `void`, the base's first.
    pub fn types(&self) -> impl Iterator<Item = Type<'_>> {
        (1..self.first_id).map(|id| self.type_at(TypeId(id))).chain(self.own_types())
    }

    pub fn own_types(&self) -> impl Iterator<Item = Type<'_>> {
        let words = self.records.as_chunks().0;
        self.starts.array_windows().zip(self.first_id..).map(|(&[start, end], id)| {
            Type::new(self, TypeId(id), &words[start as usize..end as usize])
        })
    }

    /// The type with an id that comes from outside this table.
    pub fn get(&self, id: TypeId) -> Option<Type<'_>> {
        (id.0 < self.id_count()).then(|| self.type_at(id))
    }

    /// The type with an id that this table gave out. Panics for one that is out of range.
    #[inline]
    pub fn type_at(&self, id: TypeId) -> Type<'_> {
        let mut table = self;
        while id.0 < table.first_id {
            let Some(base) = &table.base else { return Type::void(self) };
            table = base;
        }
        let index = (id.0 - table.first_id) as usize;
        let words = table.starts[index] as usize..table.starts[index + 1] as usize;
        Type::new(self, id, &table.records.as_chunks().0[words])
    }

    /// The string at an offset, or the empty one if that is out of range.
    #[inline]
    pub fn string(&self, offset: u32) -> &str {
        let (strings, start) = self.locate_string(offset);
        let rest = strings.get(start..).unwrap_or_default();
        let length = short_string(rest.as_bytes()).map(|(_, length)| length);
        &rest[..length.or_else(|| memchr::memchr(0, rest.as_bytes())).unwrap_or(0)]
    }

    #[inline]
    pub(crate) fn locate_string(&self, offset: u32) -> (&str, usize) {
        let mut table = self;
        while let Some(base) = table.base.as_deref().filter(|_| offset < table.first_string) {
            table = base;
        }
        (table.own_strings(), (offset - table.first_string) as usize)
    }

    /// All names and source lines that are not the base's, each followed by a NUL.
    #[inline]
    pub fn own_strings(&self) -> &str {
        // SAFETY: `as_utf8` checked or repaired these bytes.
        unsafe { std::str::from_utf8_unchecked(&self.strings) }
    }

    #[inline]
    pub(crate) fn string_range(&self) -> Range<u32> {
        self.first_string..self.first_string + self.strings.len() as u32
    }
}

impl std::fmt::Debug for Btf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Btf({:?})", self.own_ids())
    }
}

/// The first 32 bytes and the place of the first NUL, if that is among them.
#[inline(always)]
pub(crate) fn short_string(bytes: &[u8]) -> Option<(&[u8; 32], usize)> {
    const EACH: u128 = u128::MAX / 0xff;
    let window = bytes.first_chunk::<32>()?;
    let [low, high] = [0, 1].map(|half| {
        let bits = u128::from_le_bytes(window.as_chunks().0[half]);
        (bits.wrapping_sub(EACH) & !bits & EACH << 7).trailing_zeros() as usize / 8
    });
    let length = low + std::hint::select_unpredictable(low == 16, high, 0);
    (length < 32).then_some((window, length))
}

/// Replaces each byte that is not UTF-8 by `?`, which keeps every offset.
fn as_utf8(strings: Bytes) -> Bytes {
    if std::str::from_utf8(&strings).is_ok() {
        return strings;
    }
    let chunks = strings.utf8_chunks();
    chunks.flat_map(|it| it.valid().bytes().chain(it.invalid().iter().map(|_| b'?'))).collect()
}

fn record_starts(records: &[u8], kind_sizes: &[u8], first_id: u32) -> Result<Vec<u32>, Error> {
    let words: &[Word] = records.as_chunks().0;
    let mut starts = Vec::with_capacity(words.len() / HEAD_WORDS + 1);
    let mut start = 0;
    while start * 4 < records.len() {
        let id = TypeId(first_id + starts.len() as u32);
        let info = u32::from_le_bytes(*words.get(start + 1).ok_or(Error::TruncatedType(id))?);
        let kind = kind_number(info);
        // Newer producers describe each kind's size, so that a reader can step over new kinds.
        let described = || match *kind_sizes.as_chunks::<4>().0.get(kind as usize)? {
            [once, each, ..] if kind != 0 => Some((usize::from(once / 4), usize::from(each / 4))),
            _ => None,
        };
        let tail = Kind::from_number(kind).tail_words().or_else(described);
        let (once, each) = tail.ok_or(Error::UnknownKind { id, kind })?;
        starts.push(start as u32);
        start += HEAD_WORDS + once + each * member_count(info);
        if start > words.len() {
            return Err(Error::TruncatedType(id));
        }
    }
    starts.push(start as u32);
    Ok(starts)
}
