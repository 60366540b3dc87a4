//! Readable names for C++ and Rust symbols.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// A name can repeat its own parts, and so double in length with every few bytes.
const LENGTH_LIMIT: usize = 1 << 20;
/// In productions of the grammar, several of which make one level of templates.
const DEPTH_LIMIT: u32 = 256;

/// The name as its author wrote it, or unchanged if it is not mangled. Rust's hashes are left out.
pub fn demangle(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    // `@plt` and symbol versions follow the mangled part.
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    match rust(mangled).or_else(|| cpp(mangled)) {
        Some(readable) => readable + suffix,
        None => name.into_owned(),
    }
}

fn rust(mangled: &str) -> Option<String> {
    // A legacy Rust name is also a valid C++ one. Only the hash at its end tells them apart.
    let is_rust =
        mangled.starts_with("_R") || mangled.starts_with("_ZN") && mangled.contains("17h");
    is_rust
        .then(|| rustc_demangle::try_demangle(mangled).ok())
        .flatten()
        .map(|it| format!("{it:#}"))
}

fn cpp(mangled: &str) -> Option<String> {
    mangled.starts_with("_Z").then_some(())?;
    let options = ParseOptions::default().recursion_limit(DEPTH_LIMIT);
    let (symbol, mut name) =
        (Symbol::new_with_options(mangled, &options).ok()?, Limited::default());
    symbol
        .structured_demangle(&mut name, &DemangleOptions::new().recursion_limit(DEPTH_LIMIT))
        .ok()?;
    let suffixes = [
        ("(unsigned long)", "ul"),
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long long)", "ull"),
        ("(long long)", "ll"),
    ];
    Some(suffixes.into_iter().fold(name.0, with_suffix))
}

#[derive(Default)]
struct Limited(String);

impl fmt::Write for Limited {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LENGTH_LIMIT { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Writes `(unsigned long)64` as `64ul`, which is how gdb, c++filt and perf show it.
fn with_suffix(mut name: String, (cast, suffix): (&str, &str)) -> String {
    let casts: Vec<_> = name.rmatch_indices(cast).map(|(at, _)| at).collect();
    for at in casts {
        let after = &name[at + cast.len()..];
        let length = after.len()
            - after.trim_start_matches(|it: char| it.is_ascii_digit() || it == '-').len();
        if length > 0 {
            name.insert_str(at + cast.len() + length, suffix);
            name.replace_range(at..at + cast.len(), "");
        }
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_scheme() {
        for (mangled, readable) in [
            ("_ZN4shop5totalEi", "shop::total(int)"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("_ZN4shop5total17h0123456789abcdefE", "shop::total"),
            ("_RNvCs1234_4shop5total", "shop::total"),
            ("_Z4fillILm64ELln1EEvm", "void fill<64ul, -1l>(unsigned long)"),
            ("i", "i"),
        ] {
            assert_eq!(super::demangle(mangled.as_bytes()), readable);
        }
    }

    #[test]
    fn a_name_past_the_limits_stays_mangled() {
        // Each parameter is a pair of the one before.
        let pairs = |count| {
            let before = ('0'..='9').chain('A'..='Z').take(count);
            before.fold("_Z1f1pIiiE".to_owned(), |name, it| format!("{name}S_IS{it}_S{it}_E"))
        };
        assert_eq!(
            super::demangle(pairs(1).as_bytes()),
            "f(p<int, int>, p<p<int, int>, p<int, int> >)"
        );
        for name in [pairs(36), format!("_Z1f{}i", "P".repeat(100_000))] {
            assert!(super::demangle(name.as_bytes()) == name);
        }
    }
}
