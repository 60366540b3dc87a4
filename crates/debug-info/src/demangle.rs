//! Readable names for C++ and Rust symbols.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// A name can repeat its own parts, and so double in length with every few bytes.
const LENGTH_LIMIT: usize = 1 << 20;
/// In productions of the grammar, several of which make one level of templates.
const DEPTH_LIMIT: u32 = 256;

/// The name as its author wrote it. Rust's hashes are left out, and so is ThinLTO's.
pub fn demangle(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    // `@plt` and symbol versions follow the mangled part.
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let mangled = without_lto_hash(mangled);
    let readable = rust(mangled).or_else(|| constructor_template(mangled)).or_else(|| cpp(mangled));
    readable.unwrap_or_else(|| mangled.to_owned()) + suffix
}

/// ThinLTO adds one to a static function that it exports, and it changes with every edit.
fn without_lto_hash(name: &str) -> &str {
    let is_hash = |text: &str| text.parse::<u64>().is_ok();
    name.rsplit_once(".llvm.").filter(|(_, hash)| is_hash(hash)).map_or(name, |(name, _)| name)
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

/// cpp_demangle drops the first parameter of these, taking it for a return type. So it is given one.
fn constructor_template(mangled: &str) -> Option<String> {
    const MOST_TRIES: usize = 256;
    mangled.starts_with("_ZN").then_some(())?;
    // `B` starts a tag, which libc++ gives to all.
    let start = ["C1I", "C2I", "C1B", "C2B"].iter().filter_map(|it| mangled.find(it)).min()?;
    let mut ends =
        mangled[start..].match_indices('E').map(|(at, _)| start + at + 1).take(MOST_TRIES);
    let (name, parameters) = mangled.split_at(ends.find(|&end| parse(&mangled[..end]).is_some())?);
    // In any other function it shows.
    cpp(&format!("{name}v{parameters}"))
        .filter(|it| !parameters.is_empty() && !it.starts_with("void ") && !it.contains("(void, "))
}

fn parse(mangled: &str) -> Option<Symbol<&str>> {
    mangled.starts_with("_Z").then_some(())?;
    Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(DEPTH_LIMIT)).ok()
}

fn cpp(mangled: &str) -> Option<String> {
    let (symbol, mut name) = (parse(mangled)?, Limited::default());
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
            ("_ZL4growPv.llvm.17579345476425579441", "grow(void*)"),
            ("grow.llvm.123", "grow"),
            ("_ZN4CartC2IiEEPKcT_.cold", "Cart::Cart<int>(char const*, int) [clone .cold]"),
            ("_ZN4CartC2IiEEv", "Cart::Cart<int>()"),
            ("_ZN3C2I3addEi", "C2I::add(int)"),
            ("_ZN3C2I3addIiEElT_", "long C2I::add<int>(int)"),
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
