//! Version 7: sections that may be compressed, found through a chain of lists of options.

use std::sync::LazyLock;

use heatline_base::{Bytes, Cursor, Endian, FxHashMap, FxHashSet, parallel};

use super::codec::{Chunk, Codec, Inflater, Packed};
use super::options::{Options, id};
use super::{CpuData, INSTANCE_LIMIT, Instance, Preamble, TraceDat, salvage};
use crate::kernel::sized;
use crate::{Error, Kernel, Symbols, Warning};

pub(super) struct Sections<'a> {
    pub(super) file: &'a Bytes,
    pub(super) endian: Endian,
    codec: Option<Codec>,
}

pub(super) struct Section {
    pub(super) id: u16,
    pub(super) codec: Option<Codec>,
    pub(super) start: u64,
    pub(super) size: u64,
}

impl Sections<'_> {
    pub(super) fn cursor(&self, offset: u64) -> Option<Cursor<'_>> {
        Cursor::new(self.file, self.endian).at(offset)
    }

    pub(super) fn header(&self, offset: u64) -> Option<Section> {
        let mut header = self.cursor(offset)?;
        let (id, flags, _description) = (header.u16()?, header.u16()?, header.u32()?);
        let codec = self.codec.filter(|_| flags & 1 != 0);
        Some(Section { id, codec, start: offset + 16, size: header.u64()? })
    }

    /// `None` unless a whole section of this kind is there.
    fn packed(&self, id: u16, offset: u64) -> Option<Packed> {
        let section = self.header(offset).filter(|section| section.id == id)?;
        let body = self.file.slice_ref(self.cursor(section.start)?.bytes(section.size)?);
        Some(Packed { body, codec: section.codec, endian: self.endian })
    }

    fn contents(&self, id: u16, offset: u64) -> Option<Bytes> {
        self.packed(id, offset)?.unpack()
    }

    fn instance(&self, mut option: Cursor<'_>) -> Option<Instance> {
        let section = self.header(option.u64()?)?;
        let mut text = || Some(String::from_utf8_lossy(option.c_string()?).into_owned());
        let (name, clock) = (text()?, text());
        let (page_size, count) = (option.u32()?, option.u32()?);
        let place =
            |_| Some(CpuData { cpu: option.u32()?, offset: option.u64()?, size: option.u64()? });
        let cpus = (0..count).map(place).collect::<Option<_>>()?;
        Some(Instance { name, clock, page_size, codec: section.codec, cpus, earlier_kernel: None })
    }

    fn latency_text(&self, offset: u64) -> Option<Bytes> {
        let section = self.header(offset)?;
        let Some(codec) = section.codec else { return self.contents(id::LATENCY_TEXT, offset) };
        let (mut body, mut text) = (self.cursor(section.start)?, Vec::new());
        let mut inflater = Inflater::new(codec);
        (0..body.u32()?)
            .try_fold(0, |end, _| inflater.unpack(Chunk::take(&mut body)?, &mut text, end))?;
        Some(text.into())
    }
}

#[derive(Default)]
struct Index {
    options: Options,
    /// The offset of each kind of section.
    places: FxHashMap<u16, u64>,
    instances: Vec<Instance>,
}

impl Index {
    /// `None` if the chain breaks off.
    fn follow(&mut self, sections: &Sections<'_>, mut next: u64) -> Option<()> {
        let mut seen = FxHashSet::default();
        while seen.insert(next) {
            let list = sections.contents(id::DONE, next)?;
            let mut list = Cursor::new(&list, sections.endian);
            next = loop {
                let option = list.u16()?;
                let mut body = Cursor::new(sized(&mut list, 4)?, sections.endian);
                match option {
                    id::DONE => break body.u64()?,
                    id::BUFFER => self.instances.push(sections.instance(body)?),
                    id::PAGE_HEADER..=id::BTF | id::MODULES => {
                        _ = self.places.insert(option, body.u64()?)
                    }
                    _ => _ = self.options.note(option, body),
                }
            };
            if next == 0 {
                return Some(());
            }
        }
        None
    }
}

