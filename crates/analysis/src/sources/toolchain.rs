//! The sources of Rust's standard library, which debug info names as `/rustc/COMMIT/…`.

use std::path::{Path, PathBuf};

use heatline_base::{FxHashMap, map_file};

#[derive(Default)]
pub(super) struct Toolchains {
    by_commit: FxHashMap<String, Option<PathBuf>>,
}

impl Toolchains {
    /// The file in the `rust-src` component of the toolchain that was built from that commit.
    pub(super) fn source(&mut self, path: &Path) -> Option<PathBuf> {
        let (commit, rest) = path.to_str()?.strip_prefix("/rustc/")?.split_once('/')?;
        let sources = self.by_commit.entry(commit.to_owned()).or_insert_with(|| sources_of(commit));
        Some(sources.as_ref()?.join(rest))
    }
}

fn sources_of(commit: &str) -> Option<PathBuf> {
    let home = std::env::var_os("RUSTUP_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".rustup")))?;
    home.join("toolchains").read_dir().ok()?.flatten().find_map(|toolchain| {
        let rustlib = toolchain.path().join("lib/rustlib");
        let sources = Some(rustlib.join("src/rust")).filter(|sources| sources.is_dir())?;
        let manifest = map_file(&rustlib.join("multirust-channel-manifest.toml")).ok()?;
        memchr::memmem::find(&manifest, commit.as_bytes()).map(|_| sources)
    })
}
