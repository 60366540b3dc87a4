//! Encodes a stepped trace as the Intel PT that `perf record -e intel_pt//u` would have written on
//! two CPUs. The instructions are real; the packets and the times are synthetic.

use std::collections::HashMap;
use std::ops::ControlFlow;

use heatline_base::{Arch, FileAddress};
use heatline_disasm::{Flow, Instruction, Syntax};
use heatline_stepper::{Mapping, Record};

use super::perf_writer::{Event, PerfWriter};

const PMU: u32 = 8;
const TSC_BIT: u64 = 1 << 10;
const MTC_BIT: u64 = 1 << 9;
const MTC_SHIFT: u64 = 3;
const TSC_PER_CRYSTAL: u64 = 100;
/// An instruction takes one tick, which is a nanosecond, and a visit to the kernel this many.
const KERNEL_TICKS: u64 = 100_000;

#[derive(Clone, Copy)]
pub struct Options {
    /// Bytes between sync points.
    pub sync_period: usize,
    /// Bytes of a ring that are saved at a time.
    pub piece_size: usize,
    /// Steps that are lost to an overflow, as the first and their number.
    pub overflow: Option<(usize, usize)>,
    /// The piece that holds this byte of a ring is never saved.
    pub lost_byte: Option<usize>,
    /// An address filter leaves out the code from the first address up to the second.
    pub untraced: (u64, u64),
}

impl Default for Options {
    /// As perf sets the CPU up.
    fn default() -> Options {
        Options {
            sync_period: 16 << 10,
            piece_size: 128 << 10,
            overflow: None,
            lost_byte: None,
            untraced: (0, 0),
        }
    }
}

/// The recording, and the thread and address of each instruction in it. Code that is in no file
/// is left out, as an address filter would leave it.
pub fn encode(saved: &[u8], options: Options) -> (PerfWriter, Vec<(i32, u64)>) {
    const EXCLUDES_KERNEL: u64 = 1 << 5;
    const NOTES_SWITCHES: u64 = 1 << 26;
    let flags = EXCLUDES_KERNEL | NOTES_SWITCHES;
    let config = 1 | 1 << 13 | TSC_BIT | MTC_BIT | MTC_SHIFT << 14;
    let mut file = PerfWriter::new(&[Event {
        name: "intel_pt//u",
        kind: PMU,
        config,
        flags,
        ..Event::default()
    }]);
    let (per_cpu, switches) = (1, 2);
    let settings = [
        PMU.into(),
        0,
        1,
        0,
        1,
        TSC_BIT,
        1 << 11,
        switches,
        0,
        per_cpu,
        MTC_BIT,
        0x3c000,
        TSC_PER_CRYSTAL,
        1,
        2,
        30,
        0,
    ];
    file.record(70, 0, file.fields().u32(1).u32(0).words(&settings));
    let mut machine = Machine {
        file,
        options,
        rings: Default::default(),
        cpu: 0,
        tsc: 1 << 30,
        running: None,
        is_on: false,
    };
    let mut code = Code { untraced: options.untraced.0..options.untraced.1, ..Code::default() };
    let (mut pids, mut traced) = (HashMap::new(), Vec::new());
    let (mut next_addresses, mut tid, mut address, mut count) =
        (successors(saved).into_iter(), 0, 0_u64, 0);
    visit(saved, |record| match *record {
        Record::Switch { tid: next } => tid = next,
        Record::Thread { pid, tid, ref comm } => {
            pids.insert(tid, pid);
            machine.side_band(3, 0, (pid, tid), |it| it.u32(pid as u32).u32(tid as u32).text(comm));
        }
        Record::Mappings { pid, ref mappings } => {
            let old = code.mappings.insert(pid, mappings.clone()).unwrap_or_default();
            code.decoded.clear();
            for it in mappings.iter().filter(|it| is_file(it) && !old.contains(it)) {
                let place = [it.start, it.end - it.start, it.offset];
                machine.side_band(1, 2, (pid, pid), |body| {
                    body.u32(pid as u32).u32(pid as u32).words(&place).text(&it.path)
                });
            }
        }
        Record::Step { distance, .. } => {
            (address, count) = (address.wrapping_add_signed(distance), count + 1);
            let (next, pid) = (next_addresses.next().unwrap(), pids[&tid]);
            if options
                .overflow
                .is_some_and(|(first, length)| (first..first + length).contains(&(count - 1)))
            {
                machine.overflow();
            } else if let Some(instruction) = code.at(pid, address) {
                let is_traced = next.is_some_and(|next| code.at(pid, next).is_some());
                machine.run((pid, tid), instruction, next, is_traced);
                traced.push((tid, address));
            }
        }
        _ => {}
    });
    machine.leave();
    for cpu in 0..2 {
        machine.save(cpu);
    }
    (machine.file, traced)
}

