//! JSON that is safe to print. The standard has only the first 32 control characters escaped, and
//! a terminal acts on others too.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::terminal::acts_on_terminal;

pub(crate) struct Inert;

impl Formatter for Inert {
    #[inline]
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.bytes().max() < Some(0x7f) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|letter| match acts_on_terminal(letter) {
            true => write!(out, "\\u{:04x}", u32::from(letter)),
            false => write!(out, "{letter}"),
        })
    }
}

pub(crate) fn serializer<W: Write>(out: W) -> Serializer<W, Inert> {
    Serializer::with_formatter(out, Inert)
}

pub(crate) fn write(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serializer(out))?)
}

pub(crate) fn string(value: &impl Serialize) -> io::Result<String> {
    let mut text = Vec::new();
    write(&mut text, value)?;
    String::from_utf8(text).map_err(io::Error::other)
}
