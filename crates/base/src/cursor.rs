//! Bounds-checked reading of binary formats in either byte order.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

/// The unread rest of a byte slice. A read past the end gives `None` and consumes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endian,
}

macro_rules! read_integers {
    ($($name:ident)*) => {$(
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            let (bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(match self.endian {
                Endian::Little => $name::from_le_bytes(*bytes),
                Endian::Big => $name::from_be_bytes(*bytes),
            })
        }
    )*};
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Cursor { rest: bytes, endian }
    }

    read_integers!(u8 u16 u32 u64 i32 i64);

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    #[inline]
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(length).ok()?)
    }

    /// The next `length` bytes as a cursor of their own.
    #[inline]
    pub fn take(&mut self, length: u64) -> Option<Cursor<'a>> {
        Some(Cursor::new(self.bytes(length)?, self.endian))
    }

    /// A cursor `offset` bytes further on.
    #[inline]
    pub fn at(mut self, offset: u64) -> Option<Cursor<'a>> {
        self.bytes(offset)?;
        Some(self)
    }

    /// The bytes before the next NUL, which is consumed too.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let string = std::ffi::CStr::from_bytes_until_nul(self.rest).ok()?.to_bytes();
        self.rest = &self.rest[string.len() + 1..];
        Some(string)
    }

    /// The rest as 64-bit words.
    #[inline]
    pub fn words(mut self) -> impl Iterator<Item = u64> + use<'a> {
        std::iter::from_fn(move || self.u64())
    }
}

/// The text in a NUL-padded field.
pub fn text_until_nul(field: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default())
}
