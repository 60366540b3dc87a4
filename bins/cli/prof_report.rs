//! `prof-report`

use std::io::Write;
use std::process::ExitCode;

use heatline_analysis::{Columns, Direction, ReportRequest, TreeRequest};
use heatline_render::{csv, json, text};

use crate::Tool;
use crate::flags::{Samples, Search};
use crate::output::{Color, Format, print};

/// Show tables and call trees of self and total cost
#[derive(clap::Parser)]
#[command(name = "prof-report", version, after_help = EXAMPLES)]
pub struct ProfReport {
    /// What makes a row
    #[arg(short, long, value_name = "KEY,…", value_delimiter = ',', default_value = "dso,sym")]
    sort: Vec<Key>,
    /// Show a call tree
    #[arg(short = 'g', long, value_name = "HOW,…", value_delimiter = ',', num_args = 0..=1)]
    call_graph: Option<Vec<Graph>>,
    /// Show the callers and callees of this function
    #[arg(long, value_name = "NAME")]
    focus: Option<String>,
    /// Count inlined code as part of the function that it is in
    #[arg(long)]
    no_inline: bool,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The most rows to show, or 0 for all [default: 40 on a terminal, else all]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Leave out what has a smaller total [default: 0.5 for a tree as text, else 0]
    #[arg(long, value_name = "PERCENT")]
    percent_limit: Option<f64>,
    /// Order rows by total cost rather than self cost
    #[arg(long)]
    children: bool,
    #[command(flatten)]
    color: Color,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    Comm,
    Pid,
    Tid,
    Cpu,
    Dso,
    #[value(alias = "symbol")]
    Sym,
    #[value(alias = "line")]
    Srcline,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Graph {
    /// A node for each source line rather than each function
    Srcline,
    /// From callers down to callees (the default)
    Caller,
    /// From the sampled code up to its callers
    Callee,
    /// No tree
    None,
}

const EXAMPLES: &str = "\
Examples:
  prof-report                          cost per function, from ./perf.data
  prof-report --sort srcline           cost per source line
  prof-report -g                       the call tree, from the top
  prof-report -g callee,srcline        the hottest lines, and the calls that lead to them
  prof-report --focus malloc           who calls one function, and what it calls
  prof-report --sort comm,dso --format csv";

impl Tool for ProfReport {
    fn run(self) -> anyhow::Result<ExitCode> {
        let (output, terminal) = (&self.output, self.output.color.terminal());
        let mut db = self.search.database();
        let selection = self.samples.selection(&mut db)?;
        let trees = self.tree_requests().map(|request| db.call_tree(&selection, &request));
        let trees = trees.collect::<Result<Vec<_>, _>>()?;

        match (trees.first(), output.format) {
            (Some(first), Format::Text) => print(&first.overview.warnings, |out| {
                text::overview(out, &terminal, &first.overview)?;
                text::call_tree(out, &terminal, first)?;
                trees[1..].iter().try_for_each(|tree| {
                    writeln!(out).and_then(|()| text::call_tree(out, &terminal, tree))
                })
            })?,
            (Some(first), Format::Csv) => {
                print(&first.overview.warnings, |out| csv::call_trees(out, &trees))?
            }
            _ => {
                let mut report = db.report(&selection, self.report_request())?;
                let is_on_screen = output.format == Format::Text && terminal.width.is_some();
                let limit = output.limit.or(is_on_screen.then_some(40)).filter(|&limit| limit > 0);
                let omitted =
                    report.trim(output.children, output.percent_limit.unwrap_or(0.0), limit);
                print(&report.overview.warnings, |out| match output.format {
                    Format::Text => text::report(out, &terminal, &report, omitted),
                    Format::Json => json::report(out, &report, &trees),
                    Format::Csv => csv::report(out, &report),
                })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl ProfReport {
    fn report_request(&self) -> ReportRequest {
        let has = |key| self.sort.contains(&key);
        let columns = Columns {
            dso: has(Key::Dso),
            symbol: has(Key::Sym),
            line: has(Key::Srcline),
            inline: !self.no_inline,
        };
        ReportRequest {
            columns,
            comm: has(Key::Comm),
            pid: has(Key::Pid),
            tid: has(Key::Tid),
            cpu: has(Key::Cpu),
        }
    }

    fn tree_requests(&self) -> impl Iterator<Item = TreeRequest> {
        let has = |option| self.call_graph.iter().flatten().any(|&given| given == option);
        let directions: &[Direction] = match (has(Graph::Caller), has(Graph::Callee), &self.focus) {
            (false, false, None) if self.call_graph.is_none() || has(Graph::None) => &[],
            (false, false, None) | (true, false, _) => &[Direction::Callees],
            (false, true, _) => &[Direction::Callers],
            _ => &[Direction::Callers, Direction::Callees],
        };
        let by_line = has(Graph::Srcline) || self.sort.contains(&Key::Srcline);
        let default_limit = if self.output.format == Format::Text { 0.5 } else { 0.0 };
        directions.iter().map(move |&direction| TreeRequest {
            direction,
            by_line,
            inline: !self.no_inline,
            focus: self.focus.clone(),
            percent_limit: self.output.percent_limit.unwrap_or(default_limit),
        })
    }
}
