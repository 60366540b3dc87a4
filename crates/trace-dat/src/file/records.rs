//! The records of all CPUs and instances, merged by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::rc::Rc;
use std::sync::Arc;

use heatline_base::parallel;

use super::blocks::Blocks;
use super::fetch::Fetcher;
use super::pages::Lane;
use super::{CpuData, Instance, Lost, ReadAt, TraceDat};
use crate::Warning;

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// An index into [`TraceDat::instances`].
    pub instance: usize,
    pub cpu: u32,
    pub time: u64,
    pub lost: Option<Lost>,
    pub data: &'a [u8],
}

/// A stream that holds a few blocks for each CPU, however long the trace is.
pub struct Records {
    instances: Vec<Merge>,
    scale: Option<(u32, u32)>,
    time_offset: i64,
}

struct Merge {
    lanes: Vec<Lane>,
    /// The time and index of each lane that has a record.
    order: BinaryHeap<Reverse<(u64, usize)>>,
}

impl TraceDat {
    /// `file` has the same contents as the bytes that were parsed.
    pub fn records(&self, file: Arc<dyn ReadAt>) -> Records {
        let all = || self.instances.iter().flat_map(Instance::busy_cpus);
        let (layout, count) = (self.kernel.layout, all().count());
        let is_long = all().any(|data| data.size > 1 << 18);
        // One reader cannot keep more than three busy.
        let helpers = if is_long { (parallel::width() - 1).min(3) } else { 0 };
        let fetcher = Rc::new(Fetcher::new(file, layout.endian, helpers));
        let merge = |instance: &Instance| {
            let lane = |data: CpuData| {
                let blocks = Blocks::new(fetcher.clone(), instance, data, count);
                Lane::new(data.cpu, layout, instance.page_size as usize, blocks)
            };
            let mut lanes: Vec<Lane> = instance.busy_cpus().map(lane).collect();
            let first = |(index, lane): (usize, &mut Lane)| {
                lane.advance().then_some(Reverse((lane.time, index)))
            };
            Merge { order: lanes.iter_mut().enumerate().filter_map(first).collect(), lanes }
        };
        let instances = self.instances.iter().map(merge).collect();
        Records { instances, scale: self.options.scale, time_offset: self.options.time_offset }
    }
}

impl Records {
    /// The earliest record of all.
    #[inline]
    pub fn peek(&self) -> Option<Record<'_>> {
        if self.instances.len() == 1 {
            return self.peek_in(0);
        }
        let first = |(index, merge): (usize, &Merge)| Some((merge.order.peek()?.0.0, index));
        self.peek_in(self.instances.iter().enumerate().filter_map(first).min()?.1)
    }

    /// The earliest record of one instance.
    #[inline]
    pub fn peek_in(&self, instance: usize) -> Option<Record<'_>> {
        let merge = &self.instances[instance];
        let lane = &merge.lanes[merge.order.peek()?.0.1];
        let time = self.scale.map_or(lane.time, |(factor, shift)| {
            ((u128::from(lane.time) * u128::from(factor)) >> shift) as u64
        });
        let time = time.wrapping_add_signed(self.time_offset);
        Some(Record { instance, cpu: lane.cpu, time, lost: lane.lost, data: lane.data() })
    }

    /// Drops the earliest record of one instance.
    #[inline]
    pub fn advance(&mut self, instance: usize) {
        let Merge { lanes, order } = &mut self.instances[instance];
        let Some(mut first) = order.peek_mut() else { return };
        let lane = &mut lanes[first.0.1];
        if lane.advance() {
            first.0.0 = lane.time;
        } else {
            PeekMut::pop(first);
        }
    }

    /// What has been wrong so far. Several CPUs may give the same warning.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.instances.iter().flat_map(|merge| &merge.lanes).flat_map(|lane| &lane.warnings)
    }
}
