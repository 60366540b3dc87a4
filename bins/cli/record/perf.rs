//! Choosing perf's options, and running it.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, bail};
use clap::ValueEnum;
use heatline_analysis::Program;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::remedy;

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub(super) struct Settings {
    /// The event to sample [default: cycles, or cpu-clock where there are no counters]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Samples a second [default: 3999, or 1999 with dwarf]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..))]
    freq: Option<u64>,
    /// How to walk stacks [default: fp if the program keeps frame pointers, else dwarf]
    #[arg(long, value_name = "HOW")]
    call_graph: Option<CallGraph>,
    /// Also record context switches, for time spent off the CPU
    #[arg(long)]
    off_cpu: bool,
    /// Pass this on to perf record; may be repeated
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    perf_arg: Vec<String>,
    /// Accept the run even if the command fails or is interrupted
    #[arg(long)]
    pub(super) any_exit: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CallGraph {
    Fp,
    Dwarf,
    Lbr,
    None,
}

impl Settings {
    /// The flags that give these settings.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        let call_graph = self.call_graph.and_then(|it| it.to_possible_value());
        let flags = [
            self.event.as_ref().map(|event| format!("--event={event}")),
            self.freq.map(|freq| format!("--freq={freq}")),
            call_graph.map(|it| format!("--call-graph={}", it.get_name())),
            self.off_cpu.then(|| "--off-cpu".into()),
            self.any_exit.then(|| "--any-exit".into()),
        ];
        let passed_on = self.perf_arg.iter().map(|argument| format!("--perf-arg={argument}"));
        flags.into_iter().flatten().chain(passed_on).map(OsString::from).collect()
    }
}

pub(super) struct Perf {
    path: PathBuf,
    compresses: bool,
    /// Build ids can go into the records of mappings, rather than be collected at the end.
    notes_build_ids: bool,
}

pub(super) struct Ending {
    status: ExitStatus,
    pub(super) was_interrupted: bool,
}

impl Ending {
    pub(super) fn failure(&self) -> Option<String> {
        match (self.status.code(), self.status.signal()) {
            _ if self.was_interrupted => Some("the run was interrupted".into()),
            (Some(0), _) => None,
            (Some(code), _) => Some(format!("the command exited with {code}")),
            (_, signal) => Some(format!("the command was ended by signal {}", signal.unwrap_or(0))),
        }
    }
}

impl Perf {
    pub(super) fn find() -> anyhow::Result<Perf> {
        let here = std::env::current_dir()?;
        let path = find_program("perf".as_ref(), &here)
            .with_context(|| format!("perf is not on PATH; {}", remedy::install()))?;
        // Some distributions install a wrapper that fails unless this very kernel's perf is there.
        let version = Command::new(&path).args(["version", "--build-options"]).output();
        let Some(version) = version.ok().filter(|it| it.status.success()) else {
            bail!("{} does not run; {}", path.display(), remedy::install());
        };
        let features = String::from_utf8_lossy(&version.stdout);
        let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let notes_build_ids = [&*features, &kernel].iter().all(|it| release(it) >= Some((5, 12)));
        // perf collects no build ids from a compressed recording, and snapshots go by them.
        let compresses = notes_build_ids
            && features.lines().any(|line| line.contains("zstd:") && line.contains("[ on"));
        Ok(Perf { path, compresses, notes_build_ids })
    }

    pub(super) fn options(&self, settings: &Settings, program: Option<Program>) -> Vec<String> {
        let can_unwind = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
        // Threads block in the C library, where frame pointers lose the caller.
        let walks_frames =
            program.is_some_and(|it| it.keeps_frame_pointers) && !settings.off_cpu || !can_unwind;
        let call_graph = settings.call_graph.unwrap_or(if walks_frames {
            CallGraph::Fp
        } else {
            CallGraph::Dwarf
        });
        // Odd rates do not fall into step with a program's own timers.
        let rate = if call_graph == CallGraph::Dwarf { 1999 } else { 3999 };
        let rate = settings.freq.unwrap_or_else(|| {
            rate.min(kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX).max(1) as u64)
        });

