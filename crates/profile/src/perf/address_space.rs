//! What was mapped where, at any time.

use std::ops::Range;

use heatline_base::{FileOffset, Id, RuntimeAddress};

use crate::Module;

#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    pub(super) module: Id<Module>,
    /// The offset of the first byte.
    pub(super) offset: FileOffset,
    pub(super) is_code: bool,
}

/// The mappings of the kernel, or of a process from one fork or exec to the next. Processes report
/// no unmapping, so most mappings last until a later one covers them.
#[derive(Clone, Debug, Default)]
pub(super) struct AddressSpace {
    /// The space that this one was forked from, and its version then.
    pub(super) parent: Option<(usize, u32)>,
    /// The time of each change. The version at a time is the number of changes up to it.
    pub(super) times: Vec<u64>,
    changes: Vec<(Range<RuntimeAddress>, Option<Contents>)>,
    /// Where any change starts or ends, in order.
    edges: Vec<RuntimeAddress>,
    /// A segment tree over the spans between edges, since a JIT compiler maps the same pages a
    /// million times. Each node has its range of `covering`: the changes that cover it, in order.
    nodes: Vec<u32>,
    covering: Vec<u32>,
}

impl AddressSpace {
    pub(super) fn forked_from(parent: usize, version: u32) -> AddressSpace {
        AddressSpace { parent: Some((parent, version)), ..AddressSpace::default() }
    }

    pub(super) fn version(&self) -> u32 {
        self.times.len() as u32
    }

    /// With no contents, this unmaps.
    pub(super) fn change(
        &mut self,
        time: u64,
        start: RuntimeAddress,
        length: u64,
        contents: Option<Contents>,
    ) {
        self.times.push(time);
        self.changes.push((start..RuntimeAddress(start.0.saturating_add(length)), contents));
    }

    /// Prepares for [`Self::find`], after the last change.
    pub(super) fn seal(&mut self) {
        self.edges = self.changes.iter().flat_map(|(range, _)| [range.start, range.end]).collect();
        self.edges.sort_unstable();
        self.edges.dedup();
        let leaf = |edge| self.edges.len() + self.edges.partition_point(|&it| it < edge);
        let mut covers = Vec::new();
        for ((range, _), change) in self.changes.iter().zip(0..) {
            let (mut left, mut right) = (leaf(range.start), leaf(range.end));
            while left < right {
                covers.extend((left % 2 == 1).then_some((left, change)));
                covers.extend((right % 2 == 1).then_some((right - 1, change)));
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        covers.sort_unstable();
        let first_of = |node| covers.partition_point(|&(other, _)| other < node) as u32;
        self.nodes = (0..=2 * self.edges.len()).map(first_of).collect();
        self.covering = covers.into_iter().map(|(_, change)| change).collect();
    }

    /// What lies from `address` on in this version, leaving out the mappings of the parent.
    #[inline]
    pub(super) fn find(&self, address: RuntimeAddress, version: u32) -> Option<Contents> {
        let span = self.edges.partition_point(|&edge| edge <= address).checked_sub(1)?;
        let (mut node, mut newest) = (self.edges.len() + span, None);
        while node > 0 {
            let changes = &self.covering[self.nodes[node] as usize..self.nodes[node + 1] as usize];
            newest = newest.max(changes[..changes.partition_point(|&it| it < version)].last());
            node /= 2;
        }
        let (range, contents) = &self.changes[*newest? as usize];
        contents.map(|it| Contents { offset: it.offset + (address - range.start), ..it })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_has_the_newest_change_of_each_address() {
        let changes: Vec<_> = (0..60_u64).map(|n| (n * 37 % 41, n * 11 % 17, n % 5 != 4)).collect();
        let mut space = AddressSpace::default();
        for (index, &(start, length, maps)) in changes.iter().enumerate() {
            let contents =
                Contents { module: Id::new(index), offset: FileOffset(0), is_code: true };
            space.change(0, RuntimeAddress(start), length, maps.then_some(contents));
        }
        space.seal();
        for (version, address) in (0..=60).flat_map(|it| (0..60).map(move |address| (it, address)))
        {
            let newest =
                changes[..version].iter().rposition(|it| (it.0..it.0 + it.1).contains(&address));
            let expected =
                newest.filter(|&it| changes[it].2).map(|it| (it, address - changes[it].0));
            let found = space.find(RuntimeAddress(address), version as u32);
            assert_eq!(found.map(|it| (it.module.index(), it.offset.0)), expected);
        }
    }
}
