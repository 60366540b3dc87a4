//! From folded stacks to a profile. Each line is `outer;inner COUNT`.

use heatline_base::{Cost, FileOffset, FxHashMap};

use crate::{DescribedFrame, Entry, Location, Module, Profile, Stack, StackEnd, Thread, Unit};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {0} is not a folded stack, which is frames joined by ; then a space and a count")]
pub struct Error(usize);

/// Whether `text` starts as folded stacks do.
pub fn is_folded(text: &str) -> bool {
    let is_text =
        |stack: &str| !stack.contains(|it: char| it.is_control() && it != '\t' && it != '\x1b');
    rows(text).next().and_then(|(_, row)| split(row)).is_some_and(|(stack, _)| is_text(stack))
}

pub fn lower(text: &str) -> Result<Profile, Error> {
    let mut profile = Profile::default();
    let event = profile.add_distinct_event("samples", Unit::Count);
    let module = profile.modules.intern(Module::unknown(false));
    let thread = Thread::new(Thread::NO_ID, Thread::NO_ID, "[unknown]".into());
    let thread = profile.threads.intern(thread);
    let mut known = FxHashMap::default();
    for (number, row) in rows(text) {
        let (stack, count) = split(row).ok_or(Error(number))?;
        let mut frames = stack.rsplit(';').map(|name| {
            *known.entry(name).or_insert_with(|| {
                let frame = DescribedFrame { function: Some(name.into()), file: None, line: None };
                profile.describe(Location { module, offset: FileOffset(0) }, &[frame].into())
            })
        });
        let leaf = frames.next().ok_or(Error(number))?;
        let callers = frames.collect();
        let stack = profile.stacks.intern(Stack { callers, end: StackEnd::Root });
        let entry = Entry { leaf, stack, event, thread, cpu: None, skids: false };
        profile.add(entry, Cost { samples: count, period: count });
    }
    Ok(profile)
}

fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let rows = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
    rows.filter(|(_, row)| !row.is_empty() && !row.starts_with("# "))
}

fn split(row: &str) -> Option<(&str, u64)> {
    let (stack, count) = row.rsplit_once([' ', '\t'])?;
    Some((stack.trim_end(), count.parse().ok()?))
}
