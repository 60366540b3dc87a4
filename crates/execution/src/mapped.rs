//! The blocks at the addresses of a perf.data recording.

use std::sync::{Arc, OnceLock};

use heatline_base::RuntimeAddress;
use heatline_perf_data::CpuMode;
use heatline_profile::Module;
use heatline_profile::perf::{Context, Timeline};

use crate::blocks::{Blocks, Loaded, Place};
use crate::{Block, Cause};

pub(crate) struct Mapped<'a> {
    pub(crate) timeline: &'a Timeline,
    pub(crate) blocks: Blocks,
    modules: Vec<(Arc<Module>, OnceLock<Loaded>)>,
}

impl<'a> Mapped<'a> {
    pub(crate) fn new(timeline: &'a Timeline) -> Mapped<'a> {
        let modules = timeline.modules.values().map(|it| (Arc::new(it.clone()), OnceLock::new()));
        Mapped { timeline, blocks: Blocks::default(), modules: modules.collect() }
    }

    /// `load` is called once for each module.
    pub(crate) fn block(
        &self,
        context: Context,
        start: RuntimeAddress,
        load: impl FnOnce(&Arc<Module>) -> Loaded,
    ) -> Result<Arc<Block>, Cause> {
        let mode = if in_kernel(start) { CpuMode::Kernel } else { CpuMode::User };
        let (module, offset) =
            self.timeline.resolve(context, mode, start).ok_or(Cause::Unmapped)?;
        let (module, code) = &self.modules[module.index()];
        let place = Place { module: module.clone(), offset, start };
        self.blocks.at(place, || code.get_or_init(|| load(module)).clone())
    }
}

pub(crate) fn in_kernel(address: RuntimeAddress) -> bool {
    address.0.cast_signed() < 0
}
