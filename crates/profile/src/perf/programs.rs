//! When each BPF program came and went, and which functions were its own.

use std::collections::BTreeMap;

use heatline_base::{FxHashMap, RuntimeAddress};
use heatline_perf_data::{Origin, ProgramEvent, RawRecord, Record};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramLife {
    pub tag: [u8; 8],
    /// On the recording's clock. `None` if it happened outside the recording.
    pub loaded: Option<u64>,
    pub unloaded: Option<u64>,
    /// The name, start and length of each, as the kernel announced them.
    pub functions: Vec<(String, RuntimeAddress, u64)>,
}

/// A thread announces a program's functions and then the program. That order is all that ties
/// them together, and it tells apart programs that had the same name and address in turn.
#[derive(Debug, Default)]
pub struct Programs {
    pub by_id: BTreeMap<u32, ProgramLife>,
    /// By the moment of a function's announcement and its start.
    owners: FxHashMap<(u64, RuntimeAddress), u32>,
    steps: Vec<(u64, Option<i32>, Step)>,
}

#[derive(Debug)]
enum Step {
    Function(String, RuntimeAddress, u64),
    Program(ProgramEvent, Option<u64>),
}

impl Programs {
    pub(super) fn note(&mut self, record: &RawRecord<'_>, origin: Option<Origin>, moment: u64) {
        let (tid, time) = (origin.map(|it| it.tid), origin.and_then(|it| it.time));
        let step = match record.decode() {
            Some(Record::Ksymbol(it))
                if it.is_bpf && !it.is_unload && it.name.starts_with("bpf_prog_") =>
            {
                Some(Step::Function(it.name.into_owned(), it.start, it.length))
            }
            // perf makes up records at time 0 for what was there before it.
            _ => {
                ProgramEvent::parse(record).map(|it| Step::Program(it, time.filter(|&it| it != 0)))
            }
        };
        self.steps.extend(step.map(|step| (moment, tid, step)));
    }

    /// Call after the last record.
    pub(super) fn settle(&mut self) {
        let mut announced = FxHashMap::<_, Vec<_>>::default();
        self.steps.sort_by_key(|&(moment, ..)| moment);
        for (moment, tid, step) in self.steps.drain(..) {
            match step {
                Step::Function(name, start, length) => {
                    announced.entry(tid).or_default().push((moment, (name, start, length)));
                }
                Step::Program(ProgramEvent { id, tag, is_unload }, time) => {
                    let life =
                        self.by_id.entry(id).or_insert(ProgramLife { tag, ..Default::default() });
                    if is_unload {
                        life.unloaded = time;
                        continue;
                    }
                    let functions = announced.remove(&tid).unwrap_or_default();
                    self.owners.extend(functions.iter().map(|(moment, it)| ((*moment, it.1), id)));
                    life.loaded = time;
                    life.functions = functions.into_iter().map(|(_, function)| function).collect();
                }
            }
        }
    }

    pub(super) fn owner(&self, moment: u64, start: RuntimeAddress) -> Option<u32> {
        self.owners.get(&(moment, start)).copied()
    }
}
