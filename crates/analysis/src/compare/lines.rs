//! Which line of the baseline's source is which line of today's.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{BuildId, FxHashMap, Id, Interner};

use super::{Edit, Pair, Side};
use crate::db::Db;
use crate::frames::Position;
use crate::recording::recorded;
use crate::sources::{Builds, Compiled, Owner, SourceFile};
use crate::views::line_costs;
use crate::{LineCost, LineMap, SourceText, files};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    file: Id<Arc<Path>>,
    pub(super) line: u32,
    /// The line is the baseline's, and today's text has nothing in its place.
    is_removed: bool,
}

#[derive(Default)]
pub(super) struct LinePairs {
    /// The selection's files in their own order, and then those that only the baseline has.
    paths: Interner<Arc<Path>>,
    /// By file of the baseline.
    counterparts: Vec<Id<Arc<Path>>>,
    /// Files that are not listed are the same on both sides.
    histories: FxHashMap<Id<Arc<Path>>, History>,
    pub(super) warnings: Vec<String>,
}

enum History {
    Edited(Box<Edits>),
    /// The file may have changed, and one of its texts is gone.
    Lost,
}

/// What is known of the text that one side was compiled from.
enum Text {
    Known(Arc<SourceText>),
    NotFound,
    Lost,
}

impl LinePairs {
    pub(super) fn new(db: &dyn Db, pair: &Pair<'_>) -> LinePairs {
        let (old, new) = (Sources::of(db, &pair.before), Sources::of(db, &pair.after));
        let mut pairs = LinePairs::default();
        new.files.iter().for_each(|file| _ = pairs.paths.intern(file.path.clone()));
        let moved = moved_checkout(old.files, new.files);
        let costs = line_costs(db, pair.after.view).ok();
        let (mut lost, mut not_found) = (Vec::new(), Vec::new());
        for file in old.files {
            let in_new_place = moved
                .as_ref()
                .and_then(|(from, to)| Some(to.join(file.path.strip_prefix(from).ok()?)));
            let id = pairs.paths.intern(in_new_place.map_or(file.path.clone(), Arc::from));
            pairs.counterparts.push(id);
            // Where today's build has no sample in a file, the file is judged by its date alone.
            let counterpart = new.files.get(id.index());
            let is_same_build = old
                .builds(file)
                .is_some_and(|it| Some(it) == counterpart.and_then(|it| new.builds(it)));
            if is_same_build || file.owner != Owner::User {
                continue;
            }
            let today = counterpart
                .map_or_else(|| new.text_by_date(db, &pairs.paths[id]), |it| new.text(db, it));
            match (old.text(db, file), today) {
                (Text::Known(before), Text::Known(after)) if before == after => {}
                (Text::Known(before), Text::Known(after)) => {
                    let costs = costs.and_then(|it| it.files.get(id.index())).into_iter().flatten();
                    let edits = Edits::new(
                        before,
                        after,
                        &costs.map(|(cost, _)| *cost).collect::<Vec<_>>(),
                    );
                    pairs.histories.insert(id, History::Edited(Box::new(edits)));
                }
                (Text::Lost, _) | (_, Text::Lost) => {
                    pairs.histories.insert(id, History::Lost);
                    lost.extend(counterpart.map(|it| &it.path));
                }
                _ => not_found.extend(counterpart.map(|it| &it.path)),
            }
        }
        let mut warn = |paths: Vec<&Arc<Path>>, problem: &str| {
            let more = if paths.len() > 1 {
                format!(" and {} more", paths.len() - 1)
            } else {
                String::new()
            };
            pairs
                .warnings
                .extend(paths.first().map(|first| format!("{}{more}: {problem}", first.display())));
        };
        warn(
            lost,
            "lines are not compared, since a text that was measured has been overwritten; heatline record keeps snapshots",
        );
        warn(
            not_found,
            "not found, so lines are matched by number, which is right only if there was no edit",
        );
        pairs
    }

    pub(super) fn key(&self, Position { file, line }: Position, is_baseline: bool) -> LineKey {
        let file =
            if is_baseline { self.counterparts[file.index()] } else { Id::new(file.index()) };
        let today = match self.edits(file) {
            Some(edits) if is_baseline => edits.successor(line),
            Some(edits) => Some(edits.anchor(line)),
            None => Some(line),
        };
        LineKey { file, line: today.unwrap_or(line), is_removed: today.is_none() }
    }

    pub(super) fn path(&self, key: LineKey) -> &Arc<Path> {
        &self.paths[key.file]
    }

    pub(super) fn is_comparable(&self, key: LineKey) -> bool {
        !matches!(self.histories.get(&key.file), Some(History::Lost))
    }

    pub(super) fn edit(&self, key: LineKey) -> Option<Edit> {
        let edits = self.edits(key.file)?;
        match key.is_removed {
            true => Some(Edit::Removed(edits.map.base().line(key.line).unwrap_or_default().into())),
            false => edits.block(key.line).map(|block| Edit::Rewritten(block.lines.clone())),
        }
    }

    fn edits(&self, file: Id<Arc<Path>>) -> Option<&Edits> {
        match self.histories.get(&file)? {
            History::Edited(edits) => Some(edits),
            History::Lost => None,
        }
    }
}

struct Sources<'a> {
    files: &'a [SourceFile],
    images: Builds<'a>,
    /// Those of all binaries, for files that a pprof profile names without a binary.
    build_ids: Vec<&'a BuildId>,
    written: Option<std::time::SystemTime>,
}

