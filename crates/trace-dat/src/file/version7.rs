//! Version 7: sections that may be compressed, found through a chain of lists of options.

use heatline_base::{Bytes, Cursor, Endian, FxHashMap, FxHashSet, parallel};

use super::codec::{Chunk, Codec, Inflater};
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
    fn contents(&self, id: u16, offset: u64) -> Option<Bytes> {
        let section = self.header(offset).filter(|section| section.id == id)?;
        let mut body = self.cursor(section.start)?.take(section.size)?;
        let Some(codec) = section.codec else { return Some(self.file.slice_ref(body.rest())) };
        let mut contents = Vec::new();
        Inflater::new(codec).unpack(Chunk::take(&mut body)?, &mut contents)?;
        Some(contents.into())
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
        (0..body.u32()?).try_for_each(|_| inflater.unpack(Chunk::take(&mut body)?, &mut text))?;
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
    let contents = |id| sections.contents(id, *places.get(&id)?);
    let symbols = || {
        let section = contents(id::SYMBOLS)?;
        Some(Symbols::new(
            section.slice_ref(sized(&mut Cursor::new(&section, sections.endian), 4)?),
        ))
    };
    let mut kernel = Kernel::new(preamble.layout);
    let mut read = |id, read: fn(&mut Kernel, &Bytes, &mut Cursor<'_>) -> Option<()>| {
        let section = contents(id)?;
        read(&mut kernel, &section, &mut Cursor::new(&section, sections.endian))
    };
    let ((header, formats, btf, mut parts), symbols) = parallel::join(
        || {
            let header = read(id::PAGE_HEADER, |it, _, rest| it.read_page_header(rest));
            let own = read(id::FTRACE_FORMATS, |it, all, rest| it.read_system("ftrace", all, rest));
            let formats = own.and(read(id::EVENT_FORMATS, Kernel::read_systems));
            let constants = read(id::CONSTANTS, Kernel::read_constants);
            let names = read(id::TASK_NAMES, |it, _, rest| it.read_task_names(rest));
            let parts = vec![
                (id::CONSTANTS, "string", constants.is_some()),
                (id::TASK_NAMES, "task name", names.is_some()),
            ];
            (header, formats, contents(id::BTF), parts)
        },
        symbols,
    );
    header.ok_or(Error::Damaged("header"))?;
    formats.ok_or(Error::Damaged("event formats"))?;
    if instances.is_empty() && !warnings.is_empty() {
        return Err(Error::Damaged("header, before the first event"));
    }
    let latency_text = places.get(&id::LATENCY_TEXT).and_then(|&at| sections.latency_text(at));
    parts.extend([
        (id::SYMBOLS, "symbol", symbols.is_some()),
        (id::BTF, "BTF", btf.is_some()),
        (id::LATENCY_TEXT, "text", latency_text.is_some()),
    ]);
    let unread = parts.into_iter().filter(|(id, _, is_read)| places.contains_key(id) && !is_read);
    warnings.extend(unread.map(|(_, name, _)| Warning::BadSection(name)));
    kernel.symbols = symbols.unwrap_or_default();
    for instance in instances.iter_mut().take(INSTANCE_LIMIT) {
        instance.earlier_kernel = (options.earlier_boots.get(&instance.name)).and_then(|info| {
            kernel.in_earlier_boot(info, &contents(id::MODULES).unwrap_or_default())
        });
    }
    Ok(TraceDat { kernel, btf, instances, latency_text, warnings, options })
}