pub(super) fn read(
    preamble: &Preamble<'_>,
    file: &Bytes,
    mut rest: Cursor<'_>,
) -> Result<TraceDat, Error> {
    let mut header = || Some((rest.c_string()?, rest.c_string()?, rest.u64()?));
    let (codec, _version, first_options) = header().ok_or(Error::Damaged("header"))?;
    let sections = Sections { file, endian: rest.endian(), codec: Codec::named(codec)? };
    let (mut index, mut warnings) = (Index::default(), Vec::new());
    let is_whole = index.follow(&sections, first_options).is_some();
    let found = salvage::walk(&sections, (file.len() - rest.rest().len()) as u64);
    // A writer that was stopped leaves a sound index, which lacks the data that it was writing.
    let buffers = found.iter().filter(|section| section.id == id::BUFFER).count();
    if !is_whole || buffers > index.instances.len() {
        for section in found.iter().filter(|section| section.id != id::BUFFER) {
            index.places.entry(section.id).or_insert(section.start - 16);
        }
        let (known, statistics) = (index.instances.len(), &index.options.statistics);
        let all = salvage::instances(&sections, &found, preamble.page_size, statistics);
        index.instances.extend(all.into_iter().skip(known));
        warnings.push(if index.instances.len() > known {
            Warning::IndexLost
        } else {
            Warning::CutShort
        });
    }

    let Index { options, places, mut instances } = index;
    let packed = |id| sections.packed(id, *places.get(&id)?);
    let contents = |id| packed(id)?.unpack();
    let mut kernel = Kernel::new(preamble.layout);
    if places.contains_key(&id::SYMBOLS) {
        let section = packed(id::SYMBOLS);
        let read = || section.and_then(symbols).unwrap_or_else(Symbols::damaged);
        kernel.symbols = LazyLock::new(Box::new(parallel::ahead(read)));
    }
    let mut read = |id, read: fn(&mut Kernel, &Bytes, &mut Cursor<'_>) -> Option<()>| {
        let section = contents(id)?;
        read(&mut kernel, &section, &mut Cursor::new(&section, sections.endian))
    };
    read(id::PAGE_HEADER, |it, _, rest| it.read_page_header(rest))
        .ok_or(Error::Damaged("header"))?;
    read(id::FTRACE_FORMATS, |it, all, rest| it.read_system("ftrace", all, rest))
        .and_then(|()| read(id::EVENT_FORMATS, Kernel::read_systems))
        .ok_or(Error::Damaged("event formats"))?;
    if instances.is_empty() && !warnings.is_empty() {
        return Err(Error::Damaged("header, before the first event"));
    }
    let btf = packed(id::BTF);
    let latency_text = places.get(&id::LATENCY_TEXT).and_then(|&at| sections.latency_text(at));
    let parts = [
        (id::CONSTANTS, "string", read(id::CONSTANTS, Kernel::read_constants)),
        (id::TASK_NAMES, "task name", read(id::TASK_NAMES, |it, _, rest| it.read_task_names(rest))),
        (id::BTF, "BTF", btf.as_ref().map(drop)),
        (id::LATENCY_TEXT, "text", latency_text.as_ref().map(drop)),
    ];
    let unread =
        parts.into_iter().filter(|(id, _, read)| places.contains_key(id) && read.is_none());
    warnings.extend(unread.map(|(_, name, _)| Warning::BadSection(name)));
    for instance in instances.iter_mut().take(INSTANCE_LIMIT) {
        instance.earlier_kernel = (options.earlier_boots.get(&instance.name)).and_then(|info| {
            kernel.in_earlier_boot(info, &contents(id::MODULES).unwrap_or_default())
        });
    }
    Ok(TraceDat { kernel, btf, instances, latency_text, warnings, options })
}

fn symbols(packed: Packed) -> Option<Symbols> {
    let section = packed.unpack()?;
    Some(Symbols::new(section.slice_ref(sized(&mut Cursor::new(&section, packed.endian), 4)?)))
}
