//! A profile together with the code of its modules, corrected for lost callers and for skid.

use heatline_base::Id;
use heatline_profile::{Location, Module, Profile};

use crate::code::{self, Code, Found};
use crate::db::Db;
use crate::recording::recorded;
use crate::selection::Source;
use crate::{Result, lost_callers, skid};

pub(crate) struct Loaded {
    pub(crate) profile: Profile,
    /// By module. Those in no stack are not looked for.
    pub(crate) found: Vec<Found>,
    /// Whether skid correction moved any sample.
    pub(crate) is_skid_corrected: bool,
}

impl Loaded {
    pub(crate) fn code(&self, module: Id<Module>) -> Option<&dyn Code> {
        self.found[module.index()].code.as_deref()
    }

    pub(crate) fn module_of(&self, location: Id<Location>) -> Id<Module> {
        self.profile.locations[location].module
    }
}

#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
pub(crate) fn loaded<'db>(db: &'db dyn Db, source: Source<'db>) -> Result<Loaded> {
    let recorded = recorded(db, source.recordings(db))?;
    let mut profile = recorded.profile.clone();
    let mut is_used = vec![false; profile.modules.len()];
    profile.locations.values().for_each(|location| is_used[location.module.index()] = true);
    let mut found: Vec<Found> = (profile.modules.values().zip(&recorded.origins).zip(is_used))
        .map(
            |((module, origin), is_used)| {
                if is_used { code::find(db, module, origin) } else { Found::default() }
            },
        )
        .collect();
    // A module that the recording describes has its names without a binary.
    for &location in profile.descriptions.keys() {
        found[profile.locations[location].module.index()].problem = None;
    }
    lost_callers::restore(&mut profile, &found);
    let is_skid_corrected = skid::correct(&mut profile, &found, source.skid(db));
    Ok(Loaded { profile, found, is_skid_corrected })
}
