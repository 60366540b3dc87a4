//! Reading recordings into one profile of raw addresses.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use heatline_base::Bytes;
use heatline_perf_data::PerfData;
use heatline_profile::perf::{Timeline, fold};
use heatline_profile::{Machine, Module, Profile, UnwindInfo};

use crate::code::{self, Clues, kernel};
use crate::db::Db;
use crate::files::{self, File};
use crate::imported;
use crate::merge::Merger;
use crate::selection::Recordings;
use crate::{Database, Error, Result, TimeRange};

#[derive(Default)]
pub(crate) struct Recorded {
    pub(crate) profile: Profile,
    /// For each module, the first recording that had it.
    pub(crate) origins: Vec<Arc<Origin>>,
    /// For each event, how many of the recordings have it.
    pub(crate) runs: Vec<usize>,
}

/// The circumstances of one recording, by which files on this machine are judged.
#[derive(Debug)]
pub(crate) struct Origin {
    pub(crate) recording: Option<File>,
    pub(crate) machine: Machine,
    pub(crate) folder: Option<PathBuf>,
    /// Unknown for a pipe.
    pub(crate) written: Option<SystemTime>,
    pub(crate) kernel_symbols: Option<code::EmbeddedSymbols>,
    pub(crate) clues: Clues,
}

impl Origin {
    pub(crate) fn new(db: &dyn Db, file: File, machine: Machine) -> Origin {
        let on_disk = file.stamp(db).filter(|_| file.buffer(db).is_none());
        let path = on_disk.and_then(|_| std::path::absolute(file.path(db)).ok());
        let folder = path.and_then(|path| Some(path.parent()?.to_owned()));
        Origin {
            recording: Some(file),
            machine,
            folder,
            written: on_disk.map(|stamp| stamp.modified),
            kernel_symbols: None,
            clues: Clues::default(),
        }
    }
}

/// Recordings are merged one at a time, and unmapped once they are folded.
#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
pub(crate) fn recorded<'db>(db: &'db dyn Db, recordings: Recordings<'db>) -> Result<Recorded> {
    let (files, time) = (recordings.files(db), recordings.time(db).as_ref());
    if let [file] = files[..] {
        let (profile, origin) = read_profile(db, file, time, &Recorded::default())?;
        let origins = std::iter::repeat_n(Arc::new(origin), profile.modules.len()).collect();
        return Ok(Recorded { runs: vec![1; profile.events.len()], profile, origins });
    }
    let mut merger = Merger::new(recordings.by_thread(db));
    for &file in files {
        let (profile, origin) = read_profile(db, file, time, merger.so_far())?;
        merger.add(file.path(db), profile, origin);
    }
    Ok(merger.finish())
}

impl Database {
    /// The times of these shares of a recording, which go from 0 at its first sample to 1 at its last.
    pub fn time_of_shares(&self, path: &Path, shares: &[RangeInclusive<f64>]) -> Result<TimeRange> {
        let file = files::file(self, path);
        if reader_besides_perf(self, file).is_some() {
            return Err(Error::in_file(path, "--time in percent is for perf.data only"));
        }
        TimeRange::of_shares(&open_perf_data(self, file)?, shares).ok_or_else(|| {
            Error::in_file(path, "it has no samples with times, so --time cannot apply")
        })
    }
}

/// A kind of recording, known by its first bytes.
struct Kind {
    magic: &'static [u8],
    read: Reader,
}

pub(crate) type Reader = fn(&dyn Db, File, Option<&TimeRange>) -> Result<(Profile, Origin)>;

/// In both byte orders.
const PERF_MAGICS: [&[u8]; 2] = [b"PERFILE2", b"2ELIFREP"];

/// Those besides perf.data.
const KINDS: &[Kind] = &[
    Kind { magic: heatline_trace_dat::MAGIC, read: crate::trace::read_profile },
    Kind { magic: heatline_stepper::MAGIC, read: crate::executed::profile::read_saved_steps },
    Kind { magic: heatline_pprof::GZIP_MAGIC, read: imported::read_pprof },
];

pub(crate) fn is_of_known_kind(first_bytes: &[u8]) -> bool {
    let mut magics = KINDS.iter().map(|kind| kind.magic).chain(PERF_MAGICS);
    magics.any(|magic| first_bytes.starts_with(magic))
}