fn visit(saved: &[u8], mut visit: impl FnMut(&Record)) {
    let each = |record: &Record| {
        visit(record);
        ControlFlow::Continue(())
    };
    heatline_stepper::read(saved, each).unwrap();
}

/// For each step, the address that it led to.
fn successors(saved: &[u8]) -> Vec<Option<u64>> {
    let (mut next, mut last_steps, mut tid, mut address) = (Vec::new(), HashMap::new(), 0, 0_u64);
    visit(saved, |record| match *record {
        Record::Switch { tid: other } => tid = other,
        Record::Step { distance, .. } => {
            address = address.wrapping_add_signed(distance);
            if let Some(last) = last_steps.insert(tid, next.len()) {
                next[last] = Some(address);
            }
            next.push(None);
        }
        Record::Signal { tid, resume } => {
            last_steps.remove(&tid).into_iter().for_each(|last| next[last] = Some(resume))
        }
        _ => {}
    });
    next
}

fn is_file(mapping: &Mapping) -> bool {
    mapping.path.starts_with('/') && !mapping.is_copied
}

#[derive(Default)]
struct Code {
    untraced: std::ops::Range<u64>,
    mappings: HashMap<i32, Vec<Mapping>>,
    files: HashMap<String, Vec<u8>>,
    decoded: HashMap<(i32, u64), Option<Instruction>>,
}

impl Code {
    fn at(&mut self, pid: i32, address: u64) -> Option<Instruction> {
        *self.decoded.entry((pid, address)).or_insert_with(|| {
            let mapping = Mapping::find(&self.mappings[&pid], address)
                .filter(|it| is_file(it) && !self.untraced.contains(&address))?;
            let file = self
                .files
                .entry(mapping.path.clone())
                .or_insert_with_key(|path| std::fs::read(path).unwrap());
            let bytes = &file[(mapping.offset + address - mapping.start) as usize..];
            Some(
                heatline_disasm::disassembler(Arch::X86_64, Syntax::Att)?
                    .decode(bytes, FileAddress(address)),
            )
        })
    }
}

const TIP: u8 = 0x0d;
const ENABLE: u8 = 0x11;
const DISABLE: u8 = 0x01;
const FUP: u8 = 0x1d;

#[derive(Default)]
struct Ring {
    bytes: Vec<u8>,
    saved: usize,
    synced: usize,
    outcomes: Vec<bool>,
    last_address: u64,
    returns: Vec<u64>,
    has_overflowed: bool,
}

impl Ring {
    fn branch(&mut self, is_taken: bool) {
        self.outcomes.push(is_taken);
        if self.outcomes.len() == 6 {
            self.packet(&[]);
        }
    }

    fn packet(&mut self, bytes: &[u8]) {
        if !self.outcomes.is_empty() {
            self.bytes
                .push(self.outcomes.drain(..).fold(1, |bits, it| bits << 1 | u8::from(it)) << 1);
        }
        self.bytes.extend(bytes);
    }

    fn address(&mut self, kind: u8, address: Option<u64>) {
        let Some(address) = address else { return self.packet(&[kind]) };
        let differs = address ^ std::mem::replace(&mut self.last_address, address);
        let form = if differs >> 16 == 0 {
            1
        } else if differs >> 32 == 0 {
            2
        } else {
            3
        };
        self.packet(
            &[&[kind | form << 5], &address.to_le_bytes()[..2 * usize::from(form)]].concat(),
        );
    }

    fn time(&mut self, tsc: u64) {
        let ([low, high], fast) =
            (((tsc / TSC_PER_CRYSTAL) as u16).to_le_bytes(), (tsc % TSC_PER_CRYSTAL) as u8);
        self.packet(
            &[&[0x19], &tsc.to_le_bytes()[..7], &[0x02, 0x73, low, high, 0, fast, 0]].concat(),
        );
    }

    fn sync(&mut self, tsc: u64, address: Option<u64>) {
        self.packet(&[0x02, 0x82].repeat(8));
        (self.synced, self.last_address, self.returns) = (self.bytes.len(), 0, Vec::new());
        self.time(tsc);
        self.packet(&[0x99, 0x01]);
        if address.is_some() {
            self.address(FUP, address);
        }
        self.packet(&[0x02, 0x23]);
    }
}

struct Machine {
    file: PerfWriter,
    options: Options,
    rings: [Ring; 2],
    cpu: usize,
    tsc: u64,
    /// The thread, and its next instruction.
    running: Option<((i32, i32), Option<u64>)>,
    is_on: bool,
}

