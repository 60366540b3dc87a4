//! Where each line of a compiled text is in an edited one.
//!
//! An edit is compared with the compiled text only between the untouched lines around it. So a
//! keystroke costs little in any file, and of two equal lines the one deleted is the one lost.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use heatline_base::FxHashMap;
use imara_diff::{Algorithm, Diff, InternedInput};

use super::resemblance::resembling_pairs;
use super::text::{LineEdit, SourceText, differing};

/// What became of a line. Lines count from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fate {
    pub line: u32,
    pub is_changed: bool,
}

/// Its methods take the edited text, which must be the one that the map last saw.
#[derive(Clone, Debug)]
pub struct LineMap {
    base: Arc<SourceText>,
    /// By edited line, in order of `Origin::line`.
    origins: Vec<Origin>,
    /// From base to edited line number, for lines that were cut and pasted.
    moved: OnceLock<FxHashMap<u32, u32>>,
}

#[derive(Clone, Copy, Debug)]
struct Origin {
    /// A new line has that of the line above, or zero, which keeps the list sorted.
    line: u32,
    is_new: bool,
}

impl LineMap {
    pub fn between(base: Arc<SourceText>, edited: &SourceText) -> LineMap {
        let origins = (1..=base.line_count()).map(|line| Origin { line, is_new: false }).collect();
        let everything = LineEdit {
            removed: 0..base.line_count() as usize,
            inserted: edited.line_count() as usize,
        };
        let mut map = LineMap { base, origins, moved: OnceLock::new() };
        if *map.base != *edited {
            map.follow(&everything, edited);
        }
        map
    }

    pub fn base(&self) -> &Arc<SourceText> {
        &self.base
    }

    /// Takes in the edit that led to `edited`.
    pub fn follow(&mut self, edit: &LineEdit, edited: &SourceText) {
        let LineEdit { removed, inserted } = edit.clone();
        let above = self.origins[..removed.start].last().map_or(0, |origin| origin.line);
        let new_below = self.origins[removed.end..].iter().take_while(|it| it.is_new).count();
        let below = self.origins.get(removed.end + new_below);
        let gap = above as usize..below.map_or(self.base.line_count(), |it| it.line - 1) as usize;
        let window = removed.start..removed.start + inserted;

        let mut sources = vec![None; inserted + new_below];
        let replaced = &self.origins[removed.clone()];
        let mut pair = |base: usize, line: usize| sources[line - window.start] = Some(base);
        for (before, after) in equal_lines(&self.base, gap, edited, window.clone(), &mut pair) {
            // A line that an earlier edit deleted comes back only exactly as it was.
            let up_to = |line: usize| replaced.partition_point(|it| it.line as usize <= line);
            let candidates: Vec<usize> = (replaced[up_to(before.start)..up_to(before.end)].iter())
                .filter(|origin| !origin.is_new)
                .map(|origin| origin.line as usize - 1)
                .collect();
            let old: Vec<_> = candidates.iter().map(|&line| self.base.content(line)).collect();
            let new: Vec<_> = after.clone().map(|line| edited.content(line)).collect();
            for (old, new) in resembling_pairs(&old, &new) {
                pair(candidates[old], after.start + new);
            }
        }

        let mut line = above;
        let origins = sources.into_iter().map(|source| {
            line = source.map_or(line, |index| index as u32 + 1);
            Origin { line, is_new: source.is_none() }
        });
        self.origins.splice(removed.start..removed.end + new_below, origins);
        self.moved.take();
    }

    /// `None` for a line that was deleted or emptied.
    pub fn fate(&self, base_line: u32, edited: &SourceText) -> Option<Fate> {
        let index = self.origins.partition_point(|origin| origin.line < base_line);
        if !self.origins.get(index).is_some_and(|it| it.line == base_line && !it.is_new) {
            let line = *self.moved(edited).get(&base_line)?;
            return Some(Fate { line, is_changed: false });
        }
        let is_changed = !edited.reads_as(index, &self.base, base_line as usize - 1);
        let is_emptied = is_changed && edited.content(index).is_empty();
        (!is_emptied).then_some(Fate { line: index as u32 + 1, is_changed })
    }

    /// The base line that an edited line came from.
    pub fn origin(&self, line: u32, edited: &SourceText) -> Option<u32> {
        let origin = self.origins.get(line.checked_sub(1)? as usize)?;
        let moved =
            || self.moved(edited).iter().find(|&(_, &to)| to == line).map(|(&from, _)| from);
        if origin.is_new { moved() } else { Some(origin.line) }
    }

    /// The base line of an edited line, or else of the nearest one above that has one.
    pub fn origin_near(&self, line: u32) -> u32 {
        self.origins[..self.origins.len().min(line as usize)].last().map_or(0, |it| it.line)
    }

    /// The edited line of a base line, or else the one that follows where it was.
    pub fn line_near(&self, base_line: u32) -> u32 {
        let above = self.origins.partition_point(|origin| origin.line < base_line);
        (above + 1).min(self.origins.len().max(1)) as u32
    }

