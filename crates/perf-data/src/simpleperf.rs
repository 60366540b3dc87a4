//! The symbols that simpleperf copies into a recording, so that it can be read without the device.

use heatline_base::{Cursor, text_until_nul};
use prost::Message;

use crate::{Feature, Features};

const FILES: Feature = Feature(128);
/// The same as protocol buffers, since Android 13.
const FILES_2: Feature = Feature(132);

/// One file's sampled symbols.
#[derive(Clone, PartialEq, Message)]
pub struct EmbeddedFile {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(uint32, tag = "2")]
    kind: u32,
    /// The address of the first code.
    #[prost(uint64, tag = "3")]
    code_address: u64,
    #[prost(message, repeated, tag = "4")]
    pub symbols: Vec<EmbeddedSymbol>,
    #[prost(message, optional, tag = "6")]
    elf: Option<CodeOffset>,
    #[prost(message, optional, tag = "7")]
    module: Option<CodeOffset>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EmbeddedSymbol {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint32, tag = "2")]
    pub size: u32,
    #[prost(bytes = "vec", tag = "3")]
    pub name: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct CodeOffset {
    #[prost(uint64, tag = "1")]
    offset: u64,
}

const KERNEL_MODULE: u32 = 1;
const ELF: u32 = 2;
const DEX: u32 = 3;

impl EmbeddedFile {
    /// What to add to an address in a mapping of this file to get one of its symbols' addresses.
    /// The mapping is at `start`, from `offset` in the file on.
    pub fn shift(&self, start: u64, offset: u64) -> u64 {
        let stated = |code: Option<CodeOffset>| Some(code?.offset).filter(|&it| it != u64::MAX);
        let first_address = match self.kind {
            // An old recorder leaves the code's offset out, and means that of the mapping.
            ELF => self
                .code_address
                .wrapping_add(offset)
                .wrapping_sub(stated(self.elf).unwrap_or(offset)),
            DEX => offset,
            KERNEL_MODULE => {
                stated(self.module).map_or(start, |it| self.code_address.wrapping_sub(it))
            }
            _ => start,
        };
        first_address.wrapping_sub(start)
    }

    fn parse(mut entry: Cursor<'_>) -> Option<EmbeddedFile> {
        let path = text_until_nul(entry.c_string()?).into_owned();
        let (kind, code_address, count) = (entry.u32()?, entry.u64()?, entry.u32()?);
        let mut symbol = || {
            Some(EmbeddedSymbol {
                start: entry.u64()?,
                size: entry.u32()?,
                name: entry.c_string()?.into(),
            })
        };
        let symbols = (0..count).map(|_| symbol()).collect::<Option<_>>()?;
        let code = entry.u64().map(|offset| CodeOffset { offset });
        Some(EmbeddedFile { path, kind, code_address, symbols, elf: code, module: code })
    }
}

impl Features {
    pub fn embedded_files(&self) -> impl Iterator<Item = EmbeddedFile> {
        let entries = |feature| {
            let mut section = self.cursor(feature).unwrap_or_default();
            std::iter::from_fn(move || {
                let size = section.u32()?;
                section.take(size.into())
            })
        };
        let newer = entries(FILES_2).filter_map(|entry| EmbeddedFile::decode(entry.rest()).ok());
        entries(FILES).filter_map(EmbeddedFile::parse).chain(newer)
    }
}
