//! `trace-report`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, CommandFactory};
use heatline_analysis::Database;
use heatline_analysis::trace::{Question, Style, TraceRequest, parse_duration};
use heatline_render::trace::{self, TextOptions};

use crate::Tool;
use crate::flags::{Search, Threads, spool_if_stream};
use crate::output::{Color, print, warn};

/// Show the events of a trace.dat with typed arguments, or the tracepoints of a perf.data
#[derive(clap::Parser)]
#[command(name = "trace-report", version, after_help = EXAMPLES)]
pub struct TraceReport {
    /// The trace, as with -i
    #[arg(value_name = "FILE", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The trace; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "trace.dat")]
    input: PathBuf,
    /// BTF of the traced kernel, or of a module that the file is named after; may be repeated
    #[arg(long, value_name = "FILE")]
    btf: Vec<PathBuf>,
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Events")]
struct Events {
    /// Only calls of these functions; * and ? are wildcards
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    function: Vec<String>,
    /// Only calls that took this long, as 50us or 1.5ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    min_duration: Option<u64>,
    /// Only where this holds of arguments, fields, ret or duration; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
    #[command(flatten)]
    by_name: ByName,
    #[command(flatten)]
    threads: Threads,
}

#[derive(clap::Args)]
struct ByNameFlags {
    /// Only these events or functions, as in trace-cmd; may be repeated
    #[arg(
        short = 'F',
        long,
        short_alias = 'e',
        alias = "event",
        value_name = "NAME,…[: CONDITION]"
    )]
    filter: Vec<String>,
    /// Leave out what each -F after this matches
    #[arg(short = 'v')]
    invert: bool,
}

/// As in trace-cmd, the meaning of `-F` depends on whether `-v` came before it.
struct ByName {
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl clap::FromArgMatches for ByName {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ByNameFlags { filter: mut wanted, invert } = ByNameFlags::from_arg_matches(matches)?;
        let turn = matches.index_of("invert").filter(|_| invert).unwrap_or(usize::MAX);
        let before = matches.indices_of("filter").into_iter().flatten().filter(|&at| at < turn);
        Ok(ByName { unwanted: wanted.split_off(before.count()), wanted })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl clap::Args for ByName {
    fn augment_args(command: clap::Command) -> clap::Command {
        ByNameFlags::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        ByNameFlags::augment_args_for_update(command)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Show calls, self time, total time and the worst case for each function
    #[arg(long, conflicts_with_all = ["raw", "no_plugins"])]
    summary: bool,
    /// Add the commonest values of each argument and result to the summary
    #[arg(long, requires = "summary")]
    values: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show times to the nanosecond
    #[arg(short = 't', long = "ns")]
    nanoseconds: bool,
    /// Use trace-cmd's narrower latency columns
    #[arg(short = 'l')]
    latency: bool,
    /// Show each event's raw fields
    #[arg(short = 'R')]
    raw: bool,
    /// Show each event as its own format says, without short forms or typed arguments
    #[arg(short = 'N')]
    no_plugins: bool,
    /// Name the function at each closing brace
    #[arg(long)]
    tail: bool,
    /// Leave out the call chains of a perf.data
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    #[command(flatten)]
    color: Color,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// One object a line, or one document for --summary
    Json,
    /// Only for --summary
    Csv,
    /// Chrome's trace format, which Perfetto opens
    Chrome,
}

const EXAMPLES: &str = "\
Examples:
  trace-cmd record -p function_graph -O funcgraph-args -g do_sys_openat2 ls
  trace-report                                   every event of ./trace.dat
  trace-report --summary                         calls and time per function
  trace-report --function 'vfs_*' --min-duration 50us
  trace-report --where 'item == NR_FILE_MAPPED'  calls with this argument
  trace-report --where 'ret == -ENOENT'          calls that failed so
  trace-report -F 'sched_switch: next_pid != 0'
  trace-report --format chrome > trace.json      for Perfetto";

fn duration(text: &str) -> Result<u64, &'static str> {
    parse_duration(text).ok_or("expected a number and ns, us, ms or s, as 50us")
}

impl Tool for TraceReport {
    fn run(self) -> anyhow::Result<ExitCode> {
        let (output, terminal) = (&self.output, self.output.color.terminal());
        let misuse = match (output.summary, output.format) {
            (true, Format::Chrome) => Some("--summary has no chrome format"),
            (false, Format::Csv) => Some("--format csv needs --summary"),
            _ => None,
        };
        if let Some(message) = misuse {
            TraceReport::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        let mut db = self.search.database();
        let request = self.request(&mut db)?;

        if output.summary {
            let table = db.call_table(&request)?;
            print(&table.warnings, |out| match output.format {
                Format::Json => trace::table_json(out, &table),
                Format::Csv => trace::table_csv(out, &table),
                _ => trace::table_text(out, &terminal, &table),
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let events = db.trace(&request)?;
        let options = TextOptions {
            nanoseconds: output.nanoseconds,
            is_compact: output.latency,
            names_exits: output.tail,
        };
        let written = print(&[], |out| match output.format {
            Format::Json => trace::json_lines(out, &events),
            Format::Chrome => trace::chrome(out, &events),
            _ => trace::text(out, &events, options),
        });
        events.take_warnings().iter().for_each(|warning| warn(warning));
        written?;
        Ok(ExitCode::SUCCESS)
    }
}

impl TraceReport {
    fn request(&self, db: &mut Database) -> anyhow::Result<TraceRequest> {
        let Events { function, min_duration, conditions, by_name, threads } = &self.events;
        let slow = min_duration.map(|nanoseconds| format!("duration >= {nanoseconds}"));
        let path = self.file.as_ref().unwrap_or(&self.input);
        spool_if_stream(db, path)?;
        Ok(TraceRequest {
            path: path.clone(),
            btf: self.btf.clone(),
            question: Question {
                threads: threads.filter(),
                time: threads.time(db, std::slice::from_ref(path))?,
                functions: function.clone(),
                conditions: conditions.iter().cloned().chain(slow).collect(),
                events: by_name.wanted.clone(),
                excluded_events: by_name.unwanted.clone(),
            },
            style: match self.output {
                Output { raw: true, .. } => Style::Raw,
                Output { no_plugins: true, .. } => Style::Plain,
                _ => Style::Short,
            },
            with_stacks: !(self.output.hide_call_graph
                || self.output.summary
                || self.output.format == Format::Chrome),
            with_values: !self.output.summary || self.output.values,
        })
    }
}
