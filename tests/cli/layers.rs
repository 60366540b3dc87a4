//! The rules about which crate may know which library.

use std::process::Command;

use crate::support::{items, run};

/// A library, and the only packages that may depend on it outside their tests.
const KEEPERS: &[(&str, &[&str])] = &[
    ("salsa", &["heatline-analysis"]),
    ("tower-lsp", &["heatline-lang-server"]),
    ("lsp-types", &["heatline-lang-server"]),
    ("tokio", &["heatline-lang-server"]),
    ("gimli", &["heatline-debug-info"]),
    ("object", &["heatline-debug-info"]),
    ("capstone", &["heatline-disasm"]),
    ("iced-x86", &["heatline-disasm"]),
    ("framehop", &["heatline-profile"]),
    ("clap", &["heatline"]),
];

/// Data flows down this list: a package may depend only on those in earlier rows.
const LAYERS: &[&[&str]] = &[
    &["heatline-base", "heatline-type-graph"],
    &[
        "heatline-perf-data",
        "heatline-trace-dat",
        "heatline-btf",
        "heatline-intel-pt",
        "heatline-pprof",
        "heatline-disasm",
        "heatline-stepper",
    ],
    &["heatline-profile", "heatline-debug-info", "heatline-type-inference"],
    &["heatline-execution", "heatline-bpf"],
    &["heatline-analysis"],
    &["heatline-render"],
    &["heatline-lang-server"],
    &["heatline"],
];

fn packages() -> serde_json::Value {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version", "1"];
    run(Command::new(env!("CARGO")).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR"))).json()
        ["packages"]
        .take()
}

#[test]
fn dependencies_keep_to_their_layers() {
    let layer = |name: &str| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&name))
            .unwrap_or_else(|| panic!("{name} has no layer"))
    };
    for package in items(&packages()) {
        let name = package["name"].as_str().unwrap();
        for dependency in items(&package["dependencies"]).iter().filter(|it| it["kind"].is_null()) {
            let used = dependency["name"].as_str().unwrap();
            let is_allowed = match KEEPERS.iter().find(|(library, _)| *library == used) {
                Some((_, keepers)) => keepers.contains(&name),
                None => !used.starts_with("heatline") || layer(used) < layer(name),
            };
            assert!(is_allowed, "{name} may not depend on {used}");
        }
    }
}

/// `cargo install --git` refuses a repository in which two packages have binaries.
#[test]
fn one_package_owns_every_binary() {
    let packages = packages();
    let has_binary = |package: &&serde_json::Value| {
        items(&package["targets"]).iter().any(|target| target["kind"][0] == "bin")
    };
    assert_eq!(
        items(&packages).iter().filter(has_binary).map(|it| &it["name"]).collect::<Vec<_>>(),
        ["heatline"]
    );
}
