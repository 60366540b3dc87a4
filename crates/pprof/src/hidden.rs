//! The frames that a profile asks viewers to leave out, as those inside an allocator.

use std::collections::{HashMap, HashSet};

use regex_lite::Regex;

use crate::{Error, Profile};

impl Profile {
    /// Removes each frame that `drop_frames` matches and `keep_frames` does not, with all that it
    /// calls. A stack keeps those at its root, or nothing would be left of it.
    pub(crate) fn drop_hidden_frames(&mut self) -> Result<(), Error> {
        let Some(dropped) = self.pattern(self.drop_frames)? else { return Ok(()) };
        let kept = self.pattern(self.keep_frames)?;
        let is_hidden = |name: &str| {
            dropped.is_match(name) && !kept.as_ref().is_some_and(|kept| kept.is_match(name))
        };
        let functions = self.functions.iter().filter(|it| is_hidden(plain(self.text(it.name))));
        let hidden: HashSet<u64> = functions.map(|function| function.id).collect();

        // For each location with a hidden frame, whether a function that inlined it is left.
        let mut cuts = HashMap::new();
        for location in &mut self.locations {
            let lines = &mut location.lines;
            if let Some(last) = lines.iter().rposition(|line| hidden.contains(&line.function)) {
                let is_inlined = last + 1 < lines.len();
                lines.drain(..if is_inlined { last + 1 } else { 0 });
                cuts.insert(location.id, is_inlined);
            }
        }
        for stack in self.samples.iter_mut().map(|sample| &mut sample.locations) {
            let shown_root = stack.iter().rposition(|id| cuts.get(id) != Some(&false));
            let below = &stack[..shown_root.map_or(0, |root| root + 1)];
            if let Some(cut) = below.iter().rposition(|id| cuts.contains_key(id)) {
                stack.drain(..cut + usize::from(!cuts[&stack[cut]]));
            }
        }
        Ok(())
    }

    fn pattern(&self, index: i64) -> Result<Option<Regex>, Error> {
        let text = Some(self.text(index)).filter(|text| !text.is_empty());
        text.map(|text| Regex::new(&format!("^(?:{text})$"))).transpose().map_err(Error::Pattern)
    }

    fn text(&self, index: i64) -> &str {
        let bytes = self.strings.get(index as usize);
        bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

/// Patterns name functions without their parameters.
fn plain(name: &str) -> &str {
    let is_list = |&(at, _): &(usize, &str)| {
        let (before, after) = name.split_at(at);
        !before.ends_with('.') && !before.ends_with("operator") && !after.starts_with("(anonymous")
    };
    name.match_indices('(').find(is_list).map_or(name, |(at, _)| &name[..at])
}
