//! What /proc says of a thread.

use super::ptrace::Tracee;
use crate::Mapping;

impl Tracee {
    fn proc_file(self, name: &str) -> String {
        let bytes = std::fs::read(format!("/proc/{0}/task/{0}/{name}", self.0)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn status(self, key: &str) -> Option<String> {
        let status = self.proc_file("status");
        Some(status.lines().find_map(|line| line.strip_prefix(key))?.trim().to_owned())
    }

    pub(super) fn comm(self) -> Option<String> {
        Some(self.proc_file("comm").strip_suffix('\n')?.to_owned())
    }

    pub(super) fn pid(self) -> i32 {
        self.status("Tgid:").and_then(|pid| pid.parse().ok()).unwrap_or(self.0)
    }

    /// Whether a SIGTRAP is queued that the thread will take as soon as it goes on.
    pub(super) fn has_queued_trap(self) -> bool {
        let has_trap = |key| {
            let signals = self.status(key).and_then(|mask| u64::from_str_radix(&mask, 16).ok());
            signals.is_some_and(|mask| mask >> (libc::SIGTRAP - 1) & 1 != 0)
        };
        has_trap("SigPnd:") && !has_trap("SigBlk:")
    }

    pub(super) fn program(self) -> Option<String> {
        Some(std::fs::read_link(format!("/proc/{}/exe", self.0)).ok()?.display().to_string())
    }

    /// Those that are executable. The writable among them are marked as copied.
    pub(super) fn mappings(self) -> Vec<Mapping> {
        self.proc_file("maps").lines().filter_map(mapping).collect()
    }
}

fn mapping(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
    access.contains('x').then_some(())?;
    Some(Mapping {
        start: hex(start)?,
        end: hex(end)?,
        offset: hex(fields.next()?)?,
        path: fields.nth(2).unwrap_or_default().trim_start().to_owned(),
        build_id: Vec::new(),
        is_copied: access.contains('w'),
    })
}
