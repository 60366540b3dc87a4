//! `prof-report`

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap::error::ErrorKind;
use heatline_analysis::{
    Baseline, Bound, Columns, Database, Direction, FlameRequest, ReportRequest, Selection,
    TreeRequest,
};
use heatline_render::{Terminal, csv, export, json, text};

use crate::Tool;
use crate::compare::{self, Comparing};
use crate::flags::{Samples, Search};
use crate::output::{Color, print};

/// The exit status of a check that was made and failed.
const GROWN: u8 = 3;

/// Show tables, call trees and flame graphs of cost, compare recordings, or export them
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
    comparing: Comparing,
    /// Exit with 3 if all samples, or a function's total, grew by more than this beyond noise; may be repeated
    #[arg(long, value_name = "[FUNCTION=]PERCENT", value_parser = compare::bound, requires = "baseline", help_heading = "Comparing")]
    max_growth: Vec<Bound>,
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
    /// What the numbers of folded stacks and the widths of a flame graph count
    #[arg(long, value_enum, default_value_t)]
    weight: Weight,
    #[command(flatten)]
    color: Color,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Folded,
    #[value(alias = "flamegraph")]
    Svg,
    Pprof,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Weight {
    #[default]
    Period,
    Samples,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    Comm,
    Pid,
    Tid,
    Cpu,
    #[value(alias = "labels")]
    Label,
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
  prof-report --sort comm,dso --format csv
  prof-report --format svg > flame.svg
  prof-report --baseline perf.data.old what changed since the last recording
  prof-report --baseline main.pb.gz --max-growth 5 --max-growth parse=10";

impl Tool for ProfReport {
    fn run(self) -> anyhow::Result<ExitCode> {
        let terminal = self.output.color.terminal();
        let mut db = self.search.database();
        // A check's bound is its own allowance for the difference between runs.
        let tolerance = if self.max_growth.is_empty() { Baseline::DEFAULT_TOLERANCE } else { 0.0 };
        let baseline = self.comparing.baseline_with(&mut db, tolerance)?;
        if let Some(conflict) = self.conflict(baseline.is_some()) {
            ProfReport::command().error(ErrorKind::ArgumentConflict, conflict).exit();
        }
        let selection = self.samples.selection(&mut db)?;
        match (self.output.format, baseline) {
            (Format::Pprof, _) => {
                let profile = db.pprof(&selection, !self.no_inline)?;
                print(&profile.overview.warnings, |out| export::pprof(out, &profile))?;
            }
            (Format::Folded | Format::Svg, baseline) => {
                self.export_stacks(&db, &selection, baseline)?
            }
            (_, None) => self.show_costs(&db, &selection, &terminal)?,
            (_, Some(baseline)) if self.max_growth.is_empty() => {
                self.show_changes(&db, &selection, baseline, &terminal)?
            }
            (_, Some(baseline)) => return self.check(&db, &selection, &baseline, &terminal),
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl ProfReport {
    fn conflict(&self, has_baseline: bool) -> Option<&'static str> {
        let format = self.output.format;
        let is_export = matches!(format, Format::Folded | Format::Svg | Format::Pprof);
        let has_tree = self.tree_requests().next().is_some();
        let conflicts = [
            (
                format == Format::Pprof && has_baseline,
                "a pprof file holds one profile, so it takes no --baseline",
            ),
            (
                format == Format::Pprof && io::stdout().is_terminal(),
                "pprof is binary; redirect it, as > profile.pb.gz",
            ),
            (is_export && !self.max_growth.is_empty(), "--max-growth prints text, json or csv"),
            (
                self.focus.is_some() && (is_export || has_baseline),
                "--focus takes neither --baseline nor an export format",
            ),
            (
                has_baseline && (has_tree || is_export) && self.is_by_line(),
                "with --baseline, trees and flame graphs go by function; annotate compares lines",
            ),
            (
                has_baseline && has_tree && format == Format::Csv,
                "a tree with --baseline has no csv form; use json or folded",
            ),
            (
                has_baseline && self.sort.iter().any(|key| matches!(key, Key::Pid | Key::Tid)),
                "ids differ from run to run; with --baseline, sort by comm",
            ),
        ];
        conflicts.into_iter().find_map(|(applies, message)| applies.then_some(message))
    }

    fn show_costs(
        &self,
        db: &Database,
        selection: &Selection,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        let output = &self.output;
        let trees = self.tree_requests().map(|request| db.call_tree(selection, &request));
        let trees = trees.collect::<Result<Vec<_>, _>>()?;
        Ok(match (trees.first(), output.format) {
            (Some(first), Format::Text) => print(&first.overview.warnings, |out| {
                text::overview(out, terminal, &first.overview)?;
                text::call_tree(out, terminal, first)?;
                trees[1..].iter().try_for_each(|tree| {
                    writeln!(out).and_then(|()| text::call_tree(out, terminal, tree))
                })
            }),
            (Some(first), Format::Csv) => {
                print(&first.overview.warnings, |out| csv::call_trees(out, &trees))
            }
            _ => {
                let mut report = db.report(selection, self.report_request())?;
                let omitted = report.trim(
                    output.children,
                    output.percent_limit.unwrap_or(0.0),
                    self.row_limit(terminal),
                );
                print(&report.overview.warnings, |out| match output.format {
                    Format::Json => json::report(out, &report, &trees),
                    Format::Csv => csv::report(out, &report),
                    _ => text::report(out, terminal, &report, omitted),
                })
            }
        }?)
    }

    fn show_changes(
        &self,
        db: &Database,
        selection: &Selection,
        baseline: Baseline,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        let output = &self.output;
        let tree = |_| db.flame_graph(selection, &self.flame_request(Some(baseline.clone())));
        let tree = self.tree_requests().next().map(tree).transpose()?;
        if let (Some(tree), Format::Text) = (&tree, output.format) {
            return Ok(print(&tree.overview.warnings, |out| {
                text::compared_tree(out, terminal, tree, self.tree_limit())
            })?);
        }
        let mut comparison = db.compare(selection, &baseline, self.report_request())?;
        let omitted = comparison.trim(
            output.children,
            output.percent_limit.unwrap_or(0.0),
            self.row_limit(terminal),
        );
        Ok(print(&comparison.overview.warnings, |out| match output.format {
            Format::Json => json::comparison(out, &comparison, tree.as_ref()),
            Format::Csv => csv::comparison(out, &comparison),
            _ => text::comparison(out, terminal, &comparison, omitted),
        })?)
    }

    fn check(
        &self,
        db: &Database,
        selection: &Selection,
        baseline: &Baseline,
        terminal: &Terminal,
    ) -> anyhow::Result<ExitCode> {
        let check = db.check(selection, baseline, &self.max_growth)?;
        let printed = print(&check.overview.warnings, |out| match self.output.format {
            Format::Json => json::check(out, &check),
            Format::Csv => csv::check(out, &check),
            _ => text::check(out, terminal, &check),
        });
        // A closed pipe must not turn a failure into a pass.
        if check.outcomes.iter().any(|outcome| !outcome.passed) {
            return Ok(ExitCode::from(GROWN));
        }
        Ok(printed.map(|()| ExitCode::SUCCESS)?)
    }

    fn export_stacks(
        &self,
        db: &Database,
        selection: &Selection,
        baseline: Option<Baseline>,
    ) -> anyhow::Result<()> {
        let graph = db.flame_graph(selection, &self.flame_request(baseline))?;
        let weight = match self.output.weight {
            Weight::Period => export::Weight::Period,
            Weight::Samples => export::Weight::Samples,
        };
        Ok(print(&graph.overview.warnings, |out| match self.output.format {
            Format::Svg => export::svg(out, &graph, weight),
            _ => export::folded(out, &graph, weight),
        })?)
    }

    fn has(&self, option: Graph) -> bool {
        self.call_graph.iter().flatten().any(|&given| given == option)
    }

    fn is_by_line(&self) -> bool {
        self.has(Graph::Srcline) || self.sort.contains(&Key::Srcline)
    }

    fn row_limit(&self, terminal: &Terminal) -> Option<usize> {
        let is_on_screen = self.output.format == Format::Text && terminal.width.is_some();
        self.output.limit.or(is_on_screen.then_some(40)).filter(|&limit| limit > 0)
    }

    fn tree_limit(&self) -> f64 {
        self.output.percent_limit.unwrap_or(if self.output.format == Format::Text {
            0.5
        } else {
            0.0
        })
    }

    fn flame_request(&self, baseline: Option<Baseline>) -> FlameRequest {
        FlameRequest {
            inline: !self.no_inline,
            by_line: self.is_by_line(),
            from_leaves: self.has(Graph::Callee),
            baseline,
        }
    }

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
            labels: has(Key::Label),
        }
    }

    fn tree_requests(&self) -> impl Iterator<Item = TreeRequest> {
        let has = |option| self.has(option);
        let directions: &[Direction] = match (has(Graph::Caller), has(Graph::Callee), &self.focus) {
            (false, false, None) if self.call_graph.is_none() || has(Graph::None) => &[],
            (false, false, None) | (true, false, _) => &[Direction::Callees],
            (false, true, _) => &[Direction::Callers],
            _ => &[Direction::Callers, Direction::Callees],
        };
        directions.iter().map(move |&direction| TreeRequest {
            direction,
            by_line: self.is_by_line(),
            inline: !self.no_inline,
            focus: self.focus.clone(),
            percent_limit: self.tree_limit(),
        })
    }
}
