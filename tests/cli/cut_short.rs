//! Half a recording gives about half its samples, and a warning, in every container.

use std::fs;

use crate::support::perf_writer::{Event, PerfWriter, USER};
use crate::support::{items, json, samples};

const SAMPLES: u64 = 60_000;

fn recording(count: u64) -> PerfWriter {
    let mut writer = PerfWriter::new(&[Event::clock(0)]);
    for number in 0..count {
        writer.sample(1, USER, 0x1000 + number * number % 509);
        if number % 1000 == 999 {
            writer.record(68, 0, writer.fields());
        }
    }
    writer
}

fn half(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() / 2]
}

/// The share of the samples that the files give in percent, and whether a warning says `cause`.
fn read(files: &[(&str, &[u8])], cause: &str) -> (u64, bool) {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let report = json("prof-report", &folder, &["--sort", "comm"]);
    let warns = items(&report["warnings"]).iter().any(|it| it.as_str().unwrap().contains(cause));
    (100 * samples(&report["selected"]) / SAMPLES, warns)
}

#[track_caller]
fn is_about_half((percent, warns): (u64, bool)) {
    assert!((45..=55).contains(&percent) && warns, "{percent}%, warning: {warns}");
}

#[test]
fn files_and_pipes_with_and_without_compression() {
    let whole = || recording(SAMPLES);
    for writer in [whole(), whole().compressed(81), whole().compressed(83)] {
        for bytes in [writer.finish(), writer.finish_as_pipe()] {
            assert_eq!(read(&[("perf.data", &bytes)], "cut short"), (100, false));
            is_about_half(read(&[("perf.data", half(&bytes))], "cut short"));
        }
    }
}

#[test]
fn a_pipe_that_ends_between_two_records() {
    is_about_half(read(
        &[("perf.data", &recording(SAMPLES / 2 + 1).finish_as_pipe())],
        "cut short",
    ));
}

#[test]
fn a_pipe_has_one_open_round_unless_perf_inject_sorted_it() {
    for (first_records, is_cut) in [(&[82][..], true), (&[82, 68], false), (&[], false)] {
        let mut writer = recording(0);
        first_records.iter().for_each(|&kind| writer.record(kind, 0, writer.fields()));
        writer.sample(1, USER, 0x1000);
        assert_eq!(read(&[("perf.data", &writer.finish_as_pipe())], "cut short").1, is_cut);
    }
}

#[test]
fn a_folder_with_a_file_for_each_thread() {
    let mut header = recording(0);
    // The ids of two ring buffers.
    header.record(69, 0, header.fields().words(&[2, 1, 0, 0, 1, 1, 1, 1, 1]));
    let header = header.finish();
    for part in [recording(SAMPLES / 2), recording(SAMPLES / 2).compressed(83)] {
        let (whole, cut) = (part.records(), &part.records()[..part.records().len() / 2 - 1]);
        let folder = |parts: [(&str, &[u8]); 2], cause| {
            read(&[("perf.data/data", &header), parts[0], parts[1]], cause)
        };
        let names = ["perf.data/data.0", "perf.data/data.1", "perf.data/data.2"];
        assert_eq!(folder([(names[0], whole), (names[1], whole)], "showing"), (100, false));
        is_about_half(folder([(names[0], cut), (names[1], cut)], "cut short"));
        for other in [names[2], "perf.data/notes"] {
            is_about_half(folder([(names[0], whole), (other, &[])], "data.1 is missing"));
        }
    }
}

#[test]
fn a_header_that_the_recorder_never_finished() {
    for writer in [recording(SAMPLES), recording(SAMPLES).compressed(83)] {
        let mut bytes = writer.finish();
        bytes[48..56].fill(0);
        is_about_half(read(&[("perf.data", half(&bytes))], "killed"));
    }
}

#[test]
fn compressed_data_may_not_grow_without_bound() {
    let mut writer = recording(0);
    let padding = writer.fields().raw(&vec![0; 0xfff0]);
    (0..2500).for_each(|_| writer.record(99, 0, padding.clone()));
    writer.sample(1, USER, 0x1000);
    assert_eq!(read(&[("perf.data", &writer.compressed(83).finish())], "4096 times"), (0, true));
}
