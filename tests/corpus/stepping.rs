//! `insn-trace -- COMMAND`, and the traces that it saves.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::Value;

use crate::needs::stepping_tests;
use crate::support::insn::{addresses, build, built, gaps, insn_trace, traced};
use crate::support::lsp::Client;
use crate::support::{damage, heatline, items, json, line_of, samples, scratch_copy, tool};

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    stepping_tests![
        functions_are_called_as_often_as_the_source_says,
        threads_signals_children_libraries_and_exec_are_followed,
        stepping_can_start_in_a_library_that_is_loaded_late_or_in_a_thread,
        stepping_can_start_in_a_clone_or_at_a_stub,
        the_call_tree_has_counts_and_inlined_calls,
        source_lines_come_with_their_inline_frames,
        accesses_come_with_their_type_and_field,
        a_saved_trace_is_a_profile_of_exact_counts,
        a_run_that_is_traced_from_its_start_has_whole_stacks,
        a_run_that_fails_to_start_leaves_the_saved_trace_alone,
        a_coroutine_is_not_charged_for_another,
        control_characters_are_never_printed,
        sources_read_the_same_however_they_were_saved,
        damage_and_a_rebuilt_binary_are_gaps,
        what_cannot_be_stepped_is_explained,
        the_program_runs_on_after_the_limit,
        the_program_runs_on_after_the_pipe_is_closed,
        the_program_runs_on_after_the_tracer_is_told_to_end,
        the_editor_says_how_many_times_each_line_ran,
    ]
}

fn entries(lines: &[Value], symbol: &str) -> usize {
    lines.iter().filter(|line| line["symbol"] == symbol && line["offset"] == 0).count()
}

fn functions_are_called_as_often_as_the_source_says() {
    let folder = built("calls");
    let lines = traced(&folder, "--start-at main -- ./calls");
    assert_eq!((&lines[0]["symbol"], &lines[0]["offset"]), (&"main".into(), &0.into()));
    let counts = ["main", "leaf", "fib", "escape", "fill"].map(|name| entries(&lines, name));
    assert_eq!(counts, [1, 38, 41, 4, 1]);
    let has_text = |start: &str| {
        lines
            .iter()
            .filter(|it| it["text"].as_str().unwrap().replace(' ', "").starts_with(start))
            .count()
    };
    assert_eq!(has_text("callleaf"), 38);
    let in_fill = lines.iter().filter(|it| it["symbol"] == "fill");
    assert_eq!(in_fill.filter(|it| it["bytes"] == "f3 aa").count(), 1);
}

fn threads_signals_children_libraries_and_exec_are_followed() {
    let folder = built("threads");
    let outcome = insn_trace(&folder, "--start-at main -o steps -- ./threads");
    assert_eq!(outcome.success(), "traps 2\n");
    let lines = traced(&folder, "-i steps");
    assert_eq!(gaps(&lines), [""; 0]);
    let names = ["in_thread", "in_handler", "in_child", "in_library", "after_exec"];
    assert_eq!(names.map(|name| entries(&lines, name)), [60, 8, 4, 2, 1]);
    let mut by_thread = std::collections::BTreeMap::new();
    for line in lines.iter().filter(|it| it["symbol"] == "in_thread" && it["offset"] == 0) {
        *by_thread.entry(line["tid"].as_i64()).or_insert(0) += 1;
    }
    assert!(by_thread.into_values().eq([10, 20, 30]));
    let generated: Vec<_> =
        lines.iter().filter(|it| it["dso"] == "//anon").map(|it| &it["bytes"]).collect();
    assert_eq!(generated, ["31 c0", "c3", "31 d2", "c3"]);

    // Signals leave the stack as they found it.
    let calls = traced(&folder, "-i steps --calls");
    let depths = |name: &str| -> Vec<_> {
        calls.iter().filter(|it| it["symbol"] == name).map(|it| &it["depth"]).collect()
    };
    assert_eq!((depths("in_handler").len(), depths("in_library")), (8, vec![&1.into(); 2]));
}

fn stepping_can_start_in_a_library_that_is_loaded_late_or_in_a_thread() {
    let folder = built("threads");
    for name in ["in_library", "in_thread", "in_child", "after_exec"] {
        let outcome =
            insn_trace(&folder, &format!("--start-at {name} --limit 500 -S {name} -- ./threads"));
        assert!(
            outcome.success().contains(&format!(" {name}+0x0 "))
                && outcome.stdout.contains("traps 2\n"),
            "{outcome:#?}"
        );
    }
}

