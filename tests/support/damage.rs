//! Runs a tool on cut and altered copies of a file. The copies follow from a seed, so a failure
//! can be repeated.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{run, tool};

/// xorshift64*
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 >> 12;
        self.0 ^= self.0 << 25;
        self.0 ^= self.0 >> 27;
        (self.0.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 16) as usize % limit.max(1)
    }
}

pub fn damaged(original: &[u8], seed: u64) -> Vec<u8> {
    let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
    let mut bytes = original.to_vec();
    if seed.is_multiple_of(4) {
        bytes.truncate(random.below(original.len()));
        return bytes;
    }
    for _ in 0..1 << random.below(7) {
        // Headers and tables, which decide how all else is read, lie at the two ends.
        let near = random.below(original.len().min(2048));
        let at = [
            near,
            original.len() - 1 - near,
            random.below(original.len()),
            random.below(original.len()),
        ][random.below(4)];
        match random.below(3) {
            0 => bytes[at] ^= 1 << random.below(8),
            1 => bytes[at] = random.below(256) as u8,
            _ => {
                let value = [0x00, 0x7f, 0x80, 0xff][random.below(4)];
                bytes[at & !3..]
                    .iter_mut()
                    .take(4 << random.below(2))
                    .for_each(|byte| *byte = value);
            }
        }
    }
    bytes
}

/// Damages `file` in the scratch `folder` `copies` times, and each time runs `heatline COMMAND`
/// there with 4 GB of address space and 5 s of CPU. It must answer, or complain and exit with 1.
/// `HEATLINE_DAMAGED_COPIES` sets another number of copies.
pub fn survives(folder: &Path, file: &str, command: &str, copies: u64) {
    let copies = std::env::var("HEATLINE_DAMAGED_COPIES").map_or(copies, |it| it.parse().unwrap());
    let path = folder.join(file);
    let original = std::fs::read(&path).unwrap();
    let words: Vec<_> = command.split(' ').collect();
    let plain = tool(words[0], folder);
    // The wall-clock limit catches a hang without failing on a busy machine.
    let limits = r#"ulimit -v 4194304 && ulimit -t 5 && exec timeout 60 "$@" >/dev/null"#;
    let mut limited = Command::new("sh");
    limited.args(["-c", limits, "sh"]).arg(plain.get_program()).args(&words).current_dir(folder);
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => limited.env(name, value),
            None => limited.env_remove(name),
        };
    }
    run(&mut limited).success();
    let (mut answers, mut slowest) = (0, Duration::ZERO);
    for seed in 0..copies {
        std::fs::write(&path, damaged(&original, seed)).unwrap();
        let start = Instant::now();
        let outcome = run(&mut limited);
        slowest = slowest.max(start.elapsed());
        answers += u64::from(outcome.code == Some(0));
        let is_orderly = outcome.code == Some(0)
            || outcome.code == Some(1) && outcome.stderr.contains("error: ");
        if !is_orderly || outcome.stderr.contains("panicked") {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join(format!("{seed}-{}", file.replace('/', "-")));
            std::fs::copy(&path, &kept).unwrap();
            panic!(
                "`{command}` on {} ended with {:?}:\n{}",
                kept.display(),
                outcome.code,
                outcome.stderr
            );
        }
    }
    std::fs::write(&path, original).unwrap();
    let refusals = copies - answers;
    println!("{command}: {answers} answers and {refusals} refusals, the slowest in {slowest:.2?}");
}
