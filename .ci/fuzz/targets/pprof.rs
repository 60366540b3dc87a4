//! The profiles of other tools: pprof, or else folded stacks.
#![no_main]

use std::hint::black_box;

use heatline_profile::{folded, pprof};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    black_box(match heatline_pprof::Profile::parse(input) {
        Ok(message) => pprof::lower(&message).ok(),
        Err(_) => folded::lower(&String::from_utf8_lossy(input)).ok(),
    });
});
