//! The shapes of perf.data, on recordings written for each case.

use serde_json::Value;

use crate::support::perf_writer::*;
use crate::support::{heatline, items, json, samples};

/// The rows of a report as `KEY KEY… SELF/TOTAL`, sorted.
fn rows(report: &Value, keys: &[&str]) -> Vec<String> {
    let row = |row: &Value| {
        let keys: Vec<_> = keys.iter().map(|key| row[key].as_str().unwrap_or("?")).collect();
        format!("{} {}/{}", keys.join(" "), samples(&row["self"]), samples(&row["total"]))
    };
    let mut rows: Vec<_> = items(&report["rows"]).iter().map(row).collect();
    rows.sort();
    rows
}

fn report(writer: &PerfWriter, arguments: &[&str]) -> Value {
    json("prof-report", writer.save(), arguments)
}

#[test]
fn address_spaces_follow_fork_exec_remapping_and_reused_pids() {
    for mut data in
        [PerfWriter::new(&[Event::clock(0)]), PerfWriter::new(&[Event::clock(0)]).big_endian()]
    {
        data.comm(10, "parent", true);
        data.mmap(10, 0x1000..0x4000, 0, "/gone/first");
        data.fork(10, 11);
        data.mmap(10, 0x2000..0x3000, 0, "/gone/second");
        data.sample(10, USER, 0x2000);
        data.sample(10, USER, 0x3000);
        data.sample(11, USER, 0x2000);
        data.comm(11, "child", true);
        data.sample(11, USER, 0x2000);
        data.mmap(11, 0x2000..0x3000, 0, "/gone/third");
        data.sample(11, USER, 0x2000);
        data.fork(10, 11);
        data.sample(11, USER, 0x2000);
        // Another CPU's buffer is written later, but this sample came before the remapping.
        data.time = 1002;
        data.sample(10, USER, 0x2000);
        assert_eq!(
            rows(&report(&data, &["--sort", "comm,dso"]), &["comm", "dso"]),
            ["child [unknown] 1/1", "child third 1/1", "parent first 3/3", "parent second 2/2"]
        );
    }
}

#[test]
fn filters_choose_threads_cpus_times_and_binaries() {
    let mut data = PerfWriter::new(&[Event::clock(0)]);
    for pid in [1, 2, 3] {
        data.comm(pid, &format!("task{pid}"), true);
        data.mmap(pid, 0x1000..0x2000, 0, &format!("/gone/app{pid}"));
        (data.time, data.cpu) = (u64::from(pid) * 1_500_000_000, pid);
        data.sample(pid, USER, 0x1000);
    }
    for filter in [
        ["--pid", "2"],
        ["--tid", "2,9"],
        ["--comm", "task2"],
        ["--cpu", "0,2-2"],
        ["--time", "2.9,3.1"],
        ["--time", "0,1 2.9,3.1 9,"],
        ["--time", "40%-60%"],
        ["--time", "10%/2,25%/3"],
        ["--dsos", "app2"],
    ] {
        assert_eq!(rows(&report(&data, &filter), &["dso"]), ["app2 1/1"], "{filter:?}");
    }
    assert_eq!(report(&data, &["--pid", "9"])["warnings"][0], "no sample passes the filters");
}

#[test]
fn slices_of_time_add_up_to_the_whole() {
    let mut data = PerfWriter::new(&[Event::clock(0)]);
    (0..=100).for_each(|_| data.sample(1, USER, 0x1000));
    let count = |time| samples(&report(&data, &["--time", time])["selected"]);
    assert_eq!(["25%", "25%/2", "50%-75%", "25%/4"].map(count), [25, 25, 25, 26]);
    for wrong in ["25%/5", "25%/0", "60%-40%", "10%-20"] {
        assert_eq!(heatline("prof-report", data.save(), &["--time", wrong]).code, Some(2));
    }
}

#[test]
fn fields_from_a_newer_kernel_get_a_warning() {
    let mut data = PerfWriter::new(&[Event::clock(1 << 25)]);
    data.sample(1, USER, 0x1000);
    assert!(report(&data, &[])["warnings"][0].as_str().unwrap().contains("newer than"));
}

#[test]
fn waits_measured_by_bpf_go_to_the_thread_that_waited() {
    let waits = Event { name: "offcpu-time", config: 10, ..Event::clock(RAW) };
    let mut data = PerfWriter::new(&[waits]);
    data.comm(5, "waiter", true);
    data.mmap(5, 0x1000..0x2000, 0x1000, "/gone/app");
    data.sample_with(9, KERNEL, 0xffff_ffff_8100_0000, |it| {
        let wait = it.u32(60).u32(5).u32(5).words(&[700_000_000]);
        wait.list(&[USER_CONTEXT, 0x1100, 0x1201]).words(&[1]).u32(0)
    });
    let report = report(&data, &["--sort", "comm,sym"]);
    assert_eq!(rows(&report, &["comm", "address"]), ["waiter 0x1100 1/1", "waiter 0x1200 0/1"]);
    assert_eq!(report["selected"]["period"], 700_000_000);
}

