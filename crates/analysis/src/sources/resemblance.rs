//! Telling which of some rewritten lines is which.

use std::borrow::Cow;

/// Pairs of indices, in order, of old lines and the new ones that they became. Lines that read
/// alike are paired first. Between those, lines are paired only if as many came as went.
pub(super) fn resembling_pairs(old: &[Cow<str>], new: &[Cow<str>]) -> Vec<(usize, usize)> {
    const MOST_COMPARISONS: usize = 10_000;
    let alike = match old.len().saturating_mul(new.len()) {
        2..=MOST_COMPARISONS => most_alike(old, new),
        _ => Vec::new(),
    };
    let (mut pairs, mut next) = (Vec::new(), (0, 0));
    for (a, b) in alike.into_iter().chain([(old.len(), new.len())]) {
        if a - next.0 == b - next.1 {
            pairs.extend((next.0..a).zip(next.1..b));
        }
        pairs.push((a, b));
        next = (a + 1, b + 1);
    }
    pairs.pop();
    pairs
}

/// The pairs, in order, whose resemblance adds up to the most.
fn most_alike(old: &[Cow<str>], new: &[Cow<str>]) -> Vec<(usize, usize)> {
    const LEAST_RESEMBLANCE: f32 = 0.5;
    let old: Vec<_> = old.iter().map(|line| words(line)).collect();
    let new: Vec<_> = new.iter().map(|line| words(line)).collect();
    // `best[a][b]` is the most that the lines from `a` and `b` on can add up to.
    let mut best = vec![vec![0.0_f32; new.len() + 1]; old.len() + 1];
    for a in (0..old.len()).rev() {
        for b in (0..new.len()).rev() {
            let share = resemblance(&old[a], &new[b]);
            let paired = if share >= LEAST_RESEMBLANCE { share + best[a + 1][b + 1] } else { 0.0 };
            best[a][b] = paired.max(best[a + 1][b]).max(best[a][b + 1]);
        }
    }
    let (mut pairs, mut a, mut b) = (Vec::new(), 0, 0);
    while best[a][b] > 0.0 {
        if best[a][b] == best[a + 1][b] {
            a += 1;
        } else if best[a][b] == best[a][b + 1] {
            b += 1;
        } else {
            pairs.push((a, b));
            (a, b) = (a + 1, b + 1);
        }
    }
    pairs
}

/// The names, numbers and punctuation marks of a line, sorted.
fn words(line: &str) -> Vec<&[u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let pieces = line.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
    let mut words: Vec<_> = pieces.filter(|word| !word.trim_ascii().is_empty()).collect();
    words.sort_unstable();
    words
}

/// The share of their bytes that two sorted lists of words have in common.
fn resemblance(a: &[&[u8]], b: &[&[u8]]) -> f32 {
    let mut others = b.iter().peekable();
    let shared = a.iter().filter(|word| {
        while others.next_if(|other| other < word).is_some() {}
        others.next_if_eq(word).is_some()
    });
    let shared: usize = shared.map(|word| word.len()).sum();
    let all: usize = a.iter().chain(b).map(|word| word.len()).sum();
    2.0 * shared as f32 / all.max(1) as f32
}
