//! No damaged input makes a tool panic, abort or hang.

use crate::support::damage::survives;
use crate::support::scratch_copy;

fn check(folder: &str, file: &str, command: &str) {
    survives(scratch_copy(folder).path(), file, command, 50);
}

#[test]
fn recordings() {
    check("profiles/c", "perf.data", "prof-report -g srcline");
    check(
        "profiles/c",
        "pipe.data",
        "prof-report -i pipe.data --sort comm,cpu,dso,sym --format csv",
    );
    check("profiles/c", "zstd.data", "annotate -i zstd.data");
    check("profiles/rust", "perf.data", "annotate -s steps");
}

#[test]
fn binaries() {
    check("profiles/c", "ledger", "annotate -s settle");
    check("profiles/c", "ledger", "annotate ledger.c");
    check("profiles/rust", "collatz", "prof-report -g --format json");
    check("profiles/aarch64", "snapshot-lld", "annotate --binary snapshot-lld -s middle");
}
