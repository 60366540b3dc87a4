//! Source lines with their change, and the recording that a new one is compared with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::Cost;

use super::table::compare;
use super::{Baseline, ComparedRow, Comparison, Edit, Side};
use crate::db::Db;
use crate::frames::Detail;
use crate::recording::open_perf_data;
use crate::sources::Builds;
use crate::{
    Annotation, AnnotationRequest, Columns, Database, ReportRequest, Result, Selection, files,
};

#[derive(Clone, Debug, PartialEq)]
pub struct ComparedAnnotation {
    /// Its overview has the comparison's warnings too.
    pub annotation: Annotation,
    /// A row for each line of the annotation's files that has a cost on either side.
    pub comparison: Comparison,
    /// The lines that changed the most, as indices of rows and with their text. A line that was
    /// fixed may no longer be hot enough for an excerpt.
    pub largest: Vec<(usize, String)>,
}

/// Where a recorder moves the recording that it replaces.
pub fn previous_path(recording: &Path) -> PathBuf {
    recording.with_added_extension("old")
}

impl ComparedRow {
    /// Its line in the selection's own text.
    pub fn position(&self) -> Option<(&Arc<Path>, u32)> {
        let place = &self.row.place;
        place.file.as_ref().zip(place.line).filter(|_| !matches!(self.edit, Some(Edit::Removed(_))))
    }
}

impl Database {
    pub fn compare_lines(&self, selection: &Selection, baseline: &Baseline) -> Result<Comparison> {
        let columns = Columns { line: true, inline: true, ..Columns::default() };
        compare(self, selection, baseline, ReportRequest { columns, ..ReportRequest::default() })
    }

    pub fn annotate_changes(
        &self,
        selection: &Selection,
        baseline: &Baseline,
        request: &AnnotationRequest,
    ) -> Result<ComparedAnnotation> {
        const MOST: usize = 10;
        let mut comparison = self.compare_lines(selection, baseline)?;
        let mut annotation = self.annotate(selection, request)?;
        let warnings = &mut annotation.overview.warnings;
        let fresh: Vec<_> = comparison
            .overview
            .warnings
            .iter()
            .filter(|it| !warnings.contains(it))
            .cloned()
            .collect();
        warnings.extend(fresh);
        comparison.rows.retain(|it| {
            annotation.files.iter().any(|file| it.row.place.file.as_ref() == Some(&file.path))
        });

        let side = Side::new(self, selection.view(self), Detail::Lines)?;
        let builds = Builds::of(side.loaded);
        let text = |row: &ComparedRow| {
            if let Some(Edit::Removed(text)) = &row.edit {
                return Some(text.clone());
            }
            let (path, line) = row.position()?;
            let file = side.frames.files.iter().find(|file| file.path == *path)?;
            Some(file.compiled_text(self, builds.image(file))?.line(line)?.to_owned())
        };
        let changed = comparison
            .rows
            .iter()
            .enumerate()
            .filter(|(_, it)| it.change.is_some_and(|change| change.main().is_beyond_noise()));
        let mut changed: Vec<_> = changed.collect();
        // Lines that only call a changed line come after those that changed themselves.
        changed.sort_by_key(|(_, it)| {
            it.change.map(|it| (!it.own.is_beyond_noise(), -(it.main().difference.abs() as i64)))
        });
        let largest = changed
            .into_iter()
            .take(MOST)
            .map(|(index, row)| (index, text(row).unwrap_or_default()))
            .collect();
        Ok(ComparedAnnotation { annotation, comparison, largest })
    }

    /// The recording that this one replaced, if it measures the same program in the same way.
    pub fn previous_recording(&self, selection: &Selection) -> Option<Baseline> {
        let [recording] = &selection.recordings[..] else { return None };
        let previous = previous_path(recording);
        files::modified(self, &previous)?;
        let program = |selection: &Selection| {
            let side = Side::new(self, selection.view(self), Detail::Lines).ok()?;
            let profile = &side.loaded.profile;
            let mut costs = vec![Cost::ZERO; profile.modules.len()];
            for (entry, cost) in &side.selected.entries {
                costs[side.loaded.module_of(entry.leaf).index()] += *cost;
            }
            let programs = profile
                .modules
                .values()
                .zip(costs)
                .filter(|(it, cost)| it.is_program() && !cost.is_zero());
            let name = programs.max_by_key(|&(_, cost)| cost).map(|(module, _)| module.name());
            Some((name, side.overview.event.clone()))
        };
        let commands = recorded_command(self, recording).zip(recorded_command(self, &previous));
        let earlier = Selection { recordings: vec![previous], ..selection.clone() };
        let is_alike = commands.is_none_or(|(new, old)| new == old)
            && program(selection)? == program(&earlier)?;
        is_alike.then_some(Baseline {
            recordings: earlier.recordings,
            tolerance: Baseline::DEFAULT_TOLERANCE,
        })
    }
}

/// What followed `--` on perf's command line. Without it, the command cannot be told from options.
fn recorded_command(db: &dyn Db, recording: &Path) -> Option<Vec<String>> {
    let data = open_perf_data(db, files::file(db, recording)).ok()?;
    let mut words = data.features.command_line()?.into_iter();
    words.find(|word| word == "--")?;
    Some(words.collect())
}
