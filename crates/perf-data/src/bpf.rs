//! What a recording holds of BPF programs: the kernel's description of each, and their BTF.

use heatline_base::Cursor;

use crate::record::{RawRecord, kind};
use crate::{Feature, Features};

const PROGRAMS: Feature = Feature(25);
const BTF: Feature = Feature(26);

/// A `struct bpf_prog_info` whose pointers are offsets into `arrays`.
#[derive(Clone, Copy, Debug)]
pub struct ProgramEntry<'a> {
    pub info: Cursor<'a>,
    /// One bit for each array that was saved.
    pub saved: u64,
    pub arrays: Cursor<'a>,
}

/// A program was loaded or unloaded. The `Ksymbol` records of its functions come just before.
#[derive(Clone, Copy, Debug)]
pub struct ProgramEvent {
    pub id: u32,
    pub tag: [u8; 8],
    pub is_unload: bool,
}

impl Features {
    /// `None` if the section is damaged.
    pub fn bpf_programs(&self) -> Option<Vec<ProgramEntry<'_>>> {
        self.counted(PROGRAMS, |section| {
            let (info, arrays, saved) = (section.u32()?, section.u32()?, section.u64()?);
            let (info, arrays) = (section.take(info.into())?, section.take(arrays.into())?);
            Some(ProgramEntry { info, saved, arrays })
        })
    }

    /// Each BTF object with the kernel's id for it. `None` if the section is damaged.
    pub fn btf_objects(&self) -> Option<Vec<(u32, &[u8])>> {
        self.counted(BTF, |section| {
            let (id, size) = (section.u32()?, section.u32()?);
            Some((id, section.bytes(size.into())?))
        })
    }

    fn counted<'a, T>(
        &'a self,
        feature: Feature,
        entry: impl Fn(&mut Cursor<'a>) -> Option<T>,
    ) -> Option<Vec<T>> {
        match self.cursor(feature).filter(|section| !section.rest().is_empty()) {
            Some(mut section) => (0..section.u32()?).map(|_| entry(&mut section)).collect(),
            None => Some(Vec::new()),
        }
    }
}

impl ProgramEvent {
    /// `None` for a record of another kind.
    pub fn parse(record: &RawRecord<'_>) -> Option<ProgramEvent> {
        let mut body = (record.kind == kind::BPF_EVENT).then_some(record.body)?;
        let (what, _flags, id) = (body.u16()?, body.u16()?, body.u32()?);
        let tag = *body.rest().first_chunk()?;
        matches!(what, 1 | 2).then_some(ProgramEvent { id, tag, is_unload: what == 2 })
    }
}
