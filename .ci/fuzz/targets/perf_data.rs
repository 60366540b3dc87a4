//! A whole perf.data, through to the folded profile.
#![no_main]

use std::hint::black_box;

use heatline_base::{Bytes, Task};
use heatline_perf_data::{PerfData, ProgramEvent};
use heatline_profile::perf::{Timeline, fold};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(data) = PerfData::parse(Bytes::copy_from_slice(input), Vec::new()) else { return };
    data.scan(|record| {
        black_box((data.aux_record(record), ProgramEvent::parse(record)));
        if let Some(sample) = data.events.sample(record) {
            black_box((sample.chain().count(), sample.counters().count()));
        }
    });
    for entry in data.features.bpf_programs().into_iter().flatten() {
        let info = heatline_bpf::ProgramInfo::saved(entry.info, entry.saved, entry.arrays);
        black_box(info.program(None));
    }
    black_box((data.features.btf_objects(), data.features.embedded_files().count()));
    let task = Task::default();
    black_box(fold(&data, &Timeline::read(&data, &task), &[], None, &task));
});
