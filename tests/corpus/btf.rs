//! Real kernels' BTF against bpftool, pahole and clang.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::needs::{corpus, program, test};
use crate::support::{heatline, items, json, run};

const KERNELS: [&str; 4] = [
    "recorded/btf/vmlinux.btf",
    "public/btf/vmlinux-x86_64.btf",
    "public/btf/vmlinux-aarch64.btf",
    "public/btf/vmlinux-i386.btf",
];

const SPLIT: [(&str, &str); 5] = [
    ("recorded/btf/nf_conntrack.btf", KERNELS[0]),
    ("recorded/btf/overlay.btf", KERNELS[0]),
    ("recorded/btf/virtio_blk.btf", KERNELS[0]),
    ("public/btf/openvswitch-i386.btf", KERNELS[3]),
    ("public/btf/testmod.btf", "public/btf/testmod.base.btf"),
];

/// The BPF object files of the corpus.
pub(crate) fn objects() -> Vec<String> {
    let public = ["ksym", "loader", "relocs", "tags"].iter();
    let public =
        public.flat_map(|name| ["el", "eb"].map(|order| format!("public/btf/{name}-{order}.elf")));
    public.chain(["late", "subprogs"].map(|name| format!("recorded/bpf/{name}.bpf.o"))).collect()
}

pub(crate) fn tests() -> Vec<Trial> {
    let (mut tests, objects) = (Vec::new(), objects());
    let alone = KERNELS.into_iter().chain([SPLIT[4].1]).chain(objects.iter().map(String::as_str));
    for (file, base) in alone.map(|file| (file, None)).chain(SPLIT.map(|it| (it.0, Some(it.1)))) {
        let input = corpus(file).zip(program("bpftool"));
        tests.push(test(format!("btf::bpftool::{file}"), input, move |(file, bpftool)| {
            same_as_bpftool(&bpftool, &file, base.map(|base| corpus(base).unwrap()).as_deref());
        }));
    }
    for kernel in KERNELS {
        let input = corpus(kernel).zip(program("pahole"));
        tests.push(test(format!("btf::pahole::{kernel}"), input, |(file, pahole)| {
            same_as_pahole(&pahole, &file)
        }));
    }
    let input = corpus(KERNELS[0]).zip(program("clang"));
    tests.push(test("btf::headers_compile", input, |(file, clang)| headers_compile(&clang, &file)));
    let input = corpus("recorded/ftrace/openat-v7-zstd.dat").zip(corpus(KERNELS[0]));
    tests.push(test("btf::in_a_trace", input, |(trace, kernel)| {
        assert!(
            heatline("btf-dump", "/", &[&trace]).success()
                == heatline("btf-dump", "/", &[kernel]).success()
        );
        heatline("btf-dump", "/", &[trace.with_file_name("openat-v6.dat")])
            .fails_with("holds no BTF");
    }));
    let input = corpus(SPLIT[1].0).zip(corpus(KERNELS[1]));
    tests.push(test("btf::another_kernel_does_not_fit", input, |(module, kernel)| {
        heatline("btf-dump", "/", &[&*module, "--base".as_ref(), &kernel])
            .fails_with("does not fit");
    }));
    tests
}

fn same_as_bpftool(bpftool: &Path, file: &Path, base: Option<&Path>) {
    let base: Vec<&Path> = base.iter().flat_map(|&base| ["-B".as_ref(), base]).collect();
    for (ours, theirs) in
        [("raw", ["format", "raw"]), ("c", ["format", "c"]), ("json", ["-j", "-j"])]
    {
        let expected = run(Command::new(bpftool)
            .args(&base)
            .args(["btf", "dump", "file"])
            .arg(file)
            .args(theirs));
        let printed = heatline(
            "btf-dump",
            "/",
            &[&base[..], &[file, "--format".as_ref(), ours.as_ref()]].concat(),
        );
        assert!(printed.success() == expected.success(), "the {ours} forms differ");
    }
}

