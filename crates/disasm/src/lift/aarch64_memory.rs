//! Lifts aarch64's loads and stores. Pairs and write-back become several operations.

use super::aarch64::{SCRATCH, Word};
use super::{Memory, Op, Space, Sum, UNMODELLED};

/// A load or a store of one register or two.
struct Transfer {
    address: Sum,
    /// Of each register.
    size: u16,
    loads: bool,
    signed: bool,
    /// Where the word names the registers.
    fields: &'static [u32],
    /// What is added to the base afterwards.
    write_back: Option<i64>,
}

pub(super) fn lift(word: Word, here: i64, ops: &mut Vec<Op>) -> Option<Memory> {
    let base = Sum::register(word.base(5));
    let is_vector = word.bit(26);
    let transfer = match word.bits(28, 2) {
        0 if is_vector => return Some(structures(word, ops)),
        0 if word.bit(23) && !word.bit(21) => {
            Transfer::one(base, 1 << word.bits(30, 2), word.bit(22))
        }
        0 => return Some(exclusive(word, ops)),
        1 if !word.bit(24) => {
            let address = Sum::within(Space::Static, here.wrapping_add(4 * word.signed(5, 19)));
            match (word.bits(30, 2), is_vector) {
                (3, _) => return None,
                (2, false) => Transfer::one(address, 4, true),
                (scale, _) => Transfer::one(address, 4 << scale, true),
            }
        }
        1 if !is_vector && !word.bit(21) && word.bits(10, 2) == 0 => Transfer::one(
            base.plus(word.signed(12, 9)),
            1 << word.bits(30, 2),
            word.bits(22, 2) != 0,
        ),
        1 => return Some(unmodelled(word, ops)),
        2 => {
            let size: u16 = 4 << if is_vector { word.bits(30, 2) } else { word.bits(31, 1) };
            let distance = word.signed(15, 7) * i64::from(size);
            let address = if word.bits(23, 2) == 1 { base } else { base.plus(distance) };
            let write_back = word.bit(23).then_some(distance);
            Transfer { fields: &[0, 10], write_back, ..Transfer::one(address, size, word.bit(22)) }
        }
        _ if !word.bit(24) && word.bit(21) && word.bits(10, 2) != 2 => {
            return Some(if word.bit(10) { unmodelled(word, ops) } else { atomic(word, ops) });
        }
        _ => single(word)?,
    };
    Some(transfer.emit(word, ops))
}

/// `None` for a prefetch.
fn single(word: Word) -> Option<Transfer> {
    let (base, is_vector, opcode) = (Sum::register(word.base(5)), word.bit(26), word.bits(22, 2));
    let scale = if is_vector && word.bit(23) { 4 } else { word.bits(30, 2) };
    if !is_vector && scale == 3 && opcode == 2 {
        return None;
    }
    let (address, write_back) = if word.bit(24) {
        (base.plus(i64::from(word.bits(10, 12)) << scale), None)
    } else if word.bit(21) {
        let scale = if word.bit(12) { 1 << scale } else { 1 };
        (word.general(16).map_or(base, |index| base.indexed(index, scale)), None)
    } else {
        let distance = word.signed(12, 9);
        let address = if word.bits(10, 2) == 1 { base } else { base.plus(distance) };
        (address, word.bit(10).then_some(distance))
    };
    let loads = if is_vector { word.bit(22) } else { opcode != 0 };
    Some(Transfer { signed: opcode >= 2, write_back, ..Transfer::one(address, 1 << scale, loads) })
}

impl Transfer {
    fn one(address: Sum, size: u16, loads: bool) -> Transfer {
        Transfer { address, size, loads, signed: false, fields: &[0], write_back: None }
    }

    fn emit(self, word: Word, ops: &mut Vec<Op>) -> Memory {
        let Transfer { mut address, size, loads, signed, fields, write_back } = self;
        let whole = size * fields.len() as u16;
        let memory = Memory { address, size: whole, reads: loads, writes: !loads };
        if loads && fields.len() > 1 && word.general(0) == address.base {
            ops.push(Op::set(SCRATCH, address));
            address = Sum::register(SCRATCH);
        }
        for &field in fields {
            ops.extend(match (loads, word.bit(26)) {
                (true, true) => None,
                (true, false) => {
                    word.general(field).map(|to| Op::Load { to, address, size, signed })
                }
                (false, true) => {
                    Some(Op::Store { value: Sum::register(UNMODELLED), address, size })
                }
                (false, false) => Some(Op::Store { value: word.value(field), address, size }),
            });
            address = address.plus(size.into());
        }
        let base = word.base(5);
        ops.extend(write_back.map(|distance| Op::set(base, Sum::register(base).plus(distance))));
        memory
    }
}

