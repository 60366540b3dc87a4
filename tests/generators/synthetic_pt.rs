//! `synthetic-pt SAVED_TRACE PERF_DATA`: encodes a stepped trace as Intel PT, and prints the
//! address of each instruction in it.

#![allow(dead_code, unreachable_pub, reason = "the tests use the rest of these modules")]

#[path = "../support/perf_writer.rs"]
mod perf_writer;
#[path = "../support/pt_writer.rs"]
mod pt_writer;

use std::io::{self, BufWriter, Write};

fn main() -> io::Result<()> {
    let [_, saved, recording] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err(io::Error::other("usage: synthetic-pt SAVED_TRACE PERF_DATA"));
    };
    let (file, traced) = pt_writer::encode(&std::fs::read(saved)?, pt_writer::Options::default());
    std::fs::write(recording, file.finish())?;
    let mut out = BufWriter::new(io::stdout().lock());
    traced.iter().try_for_each(|(_, address)| writeln!(out, "{address:x}"))?;
    out.flush()
}