fn stepping_can_start_in_a_clone_or_at_a_stub() {
    let folder = built("clones");
    for (name, first) in [("work", "work.constprop.0"), ("getpid@plt", "getpid@plt")] {
        let lines = traced(&folder, &format!("--start-at {name} --limit 1 -- ./clones"));
        assert_eq!(lines[0]["symbol"], first);
    }
    let outcome = insn_trace(&folder, "--start-at many -- ./clones");
    outcome.fails_with("such as 'many.part.1' or");
    assert!(!outcome.stderr.contains("ran\n"), "{outcome:#?}");
}

fn the_call_tree_has_counts_and_inlined_calls() {
    let folder = built("calls");
    insn_trace(&folder, "--start-at main -o steps -- ./calls").success();
    let (calls, lines) = (traced(&folder, "-i steps --calls -S main"), traced(&folder, "-i steps"));
    let named = |name: &'static str| calls.iter().filter(move |it| it["symbol"] == name);
    assert_eq!(["leaf", "fib", "escape"].map(|name| named(name).count()), [38, 41, 4]);
    // The last comes after the longjmp.
    assert!(named("leaf").all(|it| it["depth"] == 1 && it["complete"] == true));
    assert!(
        named("add").count() >= 38
            && named("add").all(|it| it["depth"] == 2 && it["inlined"] == true)
    );
    let in_fib = lines.iter().filter(|it| it["symbol"] == "fib").count();
    assert_eq!(named("fib").next_back().unwrap()["instructions"], in_fib);
    let text = insn_trace(&folder, "-i steps --calls -S leaf");
    let site = line_of(folder.path().join("calls.c"), "call of add");
    assert!(
        text.success().contains(&format!("|   add (inlined at calls.c:{site})\n")),
        "{}",
        text.stdout
    );
}

fn source_lines_come_with_their_inline_frames() {
    let folder = built("calls");
    let line = |marker| line_of(folder.path().join("calls.c"), marker);
    let text = insn_trace(&folder, "--start-at leaf --limit 12 --source --intel -- ./calls");
    let inlined =
        format!("\n  calls.c:{} add (inlined)  tally->sum += value;", line("inlined line"));
    assert!(text.success().contains(&inlined) && text.stdout.contains("[rdi"), "{}", text.stdout);
    let lines = traced(&folder, "--start-at leaf --limit 12 --source -- ./calls");
    let inlined = lines.iter().find(|it| it["line"] == line("inlined line")).unwrap();
    assert_eq!((lines.len(), &inlined["frames"][1]["line"]), (12, &line("call of add").into()));
}

fn accesses_come_with_their_type_and_field() {
    let lines = traced(built("calls"), "--start-at leaf --limit 6 --data-type -- ./calls");
    let typed = lines.iter().map(|line| &line["data_type"]).filter(|it| !it.is_null());
    let mut fields: Vec<_> =
        typed.map(|it| (it["type"].as_str().unwrap(), it["field"].as_str().unwrap())).collect();
    fields.dedup();
    assert_eq!(fields, [("struct tally", "calls"), ("struct tally", "sum")]);
}

fn a_saved_trace_is_a_profile_of_exact_counts() {
    let folder = built("calls");
    insn_trace(&folder, "--start-at main -o steps -- ./calls").success();
    let lines = traced(&folder, "-i steps");
    let in_symbol = |name: &str| lines.iter().filter(|it| it["symbol"] == name).count() as u64;
    let report = json("prof-report", &folder, &["-i", "steps", "--no-inline"]);
    assert_eq!(report["events"][0]["samples"], lines.len());
    for name in ["leaf", "fib"] {
        let row = items(&report["rows"]).iter().find(|row| row["symbol"] == name).unwrap();
        assert_eq!([samples(&row["self"]), samples(&row["total"])], [in_symbol(name); 2]);
    }
    let annotation = json("annotate", &folder, &["-i", "steps", "calls.c"]);
    let cost = |marker| {
        let number = line_of(folder.path().join("calls.c"), marker);
        items(&annotation["files"][0]["lines"]).iter().find(|it| it["line"] == number).unwrap()
    };
    assert_eq!(
        ["leaf line", "inlined line", "call of add", "call of leaf"].map(|it| &cost(it)["runs"]),
        [38, 38, 38, 37]
    );
    let loop_body = cost("call of leaf");
    assert_eq!(
        samples(&loop_body["total"]) - samples(&loop_body["self"]),
        in_symbol("leaf") / 38 * 37
    );
}

