//! A whole trace.dat, with each event printed.
#![no_main]

use std::sync::Arc;

use heatline_base::Bytes;
use heatline_trace_dat::{Common, Style, TraceDat};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = Bytes::copy_from_slice(input);
    let Ok(trace) = TraceDat::parse(&bytes) else { return };
    std::hint::black_box(trace.btf.as_ref().map(|btf| btf.unpack()));
    let (mut records, mut line) = (trace.records(Arc::new(bytes)), Vec::new());
    while let Some(record) = records.peek() {
        let common = Common::read(record.data, trace.kernel.layout.endian);
        if let Some(format) = common.and_then(|common| trace.kernel.format(common.id)) {
            line.clear();
            trace.kernel.write_event(&mut line, format, record.data, Style::Short);
        }
        records.advance(record.instance);
    }
});