/// An access at the base register, whose stored value is not followed.
fn at_base(word: Word, size: u16, reads: bool, writes: bool, ops: &mut Vec<Op>) -> Memory {
    let address = Sum::register(word.base(5));
    ops.extend(writes.then_some(Op::Store { value: Sum::register(UNMODELLED), address, size }));
    Memory { address, size, reads, writes }
}

/// `ldadd`, `swp` and their kin, and `ldapr`.
fn atomic(word: Word, ops: &mut Vec<Op>) -> Memory {
    let memory = at_base(word, 1 << word.bits(30, 2), true, word.bits(12, 4) != 0b1100, ops);
    let Memory { address, size, .. } = memory;
    ops.extend(word.general(0).map(|to| Op::Load { to, address, size, signed: false }));
    memory
}

/// `ldxr`, `stxr`, `cas` and their pair forms.
fn exclusive(word: Word, ops: &mut Vec<Op>) -> Memory {
    let (is_pair, loads) = (word.bit(21) && !word.bit(23), word.bit(22));
    let compares = word.bit(21) && (word.bit(23) || !word.bit(31));
    let size = if is_pair { 8 << word.bits(30, 1) } else { 1 << word.bits(30, 2) };
    let memory = at_base(word, size, loads || compares, !loads || compares, ops);
    let load = |to| Op::Load { to, address: memory.address, size, signed: false };
    let results = match (compares, loads, is_pair) {
        (true, _, false) => [word.general(16).map(load), None],
        (true, _, true) => {
            [0, 1].map(|next| Word(word.0 | next << 16).general(16).map(Op::Clobber))
        }
        (false, true, false) => [word.general(0).map(load), None],
        (false, true, true) => [0, 10].map(|field| word.general(field).map(Op::Clobber)),
        (false, false, _) => [word.general(16).map(Op::Integer), None],
    };
    ops.extend(results.into_iter().flatten());
    memory
}

/// `ld1` to `ld4` and `st1` to `st4`.
fn structures(word: Word, ops: &mut Vec<Op>) -> Memory {
    let size = if word.bit(24) {
        let count = (word.bits(13, 1) << 1 | word.bits(21, 1)) + 1;
        count
            << match word.bits(14, 2) {
                2 => 2 + word.bits(10, 1),
                3 => word.bits(10, 2),
                scale => scale,
            }
    } else {
        let count = match word.bits(12, 4) {
            0 | 2 => 4,
            4 | 6 => 3,
            7 => 1,
            _ => 2,
        };
        count * (8 << word.bits(30, 1))
    };
    let memory = at_base(word, size as u16, word.bit(22), !word.bit(22), ops);
    if word.bit(23) {
        let base = memory.address;
        let next = word.general(16).map_or(base.plus(size.into()), |by| base.indexed(by, 1));
        ops.push(Op::set(word.base(5), next));
    }
    memory
}

/// Memory copies, tags and authenticated loads: any register that they name may change.
fn unmodelled(word: Word, ops: &mut Vec<Op>) -> Memory {
    ops.extend([0, 5, 16].into_iter().filter_map(|field| word.general(field)).map(Op::Clobber));
    Memory { address: Sum::register(UNMODELLED), size: 0, reads: true, writes: true }
}

/// SVE, whose vectors have a length that is not known until run time.
pub(super) fn lift_scalable(word: Word, ops: &mut Vec<Op>) -> Option<Memory> {
    if word.bit(31) {
        let writes = word.bits(29, 2) == 3;
        return Some(Memory {
            address: Sum::register(UNMODELLED),
            size: 0,
            reads: !writes,
            writes,
        });
    }
    let adds_length = word.0 & 0xffa0_f800 == 0x0420_5000;
    let counts = word.0 & 0xff20_e000 == 0x0420_e000
        || word.0 & 0xffff_f800 == 0x04bf_5000
        || word.0 & 0xff30_c000 == 0x2520_8000;
    let extracts = word.0 & 0xff2e_e000 == 0x0520_a000;
    ops.extend(match adds_length {
        true => Some(Op::Clobber(word.base(0))),
        false => word.general(0).filter(|_| counts || extracts).map(Op::Clobber),
    });
    None
}