impl<'a> Sources<'a> {
    fn of(db: &dyn Db, side: &Side<'a>) -> Sources<'a> {
        let origins = recorded(db, side.view.source(db).recordings(db))
            .into_iter()
            .flat_map(|it| &it.origins);
        Sources {
            files: &side.frames.files,
            images: Builds::of(side.loaded),
            build_ids: side
                .loaded
                .profile
                .modules
                .values()
                .filter_map(|it| it.build_id.as_ref())
                .collect(),
            written: origins.filter_map(|origin| origin.written).min(),
        }
    }

    /// The builds that `file` may be part of.
    fn builds(&self, file: &SourceFile) -> Option<Vec<&'a BuildId>> {
        match self.images.image(file) {
            Some(image) => Some(vec![image.binary().build_id.as_ref()?]),
            None => Some(self.build_ids.clone()).filter(|ids| !ids.is_empty()),
        }
    }

    fn text(&self, db: &dyn Db, file: &SourceFile) -> Text {
        let Some(image) = self.images.image(file) else { return self.text_by_date(db, &file.path) };
        match file.compiled(db, Some(image)) {
            Compiled::Lost => Text::Lost,
            _ => file.compiled_text(db, Some(image)).map_or(Text::NotFound, Text::Known),
        }
    }

    fn text_by_date(&self, db: &dyn Db, path: &Path) -> Text {
        match crate::sources::text(db, path) {
            Some(text) if files::modified(db, path) <= self.written => Text::Known(text),
            Some(_) => Text::Lost,
            None => Text::NotFound,
        }
    }
}

/// If the two sides were built in different folders, those folders.
fn moved_checkout(old: &[SourceFile], new: &[SourceFile]) -> Option<(PathBuf, PathBuf)> {
    let mut namesakes = FxHashMap::<_, Vec<&Path>>::default();
    for file in new.iter().filter(|file| file.owner == Owner::User) {
        namesakes.entry(file.path.file_name()).or_default().push(&file.path);
    }
    let mut votes = BTreeMap::<_, usize>::new();
    for file in old.iter().filter(|file| file.owner == Owner::User) {
        for other in namesakes.get(&file.path.file_name()).into_iter().flatten() {
            let differ = |(a, b): &(&Path, &Path)| a.file_name() != b.file_name();
            // Two equal paths never differ, and show that nothing moved.
            let folders = file.path.ancestors().zip(other.ancestors()).find(differ)?;
            *votes.entry(folders).or_default() += 1;
        }
    }
    let ((from, to), _) = votes.into_iter().max_by_key(|&(_, votes)| votes)?;
    Some((from.to_owned(), to.to_owned()))
}

struct Edits {
    map: LineMap,
    text: Arc<SourceText>,
    /// In order.
    blocks: Vec<Block>,
}

/// Lines that were written anew. Nothing says which took over which old line's work, so they are
/// compared as one.
struct Block {
    lines: RangeInclusive<u32>,
    anchor: u32,
}

impl Edits {
    fn new(before: Arc<SourceText>, text: Arc<SourceText>, costs: &[LineCost]) -> Edits {
        let map = LineMap::between(before, &text);
        let origin = |line| map.origin(line, &text);
        let is_touched = |&line: &u32| {
            origin(line).and_then(|it| map.fate(it, &text)).is_none_or(|fate| fate.is_changed)
        };
        let touched: Vec<u32> = (1..=text.line_count()).filter(is_touched).collect();
        let cost = |line: u32| {
            costs
                .binary_search_by_key(&line, |it| it.line)
                .ok()
                .map(|index| costs[index].costs.total)
        };
        let mut blocks = Vec::new();
        for run in touched.chunk_by(|a, b| a + 1 == *b) {
            let is_one_for_one = run.iter().all(|&line| origin(line).is_some());
            for lines in run.chunks(if is_one_for_one { 1 } else { run.len() }) {
                let anchor =
                    lines.iter().rev().max_by_key(|&&line| (cost(line), origin(line).is_some()));
                blocks.extend(
                    anchor
                        .map(|&anchor| Block { lines: lines[0]..=lines[lines.len() - 1], anchor }),
                );
            }
        }
        Edits { map, text, blocks }
    }

    fn block(&self, line: u32) -> Option<&Block> {
        let index = self.blocks.partition_point(|block| *block.lines.end() < line);
        self.blocks.get(index).filter(|block| block.lines.contains(&line))
    }

    fn anchor(&self, line: u32) -> u32 {
        self.block(line).map_or(line, |block| block.anchor)
    }

    /// Today's line for one of the baseline's, unless it was deleted with nothing in its place.
    fn successor(&self, base_line: u32) -> Option<u32> {
        if let Some(fate) = self.map.fate(base_line, &self.text) {
            return Some(self.anchor(fate.line));
        }
        let below = self.map.line_near(base_line);
        Some(self.block(below - 1).or(self.block(below))?.anchor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Today's line for each of the four that the baseline has, or 0.
    fn successors(edited: &str) -> [u32; 4] {
        let text = |text: &str| Arc::new(SourceText::from(text.to_owned()));
        let edits = Edits::new(text("begin();\nslow(a);\nslower(b);\nend();\n"), text(edited), &[]);
        [1, 2, 3, 4].map(|line| edits.successor(line).unwrap_or(0))
    }

    #[test]
    fn replacements_inherit_and_neighbours_do_not() {
        assert_eq!(successors("// new\nbegin();\nslow(a);\nslower(b);\nend();\n"), [2, 3, 4, 5]);
        assert_eq!(successors("begin();\nfast(a);\nfaster(b);\nend();\n"), [1, 2, 3, 4]);
        assert_eq!(successors("begin();\nx = y + z;\nend();\n"), [1, 2, 2, 3]);
        assert_eq!(successors("begin();\nslow(a);\nend();\n"), [1, 2, 0, 3]);
    }
}
