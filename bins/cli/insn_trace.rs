//! `insn-trace`

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use heatline_analysis::{Database, Filter, InsnRequest, Launch, Syntax, TimeRange};
use heatline_render::insn_trace::{self, Json, Stream, Text};
use heatline_render::printable;

use crate::Tool;
use crate::flags::{Search, Threads, spool_if_stream};
use crate::output::{Color, warn};

/// Show every executed instruction, from Intel PT, from branch records, or by stepping a program
#[derive(clap::Parser)]
#[command(name = "insn-trace", version, after_help = EXAMPLES)]
pub struct InsnTrace {
    /// A recording or a saved trace; repeat to show several in turn; - is standard input
    #[arg(
        short,
        long = "input",
        value_name = "FILE",
        default_value = "perf.data",
        conflicts_with = "command"
    )]
    inputs: Vec<PathBuf>,
    /// Stop after this many instructions; a stepped program then runs on at full speed
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    #[command(flatten)]
    stepping: Stepping,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stepping")]
struct Stepping {
    /// The program to step, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Run at full speed until this function is first called
    #[arg(long, alias = "start", value_name = "FUNCTION", requires = "command")]
    start_at: Option<String>,
    /// Save the trace rather than show it; every tool reads it with -i
    #[arg(short = 'o', long = "output", alias = "save", value_name = "FILE", requires = "command")]
    #[arg(conflicts_with_all = ["raw", "intel", "source", "data_type", "calls", "symbols", "dsos", "Threads"])]
    save: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// The event whose branch records to follow [default: Intel PT, else all that have them]
    #[arg(short, long, value_name = "NAME", conflicts_with = "command")]
    event: Option<String>,
    #[command(flatten)]
    threads: Threads,
    /// Only instructions in these binaries
    #[arg(short, long, value_name = "NAME,…", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only instructions in these functions; with --calls, these and what they call
    #[arg(
        short = 'S',
        long,
        short_alias = 's',
        alias = "symbol",
        value_name = "NAME,…",
        value_delimiter = ','
    )]
    symbols: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Bytes rather than assembly
    #[arg(long)]
    raw: bool,
    /// Intel's syntax rather than AT&T's
    #[arg(long, conflicts_with = "raw")]
    intel: bool,
    /// Add source lines and inline frames
    #[arg(long, alias = "srcline")]
    source: bool,
    /// Add the type and field that each instruction reads or writes
    #[arg(long, aliases = ["data-types", "code-with-type"])]
    data_type: bool,
    /// Show calls and returns, with the instructions and the time that each took
    #[arg(long, conflicts_with_all = ["raw", "intel", "source", "data_type"])]
    calls: bool,
    #[command(flatten)]
    color: Color,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// One object a line
    Json,
}

const EXAMPLES: &str = "\
Examples:
  perf record -e intel_pt//u ./app && insn-trace     all that ./app ran
  perf record -b ./app && insn-trace                 what led up to each sample
  insn-trace --start-at parse --source -- ./app      step from parse on, with no trace hardware
  insn-trace --calls -S main -- ./app                who calls what, in order
  insn-trace -o app.trace -- ./app && annotate -i app.trace    how often each line ran";

impl Tool for InsnTrace {
    fn run(self) -> anyhow::Result<ExitCode> {
        let mut db = self.search.database();
        let inputs = if self.stepping.command.is_empty() { &self.inputs[..] } else { &[] };
        inputs.iter().try_for_each(|path| spool_if_stream(&mut db, path))?;
        let request = self.request(self.filters.threads.time(&db, inputs)?);
        let warnings = match (&self.stepping.save, self.output.format) {
            (Some(path), _) => {
                let (count, warnings) = db.save_steps(&self.launch(), path)?;
                eprintln!("saved {count} instructions in {}", printable(&path.to_string_lossy()));
                warnings
            }
            (None, Format::Text) => {
                self.show(&db, &request, Text::new(self.output.color.terminal()))?
            }
            (None, Format::Json) => self.show(&db, &request, Json::new(&request))?,
        };
        warnings.iter().for_each(|warning| warn(warning));
        Ok(ExitCode::SUCCESS)
    }
}

impl InsnTrace {
    fn launch(&self) -> Launch {
        Launch {
            command: self.stepping.command.clone(),
            start_at: self.stepping.start_at.clone(),
            limit: self.limit,
            diverts_output: self.output.format == Format::Json && self.stepping.save.is_none(),
        }
    }

    fn request(&self, time: Option<TimeRange>) -> InsnRequest {
        let InsnTrace { filters, output, .. } = self;
        InsnRequest {
            time,
            filter: Filter {
                event: filters.event.clone(),
                dsos: filters.dsos.clone(),
                ..filters.threads.filter()
            },
            symbols: filters.symbols.clone(),
            syntax: (!output.raw).then_some(if output.intel { Syntax::Intel } else { Syntax::Att }),
            source: output.source,
            data_types: output.data_type,
            calls: output.calls,
            limit: self.limit,
        }
    }

    fn show(
        &self,
        db: &Database,
        request: &InsnRequest,
        format: impl insn_trace::Format,
    ) -> anyhow::Result<Vec<String>> {
        // Past the standard library's line buffer, which would search every write.
        let mut stream =
            Stream::new(format, File::from(std::io::stdout().as_fd().try_clone_to_owned()?));
        let warnings = if self.stepping.command.is_empty() {
            db.trace_instructions(&self.inputs, request, &mut stream)
        } else {
            db.step_program(&self.launch(), request, &mut stream)
        };
        stream.finish()?;
        Ok(warnings?)
    }
}
