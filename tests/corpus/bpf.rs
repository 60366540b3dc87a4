//! BPF programs against perf, llvm-objdump, and bpftool in a virtual machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{corpus, program, test};
use crate::support::{fixture, heatline, items, json, run, samples};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for name in ["programs", "callchains-z"] {
        let recording = corpus(&format!("recorded/bpf/{name}.perf.data"));
        tests.push(test(format!("bpf::same_as_perf::{name}"), recording, move |recording| {
            let expected = |what| recording.with_file_name(format!("{name}.{what}.expected"));
            same_header(&recording, &expected("header"));
            same_samples(&recording, &expected("report"));
        }));
    }
    for name in ["branch-spec-bpf", "zstd-bpf-aarch64", "user-events"] {
        let recording = corpus(&format!("public/perf/{name}.data"));
        tests.push(test(format!("bpf::header::{name}"), recording, |recording| {
            same_header(&recording, &recording.with_extension("data.expected"));
        }));
    }
    for object in crate::btf::objects() {
        let input = corpus(&object).zip(program("llvm-objdump"));
        tests.push(test(format!("bpf::objdump::{object}"), input, |(object, objdump)| {
            same_as_objdump(&objdump, &object)
        }));
    }
    let input = corpus("recorded/bpf/programs.perf.data").zip(corpus("recorded/btf/vmlinux.btf"));
    tests.push(test("bpf::kernel_fields", input, |(recording, btf)| {
        kernel_fields(&recording, &btf)
    }));
    // It needs root and takes a minute, so it is asked for.
    tests.push(test("bpf::live", std::env::var_os("HEATLINE_GUEST"), |_| live()));
    tests
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn same_header(recording: &Path, transcript: &Path) {
    let transcript = read(transcript);
    let is_ours =
        |line: &&str| line.starts_with("# bpf_prog_info") || line.starts_with("# \tsub_prog");
    let expected: Vec<_> = transcript.lines().filter(is_ours).collect();
    assert!(!expected.is_empty());
    let printed = heatline("prog-info", "/", &[recording, "--header".as_ref()]);
    assert_eq!(printed.success().lines().collect::<Vec<_>>(), expected);
}

fn same_samples(recording: &Path, report: &Path) {
    let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, count, dso, "[k]", _] if dso.starts_with("bpf_prog_") => {
            Some((dso.to_owned(), count.parse().ok()?))
        }
        _ => None,
    };
    let expected: BTreeMap<String, u64> = read(report).lines().filter_map(row).collect();
    let listed = json("prog-info", "/", &[recording]);
    let functions = items(&listed["programs"]).iter().flat_map(|it| items(&it["functions"]));
    let counts =
        functions.map(|it| (it["name"].as_str().unwrap().to_owned(), samples(&it["self"])));
    assert_eq!(expected.len(), 5);
    assert_eq!(counts.filter(|it| it.1 > 0).collect::<BTreeMap<_, _>>(), expected);
}

fn kernel_fields(recording: &Path, btf: &Path) {
    let options =
        ["--code-with-type", "-s", "account_system_call_entry", "-i", recording.to_str().unwrap()];
    let fields = |more: &[&str]| {
        let listing = json("annotate", "/", &[&options, more].concat());
        let instructions = items(&listing["functions"][0]["instructions"]).iter().filter(|it| {
            it["data_type"]["type"].as_str().is_some_and(|name| name.starts_with("struct "))
        });
        let mut fields: Vec<_> =
            instructions.filter_map(|it| it["data_type"]["field"].as_str()).collect();
        fields.dedup();
        fields.join(" ")
    };
    assert_eq!(fields(&[]), "calls switches checksum");
    assert_eq!(
        fields(&["-k", btf.to_str().unwrap()]),
        "tgid calls nvcsw switches checksum arg1 checksum"
    );
}

/// An instruction without what is only spelling: spaces, labels, the base of numbers, and whether
/// a narrow load's register is called `w` or `r`.
fn essence(text: &str) -> String {
    let text = text.split(" <").filter(|part| !part.ends_with('>')).collect::<Vec<_>>().join(" <");
    let text = text.trim_end_matches(" ll").replace("+ ", "+").replace("- ", "-").replace("pc", "");
    let text = if text.contains(" *)") { text.replace('w', "r") } else { text };
    let word = |word: &str| {
        let word = word.rsplit('#').next().unwrap();
        let (sign, digits) =
            word.strip_prefix('-').map_or((1, word.trim_start_matches('+')), |rest| (-1, rest));
        let number =
            digits.strip_prefix("0x").map_or(digits.parse(), |hex| i128::from_str_radix(hex, 16));
        number.map_or(word.to_owned(), |number| ((sign * number) as i32).to_string())
    };
    text.split([' ', '(', ')']).map(word).collect::<Vec<_>>().join(" ")
}

