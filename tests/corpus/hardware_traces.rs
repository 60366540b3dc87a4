//! Intel PT and branch records, encoded from stepped programs.

use std::path::Path;

use crate::needs::stepping_tests;
use crate::support::insn::{addresses, assert_same, branch_event, built, gaps, insn_trace, traced};
use crate::support::perf_writer::{PerfWriter, USER};
use crate::support::pt_writer::{Options, encode};
use crate::support::{damage, items, json, run, samples, tool};

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    stepping_tests![
        pt_on_two_cpus_gives_every_step_to_its_thread_in_order,
        pt_is_read_from_a_pipe_and_filtered,
        pt_gives_the_same_profile_as_the_steps,
        an_overflow_and_a_missing_binary_are_marked_gaps,
        half_a_recording_gives_about_half_of_its_instructions,
        calls_out_of_an_address_filter_do_not_pile_up,
        lost_data_is_a_gap_up_to_the_next_sync_point,
        branch_records_give_the_instructions_between_them,
    ]
}

const SMALL: Options = Options {
    sync_period: 300,
    piece_size: 1001,
    overflow: None,
    lost_byte: None,
    untraced: (0, 0),
};

fn stepped(program: &str) -> tempfile::TempDir {
    let folder = built(program);
    insn_trace(&folder, &format!("--start-at main --limit 60000 -o steps -- ./{program}"))
        .success();
    folder
}

fn write_pt(folder: &Path, options: Options) -> (PerfWriter, Vec<(i32, u64)>) {
    let (file, expected) = encode(&std::fs::read(folder.join("steps")).unwrap(), options);
    std::fs::write(folder.join("perf.data"), file.finish()).unwrap();
    (file, expected)
}

fn pt_on_two_cpus_gives_every_step_to_its_thread_in_order() {
    let folder = stepped("threads");
    for options in [SMALL, Options::default()] {
        let (_, expected) = write_pt(folder.path(), options);
        let lines = traced(&folder, "--raw");
        assert_eq!(gaps(&lines), [""; 0]);
        assert_same(&addresses(&lines), &expected);
        assert!(lines.is_sorted_by_key(|line| line["time"].as_u64().unwrap()));
    }
}

fn pt_is_read_from_a_pipe_and_filtered() {
    let folder = stepped("calls");
    let (file, _) = write_pt(folder.path(), SMALL);
    std::fs::write(folder.path().join("pipe"), file.finish_as_pipe()).unwrap();
    let pipe = std::fs::File::open(folder.path().join("pipe")).unwrap();
    let piped = run(tool("insn-trace", &folder).args(["-i", "-"]).stdin(pipe));
    assert!(piped.success() == insn_trace(&folder, "-i perf.data").success());

    let all = traced(&folder, "--raw");
    let time = |index: usize| all[index]["time"].as_u64().unwrap();
    let (start, stop) = (time(all.len() / 3), time(all.len() / 2));
    let seconds = |time: u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    let check = |words: &str, passes: &dyn Fn(&serde_json::Value) -> bool| {
        let expected: Vec<_> = all.iter().filter(|it| passes(it)).cloned().collect();
        assert_same(&traced(&folder, &format!("--raw {words}")), &expected);
    };
    check(&format!("--time {},{}", seconds(start), seconds(stop)), &|it| {
        (start..=stop).contains(&it["time"].as_u64().unwrap())
    });
    check("-S leaf,fill", &|it| it["symbol"] == "leaf" || it["symbol"] == "fill");
    check("--dsos calls", &|it| it["dso"].as_str().unwrap().ends_with("/calls"));
    for event in ["intel_pt//u", "executed-instructions"] {
        assert_eq!(traced(&folder, &format!("--raw --limit 7 -e {event}")), all[..7]);
    }
    insn_trace(&folder, "-i steps -e cycles").fails_with("has only executed-instructions");
    assert!(insn_trace(&folder, "--tid 1").stderr.contains("no instruction passes"));
}

fn pt_gives_the_same_profile_as_the_steps() {
    let folder = stepped("calls");
    write_pt(folder.path(), SMALL);
    let rows = |input| {
        let report = json("prof-report", &folder, &["-i", input, "--sort", "sym"]);
        ["main", "leaf", "add", "fib", "escape"].map(|name| {
            let row = items(&report["rows"]).iter().find(|row| row["symbol"] == name).unwrap();
            (samples(&row["self"]), samples(&row["total"]))
        })
    };
    assert_eq!(rows("perf.data"), rows("steps"));
}

fn an_overflow_and_a_missing_binary_are_marked_gaps() {
    let folder = stepped("calls");
    let (_, expected) = write_pt(folder.path(), Options { overflow: Some((100, 50)), ..SMALL });
    let lines = traced(&folder, "--raw");
    assert_eq!(
        (gaps(&lines).len(), &lines[100]["gap"]),
        (1, &"the CPU's trace buffer overflowed".into())
    );
    assert_same(&addresses(&lines), &expected);
    damage::survives(folder.path(), "perf.data", "insn-trace --calls", 40);

    std::fs::remove_file(folder.path().join("calls")).unwrap();
    let lines = traced(&folder, "--raw");
    assert!(gaps(&lines)[0].contains("/calls was not found"));
    let (decoded, mut rest) = (addresses(&lines), expected.iter());
    assert!(decoded.len() > 100 && decoded.iter().all(|it| rest.any(|ran| ran == it)));
}

