//! Version 6: everything in a fixed order, uncompressed.

use heatline_base::{Bytes, Cursor, text_until_nul};

use super::options::{Options, chosen_clock, id};
use super::{CpuData, Instance, Preamble, TraceDat};
use crate::kernel::sized;
use crate::{Error, Kernel, Warning};

pub(super) fn read(
    preamble: &Preamble<'_>,
    file: &Bytes,
    mut rest: Cursor<'_>,
) -> Result<TraceDat, Error> {
    let mut kernel = Kernel::read_in_sequence(preamble.layout, file, &mut rest)?;
    kernel.read_task_names(&mut rest).ok_or(Error::Damaged("task names"))?;
    let cpus = rest.u32().ok_or(Error::Damaged("header"))?;
    let mut options = Options { cpu_count: Some(cpus), ..Options::default() };
    let others = read_options(&mut rest, &mut options).ok_or(Error::Damaged("options"))?;
    let (instances, warnings) = Default::default();
    let mut trace =
        TraceDat { kernel, btf: None, instances, latency_text: None, warnings, options };
    if let Some(text) = rest.rest().strip_prefix(b"latency  \0") {
        trace.latency_text = Some(file.slice_ref(text));
        return Ok(trace);
    }

    let instance = |name: String, mut table: Cursor<'_>| {
        table.c_string().filter(|label| label == b"flyrecord")?;
        let place = |cpu| Some(CpuData { cpu, offset: table.u64()?, size: table.u64()? });
        let cpus = (0..cpus).map(place).collect::<Option<_>>()?;
        let clock = sized(&mut table, 8).and_then(|list| chosen_clock(&text_until_nul(list)));
        let end = (file.len() - table.rest().len()) as u64;
        let page_size = preamble.page_size;
        Some((Instance { name, clock, page_size, cpus, ..Instance::default() }, end))
    };
    let (mut top, table_end) =
        instance(String::new(), rest).ok_or(Error::Damaged("table of CPUs"))?;
    if others.iter().all(|&(offset, _)| offset == 0) {
        adopt_unlisted_data(&mut top, table_end, file.len() as u64);
    }
    trace.instances.push(top);
    for (offset, name) in others {
        match Cursor::new(file, rest.endian()).at(offset).and_then(|table| instance(name, table)) {
            Some((instance, _)) => trace.instances.push(instance),
            None => trace.warnings = vec![Warning::CutShort],
        }
    }
    Ok(trace)
}

/// A CPU's place is filled in once its data is written, so a writer that was stopped leaves zeros.
fn adopt_unlisted_data(instance: &mut Instance, table_end: u64, file_end: u64) {
    let listed = instance.cpus.iter().rposition(|it| it.offset != 0).map_or(0, |last| last + 1);
    let (listed, unlisted) = instance.cpus.split_at_mut(listed);
    let start = listed.last().map_or(table_end, |it| it.offset.saturating_add(it.size));
    if let Some(offset) = start.checked_next_multiple_of(instance.page_size.into())
        && let Some(data) = unlisted.first_mut().filter(|_| offset < file_end)
    {
        (data.offset, data.size) = (offset, u64::MAX);
    }
}

/// Returns the place and name of each further instance.
fn read_options(rest: &mut Cursor<'_>, options: &mut Options) -> Option<Vec<(u64, String)>> {
    let mut instances = Vec::new();
    if rest.rest().starts_with(b"options  \0") {
        rest.c_string()?;
        while let option = rest.u16()?
            && option != id::DONE
        {
            let mut body = Cursor::new(sized(rest, 4)?, rest.endian());
            options.note(option, body);
            if option == id::BUFFER {
                instances.push((body.u64()?, text_until_nul(body.rest()).into_owned()));
            }
        }
    }
    Some(instances)
}