fn headers_compile(clang: &Path, kernel: &Path) {
    let scratch = tempfile::tempdir().unwrap();
    let layouts =
        json("btf-dump", "/", &[kernel.to_str().unwrap(), "--layout", "-t", "task_struct"]);
    let check = format!(
        "_Static_assert(sizeof(struct task_struct) == {}, \"\");",
        layouts["types"][0]["size"]
    );
    for chosen in [&[][..], &["-t", "task_struct", "-t", "tcp_*"]] {
        let header =
            heatline("btf-dump", "/", &[&[kernel.to_str().unwrap(), "-f", "c"], chosen].concat());
        std::fs::write(scratch.path().join("check.c"), [header.success(), &check].concat())
            .unwrap();
        // The kernel embeds named structs as anonymous members.
        let options = "-target bpf -fms-extensions -Wno-microsoft-anon-tag -fsyntax-only check.c";
        run(Command::new(clang).args(options.split(' ')).current_dir(&scratch)).success();
    }
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    name: String,
    size: u64,
    /// Each one's offset in bits, and its size.
    members: Vec<(u64, u64)>,
    holes: u64,
    hole_bytes: u64,
    padding: u64,
}

fn same_as_pahole(pahole: &Path, kernel: &Path) {
    let printed =
        run(Command::new(pahole).args(["-F", "btf", "--suppress_aligned_attribute"]).arg(kernel));
    let theirs: BTreeSet<_> =
        printed.success().split("\nstruct ").skip(1).map(pahole_shape).collect();
    let layouts = json("btf-dump", "/", &[kernel, "--layout".as_ref()]);
    let ours: BTreeSet<_> = items(&layouts["types"]).iter().filter_map(our_shape).collect();
    let differing: Vec<_> = theirs
        .difference(&ours)
        .map(|it| (it, ours.iter().find(|ours| ours.name == it.name)))
        .collect();
    assert!(theirs.len() > 1000);
    assert!(
        differing.is_empty(),
        "{} of {}: {:?}",
        differing.len(),
        theirs.len(),
        &differing[..differing.len().min(4)]
    );
}

fn our_shape(layout: &Value) -> Option<Shape> {
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let members = || items(&layout["fields"]).iter().filter(|field| field["depth"] == 0);
    let holes =
        || members().map(|it| number(&it["hole_before"]["bytes"])).filter(|&bytes| bytes > 0);
    let place = |it: &Value| {
        (8 * number(&it["offset"]) + number(&it["bits"]["offset"]), number(&it["size"]))
    };
    Some(Shape {
        name: layout["name"].as_str()?.strip_prefix("struct ")?.to_owned(),
        size: number(&layout["size"]),
        members: members().map(place).collect(),
        holes: holes().count() as u64,
        hole_bytes: holes().sum(),
        padding: number(&layout["padding"]["bytes"]),
    })
}

/// From the text that follows `struct `.
fn pahole_shape(text: &str) -> Shape {
    let mut shape = Shape { name: text.split(' ').next().unwrap().to_owned(), ..Shape::default() };
    let own_lines = text
        .lines()
        .skip(1)
        .take_while(|line| !line.starts_with('}'))
        .filter(|line| !line.starts_with("\t\t"));
    for (code, comment) in own_lines.filter_map(|line| line.strip_suffix("*/")?.rsplit_once("/*")) {
        if code.trim().is_empty() {
            for (key, value) in comment.split(',').filter_map(|fact| fact.split_once(':')) {
                let field = match key.trim() {
                    "size" => &mut shape.size,
                    "holes" => &mut shape.holes,
                    "sum holes" => &mut shape.hole_bytes,
                    "padding" => &mut shape.padding,
                    _ => continue,
                };
                *field = value.trim().parse().unwrap();
            }
            continue;
        }
        match comment.split([' ', ':']).filter_map(|word| word.parse().ok()).collect::<Vec<u64>>()[..]
        {
            [offset, size] => shape.members.push((8 * offset, size)),
            [offset, bit, size] => shape.members.push((8 * offset + bit, size)),
            _ => {}
        }
    }
    shape
}
