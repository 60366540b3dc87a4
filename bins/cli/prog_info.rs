//! `prog-info`

use std::path::PathBuf;
use std::process::ExitCode;

use heatline_analysis::{ProgramRequest, ProgramSource, Syntax};
use heatline_render::{json, text};

use crate::Tool;
use crate::flags::{Samples, Search, spool_if_stream};
use crate::output::{Color, print};

/// List the BPF programs of a recording, an object file or the running kernel
#[derive(clap::Parser)]
#[command(name = "prog-info", version, after_help = EXAMPLES)]
pub struct ProgInfo {
    /// A BPF object file [default: the programs of the recording]
    #[arg(conflicts_with_all = ["inputs", "live"])]
    object: Option<PathBuf>,
    /// The programs that are loaded now; needs CAP_SYS_ADMIN
    #[arg(long, conflicts_with = "inputs")]
    live: bool,
    /// Only the program with this id, tag or name, or with such a function; may be repeated
    #[arg(short, long = "prog", value_name = "PROGRAM")]
    programs: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Show eBPF instructions among their source lines, from an object file or --live
    #[arg(long, visible_alias = "xlated")]
    instructions: bool,
    /// Show JIT code among its source lines, from a recording or --live
    #[arg(long, visible_alias = "jited")]
    jit: bool,
    /// Intel's syntax rather than AT&T's
    #[arg(long, requires = "jit")]
    intel: bool,
    /// Print only the `# bpf_prog_info` lines of perf's header
    #[arg(long, alias = "header-only", conflicts_with_all = ["instructions", "jit", "format"])]
    header: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    color: Color,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

const EXAMPLES: &str = "\
Examples:
  prog-info                               the programs in ./perf.data, with their samples
  prog-info --prog 42 --jit               the machine code of one
  prog-info probe.bpf.o --instructions    eBPF among its source lines
  sudo prog-info --live                   what is loaded now";

impl Tool for ProgInfo {
    fn run(mut self) -> anyhow::Result<ExitCode> {
        let (output, mut db) = (&self.output, self.search.database());
        let terminal = output.color.terminal();
        let source = match self.object {
            _ if self.live => ProgramSource::RunningKernel,
            None => ProgramSource::Recording(self.samples.selection(&mut db)?),
            Some(path) => {
                spool_if_stream(&mut db, &path)?;
                if db.is_object_file(&path) {
                    ProgramSource::Object(path)
                } else {
                    self.samples.inputs.clear();
                    let mut selection = self.samples.selection(&mut db)?;
                    selection.recordings.push(path);
                    ProgramSource::Recording(selection)
                }
            }
        };
        let syntax = if output.intel { Syntax::Intel } else { Syntax::Att };
        let request = ProgramRequest {
            programs: self.programs,
            ebpf: output.instructions,
            jit: output.jit.then_some(syntax),
        };
        let programs = db.programs(&source, &request)?;
        print(&programs.warnings, |out| match output.format {
            Format::Text if output.header => text::perf_program_header(out, &programs),
            Format::Text => text::programs(out, &terminal, &programs),
            Format::Json => json::programs(out, &programs),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
