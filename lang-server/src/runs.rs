//! For an instruction trace: how many times each line ran.

use heatline_analysis::{Database, Result, Selection, SourceLine};
use heatline_render::text::grouped;

use crate::features::Note;

pub(crate) fn notes(db: &Database, selection: &Selection) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    if !db.overview(selection)?.is_exact() {
        return Ok(notes);
    }
    for file in db.heat(selection)?.files {
        notes.extend(file.lines.iter().filter_map(|cost| {
            let text = match cost.runs? {
                1 => "ran once".to_owned(),
                runs => format!("ran {} times", grouped(runs)),
            };
            Some(Note {
                at: SourceLine { path: file.path.clone(), line: cost.line },
                text,
                percent: None,
            })
        }));
    }
    Ok(notes)
}