#[test]
fn only_the_parts_of_a_hybrid_event_are_added() {
    let event = |name| Event { name, ..Event::default() };
    let mut data = PerfWriter::new(&[
        event("cpu_atom/cycles/P"),
        event("cpu_core/cycles/P"),
        event("cpu_core/instructions/"),
    ]);
    for (event, period) in [(1, 1), (2, 10), (3, 100)] {
        (data.event, data.period) = (event, period);
        data.sample(1, USER, 0x1000);
    }
    let period = |arguments: &[&str]| report(&data, arguments)["rows"][0]["self"]["period"].clone();
    assert_eq!(period(&[]), 11);
    assert_eq!(period(&["-e", "cycles"]), 11);
    assert_eq!(period(&["-e", "cpu_core/cycles/P"]), 10);
    assert_eq!(period(&["-e", "instructions"]), 100);
    heatline("prof-report", data.save(), &["-e", "faults"])
        .fails_with("it has: cpu_atom/cycles/P, cpu_core/cycles/P");
}

#[test]
fn leader_sampling_charges_each_counter_its_growth() {
    let group = Event { name: "cycles", fields: READ, read_format: 0b11101, ..Event::default() };
    let mut data = PerfWriter::new(&[group.clone(), Event { name: "misses", ..group }]);
    for (cycles, misses) in [(100, 7), (250, 7), (300, 9)] {
        data.sample_with(1, USER, 0x1000, |fields| {
            fields.words(&[2, 999, cycles, 1, 0, misses, 2, 0])
        });
    }
    let expected = serde_json::json!([{"name": "cycles", "samples": 3, "period": 300}, {"name": "misses", "samples": 2, "period": 9}]);
    assert_eq!(report(&data, &[])["events"], expected);
}

#[test]
fn deferred_chains_are_joined_and_only_return_addresses_step_back() {
    let mut data = PerfWriter::new(&[Event::clock(CALLCHAIN)]);
    data.mmap(1, 0x1000..0x2000, 0x1000, "/gone/app");
    let kernel = 0xffff_ffff_8100_0000;
    data.sample_with(1, KERNEL, kernel, |it| {
        it.list(&[KERNEL_CONTEXT, kernel, kernel + 0x11, DEFERRED_CONTEXT, 77])
    });
    data.side_band(22, USER, 1, data.fields().words(&[77]).list(&[0x1100, 0x1201, 0xdead_0000]));
    assert_eq!(
        rows(&report(&data, &[]), &["address"]),
        ["0x1100 0/1", "0x1200 0/1", "0xffffffff81000000 1/1", "0xffffffff81000010 0/1"]
    );
}

#[test]
fn lbr_call_stacks_give_the_calls_themselves() {
    let mut data = PerfWriter::new(&[Event {
        branch_sample_type: 1 << 11 | 1 << 17,
        ..Event::clock(CALLCHAIN | BRANCH_STACK)
    }]);
    data.mmap(1, 0x1000..0x2000, 0x1000, "/gone/app");
    let calls = [2, 0, 0x1200, 0x1100, 0, 0x1300, 0x11f0, 0];
    data.sample_with(1, USER, 0x1100, |it| it.list(&[USER_CONTEXT, 0x1100, 0x1999]).words(&calls));
    assert_eq!(rows(&report(&data, &[]), &["address"]), ["0x1100 1/1", "0x1200 0/1", "0x1300 0/1"]);
}

#[test]
fn losses_and_throttling_are_reported() {
    let mut data = PerfWriter::new(&[Event::clock(0)]);
    data.sample(1, USER, 0x1000);
    data.side_band(2, 0, 1, data.fields().words(&[1, 42]));
    data.side_band(5, 0, 1, data.fields().words(&[0, 1, 1]));
    let warnings = heatline("prof-report", data.save(), &["--no-inline"]).stderr;
    assert!(
        warnings.contains("42 samples were lost") && warnings.contains("throttled sampling"),
        "{warnings}"
    );
}

#[test]
fn kernel_names_follow_kaslr_and_never_come_from_another_boot() {
    let mut data = PerfWriter::new(&[Event::clock(0)]);
    let text = 0xffff_ffff_9d20_0000;
    data.mmap(u32::MAX, text..text + 0x100_0000, text, "[kernel.kallsyms]_text");
    data.sample(1, KERNEL, text + 0x1010);
    let folder = data.save();
    let list = "\u{feff}ffffffff81000000 T _text\r\n\r\nffffffff81001000 t schedule\r\nffffffff81002000 T other\r\n";
    std::fs::write(folder.path().join("kallsyms"), list).unwrap();
    assert_eq!(
        rows(&json("prof-report", &folder, &["--kallsyms", "kallsyms"]), &["symbol"]),
        ["schedule 1/1"]
    );
    let without = json("prof-report", &folder, &["--no-inline"]);
    assert_eq!(rows(&without, &["symbol"]), ["? 1/1"]);
    assert!(without["warnings"][0].as_str().unwrap().contains("--kallsyms"));
}

#[test]
fn names_from_a_recording_stay_text() {
    let mut data = PerfWriter::new(&[Event::clock(0)]);
    data.comm(1, "=1+1\x1b[2J", true);
    data.mmap(1, 0x1000..0x2000, 0, "/gone/\x1b]0;x\x07");
    data.sample(1, USER, 0x1000);
    for format in ["text", "csv"] {
        let outcome =
            heatline("prof-report", data.save(), &["--sort", "comm,dso", "--format", format]);
        assert!(
            !outcome.success().contains(['\x1b', '\x07'])
                && !outcome.stderr.contains(['\x1b', '\x07'])
        );
        assert_eq!(outcome.stdout.contains("\n'=1+1"), format == "csv");
    }
}
