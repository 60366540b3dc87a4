//! Which calls of one function can have led to another.

use std::rc::Rc;

use heatline_base::{FileAddress, FxHashMap};
use heatline_debug_info::Image;
use heatline_disasm::{Disassembler, Flow, Syntax};

use crate::code::Code;

/// Longer chains of tail calls, and cycles of them, count as leading anywhere.
const MOST_JUMPS: u32 = 3;

/// The direct calls within one binary, decoded on demand.
pub(super) struct Calls<'a> {
    pub(super) image: &'a Image,
    disassembler: Box<dyn Disassembler>,
    /// By the function's start.
    known: FxHashMap<FileAddress, Rc<Exits>>,
}

/// A target of `None` is computed at run time.
#[derive(Default)]
struct Exits {
    /// Each by its last byte, in order.
    calls: Vec<(FileAddress, Option<FileAddress>)>,
    /// Tail calls, and jumps to a part that the compiler set aside as cold.
    jumps: Vec<Option<FileAddress>>,
}

#[derive(Clone, Copy)]
pub(super) struct Callee<'a> {
    /// `None` if it is in another binary.
    pub(super) start: Option<FileAddress>,
    pub(super) name: Option<&'a [u8]>,
}

pub(super) enum Site {
    /// The last byte of the one call that can lead to the callee.
    Only(FileAddress),
    /// The function calls it, from a place that cannot be told.
    Several,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leads {
    No,
    Perhaps,
    Yes,
    /// Perhaps, through further functions that the walk skips as well.
    Unseen,
}

impl<'a> Calls<'a> {
    pub(super) fn new(code: &'a dyn Code) -> Option<Calls<'a>> {
        let (image, disassembler) = (code.image()?, code.disassembler(Syntax::default())?);
        Some(Calls { image, disassembler, known: FxHashMap::default() })
    }

    /// The function of this binary that the call ending at `last_byte` names.
    pub(super) fn called_at(&mut self, last_byte: FileAddress) -> Option<FileAddress> {
        let calls = &self.exits(last_byte).calls;
        let target = calls[calls.binary_search_by_key(&last_byte, |call| call.0).ok()?].1?;
        let is_function = self.image.symbol_at(target)?.start == target;
        (is_function && !self.image.is_stub(target)).then_some(target)
    }

    pub(super) fn site(&mut self, caller: FileAddress, callee: Callee<'_>) -> Site {
        let exits = self.exits(caller);
        let leads = |&(call, target): &(_, _)| (call, self.leads(target, callee, MOST_JUMPS));
        let leading: Vec<_> =
            exits.calls.iter().map(leads).filter(|it| it.1 != Leads::No).collect();
        if leading.iter().map(|it| it.1).max() != Some(Leads::Yes) {
            return Site::Unknown;
        }
        // After a tail call, the frame that was skipped is another function's.
        for &target in &exits.jumps {
            let Some(target) = target else { return Site::Unknown };
            let further = self.exits(target);
            if further.calls.iter().any(|call| self.leads(call.1, callee, 0) >= Leads::Yes) {
                return Site::Unknown;
            }
        }
        match leading[..] {
            [(call, _)] => Site::Only(call),
            _ => Site::Several,
        }
    }

    /// Whether going to `target` ends in the callee, with no linked frame between.
    fn leads(&mut self, target: Option<FileAddress>, callee: Callee<'_>, jumps: u32) -> Leads {
        let Some(target) = target else { return Leads::Perhaps };
        if Some(target) == callee.start {
            return Leads::Yes;
        }
        if self.image.is_stub(target) {
            let name = self.image.symbol_at(target).and_then(|it| it.name.strip_suffix(b"@plt"));
            return match callee.start {
                _ if name.is_some() && name == callee.name => Leads::Yes,
                Some(_) => Leads::No,
                // A library's functions call one another, as `strdup` calls `malloc`.
                None => Leads::Unseen,
            };
        }
        let Some(left) = jumps.checked_sub(1) else { return Leads::Perhaps };
        let exits = self.exits(target);
        let image = self.image;
        let mut to_callee = exits.calls.iter().filter(|it| it.1.is_some() && it.1 == callee.start);
        if to_callee.next().is_some_and(|&(call, _)| is_unlinked(image, call)) {
            return Leads::Unseen;
        }
        // A cold part jumps back into the middle of its function.
        let enters = |next: &&Option<_>| {
            next.is_none_or(|next| image.symbol_at(next).is_none_or(|it| it.start == next))
        };
        let further = exits.jumps.iter().filter(enters).map(|&next| self.leads(next, callee, left));
        further.max().unwrap_or(Leads::No)
    }

    /// Those of the function around `address`.
    fn exits(&mut self, address: FileAddress) -> Rc<Exits> {
        let Calls { image, disassembler, known } = self;
        let Some(symbol) = image.symbol_at(address) else {
            return Rc::new(Exits { calls: Vec::new(), jumps: vec![None] });
        };
        let decode = || {
            let code = image.binary().code_from(symbol.start).unwrap_or_default();
            let code = code.get(..(symbol.end - symbol.start) as usize).unwrap_or(code);
            let mut exits = Exits::default();
            for it in disassembler.decode_all(code, symbol.start) {
                match (it.flow, it.target()) {
                    (Flow::Call(target), _) => exits.calls.push((it.end() + u64::MAX, target)),
                    (_, Some(target)) if !symbol.range().contains(&target) => {
                        exits.jumps.push(Some(target));
                    }
                    // While a frame is linked, a computed jump is a `switch`.
                    (Flow::Jump(None), _) if is_unlinked(image, it.address) => {
                        exits.jumps.push(None)
                    }
                    _ => {}
                }
            }
            exits.jumps.sort_unstable();
            exits.jumps.dedup();
            Rc::new(exits)
        };
        known.entry(symbol.start).or_insert_with(decode).clone()
    }
}

fn is_unlinked(image: &Image, address: FileAddress) -> bool {
    let (_, parts) = image.call_frames().unlinked_code(address).unwrap_or_default();
    parts.iter().any(|part| part.contains(&address))
}
