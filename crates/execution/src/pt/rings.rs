//! Each CPU's or thread's ring buffer, put together from the pieces that were saved of it.

use std::collections::BTreeMap;

use heatline_base::{Bytes, FxHashSet};
use heatline_intel_pt::Buffer;
use heatline_perf_data::{AuxRecord, Origin};

pub(super) struct Ring {
    pub(super) cpu: Option<u32>,
    pub(super) tid: i32,
    /// Each with whether data was lost after it.
    pub(super) buffers: Vec<(Buffer, bool)>,
}

struct Piece {
    offset: u64,
    reference: u64,
    bytes: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Cpu(u32),
    Thread(i32),
}

#[derive(Default)]
pub(super) struct Rings {
    pieces: BTreeMap<u32, (Ring, Vec<Piece>)>,
    /// Where a ring filled up. The recorder saves it before tracing goes on, so a piece ends there.
    truncations: FxHashSet<(Owner, u64)>,
}

impl Rings {
    pub(super) fn note(&mut self, record: AuxRecord, origin: Option<Origin>) {
        match (record, origin) {
            (AuxRecord::Data { ring, offset, reference, tid, cpu, bytes }, _) => {
                let new = || (Ring { cpu, tid, buffers: Vec::new() }, Vec::new());
                self.pieces.entry(ring).or_insert_with(new).1.push(Piece {
                    offset,
                    reference,
                    bytes,
                });
            }
            (AuxRecord::Truncated { offset }, Some(origin)) => {
                let owners =
                    origin.cpu.map(Owner::Cpu).into_iter().chain([Owner::Thread(origin.tid)]);
                self.truncations.extend(owners.map(|owner| (owner, offset)));
            }
            _ => {}
        }
    }

    pub(super) fn join(self, are_snapshots: bool) -> Vec<Ring> {
        // The recorder pads each piece to a multiple of eight bytes.
        const PADDINGS: std::ops::Range<u64> = 0..8;
        let join = |(mut ring, pieces): (Ring, Vec<Piece>)| {
            let owner = ring.cpu.map_or(Owner::Thread(ring.tid), Owner::Cpu);
            let mut end = 0_u64;
            for Piece { offset, reference, bytes } in pieces {
                let padding = end.wrapping_sub(offset);
                end = offset.wrapping_add(bytes.len() as u64);
                let is_joined = match ring.buffers.last_mut() {
                    Some((buffer, _)) if are_snapshots => buffer.push_snapshot(&bytes),
                    Some((buffer, false)) if PADDINGS.contains(&padding) => {
                        buffer.drop_padding(padding as usize);
                        buffer.push(bytes.clone());
                        true
                    }
                    _ => false,
                };
                if !is_joined {
                    ring.buffers.last_mut().into_iter().for_each(|(_, is_cut)| *is_cut = true);
                    let mut buffer = Buffer::new(reference);
                    buffer.push(bytes);
                    ring.buffers.push((buffer, false));
                }
                let is_full =
                    |padding| self.truncations.contains(&(owner, end.wrapping_sub(padding)));
                ring.buffers
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, is_cut)| *is_cut = { PADDINGS }.any(is_full));
            }
            ring
        };
        self.pieces.into_values().map(join).collect()
    }
}
