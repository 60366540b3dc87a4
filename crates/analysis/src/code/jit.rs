//! Code that a JIT compiler made, from its jitdump or its `perf-PID.map`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use heatline_base::{Arch, Bytes, FileAddress, FileOffset, FxHashMap};
use heatline_debug_info::jit::{JitDump, parse_map};
use heatline_debug_info::locate::{containers, under};
use heatline_debug_info::{SourceFrame, Symbol, SymbolTable, host};
use heatline_perf_data::PerfData;
use heatline_profile::perf::Timeline;

use super::{Code, Found, Lack, Provenance, kernel};
use crate::db::{Db, config};
use crate::files;
use crate::recording::Origin;

const HOW_TO_MAP: &str = "generated code has no names; have the compiler write a perf map (node --perf-basic-prof, java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, DOTNET_PerfMapEnabled=1, python -X perf)";

pub(super) fn find(db: &dyn Db, pid: i32, origin: &Origin) -> Found {
    let dump = origin.clues.jit_dumps.get(&pid);
    if let Some(dump) = dump.filter(|dump| dump.code.is_some()) {
        return dump.clone();
    }
    match read(db, origin, pid, |pid| format!("/tmp/perf-{pid}.map").into()) {
        Ok(Some((path, text))) => {
            Found::code(MapCode { path, table: parse_map(&encoding_rs::UTF_8.decode(&text).0) })
        }
        Ok(None) => dump.cloned().unwrap_or_else(|| Found::nothing(HOW_TO_MAP)),
        Err(refusal) => Found::refusal(refusal),
    }
}

/// A compiler announces its dump by mapping it.
pub(super) fn dumps(
    db: &dyn Db,
    origin: &Origin,
    data: &PerfData,
    timeline: &mut Timeline,
) -> FxHashMap<i32, Found> {
    let is_dump = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.starts_with("jit-") && name.ends_with(".dump")
    };
    let paths: FxHashMap<i32, String> = (timeline.mappings.iter())
        .map(|mapping| (mapping.pid, &timeline.modules[mapping.module].path))
        .filter(|(_, path)| is_dump(path))
        .map(|(pid, path)| (pid, path.clone()))
        .collect();
    let is_monotonic = data.events.iter().all(|event| event.attr.uses_monotonic_clock());
    let mut open = |pid, recorded: &str| {
        let Some((path, bytes)) = read(db, origin, pid, |_| recorded.into())? else {
            let remedy = "put a copy beside the recording";
            return Ok(Found::nothing(format!("{recorded} was not found; {remedy}")));
        };
        let dump =
            JitDump::parse(&bytes).map_err(|error| format!("{}: {error}", path.display()))?;
        let (reuses, mut ambiguous) = (dump.reuses().into_iter(), Vec::new());
        if is_monotonic && data.events.are_timed() && !dump.counts_ticks {
            let offset = |address: FileAddress| FileOffset(address.0);
            timeline.replace_code(
                pid,
                reuses.map(|it| (it.time, it.start, it.length, offset(it.address))),
            );
        } else {
            ambiguous.extend(reuses.map(|it| it.start.0..it.start.0 + it.length));
        }
        Ok::<_, String>(Found::code(DumpCode { path, dump, ambiguous: merged(ambiguous) }))
    };
    paths.iter().map(|(&pid, path)| (pid, open(pid, path).unwrap_or_else(Found::refusal))).collect()
}

/// The file that a process wrote at `path(its pid)`. These have no build id, and pids are reused.
/// So a copy counts as the user's word, and the file in place only if its dates fit.
fn read(
    db: &dyn Db,
    origin: &Origin,
    pid: i32,
    path: impl Fn(i32) -> PathBuf,
) -> Result<Option<(PathBuf, Bytes)>, String> {
    let (config, in_place) = (config(db), path(pid));
    let open = |path: PathBuf| files::read(db, &path).ok().map(|bytes| (path, bytes));
    let name = in_place.file_name().unwrap_or_default();
    let folders = config.search.iter().chain(&origin.folder).map(|folder| folder.join(name));
    let mut copies = config.symfs.iter().map(|root| under(root, &in_place)).chain(folders);
    if let Some(copy) = copies.find_map(|path| open(path).filter(|(path, _)| *path != in_place)) {
        return Ok(Some(copy));
    }
    let contained = || {
        let root = containers::root_of(pid).filter(|_| kernel::is_this_boot(origin))?;
        open(under(&root, &path(containers::inner_pid(pid)?)))
    };
    let Some((path, bytes)) = contained().or_else(|| open(in_place.clone())) else {
        return Ok(None);
    };
    let is_beside = path.parent() == origin.folder.as_deref();
    let is_other_host =
        origin.machine.host_name.is_some() && origin.machine.host_name != host::name();
    let made = path.metadata().and_then(|metadata| metadata.created()).ok();
    if !is_beside && (is_other_host || origin.written.is_some() && made > origin.written) {
        return Err(format!(
            "{} is not from the recorded process; put the right one beside the recording",
            path.display()
        ));
    }
    Ok(Some((path, bytes)))
}

fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    ranges
}

struct MapCode {
    path: PathBuf,
    table: SymbolTable,
}

impl Code for MapCode {
    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.table.containing(address)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.table.iter())
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::PerfMap(&self.path)
    }

    fn remedy(&self, lack: Lack) -> Option<String> {
        Some(match lack {
            Lack::Lines => "a perf map has no source lines; have the compiler write a jitdump (node --perf-prof) and record with -k mono".into(),
            Lack::Names => unlisted(&self.path),
        })
    }
}

fn unlisted(path: &Path) -> String {
    format!("some of the sampled code is not listed in {}", path.display())
}

struct DumpCode {
    path: PathBuf,
    dump: JitDump,
    /// Memory that held several functions, in a recording whose times cannot tell them apart.
    ambiguous: Vec<Range<u64>>,
}

impl Code for DumpCode {
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        let next = self.ambiguous.get(self.ambiguous.partition_point(|it| it.end <= offset.0));
        next.is_none_or(|range| offset.0 < range.start).then_some(FileAddress(offset.0))
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.dump.symbol_at(address)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.dump.symbols())
    }

    fn arch(&self) -> Option<Arch> {
        self.dump.arch
    }

    fn bytes_from(&self, address: FileAddress) -> Option<&[u8]> {
        self.dump.code_from(address)
    }

    fn source_frames(&self, addresses: &[FileAddress]) -> Option<Vec<Vec<SourceFrame<'_>>>> {
        let frames = self.dump.has_lines().then(|| self.dump.source_frames(addresses))?;
        Some(frames.into_iter().map(Vec::from_iter).collect())
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::JitDump(&self.path)
    }

    fn remedy(&self, lack: Lack) -> Option<String> {
        Some(match lack {
            Lack::Lines => "the compiler wrote no line tables to its jitdump".into(),
            Lack::Names if self.ambiguous.is_empty() => unlisted(&self.path),
            Lack::Names => "the compiler reused memory, and the recording's clock is not the jitdump's; record with -k mono".into(),
        })
    }
}
