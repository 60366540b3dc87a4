//! The flags that the tools share, spelled as perf spells them.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use heatline_analysis::{Config, Database, Filter, Selection, TimeRange};

use crate::time::Time;

/// Which samples to read.
#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
pub(crate) struct Samples {
    /// The recording; repeat to merge several; - is standard input
    #[arg(short, long = "input", value_name = "FILE", default_value = "perf.data")]
    pub(crate) inputs: Vec<PathBuf>,
    /// The event to show [default: the first with samples]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    #[command(flatten)]
    pub(crate) threads: Threads,
    /// Only samples in these binaries
    #[arg(short, long, value_name = "NAME,…", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples with this pprof label or, in a merge, from host=NAME; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Instructions to move samples back by [default: 1 on x86, else 0]
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(..=1))]
    skid: Option<u8>,
}

/// The filters that suit every kind of recording.
#[derive(clap::Args)]
pub(crate) struct Threads {
    /// Only these processes
    #[arg(long, value_name = "PID,…", value_delimiter = ',')]
    pid: Vec<i32>,
    /// Only these threads
    #[arg(long, value_name = "TID,…", value_delimiter = ',')]
    tid: Vec<i32>,
    /// Only threads with these names
    #[arg(long, alias = "comms", value_name = "NAME,…", value_delimiter = ',')]
    comm: Vec<String>,
    /// Only these CPUs, as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST", value_delimiter = ',', value_parser = cpu_range)]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only this time: START,STOP in seconds on the recording's clock, or 0%-10%, or 10%/2 for the second tenth
    #[arg(long, value_name = "RANGE", value_parser = Time::parse)]
    time: Option<Time>,
}

impl Threads {
    pub(crate) fn time(
        &self,
        db: &Database,
        inputs: &[PathBuf],
    ) -> anyhow::Result<Option<TimeRange>> {
        self.time.as_ref().map(|time| time.on_clock(db, inputs)).transpose()
    }

    pub(crate) fn filter(&self) -> Filter {
        let Threads { pid, tid, comm, cpu, .. } = self;
        Filter {
            pids: pid.clone(),
            tids: tid.clone(),
            comms: comm.clone(),
            cpus: cpu.clone(),
            ..Filter::default()
        }
    }
}

impl Samples {
    pub(crate) fn selection(&self, db: &mut Database) -> anyhow::Result<Selection> {
        self.inputs.iter().try_for_each(|path| spool_if_stream(db, path))?;
        let selection = Selection {
            recordings: self.inputs.clone(),
            time: self.threads.time(db, &self.inputs)?,
            skid: self.skid.map(|instructions| instructions > 0),
            filter: Filter {
                event: self.event.clone(),
                dsos: self.dsos.clone(),
                labels: self.label.clone(),
                ..self.threads.filter()
            },
        };
        db.download_binaries(&selection)?;
        Ok(selection)
    }
}

/// Standard input and named pipes can be read only once.
pub(crate) fn spool_if_stream(db: &mut Database, path: &Path) -> anyhow::Result<()> {
    if path == "-" {
        db.spool(path, std::io::stdin().lock())?;
    } else if path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
        db.spool(path, File::open(path).with_context(|| path.display().to_string())?)?;
    }
    Ok(())
}

/// Where binaries and sources are.
#[derive(clap::Args)]
#[command(next_help_heading = "Finding files")]
pub(crate) struct Search {
    /// Look by build id in this folder, perf archive, tarball or .deb; may be repeated
    #[arg(long, value_name = "PATH", value_parser = existing_path)]
    search: Vec<PathBuf>,
    /// Look for the recorded files under this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// The recorded kernel, for its symbols, lines and code
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// perf's build-id cache [default: ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
    /// Read sources that were under OLD from NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = source_map)]
    source_map: Vec<(PathBuf, PathBuf)>,
}

impl Search {
    /// The database is never dropped: the process is about to end, and freeing takes time.
    pub(crate) fn database(&self) -> ManuallyDrop<Database> {
        let defaults = Config::for_user();
        let config = Config {
            search: self.search.clone(),
            symfs: self.symfs.clone(),
            vmlinux: self.vmlinux.clone(),
            kallsyms: self.kallsyms.clone(),
            build_id_cache: self.buildid_dir.clone().or(defaults.build_id_cache),
            source_maps: self.source_map.clone(),
            workspace: std::env::current_dir().into_iter().collect(),
            ..defaults
        };
        ManuallyDrop::new(Database::new(config, crate::progress::task()))
    }
}

fn existing_path(text: &str) -> std::io::Result<PathBuf> {
    Path::new(text).canonicalize()
}

fn source_map(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    text.split_once('=').map(|(old, new)| (old.into(), new.into())).ok_or("expected OLD=NEW")
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

fn cpu_range(text: &str) -> Result<RangeInclusive<u32>, std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..=last.parse()?)
}
