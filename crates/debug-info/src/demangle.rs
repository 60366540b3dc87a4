//! Readable names for C++ and Rust symbols.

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
    mangled.starts_with("_Z").then(|| cpp_demangle::Symbol::new(mangled).ok()?.demangle().ok())?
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
            ("i", "i"),
        ] {
            assert_eq!(super::demangle(mangled.as_bytes()), readable);
        }
    }
}
