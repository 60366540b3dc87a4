//! Names for events whose recording does not spell them out.

use crate::Attr;

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// The name that `perf record -e` takes for this event.
pub(crate) fn from_attr(attr: &Attr) -> String {
    // The upper half of a generic event's config names a hybrid CPU's PMU.
    let generic = attr.config as u32 as usize;
    let known = match attr.kind {
        Attr::HARDWARE => HARDWARE.get(generic).map(|name| name.to_string()),
        Attr::SOFTWARE => SOFTWARE.get(generic).map(|name| name.to_string()),
        Attr::CACHE => cache_event(generic),
        Attr::RAW => Some(format!("r{:x}", attr.config)),
        Attr::TRACEPOINT => Some(format!("tracepoint-{}", attr.config)),
        _ => None,
    };
    let name = known.unwrap_or_else(|| format!("pmu{}/config={:#x}/", attr.kind, attr.config));
    let level = match (attr.excludes_user(), attr.excludes_kernel()) {
        (false, true) => "u",
        (true, false) => "k",
        _ => "",
    };
    match format!("{level}{}", "p".repeat(attr.precision())) {
        modifiers if modifiers.is_empty() => name,
        modifiers => format!("{name}:{modifiers}"),
    }
}

fn cache_event(config: usize) -> Option<String> {
    let caches = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
    let operations =
        [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];
    let operation = operations.get(config >> 8 & 0xff)?.get(config >> 16)?;
    Some(format!("{}-{operation}", caches.get(config & 0xff)?))
}
