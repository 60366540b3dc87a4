//! Runs heatline beside the tools that it replaces, and prints ratios and peak memory as Markdown.
//!
//! `cargo bench --bench peers [SUITE…]`. `HEATLINE_WORKLOADS` names what `benches/workloads/make`
//! made, and the peers are found on `PATH`. A comparison whose input is absent says so.

mod btf;
mod data_types;
mod flame;
mod instructions;
mod kernel;
mod lines;
mod measure;
mod scale;
mod server;
mod server_requests;
mod trace;

const SUITES: &[(&str, fn())] = &[
    // One line for each suite.
    ("lines", lines::run),
    ("types", data_types::run),
    ("btf", btf::run),
    ("trace", trace::run),
    ("kernel", kernel::run),
    ("instructions", instructions::run),
    ("flame", flame::run),
    ("merge", flame::merge),
    ("scale", scale::run),
    ("server", server::run),
    ("requests", server_requests::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    for (name, run) in SUITES {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            run();
        }
    }
}
