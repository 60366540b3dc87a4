//! Timing whole processes, side by side.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A file that the scripts in `benches/workloads` make.
pub(crate) fn workload(path: &str) -> PathBuf {
    under("HEATLINE_WORKLOADS", path)
}

/// A path in the folder that an environment variable names.
pub(crate) fn under(variable: &str, path: &str) -> PathBuf {
    Path::new(&std::env::var_os(variable).unwrap_or_default()).join(path)
}

/// `heatline` with the words of `arguments`, and then `input`.
pub(crate) fn heatline(arguments: &str, input: impl AsRef<OsStr>) -> Command {
    peer(env!("CARGO_BIN_EXE_heatline"), arguments, input)
}

/// `program` with the words of `arguments`, and then `input`.
pub(crate) fn peer(program: &str, arguments: &str, input: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).arg(input);
    command
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) wall: Duration,
    pub(crate) cpu: Duration,
    /// Of the largest process, mapped files included.
    pub(crate) peak_megabytes: f64,
}

/// Runs a command to its end with empty caches and its output discarded.
pub(crate) fn usage(command: &mut Command) -> Result<Usage, String> {
    usage_with(command, runtime_folder().path())
}

/// It stands for the user's folder in memory, where heatline keeps the running kernel's symbols.
fn runtime_folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").expect("/dev/shm is writable")
}

fn usage_with(command: &mut Command, runtime: &Path) -> Result<Usage, String> {
    let cache = tempfile::tempdir().map_err(|error| error.to_string())?;
    command.env("XDG_CACHE_HOME", cache.path()).env("DEBUGINFOD_URLS", "");
    command.env("XDG_RUNTIME_DIR", runtime);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let program = command.get_program().display().to_string();
    let start = Instant::now();
    let child = command.spawn().map_err(|error| format!("{program}: {error}"))?;
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and `wait4` writes only through its two pointers.
    let used = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut used);
        used
    };
    let wall = start.elapsed();
    if status != 0 {
        return Err(format!("{program} failed; is its input there?"));
    }
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Usage {
        wall,
        cpu: duration(used.ru_utime) + duration(used.ru_stime),
        peak_megabytes: used.ru_maxrss as f64 / 1024.0,
    })
}

/// The most memory that a command holds besides mapped files. The kernel keeps no peak of that, so
/// it is polled, in a run that is not timed.
pub(crate) fn own_megabytes(command: &mut Command) -> Option<u64> {
    let mut child = command.spawn().ok()?;
    let (status, mut most) = (format!("/proc/{}/status", child.id()), 0);
    while child.try_wait().ok()?.is_none() {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let kilobytes = status.split_once("RssAnon:").and_then(|it| it.1.split_whitespace().next());
        most = most.max(kilobytes.and_then(|it| it.parse().ok()).unwrap_or(0));
        std::thread::sleep(Duration::from_micros(200));
    }
    Some(most / 1024)
}

/// A table of comparisons that have one target.
pub(crate) struct Comparison {
    ratios: Vec<f64>,
    /// What all runs share, in a comparison of later runs.
    runtime: Option<TempDir>,
}

impl Comparison {
    pub(crate) fn new(title: &str) -> Comparison {
        println!("\n### {title}\n");
        println!(
            "| input | heatline ms | peer ms | ratio | CPU ratio | heatline MB (without mapped files) | peer MB |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|");
        Comparison { ratios: Vec::new(), runtime: None }
    }

    /// Of runs after the first of a boot, which find a copy of the running kernel's symbols.
    pub(crate) fn of_later_runs(title: &str) -> Comparison {
        let mut comparison = Comparison::new(&format!("Later runs. {title}"));
        comparison.runtime = Some(runtime_folder());
        comparison
    }

    /// Runs the two in turn, so that a change in the machine's load hits both, and prints the
    /// medians. Slow commands get fewer turns.
    pub(crate) fn row(&mut self, input: &str, mut ours: Command, mut theirs: Command) {
        const MOST_TURNS: usize = 11;
        const PATIENCE: Duration = Duration::from_secs(5);
        let usage = |command: &mut Command| match &self.runtime {
            Some(runtime) => usage_with(command, runtime.path()),
            None => usage(command),
        };
        let mut turns = || {
            // This brings the input into the page cache.
            usage(&mut ours)?;
            let (start, mut turns) = (Instant::now(), Vec::new());
            while turns.len() < MOST_TURNS && start.elapsed() < PATIENCE {
                turns.push((usage(&mut ours)?, usage(&mut theirs)?));
            }
            Ok::<(Vec<_>, Vec<_>), String>(turns.into_iter().unzip())
        };
        let measured = turns();
        let own = measured.is_ok().then(|| own_megabytes(&mut ours)).flatten().unwrap_or(0);
        let (ours, theirs) = match measured {
            Ok((ours, theirs)) => (median(ours), median(theirs)),
            Err(cause) => return println!("| {input} | skipped: {cause} |"),
        };
        let ratio = theirs.wall.div_duration_f64(ours.wall);
        let milliseconds = |usage: Usage| usage.wall.as_secs_f64() * 1e3;
        println!(
            "| {input} | {:.1} | {:.1} | {ratio:.1}x | {:.1}x | {:.0} ({own}) | {:.0} |",
            milliseconds(ours),
            milliseconds(theirs),
            theirs.cpu.div_duration_f64(ours.cpu),
            ours.peak_megabytes,
            theirs.peak_megabytes,
        );
        self.ratios.push(ratio);
    }
}

impl Drop for Comparison {
    fn drop(&mut self) {
        if self.ratios.len() > 1 {
            let mean = (self.ratios.iter().map(|ratio| ratio.ln()).sum::<f64>()
                / self.ratios.len() as f64)
                .exp();
            println!("| geometric mean | | | {mean:.1}x | | | |");
        }
    }
}

fn median(mut runs: Vec<Usage>) -> Usage {
    runs.sort_by_key(|usage| usage.wall);
    runs[runs.len() / 2]
}