fn a_run_that_is_traced_from_its_start_has_whole_stacks() {
    let folder = built("calls");
    insn_trace(&folder, "--limit 3000 -o steps -- ./calls").success();
    let stacks = &json("prof-report", &folder, &["-i", "steps"])["stacks"];
    assert_eq!((&stacks["complete"], &stacks["truncated"]), (&3000.into(), &0.into()));
}

fn a_run_that_fails_to_start_leaves_the_saved_trace_alone() {
    let folder = built("calls");
    insn_trace(&folder, "--limit 900 -o steps -- ./calls").success();
    for name in ["steps", "new"] {
        insn_trace(&folder, &format!("-o {name} -- ./absent")).fails_with("cannot run");
        insn_trace(&folder, &format!("-o {name} --start-at typo -- true"))
            .fails_with("no function");
    }
    assert!(!folder.path().join("new").exists());
    assert_eq!(traced(&folder, "-i steps").len(), 900);
    insn_trace(&folder, "--limit 5 -o steps -- ./calls").success();
    assert_eq!(traced(&folder, "-i steps").len(), 5);
}

fn a_coroutine_is_not_charged_for_another() {
    let folder = built("coroutines");
    insn_trace(&folder, "--start-at main -o steps -- ./coroutines").success();
    let folded = heatline("prof-report", &folder, &["-i", "steps", "--format", "folded"]);
    for (work, owner) in [("produce", "producer"), ("consume", "consumer"), ("finish", "last")] {
        let stacks: Vec<_> = (folded.success().lines())
            .filter_map(|line| line.split_once(&format!(";{work} ")))
            .map(|(callers, _)| callers)
            .collect();
        assert_eq!(stacks, [format!("coroutines;{owner}")]);
    }
}

/// `calls`, built from its source as `change` leaves it.
fn changed_calls(change: impl Fn(String) -> Vec<u8>) -> tempfile::TempDir {
    let folder = scratch_copy("insn");
    let source = folder.path().join("calls.c");
    std::fs::write(&source, change(std::fs::read_to_string(&source).unwrap())).unwrap();
    build(folder.path(), "calls");
    folder
}

fn control_characters_are_never_printed() {
    let folder = changed_calls(|text| text.replace("leaf line", "\x1b[2J\u{9b}").into());
    let (built, program) = (folder.path().join("calls"), "a\x1b[1m\u{9b}");
    let mut bytes = std::fs::read(&built).unwrap();
    for name in [&b"leaf\0"[..], b"add\0", b"tally\0", b"sum\0"] {
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(name) {
                bytes[at + 1] = 0x1b;
            }
        }
    }
    std::fs::write(&built, bytes).unwrap();
    std::fs::rename(built, folder.path().join(program)).unwrap();
    insn_trace(&folder, &format!("--start-at main --limit 200 -o steps -- ./{program}")).success();
    let check = |name: &str, words: &str| {
        let words: Vec<_> = words.split(' ').chain(["-i", "steps"]).collect();
        let outcome = heatline(name, &folder, &words);
        let all = [outcome.success(), &outcome.stderr].concat();
        let is_raw = |it: char| it.is_control() && !"\t\r\n".contains(it);
        assert!(!all.contains(is_raw) && all.contains("1b"), "{words:?}: {all:?}");
    };
    for format in ["text", "json"] {
        check("insn-trace", &format!("--format {format} --source --data-type"));
        check("insn-trace", &format!("--format {format} --calls"));
    }
    for format in ["text", "json", "csv"] {
        for name in ["main", "l\x1baf"] {
            check("annotate", &format!("--format {format} -s {name} --code-with-type"));
        }
    }
    std::fs::remove_file(folder.path().join(program)).unwrap();
    check("insn-trace", "--raw");
}

fn sources_read_the_same_however_they_were_saved() {
    let headings = |folder: tempfile::TempDir| -> Vec<String> {
        let trace = insn_trace(&folder, "--start-at leaf --limit 12 --source -- ./calls");
        let listing = heatline("annotate", &folder, &["--binary", "calls", "-s", "leaf"]);
        let lines = trace.success().split('\n').chain(listing.success().split('\n'));
        lines.filter(|line| line.trim_start().starts_with("calls.c:")).map(String::from).collect()
    };
    let clean = headings(built("calls"));
    assert!(clean.iter().any(|line| line.ends_with("/* leaf line */")), "{clean:?}");
    let windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n")).into();
    assert_eq!(headings(changed_calls(windows)), clean);
    let latin_1 = |text: String| [b"/* \xe9 */", text.as_bytes()].concat();
    assert_eq!(headings(changed_calls(latin_1)), clean);
}

