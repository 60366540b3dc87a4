//! The running kernel, which may stand in for a recording's only if it is the same one.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use heatline_base::{BuildId, Bytes, Cursor, Endian};

pub use crate::running_symbols::RunningSymbols;

pub fn name() -> Option<String> {
    first_line("/proc/sys/kernel/hostname")
}

pub fn kernel_release() -> Option<String> {
    first_line("/proc/sys/kernel/osrelease")
}

fn first_line(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

pub fn uptime() -> Option<Duration> {
    Duration::try_from_secs_f64(first_line("/proc/uptime")?.split(' ').next()?.parse().ok()?).ok()
}

pub fn boot_time() -> Option<SystemTime> {
    SystemTime::now().checked_sub(uptime()?)
}

pub fn kernel_build_id() -> Option<BuildId> {
    const BUILD_ID_NOTE: u32 = 3;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };
    let mut notes = Cursor::new(&notes, endian);
    loop {
        let (name_size, size, kind) = (notes.u32()?, notes.u32()?, notes.u32()?);
        let mut field =
            |size: u32| notes.take(u64::from(size).next_multiple_of(4))?.bytes(size.into());
        if let (b"GNU\0", id, BUILD_ID_NOTE) = (field(name_size)?, field(size)?, kind) {
            return BuildId::new(id);
        }
    }
}

/// The vdso, copied from this process.
pub fn vdso() -> Option<Bytes> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with("[vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|bound| u64::from_str_radix(bound, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut vdso = vec![0; usize::try_from(end - start).ok()?];
    fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut vdso, start).ok()?;
    Some(vdso.into())
}