        // Snapshots stand in for perf's cache, and watching for BPF costs a second at the end.
        // jitdump files are dated by the monotonic clock.
        let mut options = format!("--no-buildid-cache --no-bpf-event --clockid=mono --freq={rate}");
        options += if self.notes_build_ids { " --buildid-mmap" } else { "" };
        match call_graph {
            CallGraph::Fp => options += " --call-graph=fp",
            CallGraph::Lbr => options += " --call-graph=lbr",
            CallGraph::None => {}
            CallGraph::Dwarf => {
                let copy = if program.is_some_and(|it| !it.is_rust) { 16384 } else { 32768 };
                options += &format!(" --call-graph=dwarf,{copy} --mmap-pages={}K", buffer_kib());
                options += if self.compresses { " --compression-level=1" } else { "" };
            }
        }
        options += if settings.off_cpu { " --switch-events" } else { "" };
        let default_event = match has_counters() {
            true => settings.off_cpu.then_some("cycles"),
            false => Some("cpu-clock"),
        };
        // Switch records have times but no stacks, which come from sampling each switch.
        let switches = settings.off_cpu.then_some("context-switches/period=1/");
        let events = settings.event.as_deref().or(default_event).into_iter().chain(switches);
        let options =
            options.split(' ').map(str::to_owned).chain(events.map(|it| format!("--event={it}")));
        options.chain(settings.perf_arg.clone()).collect()
    }

    fn command(&self, options: &[String], output: &Path) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("record").args(options).arg("--output").arg(output);
        command
    }

    /// A signal is passed on to perf, which then ends the command and finishes its file.
    pub(super) fn record(
        &self,
        options: &[String],
        output: &Path,
        command: &[OsString],
        folder: &Path,
    ) -> anyhow::Result<Ending> {
        let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
        let mut perf = self.command(options, output);
        let perf = perf.args(["--quiet", "--"]).args(command).current_dir(folder);
        let mut perf =
            perf.spawn().with_context(|| format!("cannot run perf in {}", folder.display()))?;
        let mut was_interrupted = false;
        loop {
            if signals.wait().any(|signal| signal != SIGCHLD) {
                was_interrupted = true;
                kill_process(Pid::from_child(&perf), Signal::INT)?;
            }
            if let Some(status) = perf.try_wait()? {
                was_interrupted |= signals.pending().any(|signal| signal != SIGCHLD);
                return Ok(Ending { status, was_interrupted });
            }
        }
    }

    /// Fails with the cause and the remedy if perf cannot record at all with these options.
    pub(super) fn diagnose(&self, options: &[String], scratch: &Path) -> anyhow::Result<()> {
        let trial = self
            .command(options, scratch)
            .arg("--")
            .arg(&self.path)
            .arg("version")
            .stdin(Stdio::null())
            .output()?;
        if !trial.status.success() {
            bail!(remedy::for_refusal(
                &String::from_utf8_lossy(&trial.stderr),
                kernel_setting("perf_event_paranoid")
            ));
        }
        Ok(())
    }
}

/// The file that a shell in `folder` would run.
pub(super) fn find_program(name: &Path, folder: &Path) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    if name.components().count() > 1 {
        return Some(folder.join(name)).filter(is_executable);
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|it| folder.join(it).join(name))
        .find(is_executable)
}

/// The first two numbers in a text such as `perf version 6.1.187`.
fn release(text: &str) -> Option<(u32, u32)> {
    let mut numbers =
        text.lines().next()?.split(|it: char| !it.is_ascii_digit()).flat_map(str::parse);
    numbers.next().zip(numbers.next())
}

fn kernel_setting(name: &str) -> Option<i64> {
    std::fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

/// Most virtual machines have none.
fn has_counters() -> bool {
    let sources =
        Path::new("/sys/bus/event_source/devices").read_dir().into_iter().flatten().flatten();
    sources
        .map(|it| it.path().join("events"))
        .any(|it| ["cpu-cycles", "cpu_cycles"].iter().any(|name| it.join(name).exists()))
}

/// For each CPU, as much as the user may lock. Copies of the stack fill the default in a few
/// milliseconds, and lost samples would pass for a gain.
fn buffer_kib() -> u64 {
    const MOST: u64 = 4096;
    let cpus = std::fs::read_to_string("/proc/stat")
        .map_or(1, |stat| stat.matches("\ncpu").count().max(1)) as u64;
    let lockable = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX) / 1024 / cpus;
    let granted = kernel_setting("perf_event_mlock_kb").unwrap_or(0).max(0) as u64;
    1 << (lockable + granted).saturating_sub(4).clamp(256, MOST).ilog2()
}
