//! Building the programs of `fixtures/insn`, and reading what `insn-trace` prints.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::perf_writer::{BRANCH_STACK, Event};
use super::{Outcome, heatline, run, scratch_copy};

/// A scratch folder with `program` built in it.
pub fn built(program: &str) -> tempfile::TempDir {
    let folder = scratch_copy("insn");
    build(folder.path(), program);
    folder
}

/// Binding at load time keeps the dynamic linker out of the steps.
pub fn build(folder: &Path, program: &str) {
    let cc = |words: &str| {
        run(Command::new("cc").args(words.split(' ')).current_dir(folder)).success().len()
    };
    cc(&format!("-g -O1 -Wl,-z,now -o {program} {program}.c -pthread -ldl"));
    cc("-g -O1 -shared -fPIC -o late.so late.c");
}

pub fn branch_event(branch_sample_type: u64) -> Event {
    Event { name: "cycles", fields: BRANCH_STACK, branch_sample_type, ..Event::default() }
}

pub fn insn_trace(folder: impl AsRef<Path>, words: &str) -> Outcome {
    heatline("insn-trace", folder, &words.split(' ').collect::<Vec<_>>())
}

/// The lines of `insn-trace --format json WORDS`.
#[track_caller]
pub fn traced(folder: impl AsRef<Path>, words: &str) -> Vec<Value> {
    let outcome = insn_trace(folder, &format!("--format json {words}"));
    outcome.success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The thread and address of each line that is no gap.
pub fn addresses(lines: &[Value]) -> Vec<(i32, u64)> {
    let address =
        |line: &Value| u64::from_str_radix(line["ip"].as_str()?.strip_prefix("0x")?, 16).ok();
    lines.iter().filter_map(|line| Some((line["tid"].as_i64()? as i32, address(line)?))).collect()
}

pub fn gaps(lines: &[Value]) -> Vec<&str> {
    lines.iter().filter_map(|line| line["gap"].as_str()).collect()
}

/// Compares long lists without printing them.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(ours: &[T], theirs: &[T]) {
    if let Some(index) =
        (0..ours.len().max(theirs.len())).find(|&it| ours.get(it) != theirs.get(it))
    {
        let around = |list: &[T]| {
            format!("{:x?}", list.iter().skip(index.saturating_sub(2)).take(5).collect::<Vec<_>>())
        };
        panic!(
            "{} and {} items differ at {index}:\n{}\n{}",
            ours.len(),
            theirs.len(),
            around(ours),
            around(theirs)
        );
    }
    assert!(!ours.is_empty());
}
