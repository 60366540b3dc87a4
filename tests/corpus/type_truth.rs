//! Whether the fields that are named are the ones really touched.
//!
//! Each program states where its objects' fields are, by taking their addresses. qemu runs it one
//! instruction at a time and logs the registers. An access's real address comes from those and the
//! instruction's text, so the verdict owes nothing to the lifters or to DWARF.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use heatline_analysis::{Config, DataType, Database, InstructionRow, ListingRequest, Target};
use heatline_base::{FileAddress, map_file};
use heatline_debug_info::{Elf, Image};
use libtest_mimic::Trial;

use crate::needs::{program, test};
use crate::support::{fixture, run};

const PROGRAMS: [&str; 8] = [
    "bank.c",
    "scene.cpp",
    "machine.rs",
    "router.c",
    "orders.cpp",
    "forest.rs",
    "heap.c",
    "lexer.rs",
];

/// By the ending of a source's name: a compiler, and the architecture that it compiles for.
const COMPILERS: [(&str, &str, &str); 9] = [
    (".c", "gcc", "x86_64"),
    (".c", "clang", "x86_64"),
    (".c", "aarch64-linux-gnu-gcc", "aarch64"),
    (".c", "clang --target=aarch64-linux-gnu", "aarch64"),
    (".cpp", "g++ -std=c++17", "x86_64"),
    (".cpp", "clang++ -std=c++17", "x86_64"),
    (".cpp", "aarch64-linux-gnu-g++ -std=c++17", "aarch64"),
    (".cpp", "clang++ -std=c++17 --target=aarch64-linux-gnu", "aarch64"),
    (".rs", "rustc --edition 2024 -C debug-assertions=no", "x86_64"),
];

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for source in PROGRAMS {
        for (_, compiler, arch) in COMPILERS.into_iter().filter(|it| source.ends_with(it.0)) {
            let name = compiler.split(' ').next().unwrap();
            let cross =
                if arch == "aarch64" { program("aarch64-linux-gnu-g++") } else { program("cc") };
            let needs = program(name).and(cross).and(program(&format!("qemu-{arch}")));
            tests.push(test(format!("type_truth::{source}::{name}::{arch}"), needs, move |qemu| {
                let scores = [0, 1, 2, 3].map(|level| check(source, compiler, level, &qemu));
                for (level, Score { right, wrong, unstated, unnamed, mistakes }) in scores.iter().enumerate() {
                    println!("truth {source} {name} {arch} -O{level}: {right} right, {wrong} wrong, {unstated} unstated, {unnamed} unnamed");
                    mistakes.values().for_each(|mistake| println!("    {mistake}"));
                    }
                let (right, wrong) = scores.iter().fold((0, 0), |sum, it| (sum.0 + it.right, sum.1 + it.wrong));
                assert!(scores.iter().all(|it| it.right >= 10) && right * 100 >= (right + wrong) * 99, "{scores:#?}");
            }));
        }
    }
    tests
}

/// Counts of distinct instructions. One is wrong if it ever is.
#[derive(Debug, Default)]
struct Score {
    right: usize,
    wrong: usize,
    /// A field is named, in memory of which the program states nothing.
    unstated: usize,
    /// A stated field is touched, and none is named.
    unnamed: usize,
    mistakes: BTreeMap<u64, String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Unnamed,
    Unstated,
    Right,
    Wrong,
}

