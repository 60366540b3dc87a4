//! The buffer that dumps are written to. `write!` would take most of their time.

use std::io;

use heatline_base::digits::{Number, decimal};

use crate::table::short_string;
use crate::{Btf, TypeId};

/// Receives a dump piece by piece.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// One of the tables that a dump covers.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub btf: &'a Btf,
    /// The kernel's id for the table, where there are several to tell apart.
    pub id: Option<u32>,
    /// `None` for all types.
    pub chosen: Option<&'a [TypeId]>,
}

#[derive(Default)]
pub(crate) struct Text(pub(crate) Vec<u8>);

impl Text {
    #[inline(always)]
    pub(crate) fn put(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, number: impl Number) -> &mut Self {
        decimal(&mut self.0, number);
        self
    }

    /// The string at an offset. Nearly all are short, and take one copy of fixed length.
    #[inline(always)]
    pub(crate) fn string(&mut self, btf: &Btf, offset: u32) -> &mut Self {
        let (strings, start) = btf.locate_string(offset);
        match strings.as_bytes().get(start..).and_then(short_string) {
            Some((window, length)) if strings.is_char_boundary(start) => {
                let end = self.0.len() + length;
                self.0.extend_from_slice(window);
                self.0.truncate(end);
                self
            }
            _ => self.put(btf.string(offset)),
        }
    }

    pub(crate) fn into_string(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }

    /// Passes the text on once there is enough, so that it stays in the cache.
    #[inline]
    pub(crate) fn spill(&mut self, sink: Sink) -> io::Result<()> {
        if self.0.len() < 1 << 16 { Ok(()) } else { self.flush(sink) }
    }

    pub(crate) fn flush(&mut self, sink: Sink) -> io::Result<()> {
        sink(&self.0)?;
        self.0.clear();
        Ok(())
    }
}
