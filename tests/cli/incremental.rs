//! What the database runs again after a change, and what it does not.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use heatline_analysis::{Columns, Config, Database, ReportRequest, Selection};

use crate::support::scratch_copy;

struct Observed {
    db: Database,
    queries: Arc<Mutex<BTreeSet<String>>>,
    selection: Selection,
    folder: tempfile::TempDir,
}

impl Observed {
    /// A database that has answered one report by line.
    fn new() -> Observed {
        let (folder, queries) =
            (scratch_copy("profiles/rust"), Arc::<Mutex<BTreeSet<_>>>::default());
        let log = queries.clone();
        let db = Database::observed(Config::default(), move |name| {
            _ = log.lock().unwrap().insert(name.to_owned())
        });
        let selection =
            Selection { recordings: vec![folder.path().join("perf.data")], ..Selection::default() };
        let observed = Observed { db, queries, selection, folder };
        observed.check(&["recorded", "binary", "frames", "selected"], &[]);
        observed
    }

    #[track_caller]
    fn check(&self, runs: &[&str], does_not_run: &[&str]) {
        let columns = Columns { line: true, inline: true, ..Columns::default() };
        self.db
            .report(&self.selection, ReportRequest { columns, ..ReportRequest::default() })
            .unwrap();
        let ran = std::mem::take(&mut *self.queries.lock().unwrap());
        assert!(
            runs.iter().all(|&name| ran.contains(name))
                && !does_not_run.iter().any(|&name| ran.contains(name)),
            "{ran:?}"
        );
    }

    fn rewrite(&mut self, name: &str) {
        let file =
            std::fs::File::options().write(true).open(self.folder.path().join(name)).unwrap();
        file.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1))
            .unwrap();
        self.db.refresh();
    }
}

#[test]
fn the_same_question_runs_nothing() {
    let mut observed = Observed::new();
    observed.db.refresh();
    observed.check(&[], &["recorded", "binary", "loaded", "frames", "selected", "overview"]);
}

#[test]
fn another_filter_reads_nothing_and_looks_up_nothing() {
    let mut observed = Observed::new();
    observed.selection.filter.comms.push("collatz".into());
    observed.check(&["selected"], &["recorded", "binary", "loaded", "frames"]);
}

#[test]
fn only_a_new_time_range_reads_the_recording_again() {
    let mut observed = Observed::new();
    observed.selection.skid = Some(false);
    observed.check(&["loaded"], &["recorded", "binary"]);
    observed.selection.time = Some(heatline_analysis::TimeRange(vec![1..=u64::MAX]));
    observed.check(&["recorded"], &["binary"]);
}

#[test]
fn a_new_recording_reuses_its_binaries() {
    let mut observed = Observed::new();
    observed.rewrite("perf.data");
    observed.check(&["recorded", "frames"], &["binary"]);
    observed.rewrite("collatz");
    observed.check(&["binary", "frames"], &[]);
}
