use super::*;
use crate::Buffer;
use crate::packet::PSB;

/// Every instruction is one byte long, and a block's id is its address.
///
/// ```text
/// 10 nop   11 call 20   12 jcc 10   13 jmp *reg      20 nop   21 ret      30 jmp 30
/// ```
struct Toy;

impl Program for Toy {
    type Thread = ();
    type Missing = ();

    fn resume(&mut self, _: Option<u64>) -> Option<()> {
        None
    }

    fn block(&mut self, address: u64) -> Result<Block, ()> {
        let (end, exit) = match address {
            0x10 | 0x11 => (0x12, Exit::Call(0x20)),
            0x12 => (0x13, Exit::Branch(0x10)),
            0x13 => (0x14, Exit::Indirect),
            0x20 | 0x21 => (0x22, Exit::NearReturn),
            0x30 => (0x31, Exit::Jump(0x30)),
            _ => return Err(()),
        };
        Ok(Block { id: address as u32, count: (end - address) as u8, end, exit })
    }

    fn index_of(&mut self, block: &Block, address: u64) -> Option<u8> {
        Some((address - u64::from(block.id)) as u8)
    }
}

const OVERFLOW: &[u8] = &[0x02, 0xf3];
const DISABLE: &[u8] = &[0x01];

fn sync(address: u8) -> Vec<u8> {
    [&PSB[..], &fup(address), &[0x02, 0x23]].concat()
}

fn fup(address: u8) -> [u8; 3] {
    [0x3d, address, 0]
}

fn tip(address: u8) -> [u8; 3] {
    [0x2d, address, 0]
}

fn tnt(outcomes: &str) -> [u8; 1] {
    [outcomes.bytes().fold(1, |bits, outcome| bits << 1 | u8::from(outcome == b'T')) << 1]
}

/// The result must not depend on where the trace is divided, nor on where decoding pauses.
#[track_caller]
fn check(packets: &[&[u8]], expected: &str) {
    let config = Config { compresses_returns: true, ..Config::default() };
    let mut buffer = Buffer::new(0);
    buffer.push(packets.concat().into());
    for size in [1, 1000] {
        let (mut words, mut next) = (Vec::new(), buffer.sync_point(0));
        while let Some(segment) = next.map(|start| buffer.segment(start, size, config)) {
            next = segment.next;
            let mut decoder = Decoder::new(segment, config, Toy);
            while !decoder.is_done() {
                decoder.advance(size);
                words.extend(decoder.items.iter().flat_map(describe));
            }
        }
        assert_eq!(words.join(" "), expected);
    }
}

fn describe(item: &Item<Toy>) -> Vec<String> {
    match *item {
        Item::Run { block, from, to } => {
            (from..to).map(|index| format!("{:x}", block + u32::from(index))).collect()
        }
        Item::Time(time) => vec![format!("@{time}")],
        Item::Thread(()) => Vec::new(),
        Item::Interrupt(address) => vec![format!("!{address:x}")],
        Item::Untraced => vec!["out".to_owned()],
        Item::Missing(address, ()) => vec![format!("?{address:x}")],
        Item::Fault(_, fault) => vec![format!("{fault:?}")],
    }
}

#[test]
fn returns_are_compressed_but_not_across_a_sync_point() {
    check(
        &[&sync(0x10), &tnt("TT"), &sync(0x21), &tip(0x12), &tnt("N"), DISABLE],
        "10 11 20 21 12 10 11 20 21 12 13",
    );
    check(&[&sync(0x20), &tnt("T"), &tip(0x13), DISABLE], "20 21 UnknownReturn 13");
}

#[test]
fn a_target_may_follow_the_branches_after_it() {
    check(&[&sync(0x12), &tnt("NN"), &tip(0x12), DISABLE], "12 13 12 13");
}

#[test]
fn an_interrupt_stops_within_a_block() {
    check(&[&sync(0x10), &fup(0x11), &tip(0x13), &tip(0x11), &tnt("T")], "10 !11 13 11 20 21");
}

#[test]
fn nothing_runs_outside_an_address_filter() {
    let (leave_for_20, enable_at_13) = ([0x21, 0x20, 0], [0x31, 0x13, 0]);
    let ptwrite = [0x02, 0x92, 0, 0, 0, 0];
    let outside = [&ptwrite[..], &fup(0x20), &ptwrite, &fup(0x21)].concat();
    check(&[&sync(0x10), &leave_for_20, &outside, &enable_at_13, DISABLE], "10 11 out 13");
}

#[test]
fn time_applies_from_the_instruction_of_its_packet() {
    check(&[&sync(0x10), &[0x19, 7, 0, 0, 0, 0, 0, 0], &tnt("T")], "10 11 20 @7 21");
}

#[test]
fn decoding_goes_on_after_each_kind_of_gap() {
    check(&[&sync(0x12), &tnt("T"), OVERFLOW, &fup(0x13), DISABLE], "12 Overflow 13");
    check(&[&sync(0x13), &tip(0x99), &tnt("TN"), &tip(0x13), DISABLE], "13 ?99 13");
    check(&[&sync(0x12), &[0x02, 0xff], &tip(0x10), &sync(0x13), DISABLE], "DamagedPacket 13");
}

#[test]
fn a_walk_that_does_not_fit_its_packet_is_taken_back() {
    check(&[&sync(0x10), &tnt("N"), &tip(0x13), DISABLE], "Mismatch 13");
    check(&[&sync(0x12), &tip(0x13), DISABLE], "Mismatch 13");
    check(&[&sync(0x30), &tnt("T")], "Mismatch");
}
