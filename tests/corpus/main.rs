//! Comparisons with other people's recordings, real workloads and the reference tools, and the
//! tests that need ptrace.
//!
//! Each module lists its tests. One whose input is absent shows as ignored, never as passed.
//! `HEATLINE_CORPUS` names the corpus, `HEATLINE_WORKLOADS` what `benches/workloads/make` made,
//! and the reference tools are found on `PATH`.

#[path = "../support/mod.rs"]
mod support;

mod bpf;
mod btf;
mod damage;
mod data_types;
mod finding;
mod hardware_traces;
mod instructions;
mod needs;
mod perf_data;
mod pprof;
mod record;
mod server;
mod stepping;
mod trace;
mod type_truth;
mod workloads;

fn main() {
    let suites = [
        // One line for each module.
        btf::tests(),
        bpf::tests(),
        instructions::tests(),
        stepping::tests(),
        hardware_traces::tests(),
        finding::tests(),
        perf_data::tests(),
        server::tests(),
        pprof::tests(),
        record::tests(),
        trace::tests(),
        data_types::tests(),
        damage::tests(),
        type_truth::tests(),
        workloads::tests(),
    ];
    let tests = suites.into_iter().flatten().collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests).exit();
}
