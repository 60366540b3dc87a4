//! `heatline-ls`

use std::io::Write;
use std::process::ExitCode;

use crate::Tool;

/// The language server, on standard input and output. An editor starts it.
#[derive(clap::Parser)]
#[command(name = "heatline-ls", version)]
pub struct Ls {
    /// Empty the cache of sampled binaries and sources, and exit
    #[arg(long)]
    clear_snapshots: bool,
    /// Some editors pass this to every server
    #[arg(long, hide = true)]
    stdio: bool,
}

impl Tool for Ls {
    fn run(self) -> anyhow::Result<ExitCode> {
        if !self.clear_snapshots {
            return Ok(heatline_lang_server::serve()?);
        }
        let megabytes = heatline_analysis::clear_snapshots()? as f64 / 1e6;
        crate::output::print(&[], |out| writeln!(out, "cleared {megabytes:.1} MB of snapshots"))?;
        Ok(ExitCode::SUCCESS)
    }
}
