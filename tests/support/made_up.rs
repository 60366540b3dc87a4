//! Recordings with samples on chosen source lines.

use std::path::Path;

use super::perf_writer::{EXACT, Event, PerfWriter, USER};
use super::{items, json};

/// A recording of `binary`, with one sample for each (event, thread, function, line). Events
/// count from one and lines from zero.
pub fn recording(binary: &Path, samples: &[(u64, u32, &str, u64)]) -> Vec<u8> {
    const BASE: u64 = 0x1000_0000;
    let mut writer = PerfWriter::new(&[
        Event::clock(0),
        Event { name: "page-faults", config: 2, ..Event::clock(0) },
    ]);
    for &(event, thread, function, line) in samples {
        let address = address_of(binary, function, line);
        writer.event = event;
        writer.comm(thread, &format!("worker{thread}"), true);
        writer.mmap(thread, BASE..2 * BASE, 0, binary.to_str().unwrap());
        writer.sample(thread, USER | EXACT, BASE + address);
    }
    writer.finish()
}

/// The first instruction of a line, which counts from zero.
pub fn address_of(binary: &Path, function: &str, line: u64) -> u64 {
    let arguments = ["-s", function, "--binary", binary.to_str().unwrap()];
    let listing = json("annotate", binary.parent().unwrap(), &arguments);
    let row =
        items(&listing["functions"][0]["instructions"]).iter().find(|it| it["line"] == line + 1);
    u64::from_str_radix(&row.unwrap()["address"].as_str().unwrap()[2..], 16).unwrap()
}
