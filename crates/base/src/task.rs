//! Progress and cancellation for long loops.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// The payload with which a cancelled task unwinds.
#[derive(Debug)]
pub struct Cancelled;

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: &'static str,
    pub done: u64,
    pub total: u64,
}

/// The link from a long computation to whoever waits for it.
#[derive(Default)]
pub struct Task {
    cancelled: AtomicBool,
    listener: Option<Box<dyn Fn(Progress) + Send + Sync>>,
}

impl Task {
    pub fn reporting_to(listener: impl Fn(Progress) + Send + Sync + 'static) -> Task {
        Task { cancelled: AtomicBool::new(false), listener: Some(Box::new(listener)) }
    }

    /// While set, each stage unwinds with [`Cancelled`] at its next step.
    pub fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Ordering::Relaxed);
    }

    pub fn stage(&self, name: &'static str, total: u64) -> Stage<'_> {
        let stage = Stage { task: self, name, total, done: AtomicU64::new(0) };
        stage.advance(0);
        stage
    }
}

/// One phase of a task, which several threads may advance.
pub struct Stage<'a> {
    task: &'a Task,
    name: &'static str,
    total: u64,
    done: AtomicU64,
}

impl Stage<'_> {
    pub fn advance(&self, amount: u64) {
        if self.task.cancelled.load(Ordering::Relaxed) {
            std::panic::resume_unwind(Box::new(Cancelled));
        }
        let done = self.done.fetch_add(amount, Ordering::Relaxed) + amount;
        if let Some(listener) = &self.task.listener {
            listener(Progress { stage: self.name, done: done.min(self.total), total: self.total });
        }
    }
}