type Fields = super::perf_writer::Fields;

impl Machine {
    fn side_band(
        &mut self,
        kind: u32,
        misc: u16,
        (pid, tid): (i32, i32),
        body: impl FnOnce(Fields) -> Fields,
    ) {
        self.interrupt();
        self.tsc += KERNEL_TICKS;
        let body = body(self.file.fields()).u32(pid as u32).u32(tid as u32).words(&[self.tsc]);
        self.file.record(kind, misc, body.u32(self.cpu as u32).u32(0).words(&[self.file.event]));
    }

    fn interrupt(&mut self) {
        if std::mem::take(&mut self.is_on) {
            self.rings[self.cpu].address(FUP, self.running.and_then(|it| it.1));
            self.rings[self.cpu].address(DISABLE, None);
        }
    }

    fn leave(&mut self) {
        if let Some((thread, _)) = self.running {
            self.side_band(14, 1 << 13, thread, |body| body);
        }
    }

    fn overflow(&mut self) {
        let ring = &mut self.rings[self.cpu];
        if !std::mem::replace(&mut ring.has_overflowed, true) {
            // Saying where it began is more than a CPU does, but makes the expected result exact.
            self.interrupt();
            self.rings[self.cpu].packet(&[0x02, 0xf3]);
            self.rings[self.cpu].returns.clear();
        }
    }

    fn run(
        &mut self,
        thread: (i32, i32),
        instruction: Instruction,
        next: Option<u64>,
        is_next_traced: bool,
    ) {
        let address = instruction.address.0;
        if self.running.is_none_or(|it| it.0 != thread) {
            self.leave();
            self.cpu ^= 1;
            self.side_band(14, 0, thread, |body| body);
            self.rings[self.cpu].sync(self.tsc + 1, None);
        } else if self.running != Some((thread, Some(address))) {
            self.interrupt();
        }
        let ring = &mut self.rings[self.cpu];
        if !std::mem::replace(&mut self.is_on, true) {
            self.tsc += KERNEL_TICKS;
            ring.time(self.tsc);
            ring.address(ENABLE, Some(address));
        }
        if ring.bytes.len() - ring.synced >= self.options.sync_period {
            ring.sync(self.tsc, Some(address));
        }
        self.tsc += 1;
        if self.tsc.is_multiple_of(TSC_PER_CRYSTAL << MTC_SHIFT) {
            ring.packet(&[0x59, ((self.tsc / TSC_PER_CRYSTAL) >> MTC_SHIFT) as u8]);
        }
        // A trace that was cut off does not say where its last instruction led.
        let next = next.or((instruction.flow == Flow::Next).then_some(instruction.end().0));
        let next = next.or(instruction.target().map(|it| it.0));
        self.running = Some((thread, next));
        if matches!(instruction.flow, Flow::Call(target) if target != Some(instruction.end())) {
            ring.returns.push(instruction.end().0);
            ring.returns.drain(..ring.returns.len().saturating_sub(64));
        }
        let caller = if instruction.flow == Flow::Return { ring.returns.pop() } else { None };
        let (from, to) = self.options.untraced;
        match instruction.flow {
            _ if next.is_some_and(|next| (from..to).contains(&next)) => {
                ring.address(DISABLE, next);
                self.is_on = false;
            }
            Flow::Next | Flow::Jump(Some(_)) | Flow::Call(Some(_)) => {}
            Flow::Branch(_) => ring.branch(next != Some(instruction.end().0)),
            Flow::Return if is_next_traced && caller == next => ring.branch(true),
            Flow::Return | Flow::Jump(None) | Flow::Call(None) if is_next_traced => {
                ring.address(TIP, next)
            }
            _ => {
                ring.address(DISABLE, None);
                self.is_on = false;
            }
        }
        if ring.bytes.len() - ring.saved >= self.options.piece_size {
            self.save(self.cpu);
        }
    }

    fn save(&mut self, cpu: usize) {
        let ring = &mut self.rings[cpu];
        let (offset, mut piece) = (ring.saved as u64, ring.bytes[ring.saved..].to_vec());
        let is_lost =
            self.options.lost_byte.is_some_and(|it| (ring.saved..ring.bytes.len()).contains(&it));
        ring.saved = ring.bytes.len();
        piece.resize(piece.len().next_multiple_of(8), 0);
        if !piece.is_empty() && !is_lost {
            let body = self.file.fields().words(&[piece.len() as u64, offset, self.tsc]);
            self.file.record(71, 0, body.u32(cpu as u32).u32(u32::MAX).u32(cpu as u32).u32(0));
            self.file.payload(&piece);
        }
    }
}