    /// A line has moved if it is the only one of its text both among the lost and the new.
    fn moved(&self, edited: &SourceText) -> &FxHashMap<u32, u32> {
        // A brace or an `else` elsewhere is no evidence of a move.
        const SHORTEST: usize = 8;
        self.moved.get_or_init(|| {
            let mut by_text = FxHashMap::<Cow<str>, (Vec<u32>, Vec<u32>)>::default();
            let end = Origin { line: self.base.line_count() + 1, is_new: false };
            let mut previous = 0;
            for (index, origin) in self.origins.iter().chain([&end]).enumerate() {
                if origin.is_new {
                    by_text.entry(edited.content(index)).or_default().1.push(index as u32 + 1);
                }
                for lost in previous + 1..origin.line {
                    by_text.entry(self.base.content(lost as usize - 1)).or_default().0.push(lost);
                }
                previous = origin.line;
            }
            (by_text.into_iter())
                .filter(|(text, (lost, new))| {
                    text.len() >= SHORTEST && lost.len() == 1 && new.len() == 1
                })
                .map(|(_, (lost, new))| (lost[0], new[0]))
                .collect()
        })
    }
}

/// Pairs the lines that are the same in both ranges, and returns the stretches that differ.
fn equal_lines(
    old: &SourceText,
    before: Range<usize>,
    new: &SourceText,
    after: Range<usize>,
    pair: &mut impl FnMut(usize, usize),
) -> Vec<(Range<usize>, Range<usize>)> {
    let (a, b) = differing(before.clone(), after.clone(), |a, b| old.content(a) == new.content(b));
    let mut input = InternedInput::default();
    input.update_before(a.clone().map(|line| old.content(line)));
    input.update_after(b.clone().map(|line| new.content(line)));
    let from = |start: usize, it: Range<u32>| start + it.start as usize..start + it.end as usize;
    let hunks: Vec<_> = (Diff::compute(Algorithm::Histogram, &input).hunks())
        .map(|hunk| (from(a.start, hunk.before), from(b.start, hunk.after)))
        .collect();
    let mut next = (before.start, after.start);
    for (a, b) in hunks.iter().chain([&(before.end..before.end, after.end..after.end)]) {
        (next.0..a.start).zip(next.1..).for_each(|(old, new)| pair(old, new));
        next = (a.end, b.end);
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "int f() {\n  sum += a[i];\n  sum += a[i];\n  count(items, 2);\n}\n";

    /// Applies the edits, each to the last place where its text occurs, and lists each base
    /// line's fate: its new number, with `~` if changed, or `-`.
    fn check(edits: &[(&str, &str)], expected: &str) {
        let mut text = SourceText::from(BASE.to_owned());
        let mut map = LineMap::between(Arc::new(text.clone()), &text);
        for (old, new) in edits {
            let start = text.as_str().rfind(old).unwrap();
            let edit = text.replace(start..start + old.len(), new);
            map.follow(&edit, &text);
        }
        assert_eq!(fates(&map, &text), expected, "{}", text.as_str());
    }

    fn fates(map: &LineMap, text: &SourceText) -> String {
        let fate = |line| match map.fate(line, text) {
            Some(Fate { line, is_changed }) => {
                format!("{line}{}", if is_changed { "~" } else { "" })
            }
            None => "-".into(),
        };
        (1..=map.base.line_count()).map(fate).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lines_move_and_change() {
        check(&[("int", "// a\n// b\nint")], "3 4 5 6 7");
        check(&[("count(items, 2)", "other()")], "1 2 3 4~ 5");
        check(&[("  count", "\t\tcount")], "1 2 3 4 5");
        check(&[("items, ", "items,\n")], "1 2 3 4~ 6");
    }

    #[test]
    fn of_equal_lines_the_deleted_one_is_lost() {
        check(&[("  sum += a[i];\n", "")], "1 2 - 3 4");
        check(&[("{\n  sum += a[i];", "{")], "1 - 2 3 4");
    }

    #[test]
    fn a_deleted_line_leaves_nothing_to_its_neighbours() {
        let delete = ("  count(items, 2);\n", "");
        check(&[("  count", "  // note\n  count"), delete, ("note", "notes")], "1 2 3 - 5");
        check(&[delete, ("}", "count(items, 3); }")], "1 2 3 - 4~");
        check(&[("  count(items, 2);", "")], "1 2 3 - 5");
    }

    #[test]
    fn undoing_and_pasting_bring_a_line_back() {
        let delete = ("  count(items, 2);\n", "");
        check(&[delete, ("}", "  count(items, 2);\n}")], "1 2 3 4 5");
        check(&[delete, ("int", "count(items, 2);\nint")], "2 3 4 1 5");
    }

    #[test]
    fn a_line_in_another_encoding_is_unchanged_however_the_editor_decodes_it() {
        let fates = |base: &[u8], edited: &str| {
            let text = SourceText::from(edited.to_owned());
            fates(&LineMap::between(Arc::new(SourceText::new(base)), &text), &text)
        };
        assert_eq!(fates(b"a(); // \xe9\xe0\nb(); // \xe9\n", "\na(); // éà\nc(); // é\n"), "2 3~");
        assert_eq!(fates("f(α);".as_bytes(), "f(β);"), "1~");
    }

    #[test]
    fn whole_texts_are_compared() {
        let edited = "\u{feff}// a\r\nint f() {\r\n  sum += a[i];\r\n  count(items, 3);\r\n}\r\n";
        let text = SourceText::from(edited.to_owned());
        let map = LineMap::between(Arc::new(BASE.to_owned().into()), &text);
        assert_eq!(fates(&map, &text), "2 3 - 4~ 5");
        assert_eq!([1, 2, 4].map(|line| map.origin(line, &text)), [None, Some(1), Some(4)]);
    }
}
