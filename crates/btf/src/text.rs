//! The buffer that dumps are written to. `write!` would take most of their time.

use std::io;

use crate::{Btf, TypeId};

/// Receives a dump piece by piece.
pub type Sink<'a> = &'a mut dyn FnMut(&str) -> io::Result<()>;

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
pub(crate) struct Text(pub(crate) String);

impl Text {
    #[inline(always)]
    pub(crate) fn put(&mut self, text: &str) -> &mut Self {
        self.0.push_str(text);
        self
    }

    #[inline]
    pub(crate) fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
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
