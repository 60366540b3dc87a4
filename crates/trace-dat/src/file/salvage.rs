//! Finding the events in a version 7 file that is cut short or was never finished. The table of
//! where each CPU's data lies is written last, so it is the first thing to go.

use super::codec::Chunk;
use super::options::id;
use super::version7::{Section, Sections};
use super::{CpuData, INSTANCE_LIMIT, Instance};

/// The sections from `offset` on, which follow one another without gaps.
pub(super) fn walk(sections: &Sections<'_>, offset: u64) -> Vec<Section> {
    let next = |last: &Section| match (last.id, last.size) {
        // The size is filled in once the data is written.
        (id::BUFFER, 0) => None,
        _ => sections.header(last.start.checked_add(last.size)?),
    };
    std::iter::successors(sections.header(offset), next).take(1 << 16).collect()
}

pub(super) fn instances(
    sections: &Sections<'_>,
    found: &[Section],
    page_size: u32,
    statistics: &str,
) -> Vec<Instance> {
    let mut described = statistics.split("Buffer: ");
    let buffers = found.iter().filter(|section| section.id == id::BUFFER).enumerate();
    let instance = |(index, section): (usize, &Section)| {
        let statistics = described.next();
        let name = match (index, statistics.and_then(|text| text.lines().next())) {
            (0, _) => String::new(),
            (_, name) => name.map_or_else(|| format!("instance{index}"), String::from),
        };
        let file_end = sections.file.len() as u64;
        let stated_end = section.start.saturating_add(section.size);
        let end = if section.size == 0 { file_end } else { stated_end.min(file_end) };
        let starts = match section.codec {
            Some(_) => compressed_starts(sections, section.start, end, page_size.into()),
            None => plain_starts(sections, section.start, end, page_size.into()),
        };
        let ends = starts.iter().skip(1).chain([&end]);
        let busy = busy_cpus(statistics.unwrap_or_default());
        let numbers = busy
            .iter()
            .copied()
            .chain(busy.last().map_or(0, |&it| u32::from(it) + 1) as u16..u16::MAX);
        let cpus = (starts.iter().zip(ends).zip(numbers))
            .map(|((&offset, end), cpu)| CpuData { cpu: cpu.into(), offset, size: end - offset })
            .collect();
        Instance { name, page_size, codec: section.codec, cpus, ..Instance::default() }
    };
    buffers.take(INSTANCE_LIMIT + 1).map(instance).collect()
}

/// The CPUs that had any events, of which alone there is data.
fn busy_cpus(statistics: &str) -> Vec<u16> {
    let is_busy =
        |text: &&str| !(text.contains("\nentries: 0\n") && text.contains("read events: 0\n"));
    let cpus = statistics.split("CPU: ").skip(1).filter(is_busy);
    cpus.filter_map(|text| text.lines().next()?.parse().ok()).collect()
}

/// Each CPU starts on a page boundary with the number of its chunks.
fn compressed_starts(sections: &Sections<'_>, start: u64, end: u64, page: u64) -> Vec<u64> {
    let (mut starts, mut offset) = (Vec::new(), start.next_multiple_of(page));
    while offset < end
        && let Some(mut rest) = sections.cursor(offset)
        && let Some(chunks) = rest.u32()
    {
        // Zero is the number of a CPU that was still being written, so it is the last.
        starts.push(offset);
        if chunks == 0 || (0..chunks).any(|_| Chunk::take(&mut rest).is_none()) {
            break;
        }
        offset = ((sections.file.len() - rest.rest().len()) as u64).next_multiple_of(page);
    }
    starts
}

/// Time runs forward within a CPU, so where it steps back the next one starts.
fn plain_starts(sections: &Sections<'_>, start: u64, end: u64, page: u64) -> Vec<u64> {
    let mut last = u64::MAX;
    let steps_back = |&offset: &u64| {
        let time = sections.cursor(offset).and_then(|mut page| page.u64());
        time.is_some_and(|time| time < std::mem::replace(&mut last, time))
    };
    (start.next_multiple_of(page)..end).step_by(page as usize).filter(steps_back).collect()
}
