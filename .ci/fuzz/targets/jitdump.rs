//! What a JIT compiler writes: a jitdump, or else a perf map.
#![no_main]

use std::hint::black_box;

use heatline_base::Bytes;
use heatline_debug_info::jit::{JitDump, parse_map};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(dump) = JitDump::parse(&Bytes::copy_from_slice(input)) else {
        black_box(parse_map(&String::from_utf8_lossy(input)).iter().count());
        return;
    };
    let mut addresses: Vec<_> = dump.symbols().flat_map(|it| [it.start, it.end]).collect();
    addresses.sort();
    for &address in &addresses {
        black_box((dump.symbol_at(address), dump.code_from(address)));
    }
    black_box((dump.reuses(), dump.source_frames(&addresses)));
});
