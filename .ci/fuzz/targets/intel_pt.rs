//! Intel PT packets, decoded over code that has a block of some kind at nearly every address.
#![no_main]

use heatline_base::Bytes;
use heatline_intel_pt::{Block, Buffer, Config, Decoder, Exit, Program};

struct Everywhere;

impl Program for Everywhere {
    type Thread = ();
    type Missing = ();

    fn resume(&mut self, tsc: Option<u64>) -> Option<()> {
        tsc.map(drop)
    }

    fn block(&mut self, address: u64) -> Result<Block, ()> {
        let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let target = address ^ (hash >> 40 & 0xff);
        let exit = match hash >> 60 {
            0 => return Err(()),
            1 => Exit::Next,
            2 => Exit::Jump(target),
            3 => Exit::Call(target),
            4 => Exit::IndirectCall,
            5 | 6 => Exit::NearReturn,
            7 => Exit::Indirect,
            _ => Exit::Branch(target),
        };
        Ok(Block { id: address as u32, count: 4, end: address.checked_add(4).ok_or(())?, exit })
    }

    fn index_of(&mut self, block: &Block, address: u64) -> Option<u8> {
        address.checked_sub(block.end - 4).filter(|&index| index < 4).map(|index| index as u8)
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((settings, packets)) = input.split_first_chunk::<48>() else { return };
    let word = |index: usize| u64::from_le_bytes(settings.as_chunks().0[index]);
    let config = Config {
        compresses_returns: settings[0] & 1 == 0,
        mtc_shift: u32::from(settings[1]),
        tsc_per_crystal: (word(1), word(2)),
        nominal_ratio: word(3),
    };
    let (older, newer) = packets.split_at(word(4) as usize % (packets.len() + 1));
    let mut buffer = Buffer::new(word(5));
    buffer.push(Bytes::copy_from_slice(older));
    buffer.drop_padding(usize::from(settings[2] % 8));
    if settings[0] & 2 == 0 {
        buffer.push(Bytes::copy_from_slice(newer));
    } else {
        buffer.push_snapshot(&Bytes::copy_from_slice(newer));
    }
    let size = usize::from(settings[3]) + 1;
    let mut next = buffer.sync_point(0);
    while let Some(segment) = next.map(|start| buffer.segment(start, size, config)) {
        next = segment.next;
        let mut decoder = Decoder::new(segment, config, Everywhere);
        while !decoder.is_done() {
            decoder.advance(size);
            decoder.items.clear();
        }
    }
});
