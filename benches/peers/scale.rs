//! Every view of a recording in every format, from a tiny input to very large ones.

use std::path::Path;

use crate::measure::{heatline, own_megabytes, usage, workload};

const TABLES: &[&str] = &["text", "json", "csv"];

/// `HOT` stands for a hot function, and `SAME` for the recording.
const VIEWS: &[(&str, &[&str])] = &[
    ("annotate", TABLES),
    ("annotate -s HOT --code-with-type", TABLES),
    ("annotate --data-type", TABLES),
    ("annotate --baseline SAME", TABLES),
    ("prof-report --no-inline", TABLES),
    ("prof-report --sort srcline", TABLES),
    ("prof-report -g", TABLES),
    ("prof-report --focus HOT", TABLES),
    ("prof-report --baseline SAME", TABLES),
    ("prof-report", &["folded", "svg", "pprof"]),
    ("binaries", TABLES),
];

pub(crate) fn run() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/particles/perf.data");
    let inputs = [
        ("example", example, "attract"),
        ("rust.dwarf", workload("rust.dwarf.data"), "find_fwd"),
        ("rust.large", workload("rust.large.data"), "find_fwd"),
        ("ceph", workload("ceph.data"), "_fsck_on_open"),
    ];
    println!("\n### Every view: ms in each of its formats (MB without mapped files)\n");
    let titles = inputs.each_ref().map(|(name, path, _)| {
        format!("{name}, {:.2} MB", path.metadata().map_or(0, |it| it.len()) as f64 / 1e6)
    });
    println!("| command | formats | {} |\n|---|---|{}", titles.join(" | "), "--:|".repeat(4));
    for (view, formats) in VIEWS {
        let cells = inputs.each_ref().map(|(_, path, hot)| {
            let view = view.replace("HOT", hot).replace("SAME", &path.to_string_lossy());
            cell(&view, formats, path).unwrap_or_else(|cause| format!("skipped: {cause}"))
        });
        println!("| `{view}` | {} | {} |", formats.join(", "), cells.join(" | "));
    }
}

fn cell(view: &str, formats: &[&str], input: &Path) -> Result<String, String> {
    let command = |format: &str| heatline(&format!("{view} --format {format} -i"), input);
    // This also brings the input into the page cache.
    let mut first = command(formats[0]);
    usage(&mut first)?;
    let megabytes = own_megabytes(&mut first).unwrap_or(0);
    let time = |format: &&str| Ok(usage(&mut command(format))?.wall.as_millis().to_string());
    let times: Vec<_> = formats.iter().map(time).collect::<Result<_, String>>()?;
    Ok(format!("{} ({megabytes})", times.join(", ")))
}
