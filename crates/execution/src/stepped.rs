//! The stepper's records as events.

use std::ops::ControlFlow;
use std::sync::Arc;

use heatline_base::{Arch, BuildId, FileOffset, FxHashMap, Interner, RuntimeAddress};
use heatline_profile::{Module, ModuleKind, Thread};
use heatline_stepper::{Mapping, ReadError, Record};

use crate::blocks::{Blocks, Loaded, Place};
use crate::{Block, Cause, Event, Gap, Load, Moment, Observer};

pub struct Replay<'a> {
    load: Load<'a>,
    code: FxHashMap<Arc<Module>, Loaded>,
    blocks: Blocks,
    processes: FxHashMap<i32, Process>,
    names: FxHashMap<i32, Arc<Thread>>,
    threads: Interner<Arc<Thread>>,
    moment: Moment,
    address: u64,
    /// The instruction after the last step, if it is in the same block.
    expected: Option<(Arc<Block>, usize)>,
    /// The program ran on after the trace's end.
    pub is_partial: bool,
}

#[derive(Default)]
struct Process {
    mappings: Vec<Mapping>,
    copied: FxHashMap<u64, Vec<u8>>,
    /// Each instruction that has been seen, as a block and an index in it.
    known: FxHashMap<u64, Result<(Arc<Block>, usize), Cause>>,
}

impl<'a> Replay<'a> {
    pub fn new(load: Load<'a>) -> Replay<'a> {
        let mut threads = Interner::default();
        Replay {
            load,
            code: FxHashMap::default(),
            blocks: Blocks::default(),
            processes: FxHashMap::default(),
            names: FxHashMap::default(),
            moment: Moment::unknown(&mut threads),
            threads,
            address: 0,
            expected: None,
            is_partial: false,
        }
    }

    /// Plays a saved trace. Damage is a gap at its end; only an unknown version is an error.
    pub fn play_saved(&mut self, file: &[u8], observer: Observer<'_>) -> Result<(), ReadError> {
        match heatline_stepper::read(file, |record| self.play(record, observer)) {
            Err(error @ ReadError::Version(_)) => return Err(error),
            Err(error) => {
                _ = observer(
                    &self.moment,
                    Event::Gap(&Gap { address: None, cause: Cause::Saved(error) }),
                )
            }
            Ok(()) => {}
        }
        Ok(())
    }

    #[inline]
    pub fn play(&mut self, record: &Record, observer: Observer<'_>) -> ControlFlow<()> {
        let expected = self.expected.take();
        match *record {
            Record::Step { distance, microseconds } => {
                self.address = self.address.wrapping_add_signed(distance);
                let elapsed = microseconds.wrapping_mul(1000);
                self.moment.time = Some(self.moment.time.unwrap_or(0).wrapping_add(elapsed));
                let expected = expected.filter(|(block, index)| block.ip(*index).0 == self.address);
                match expected.map_or_else(|| self.find(), Ok) {
                    Ok((block, index)) => {
                        observer(
                            &self.moment,
                            Event::Run { block: &block, range: index..index + 1, note: None },
                        )?;
                        self.expected =
                            (index + 1 < block.instructions.len()).then_some((block, index + 1));
                    }
                    Err(cause) => {
                        let gap = Gap { address: Some(RuntimeAddress(self.address)), cause };
                        observer(&self.moment, Event::Gap(&gap))?;
                    }
                }
            }
            Record::Switch { tid } => self.moment = self.moment_of(tid),
            Record::Thread { pid, tid, ref comm } => {
                self.names.insert(tid, Arc::new(Thread::new(pid, tid, comm.clone())));
                self.moment = self.moment_of(self.moment.thread.tid);
            }
            Record::Mappings { pid, ref mappings } => {
                let process = self.processes.entry(pid).or_default();
                process.mappings.clone_from(mappings);
                process.known.clear();
            }
            Record::Code { pid, address, ref bytes } => {
                let process = self.processes.entry(pid).or_default();
                process.copied.insert(address, bytes.clone());
                process.known.remove(&address);
            }
            Record::Signal { tid, resume } => {
                observer(&self.moment_of(tid), Event::Interrupt(RuntimeAddress(resume)))?;
            }
            Record::Exec { tid } => observer(&self.moment_of(tid), Event::Exec)?,
            Record::Released => self.is_partial = true,
        }
        ControlFlow::Continue(())
    }

    fn moment_of(&mut self, tid: i32) -> Moment {
        let unnamed = || Arc::new(Thread::new(tid, tid, format!(":{tid}")));
        let mut moment = self.moment.clone();
        moment.switch_to(self.names.get(&tid).cloned().unwrap_or_else(unnamed), &mut self.threads);
        moment
    }

    fn find(&mut self) -> Result<(Arc<Block>, usize), Cause> {
        let (pid, address) = (self.moment.thread.pid, self.address);
        let process = self.processes.get_mut(&pid).ok_or(Cause::Unmapped)?;
        if let Some(known) = process.known.get(&address) {
            return known.clone();
        }
        let mapping = Mapping::find(&process.mappings, address).ok_or(Cause::Unmapped)?;
        let module = Arc::new(module(pid, mapping));
        let offset = match module.kind {
            ModuleKind::Anonymous { .. } => FileOffset(address),
            _ => FileOffset(mapping.offset) + (address - mapping.start),
        };
        let place = Place { module: module.clone(), offset, start: RuntimeAddress(address) };
        let block = match process.copied.get(&address).filter(|_| mapping.is_copied) {
            Some(bytes) => {
                let is_64_bit = process.mappings.last().is_some_and(|it| it.end > 1 << 32);
                self.blocks.copied(&place, if is_64_bit { Arch::X86_64 } else { Arch::X86 }, bytes)
            }
            None => self.blocks.at(place, || {
                self.code.entry(module).or_insert_with_key(|module| (self.load)(module)).clone()
            }),
        };
        // Threads take turns in the middle of blocks, which must not each start a new one.
        if let Ok(block) = &block {
            for index in 1..block.instructions.len() {
                process
                    .known
                    .entry(block.ip(index).0)
                    .or_insert_with(|| Ok((block.clone(), index)));
            }
        }
        process.known.entry(address).or_insert(block.map(|block| (block, 0))).clone()
    }
}

fn module(pid: i32, mapping: &Mapping) -> Module {
    let (kind, path) = match &*mapping.path {
        "[vdso]" => (ModuleKind::Vdso, "[vdso]"),
        path if path.starts_with('/') && !(mapping.is_copied && mapping.build_id.is_empty()) => {
            (ModuleKind::File, path)
        }
        "" => (ModuleKind::Anonymous { pid }, "//anon"),
        path => (ModuleKind::Anonymous { pid }, path),
    };
    Module { kind, path: path.to_owned(), build_id: BuildId::new(&mapping.build_id) }
}