fn half_a_recording_gives_about_half_of_its_instructions() {
    let folder = built("calls");
    insn_trace(&folder, "--limit 60000 -o steps -- ./calls").success();
    let (file, expected) = write_pt(folder.path(), Options::default());
    for whole in
        [file.finish(), file.finish_as_pipe(), std::fs::read(folder.path().join("steps")).unwrap()]
    {
        std::fs::write(folder.path().join("half"), &whole[..whole.len() / 2]).unwrap();
        let decoded = addresses(&traced(&folder, "-i half --raw"));
        assert_same(&decoded, &expected[..decoded.len()]);
        let percent = 100 * decoded.len() / expected.len();
        assert!((25..75).contains(&percent), "{percent}%");
        for name in ["insn-trace", "prof-report"] {
            for filter in [&[][..], &["--time", "0,99999999"], &["--time", "0,1"], &["--tid", "1"]]
            {
                let warnings = run(tool(name, &folder).args(["-i", "half"]).args(filter)).stderr;
                assert!(warnings.contains("cut short"), "{name} {filter:?}: {warnings}");
            }
        }
    }
}

fn calls_out_of_an_address_filter_do_not_pile_up() {
    let folder = stepped("calls");
    let in_leaf = addresses(&traced(&folder, "-i steps -S leaf"));
    let (first, last) = (in_leaf[0].1, in_leaf[in_leaf.len() - 1].1);
    let depths = |untraced, name: &str| -> Vec<_> {
        write_pt(folder.path(), Options { untraced, ..SMALL });
        let calls = traced(&folder, "--calls");
        assert_eq!(gaps(&calls), [""; 0]);
        calls.iter().filter(|it| it["symbol"] == name).map(|it| it["depth"].clone()).collect()
    };
    assert_eq!(depths((first, last + 1), "fill"), [1]);
    // `leaf` is then a callback from code that is not traced.
    let in_main = addresses(&traced(&folder, "-i steps -S main"));
    let main = (in_main[0].1, in_main.iter().map(|it| it.1).max().unwrap() + 1);
    assert_eq!(depths(main, "leaf")[..37], [0; 37]);
}

fn lost_data_is_a_gap_up_to_the_next_sync_point() {
    let folder = stepped("calls");
    let options = Options { sync_period: 100, piece_size: 90, lost_byte: Some(200), ..SMALL };
    let (_, expected) = write_pt(folder.path(), options);
    let lines = traced(&folder, "--raw");
    let gap = lines.iter().position(|line| line["gap"].is_string()).unwrap();
    assert!(gaps(&lines).len() == 1 && gaps(&lines)[0].starts_with("trace data was lost"));
    let after = addresses(&lines[gap..]);
    assert_same(&addresses(&lines[..gap]), &expected[..gap]);
    assert_same(&after, &expected[expected.len() - after.len()..]);
}

fn branch_records_give_the_instructions_between_them() {
    const ANY: u64 = 1 << 3;
    const WRONG_PATH: u64 = 1 << 24;
    let folder = stepped("calls");
    let steps = traced(&folder, "-i steps --limit 80");
    let ips: Vec<u64> = addresses(&steps).into_iter().map(|it| it.1).collect();
    let length = |index: usize| steps[index]["bytes"].as_str().unwrap().split(' ').count() as u64;
    let taken: Vec<usize> = (0..79).filter(|&it| ips[it] + length(it) != ips[it + 1]).collect();
    let mut mapping = None;
    let _ =
        heatline_stepper::read(&std::fs::read(folder.path().join("steps")).unwrap(), |record| {
            if let heatline_stepper::Record::Mappings { mappings, .. } = record {
                mapping = heatline_stepper::Mapping::find(mappings, ips[0]).cloned();
            }
            std::ops::ControlFlow::Continue(())
        });
    let mapping = mapping.unwrap();
    let write = |branches: &[usize]| {
        let mut file = PerfWriter::new(&[branch_event(ANY)]);
        file.mmap(7, mapping.start..mapping.end, mapping.offset, &mapping.path);
        let flags = |index| if index == taken[1] { 1 | 40 << 4 } else { 2 | 3 << 4 };
        let mut entries: Vec<_> =
            branches.iter().rev().map(|&it| [ips[it], ips[it + 1], flags(it)]).collect();
        entries.insert(2, [ips[1], ips[0], WRONG_PATH]);
        file.sample_with(7, USER, ips[79], |it| {
            it.words(&[entries.len() as u64]).words(entries.as_flattened())
        });
        std::fs::write(folder.path().join("perf.data"), file.finish()).unwrap();
    };
    write(&taken);
    let lines = traced(&folder, "--raw");
    assert!(addresses(&lines).into_iter().map(|it| it.1).eq(ips[taken[0]..].iter().copied()));
    assert_eq!(
        lines[taken[1] - taken[0]]["branch"],
        serde_json::json!({"mispredicted": true, "cycles": 40})
    );
    assert!(insn_trace(&folder, "--raw").success().contains("# MISPRED 40 cycles [43]"));

    write(&[&taken[..3], &taken[4..]].concat());
    let lines = traced(&folder, "--raw");
    assert_eq!(gaps(&lines).len(), 1);
    let confirmed: Vec<_> = lines.into_iter().filter(|line| line["confirmed"] == true).collect();
    let known = ips[taken[0]..=taken[2]].iter().chain(&ips[taken[4] + 1..]);
    assert!(addresses(&confirmed).iter().map(|it| &it.1).eq(known));
}
