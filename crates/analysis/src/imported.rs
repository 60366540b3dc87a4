//! Profiles from other profilers, which mostly name their frames themselves.

use std::time::{Duration, SystemTime};

use heatline_base::{FileOffset, Id};
use heatline_debug_info::SourceFrame;
use heatline_profile::{Location, Machine, Profile, folded, pprof};

use crate::db::Db;
use crate::files::File;
use crate::recording::{Origin, Reader, contents};
use crate::{Error, Result, TimeRange};

/// The reader for formats that have no magic number, if the file is in one.
pub(crate) fn reader_for(db: &dyn Db, file: File) -> Option<Reader> {
    let bytes = &contents(db, file).ok()?;
    const LONGEST_FIRST_LINE: usize = 1 << 20;
    if folded::is_folded(
        &encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(LONGEST_FIRST_LINE)]).0,
    ) {
        return Some(read_folded);
    }
    heatline_pprof::Profile::parse(bytes).is_ok().then_some(read_pprof)
}

pub(crate) fn read_pprof(
    db: &dyn Db,
    file: File,
    time: Option<&TimeRange>,
) -> Result<(Profile, Origin)> {
    let path = file.path(db);
    refuse_time(db, file, time)?;
    let source = heatline_pprof::Profile::parse(&contents(db, file)?)
        .map_err(|error| Error::in_file(path, error))?;
    let profile = pprof::lower(&source).map_err(|error| Error::in_file(path, error))?;
    let mut origin = Origin::new(db, file, Machine::default());
    // The file's own date is often that of a download.
    if let Ok(nanoseconds @ 1..) = u64::try_from(source.time_nanos) {
        origin.written = Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds));
    }
    Ok((profile, origin))
}

fn read_folded(db: &dyn Db, file: File, time: Option<&TimeRange>) -> Result<(Profile, Origin)> {
    refuse_time(db, file, time)?;
    let profile = folded::lower(&encoding_rs::UTF_8.decode(&contents(db, file)?).0);
    Ok((
        profile.map_err(|error| Error::in_file(file.path(db), error))?,
        Origin::new(db, file, Machine::default()),
    ))
}

fn refuse_time(db: &dyn Db, file: File, time: Option<&TimeRange>) -> Result<()> {
    time.map_or(Ok(()), |_| {
        Err(Error::in_file(file.path(db), "its samples have no times, so --time cannot apply"))
    })
}

/// The frames that the recording gives for these locations, if it gives any. A location that it
/// does not describe has `None`.
pub(crate) fn described_frames<'a>(
    profile: &'a Profile,
    locations: &[(FileOffset, Id<Location>)],
    with_lines: bool,
) -> Option<Vec<Option<Vec<SourceFrame<'a>>>>> {
    if !locations.iter().any(|(_, id)| profile.descriptions.contains_key(id)) {
        return None;
    }
    let frames = |(_, id): &(FileOffset, Id<Location>)| {
        let all = profile.descriptions.get(id)?;
        let shown = if with_lines { all } else { &all[all.len() - 1..] };
        let frames = shown.iter().map(|it| {
            let file = it.file.clone().filter(|_| with_lines);
            SourceFrame::stated(it.function.as_deref().map(str::as_bytes), file, it.line)
        });
        Some(frames.collect())
    };
    Some(locations.iter().map(frames).collect())
}