fn damage_and_a_rebuilt_binary_are_gaps() {
    let folder = built("calls");
    insn_trace(&folder, "--start-at leaf --limit 100 -o steps -- ./calls").success();
    assert_eq!(addresses(&traced(&folder, "-i steps")).len(), 100);
    damage::survives(folder.path(), "steps", "insn-trace -i steps --calls", 20);
    let (path, saved) =
        (folder.path().join("steps"), std::fs::read(folder.path().join("steps")).unwrap());
    std::fs::write(&path, &saved[..saved.len() - 2]).unwrap();
    assert_eq!(gaps(&traced(&folder, "-i steps")), ["the saved trace is cut short"]);
    std::fs::write(&path, [b"HEATSTEP\x07", &saved[9..]].concat()).unwrap();
    insn_trace(&folder, "-i steps").fails_with("has version 7");

    std::fs::write(&path, saved).unwrap();
    std::fs::copy(folder.path().join("late.so"), folder.path().join("calls")).unwrap();
    let lines = traced(&folder, "-i steps");
    assert!(lines.len() == 1 && gaps(&lines)[0].contains("another build"), "{lines:?}");
}

fn what_cannot_be_stepped_is_explained() {
    let folder = built("threads");
    insn_trace(&folder, "-- ./absent").fails_with("cannot run ./absent: No such file");
    insn_trace(&folder, "--start-at nowhere -- true").fails_with("no function is named 'nowhere'");
    let outcome = insn_trace(&folder, "--start-at in_child -- ./threads again");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("never called in_child"),
        "{outcome:#?}"
    );
    // A process can have only one tracer.
    let inner = format!("{} insn-trace -- true", env!("CARGO_BIN_EXE_heatline"));
    let nested = insn_trace(&folder, &format!("--start-at nowhere -- {inner}"));
    assert!(nested.stderr.contains("ptrace is forbidden here"), "{nested:#?}");
}

/// Steps `busy` until it spins, has `end` stop the tracing, and checks that the program finishes.
fn outlives_the_trace(options: &[&str], end: fn(&mut Child, BufReader<ChildStdout>)) {
    let folder = built("busy");
    let mut command = tool("insn-trace", &folder);
    command.args(["--start-at", "spin"]).args(options).args(["--", "./busy"]);
    let mut tracer = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (input, mut output) = (tracer.stdin.take(), BufReader::new(tracer.stdout.take().unwrap()));
    assert_eq!((&mut output).lines().take(300).count(), 300);
    end(&mut tracer, output);
    drop(input);
    let outcome = tracer.wait_with_output().unwrap();
    assert_eq!(
        (outcome.status.code(), &*String::from_utf8_lossy(&outcome.stderr)),
        (Some(0), "finished\n")
    );
}

fn the_program_runs_on_after_the_limit() {
    for limit in 300..307 {
        outlives_the_trace(&["--limit", &limit.to_string()], |_, _| {});
    }
}

fn the_program_runs_on_after_the_pipe_is_closed() {
    outlives_the_trace(&[], |tracer, output| {
        drop(output);
        tracer.wait().unwrap();
    });
}

fn the_program_runs_on_after_the_tracer_is_told_to_end() {
    outlives_the_trace(&["--raw"], |tracer, mut output| {
        // SAFETY: the process is this test's own child, which has not been waited for.
        unsafe { libc::kill(tracer.id().cast_signed(), libc::SIGTERM) };
        // The program holds the pipe open too, so it is drained on the side.
        std::thread::spawn(move || std::io::copy(&mut output, &mut std::io::sink()));
        tracer.wait().unwrap();
    });
}

fn the_editor_says_how_many_times_each_line_ran() {
    let folder = built("calls");
    let root = folder.path().canonicalize().unwrap();
    insn_trace(&root, "--start-at main -o calls.trace -- ./calls").success();
    let mut server = tool("ls", &root);
    server.env("XDG_CACHE_HOME", root.join("cache"));
    let (mut client, source) =
        (Client::start(&mut server, &root, serde_json::json!({})), root.join("calls.c"));
    client.open(&source);
    for (marker, ending) in [("leaf line", "ran 38 times"), ("longjmp(way_out", "ran once")] {
        let line = line_of(&source, marker) - 1;
        client.until(|client| client.label(&source, line).is_some_and(|it| it.ends_with(ending)));
    }
}
