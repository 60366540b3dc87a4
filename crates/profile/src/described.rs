//! Locations whose functions and lines come with the recording, so that no binary is needed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use heatline_base::{FileOffset, Id};

use crate::{Location, Profile};

/// Inline frames, innermost first.
pub type Description = Arc<[DescribedFrame]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DescribedFrame {
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Profile {
    /// Interns a location together with its frames. Interpreters give many frames one address, or
    /// none. Those get an offset that is made from their frames, and lies in no file.
    pub fn describe(&mut self, mut location: Location, frames: &Description) -> Id<Location> {
        const BEYOND_ANY_FILE: u64 = 1 << 62;
        let mut attempt = 0_u32;
        loop {
            if attempt > 0 || location.offset != FileOffset(0) {
                let id = self.locations.intern(location);
                if self.descriptions.entry(id).or_insert_with(|| frames.clone()) == frames {
                    return id;
                }
            }
            attempt += 1;
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((attempt, frames));
            location.offset = FileOffset(BEYOND_ANY_FILE | hash >> 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_can_have_several_descriptions() {
        let mut profile = Profile::default();
        let mut describe = |offset, name: &str| {
            let frame = DescribedFrame { function: Some(name.into()), file: None, line: None };
            let location = Location { module: Id::new(0), offset: FileOffset(offset) };
            profile.describe(location, &[frame].into()).index()
        };
        let ids = [(8, "a"), (8, "b"), (8, "a"), (8, "b"), (0, "c"), (0, "d"), (0, "c")];
        assert_eq!(ids.map(|(offset, name)| describe(offset, name)), [0, 1, 0, 1, 2, 3, 2]);
    }
}
