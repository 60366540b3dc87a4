//! The name and the open calls of each task in a trace.dat.

use heatline_base::FxHashMap;
use heatline_trace_dat::{Record, TraceDat};

use super::event::Frame;
use super::functions::Boot;

/// An instance, and a thread or a CPU's idle task.
type Key = (usize, i32, u32);

#[derive(Default)]
pub(super) struct Task {
    pub(super) comm: String,
    pub(super) stack: Vec<Frame>,
}

/// Tasks change seldom from one event to the next, so the current one is kept out of the map.
pub(super) struct Tasks<'a> {
    dat: &'a TraceDat,
    key: Option<Key>,
    pub(super) current: Task,
    /// That of the current task.
    pub(super) boot: Boot<'a>,
    stacks: FxHashMap<Key, Vec<Frame>>,
    /// From events, for threads that the file has no name for. By the boot's number and the id.
    learnt: FxHashMap<(usize, i32), String>,
}

impl<'a> Tasks<'a> {
    pub(super) fn new(dat: &'a TraceDat) -> Self {
        let (key, current, stacks, learnt) = Default::default();
        Tasks { dat, key, current, boot: Boot { number: 0, kernel: &dat.kernel }, stacks, learnt }
    }

    #[inline]
    pub(super) fn select(&mut self, record: &Record<'_>, tid: i32) {
        let key = (record.instance, tid, if tid == 0 { record.cpu } else { 0 });
        if self.key != Some(key) {
            self.switch_to(key);
        }
    }

    fn switch_to(&mut self, key @ (instance, tid, _): Key) {
        if let Some(last) = self.key.replace(key)
            && !self.current.stack.is_empty()
        {
            self.stacks.insert(last, std::mem::take(&mut self.current.stack));
        }
        if let Some(stack) = self.stacks.remove(&key) {
            self.current.stack = stack;
        }
        self.boot = match &self.dat.instances[instance].earlier_kernel {
            Some(kernel) => Boot { number: instance + 1, kernel },
            None => Boot { number: 0, kernel: &self.dat.kernel },
        };
        let Boot { number, kernel } = self.boot;
        let name = kernel.task_names.get(&tid).or_else(|| self.learnt.get(&(number, tid)));
        let name = if tid == 0 { "<idle>" } else { name.map_or("<...>", String::as_str) };
        name.clone_into(&mut self.current.comm);
    }

    pub(super) fn learn(&mut self, tid: i32, name: &[u8]) {
        let Boot { number, kernel } = self.boot;
        if tid == 0 || kernel.task_names.contains_key(&tid) {
            return;
        }
        let text = || String::from_utf8_lossy(name).into();
        let name = self.learnt.entry((number, tid)).or_insert_with(text);
        if self.key.is_some_and(|key| key.1 == tid) {
            self.current.comm.clone_from(name);
        }
    }

    /// Any task may have run on the CPU that lost events, so no open call can be trusted.
    pub(super) fn forget_calls(&mut self, instance: usize) {
        self.stacks.retain(|key, _| key.0 != instance);
        self.current.stack.clear();
    }
}
