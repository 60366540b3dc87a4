//! The call chains that perf recorded with tracepoints, and their names.

use heatline_base::{FileOffset, FxHashMap, FxHashSet, Id, RuntimeAddress};
use heatline_debug_info::demangle;
use heatline_perf_data::{ChainEntry, CpuMode, Sample};
use heatline_profile::Module;
use heatline_profile::perf::{Context, Timeline};

use crate::code;
use crate::db::Db;
use crate::recording::Origin;

#[derive(Clone, Copy, Debug)]
pub struct StackFrame<'a> {
    pub address: RuntimeAddress,
    /// With the distance from its start.
    pub function: Option<(&'a str, u64)>,
    /// The path of what was mapped there.
    pub module: Option<&'a str>,
}

/// An address of a chain.
pub(super) struct Link {
    address: RuntimeAddress,
    /// It is then looked up a byte earlier, since a call may be the last thing in a function.
    is_return: bool,
    pub(super) place: Option<Place>,
}

pub(super) type Place = (Id<Module>, FileOffset);

/// Innermost first.
pub(super) fn links(sample: &Sample<'_>, timeline: &Timeline, context: Context) -> Vec<Link> {
    let (mut links, mut mode, mut is_return) = (Vec::new(), sample.mode, false);
    let mut add = |mode, address: u64, is_return: bool| {
        let within = RuntimeAddress(address.saturating_sub(is_return.into()));
        let place = timeline.resolve(context, mode, within);
        links.push(Link { address: RuntimeAddress(address), is_return, place });
    };
    for entry in sample.chain() {
        match entry {
            ChainEntry::Context(next) => (mode, is_return) = (next, false),
            ChainEntry::Address(it) => add(mode, it.0, std::mem::replace(&mut is_return, true)),
            ChainEntry::Deferred { cookie } => {
                for (index, &address) in timeline.deferred_chain(cookie).iter().enumerate() {
                    add(CpuMode::User, address, index > 0);
                }
            }
        }
    }
    links
}

/// The function at each place, and the distance from its start.
pub(super) struct StackNames(FxHashMap<Place, (String, u64)>);

impl StackNames {
    pub(super) fn find(
        db: &dyn Db,
        places: FxHashSet<Place>,
        (timeline, origin): (&Timeline, &Origin),
        warnings: &mut Vec<String>,
    ) -> StackNames {
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_unstable();
        let mut names = FxHashMap::default();
        for places in places.chunk_by(|a, b| a.0 == b.0) {
            let module = &timeline.modules[places[0].0];
            let found = code::find(db, module, origin);
            if let Some(problem) = found.problem.filter(|_| !module.in_kernel()) {
                warnings.push(format!("{}: {}", module.name(), problem.message));
            }
            let Some(code) = found.code else { continue };
            names.extend(places.iter().filter_map(|&place| {
                let address = code.address_of(place.1)?;
                let symbol = code.symbol_at(address)?;
                Some((place, (demangle(symbol.name), address - symbol.start)))
            }));
        }
        StackNames(names)
    }

    pub(super) fn frame<'a>(&'a self, link: &Link, timeline: &'a Timeline) -> StackFrame<'a> {
        let name = link.place.and_then(|place| self.0.get(&place));
        StackFrame {
            address: link.address,
            function: name.map(|(name, offset)| (&**name, offset + u64::from(link.is_return))),
            module: link.place.map(|(module, _)| &*timeline.modules[module].path),
        }
    }
}