fn reader_besides_perf(db: &dyn Db, file: File) -> Option<Reader> {
    let bytes = file.buffer(db).clone().unwrap_or_else(|| files::first_bytes(file.path(db)).into());
    let kind = KINDS.iter().find(|kind| bytes.starts_with(kind.magic));
    let guess = || (!is_of_known_kind(&bytes)).then(|| imported::reader_for(db, file)).flatten();
    kind.map(|kind| kind.read).or_else(guess)
}

/// What is of no known kind goes to the perf.data reader, which says what is wrong with it.
fn read_profile(
    db: &dyn Db,
    file: File,
    time: Option<&TimeRange>,
    earlier: &Recorded,
) -> Result<(Profile, Origin)> {
    match reader_besides_perf(db, file) {
        Some(read) => read(db, file, time),
        None => read_perf_data(db, file, time, earlier),
    }
}

fn read_perf_data(
    db: &dyn Db,
    file: File,
    time: Option<&TimeRange>,
    earlier: &Recorded,
) -> Result<(Profile, Origin)> {
    let data = open_perf_data(db, file)?;
    kernel::prefetch_symbols(db, &data);
    let task = &db.shared().task;
    let mut timeline = Timeline::read(&data, task);
    let mut origin = Origin::new(db, file, timeline.machine.clone());
    origin.clues = Clues::gather(db, (file, &origin), &data, &mut timeline);

    let needs_unwinding = data.events.iter().any(|event| event.attr.copies_user_stack());
    // Images are kept by the folder that was searched, so in a merge each would have its own copy.
    let image = |module: &Module| {
        let known = earlier.profile.modules.find(module).filter(|_| module.build_id.is_some());
        let shared =
            known.and_then(|id| code::user_image(db, module, &earlier.origins[id.index()]).ok());
        shared.or_else(|| code::user_image(db, module, &origin).ok())
    };
    let images: Vec<_> = (timeline.modules.values().filter(|_| needs_unwinding))
        .map(|module| image(module).map(code::Unwindable))
        .collect();
    let unwind_info: Vec<_> =
        images.iter().map(|it| Some(it.as_ref()? as &dyn UnwindInfo)).collect();
    let mut profile = fold(&data, &timeline, &unwind_info, time, task);
    crate::executed::profile::add_hardware_trace(db, file, (&data, &timeline), time, &mut profile);
    Ok((profile, origin))
}

/// Not a query: a memo would keep the file mapped, and a recorder may truncate it at any time.
pub(crate) fn open_perf_data(db: &dyn Db, file: File) -> Result<PerfData> {
    let path = file.path(db);
    let parsed = if file.stamp(db).is_some_and(|stamp| stamp.is_folder) {
        let header = files::read(db, &path.join("data")).map_err(|_| {
            Error::in_file(path, "a folder, but not one made by perf record --threads")
        })?;
        PerfData::parse(header, thread_files(db, path)?)
    } else {
        PerfData::parse(contents(db, file)?, Vec::new())
    };
    let mut data = parsed.map_err(|error| Error::in_file(path, error))?;
    data.name_tracepoints(|formats, id| {
        let kernel = heatline_trace_dat::Kernel::from_tracing_data(formats).ok()?;
        let format = kernel.format(id.try_into().ok()?)?;
        Some(format!("{}:{}", format.system, format.name))
    });
    Ok(data)
}

/// The bytes of an input file of any kind.
pub(crate) fn contents(db: &dyn Db, file: File) -> Result<Bytes> {
    let path = file.path(db);
    file.buffer(db).clone().map_or_else(|| files::read(db, path), Ok).map_err(|error| {
        match error.kind() {
            ErrorKind::NotFound => Error::in_file(path, "no such file"),
            _ => Error::in_file(path, error),
        }
    })
}

fn thread_files(db: &dyn Db, folder: &Path) -> Result<Vec<(u32, Bytes)>> {
    let entries = folder.read_dir().map_err(|error| Error::in_file(folder, error))?;
    let number =
        |path: &Path| path.file_name()?.to_str()?.strip_prefix("data.")?.parse::<u32>().ok();
    let mut paths: Vec<_> =
        entries.flatten().filter_map(|it| Some((number(&it.path())?, it.path()))).collect();
    paths.sort();
    paths
        .iter()
        .map(|(number, path)| {
            Ok((*number, files::read(db, path).map_err(|error| Error::in_file(path, error))?))
        })
        .collect()
}