fn same_as_objdump(objdump: &Path, object: &Path) {
    let printed = run(Command::new(objdump).args(["-d", "--no-show-raw-insn"]).arg(object));
    let mut theirs = BTreeMap::new();
    for section in printed.success().split("Disassembly of section ").skip(1) {
        let name = section.split_once(":\n").unwrap().0;
        for (index, text) in section.lines().filter_map(|line| line.split_once(":\t")) {
            theirs.insert((name, index.trim().parse::<u64>().unwrap()), text.trim());
        }
    }
    let (listed, mut compared) = (json("prog-info", "/", &[object, "--instructions".as_ref()]), 0);
    for program in items(&listed["programs"]) {
        for (place, function) in items(&program["functions"]).iter().enumerate() {
            let section = if place == 0 { program["section"].as_str().unwrap() } else { ".text" };
            for ours in items(&function["instructions"]) {
                let text = theirs[&(section, ours["index"].as_u64().unwrap())];
                // An older LLVM lacks some instructions.
                if text != "<unknown>" {
                    assert_eq!(essence(ours["text"].as_str().unwrap()), essence(text), "{text}");
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 0);
}

const IN_GUEST: &str = r#"set -e
mkdir /sys/fs/bpf/meter
bpftool prog loadall /in/meter.bpf.o /sys/fs/bpf/meter
bpftool prog load /in/opcodes.bpf.o /sys/fs/bpf/opcodes
sleep 2
bpftool -j prog show >bpftool.json
/in/heatline prog-info --live --format json >heatline.json
grep -F '[bpf]' /proc/kallsyms >kallsyms
for name in meter_packets_by_flow count_calls opcodes; do
    bpftool prog dump xlated name $name linum >>bpftool.xlated
    /in/heatline prog-info --live --prog $name --instructions >>heatline.xlated
done
/in/heatline prog-info --live --jit >jit
chroot --userspec 65534:65534 / /in/heatline prog-info --live 2>refusal || echo "status $?" >>refusal
"#;

fn live() {
    let scratch = tempfile::tempdir().unwrap();
    let (input, output) = (scratch.path().join("in"), scratch.path().join("out"));
    std::fs::create_dir(&input).unwrap();
    for file in [
        PathBuf::from(env!("CARGO_BIN_EXE_heatline")),
        fixture("bpf/meter.bpf.o"),
        fixture("bpf/opcodes.bpf.o"),
    ] {
        std::fs::copy(&file, input.join(file.file_name().unwrap())).unwrap();
    }
    std::fs::write(input.join("script"), IN_GUEST).unwrap();
    run(Command::new(fixture("../../benches/tools/guest")).arg(input.join("script")).arg(&output))
        .success();

    let document = |name| serde_json::from_str::<Value>(&read(output.join(name))).unwrap();
    let (theirs, ours) = (document("bpftool.json"), document("heatline.json"));
    assert_eq!((items(&theirs).len(), items(&ours["programs"]).len()), (3, 3));
    let kallsyms = read(output.join("kallsyms"));
    for (theirs, ours) in items(&theirs).iter().zip(items(&ours["programs"])) {
        for key in
            "id type name tag gpl_compatible uid bytes_xlated bytes_jited bytes_memlock btf_id"
                .split(' ')
        {
            assert_eq!(ours[key], theirs[key], "{key}");
        }
        assert!(
            ours["loaded_at"].as_u64().unwrap().abs_diff(theirs["loaded_at"].as_u64().unwrap())
                <= 1
        );
        let map_ids: Vec<_> = items(&ours["maps"]).iter().map(|map| map["id"].clone()).collect();
        assert_eq!(map_ids, theirs["map_ids"].as_array().cloned().unwrap_or_default());
        for function in items(&ours["functions"]) {
            let [address, name] = ["address", "name"].map(|key| function[key].as_str().unwrap());
            assert!(kallsyms.contains(&format!("{} t {name}\t", &address[2..])), "{name}");
        }
    }
    let code = |name| {
        let is_code =
            |line: &&str| line.starts_with(';') || line.starts_with(' ') && line.contains(": (");
        read(output.join(name)).lines().filter(is_code).map(str::to_owned).collect::<Vec<_>>()
    };
    let (theirs, ours) = (code("bpftool.xlated"), code("heatline.xlated"));
    theirs.iter().zip(&ours).for_each(|(theirs, ours)| assert_eq!(ours, theirs));
    assert!(theirs.len() == ours.len() && ours.len() > 200);
    assert!(read(output.join("jit")).contains("htab_map_update_elem"));
    let refusal = read(output.join("refusal"));
    assert!(
        refusal.contains("needs CAP_SYS_ADMIN") && refusal.ends_with("status 1\n"),
        "{refusal}"
    );
}