#[derive(Debug)]
struct Fact {
    ty: String,
    path: String,
    bytes: Range<u64>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn facts(output: &str) -> Vec<Fact> {
    let fact = |line: &str| {
        let [ty, path, start, size] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let start = hex(start).unwrap();
        Fact {
            ty: ty.into(),
            path: path.into(),
            bytes: start..start + size.parse::<u64>().unwrap(),
        }
    };
    output.lines().map(fact).collect()
}

fn build(source: &str, compiler: &str, level: u32, binary: &Path) {
    // Odd levels are linked at a fixed address, where globals are plain constants.
    let (optimise, fixed) = match source.ends_with(".rs") {
        true => ("-Copt-level=", "-Crelocation-model=static"),
        false => ("-O", "-fno-pie -no-pie"),
    };
    let line =
        format!("{compiler} -g {optimise}{level} {}", if level % 2 == 1 { fixed } else { "" });
    let words: Vec<_> = line.split_whitespace().collect();
    run(Command::new(words[0])
        .args(&words[1..])
        .arg(fixture("types").join(source))
        .arg("-o")
        .arg(binary))
    .success();
}

fn check(source: &str, compiler: &str, level: u32, qemu: &Path) -> Score {
    let scratch = tempfile::tempdir().unwrap();
    let (binary, log) = (scratch.path().join("program"), scratch.path().join("log"));
    build(source, compiler, level, &binary);
    let image = Image::new(Elf::parse(&binary, map_file(&binary).unwrap()).unwrap(), None);
    let [begin, end] =
        ["trace_begin", "trace_end"].map(|it| image.binary().symbol_address(it).unwrap().0);
    let emulate = |options: &[&str]| {
        let mut command = Command::new(qemu);
        if qemu.ends_with("qemu-aarch64") {
            command.args(["-L", "/usr/aarch64-linux-gnu"]);
        }
        facts(run(command.args(options).arg(&binary)).success())
    };
    let bias = emulate(&[]).last().unwrap().bytes.start - begin;
    let text = image.binary().section_address(".text").unwrap().0 + bias;
    let filter = format!("{text:#x}+{:#x}", image.binary().section(".text").unwrap().len());
    let help = run(Command::new(qemu).arg("-h")).stdout;
    let step = if help.contains("-one-insn-per-tb") { "-one-insn-per-tb" } else { "-singlestep" };
    let facts =
        emulate(&[step, "-d", "cpu,nochain", "-dfilter", &filter, "-D", log.to_str().unwrap()]);

    let db = Database::new(Config::default(), Default::default());
    let mut rows = HashMap::<u64, InstructionRow>::new();
    let (mut verdicts, mut score) = (HashMap::new(), Score::default());
    for registers in steps(&log, begin + bias, end + bias) {
        let pc = registers["pc"] - bias;
        if let Some(symbol) = image.symbol_at(FileAddress(pc)).filter(|_| !rows.contains_key(&pc)) {
            let symbol = String::from_utf8_lossy(symbol.name).into_owned();
            let request = ListingRequest { symbol, with_types: true, ..ListingRequest::default() };
            let functions = db.binary_listing(&binary, &request).unwrap().functions;
            rows.extend(
                functions
                    .into_iter()
                    .flat_map(|it| it.instructions)
                    .map(|row| (row.address.0, row)),
            );
        }
        let Some((row, access)) = rows.get(&pc).and_then(|row| Some((row, row.access.as_ref()?)))
        else {
            continue;
        };
        let next = || (pc + 1..pc + 16).find(|it| rows.contains_key(it)).unwrap_or(0) + bias;
        let Some(address) = real_address(&row.text, &registers, next) else { continue };
        let bytes = address..address + u64::from(access.size);
        let here: Vec<_> = facts
            .iter()
            .filter(|it| it.bytes.start < bytes.end && bytes.start < it.bytes.end)
            .collect();
        let verdict = match &access.target {
            Target::Data(data) if !data.fields.is_empty() => {
                let on_stack = address.abs_diff(registers["sp"]) < 1 << 16;
                judge(data, &here, facts.iter().any(|it| it.ty == bare(&data.name)), on_stack)
            }
            _ if here.is_empty() => continue,
            _ => Verdict::Unnamed,
        };
        if verdict == Verdict::Wrong {
            let said = heatline_render::access_remark(access, "", 80);
            let function = row.frames.last().and_then(|it| it.symbol.clone()).unwrap_or_default();
            score
                .mistakes
                .insert(pc, format!("{pc:#x} {function:.40}: {}: {said}, but {here:x?}", row.text));
        }
        let worst = verdicts.entry(pc).or_insert(verdict);
        *worst = verdict.max(*worst);
    }
    let count = |wanted| verdicts.values().filter(|&&it| it == wanted).count();
    let (right, wrong) = (count(Verdict::Right), count(Verdict::Wrong));
    Score {
        right,
        wrong,
        unstated: count(Verdict::Unstated),
        unnamed: count(Verdict::Unnamed),
        ..score
    }
}

/// A type's name without its keyword, qualifiers and arguments.
fn bare(name: &str) -> &str {
    name.split('<').next().unwrap().rsplit([':', ' ']).next().unwrap()
}

fn judge(data: &DataType, here: &[&Fact], is_stated_type: bool, on_stack: bool) -> Verdict {
    let agrees = |path: &String, fact: &&Fact| {
        let path = format!(".{}.", path.replace("[]", "").replace("_vptr$", "_vptr."));
        let stated = format!(".{}.", fact.path);
        // A library's type may hold one of the program's, as a pair does.
        if is_stated_type {
            fact.ty == bare(&data.name) && path.starts_with(&stated)
        } else {
            path.contains(&stated) || stated.ends_with(&path)
        }
    };
    let is_right = |field: &heatline_analysis::Touched| {
        field.paths.iter().any(|path| here.iter().any(|fact| agrees(path, fact)))
    };
    let is_library = here.is_empty() || here.iter().any(|fact| fact.ty == "-");
    match (data.fields.iter().all(is_right), is_stated_type) {
        (true, _) => Verdict::Right,
        // Copies on the stack are not stated, but every other object of a stated type is.
        (_, true) if here.is_empty() && on_stack => Verdict::Unstated,
        (_, false) if is_library => Verdict::Unstated,
        _ => Verdict::Wrong,
    }
}

type Registers = HashMap<String, u64>;

/// The registers before each instruction, from the one at `begin` to the one at `end`.
fn steps(log: &Path, begin: u64, end: u64) -> Vec<Registers> {
    let (mut steps, mut lines, mut is_on) = (Vec::new(), Vec::new(), false);
    let markers = [begin, end].map(|pc| [format!("RIP={pc:016x}"), format!(" PC={pc:016x}")]);
    for line in BufReader::new(File::open(log).unwrap()).lines().map(Result::unwrap) {
        if line.starts_with("RAX=") || line.starts_with(" PC=") {
            steps.extend(is_on.then(|| registers(&lines)));
            lines.clear();
        }
        let [begins, ends] = markers.each_ref().map(|it| it.iter().any(|it| line.starts_with(it)));
        if ends {
            break;
        }
        is_on |= begins;
        lines.push(line);
    }
    steps
}

fn registers(lines: &[String]) -> Registers {
    let mut registers = Registers::new();
    for line in lines {
        if let Some(segment) = line.strip_prefix("FS =") {
            registers.insert("fs".into(), hex(segment.split(' ').nth(1).unwrap()).unwrap());
        } else if line.starts_with(['R', 'X']) || line.starts_with(" PC") {
            for (name, value) in
                line.replace(" =", "=").split_whitespace().filter_map(|it| it.split_once('='))
            {
                let name = match &*name.to_lowercase() {
                    "rip" => "pc".to_owned(),
                    "rsp" => "sp".to_owned(),
                    other => other.replace("x0", "x"),
                };
                registers.extend(hex(value).map(|value| (name, value)));
            }
        }
    }
    registers
}

/// The address of the operand that an instruction spells out.
fn real_address(text: &str, registers: &Registers, next: impl Fn() -> u64) -> Option<u64> {
    let text = text.split("  # ").next()?;
    let number = |text: &str| {
        let digits = text.trim_start_matches(['#', '-', '*']);
        let value = if digits.starts_with("0x") { hex(digits)? } else { digits.parse().ok()? };
        Some(if text.contains('-') { value.wrapping_neg() } else { value })
    };
    let register = |name: &str| match name {
        "" => Some(0),
        "%rip" => Some(next()),
        "%rsp" => Some(registers["sp"]),
        _ => registers.get(&name.replace('%', "").replace('w', "x")).copied(),
    };
    if let Some((_, operand)) = text.split_once('[').filter(|_| registers.contains_key("x0")) {
        let operand = operand.rsplit('[').next()?.split(']').next()?;
        let mut parts = operand.split(", ");
        let (base, second, extend) =
            (register(parts.next()?)?, parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let index = number(second).or_else(|| register(second))?;
        let index = if extend.starts_with("sxtw") {
            i64::from(index as i32).cast_unsigned()
        } else {
            index
        };
        return Some(
            base.wrapping_add(index << extend.split_once('#').map_or(Some(0), |it| number(it.1))?),
        );
    }
    let operands = text.rsplit(' ').next()?;
    let (displacement, inside) = match operands.split_once('(') {
        Some((before, rest)) => (before.rsplit(',').next()?, rest.split(')').next()?),
        None => {
            (operands.split(',').find(|it| it.starts_with("0x") || it.starts_with("%fs:"))?, "")
        }
    };
    let (segment, displacement) =
        displacement.strip_prefix("%fs:").map_or((0, displacement), |it| (registers["fs"], it));
    let mut parts = inside.split(',');
    let (base, index) = (register(parts.next()?)?, register(parts.next().unwrap_or(""))?);
    let scaled = index.wrapping_mul(parts.next().map_or(Some(1), number)?);
    let displacement =
        if displacement.trim_start_matches('*').is_empty() { 0 } else { number(displacement)? };
    let is_spelled = !text.starts_with("rep") && !text.starts_with("call   0x");
    is_spelled.then(|| [base, scaled, displacement].into_iter().fold(segment, u64::wrapping_add))
}
