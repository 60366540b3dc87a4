//! A sample's callers, from whichever of frame pointers, DWARF and the LBR it carries.

use std::cell::Cell;

use heatline_base::{FileOffset, Id, RuntimeAddress};
use heatline_perf_data::{Attr, ChainEntry, CpuMode, Sample};

use super::timeline::{Context, Timeline};
use crate::unwind::Unwinder;
use crate::{Module, StackEnd};

/// Addresses within calls, innermost first and before they are looked up. Equal chains in equal
/// contexts are the same stack, so most samples need no lookup at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Chain {
    addresses: Vec<u64>,
    /// The mode of the addresses from each index on.
    modes: Vec<(usize, CpuMode)>,
}

impl Chain {
    pub(super) fn frames(&self) -> impl Iterator<Item = (CpuMode, RuntimeAddress)> {
        let ends = self.modes.iter().skip(1).map(|&(start, _)| start).chain([self.addresses.len()]);
        self.modes.iter().zip(ends).flat_map(|(&(start, mode), end)| {
            self.addresses[start..end].iter().map(move |&address| (mode, RuntimeAddress(address)))
        })
    }

    /// Replaces the contents with the callers of `sample`.
    pub(super) fn read(
        &mut self,
        sample: &Sample<'_>,
        attr: &Attr,
        (timeline, context): (&Timeline, Context),
        (unwinder, recent): (&mut Unwinder<'_>, &RecentPlaces),
    ) -> StackEnd {
        self.addresses.clear();
        self.modes.clear();
        let mut writer =
            Writer { chain: self, leaf_mode: Some(sample.mode), position: Position::First };
        writer.enter(sample.mode);
        let registers = sample.user_registers.filter(|_| attr.copies_user_stack());
        let uses_lbr = attr.branches_are_call_stack();
        let mut reached_user = sample.mode != CpuMode::Kernel;
        for entry in sample.chain() {
            match entry {
                // The unwinder does better than the kernel's frame pointers.
                ChainEntry::Context(CpuMode::User) if registers.is_some() => break,
                ChainEntry::Context(mode) => {
                    reached_user |= mode == CpuMode::User;
                    writer.enter(mode);
                }
                ChainEntry::Address(address) => {
                    writer.push_walked(address.0);
                    if uses_lbr && reached_user {
                        break;
                    }
                }
                ChainEntry::Deferred { cookie } => {
                    reached_user = true;
                    writer.enter(CpuMode::User);
                    timeline.deferred_chain(cookie).iter().for_each(|&it| writer.push_walked(it));
                }
            }
        }

        if let Some(registers) = registers {
            writer.enter(CpuMode::User);
            let resolve = |address| recent.resolve(timeline, context, address);
            unwinder.unwind(sample, registers, &resolve, |frame| {
                writer.push(frame.address_for_lookup())
            })
        } else if !reached_user {
            StackEnd::Root
        } else if uses_lbr {
            writer.enter(CpuMode::User);
            writer.leaf_mode = None;
            sample.branches.for_each(|call| writer.push(call.from.0));
            StackEnd::Lbr
        } else {
            StackEnd::FramePointers
        }
    }
}

/// The unwinder asks for the same few return addresses again and again.
pub(super) struct RecentPlaces(Box<[Cell<Option<Recent>>]>);

type Place = Option<(Id<Module>, FileOffset)>;
type Recent = (RuntimeAddress, Context, Place);

impl RecentPlaces {
    const COUNT: usize = 1024;

    pub(super) fn new() -> RecentPlaces {
        RecentPlaces(vec![Cell::new(None); Self::COUNT].into())
    }

    #[inline]
    fn resolve(&self, timeline: &Timeline, context: Context, address: RuntimeAddress) -> Place {
        let slot = &self.0[address.0 as usize % Self::COUNT];
        if let Some((_, _, place)) = slot.get().filter(|it| (it.0, it.1) == (address, context)) {
            return place;
        }
        let place = timeline.resolve_code(context, CpuMode::User, address);
        slot.set(Some((address, context, place)));
        place
    }
}

#[derive(PartialEq)]
enum Position {
    First,
    Later,
}

struct Writer<'a> {
    chain: &'a mut Chain,
    /// Set until the first address, which in the sample's own mode only repeats the leaf.
    leaf_mode: Option<CpuMode>,
    position: Position,
}

impl Writer<'_> {
    fn enter(&mut self, mode: CpuMode) {
        self.position = Position::First;
        self.leaf_mode = self.leaf_mode.filter(|&leaf_mode| leaf_mode == mode);
        self.chain.modes.push((self.chain.addresses.len(), mode));
    }

    /// The first address of a mode is where it was interrupted. The rest are return addresses,
    /// which may belong to the next line or even the next function.
    #[inline]
    fn push_walked(&mut self, address: u64) {
        let is_return = std::mem::replace(&mut self.position, Position::Later) == Position::Later;
        self.push(address.saturating_sub(is_return.into()));
    }

    #[inline]
    fn push(&mut self, address: u64) {
        if self.leaf_mode.take().is_none() {
            self.chain.addresses.push(address);
        }
    }
}
