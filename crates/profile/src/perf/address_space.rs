//! What was mapped where, at any time.

use heatline_base::{FileOffset, Id, RuntimeAddress};

use crate::Module;

#[derive(Clone, Debug)]
pub(super) struct Mapping {
    start: RuntimeAddress,
    end: RuntimeAddress,
    pub(super) contents: Contents,
    /// Counted in changes to the address space. Processes report no unmapping, so most mappings
    /// last until a later one covers them.
    versions: std::ops::Range<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    pub(super) module: Id<Module>,
    /// The offset of the first byte.
    pub(super) offset: FileOffset,
    pub(super) is_code: bool,
}

impl Mapping {
    #[inline]
    pub(super) fn place_of(&self, address: RuntimeAddress) -> (Id<Module>, FileOffset) {
        (self.contents.module, self.contents.offset + (address - self.start))
    }
}

/// The mappings of the kernel, or of a process from one fork or exec to the next.
#[derive(Clone, Debug, Default)]
pub(super) struct AddressSpace {
    /// The space that this one was forked from, and its version then.
    pub(super) parent: Option<(usize, u32)>,
    /// The time of each change. The version at a time is the number of changes up to it.
    pub(super) changes: Vec<u64>,
    mappings: Vec<Mapping>,
    /// The highest end among the mappings up to each, once they are sorted by start.
    reach: Vec<RuntimeAddress>,
}

impl AddressSpace {
    pub(super) fn forked_from(parent: usize, version: u32) -> AddressSpace {
        AddressSpace { parent: Some((parent, version)), ..AddressSpace::default() }
    }

    pub(super) fn version(&self) -> u32 {
        self.changes.len() as u32
    }

    pub(super) fn map(
        &mut self,
        time: u64,
        start: RuntimeAddress,
        length: u64,
        contents: Contents,
    ) {
        self.changes.push(time);
        let end = RuntimeAddress(start.0.saturating_add(length));
        self.mappings.push(Mapping { start, end, contents, versions: self.version()..u32::MAX });
    }

    pub(super) fn unmap(&mut self, time: u64, start: RuntimeAddress, length: u64) {
        self.changes.push(time);
        let version = self.version();
        let is_it =
            |mapping: &&mut Mapping| mapping.start == start && mapping.end - start == length;
        for mapping in self.mappings.iter_mut().filter(is_it) {
            mapping.versions.end = mapping.versions.end.min(version);
        }
    }

    /// Prepares for [`Self::find`], after the last change.
    pub(super) fn seal(&mut self) {
        self.mappings.sort_by_key(|mapping| mapping.start);
        let mut reach = RuntimeAddress(0);
        let extend = |mapping: &Mapping| {
            reach = reach.max(mapping.end);
            reach
        };
        self.reach = self.mappings.iter().map(extend).collect();
    }

    /// The newest mapping of `address` in this version, leaving out those of the parent.
    #[inline]
    pub(super) fn find(&self, address: RuntimeAddress, version: u32) -> Option<&Mapping> {
        (0..self.mappings.partition_point(|mapping| mapping.start <= address))
            .rev()
            .take_while(|&index| self.reach[index] > address)
            .map(|index| &self.mappings[index])
            .filter(|mapping| address < mapping.end && mapping.versions.contains(&version))
            .max_by_key(|mapping| mapping.versions.start)
    }
}
