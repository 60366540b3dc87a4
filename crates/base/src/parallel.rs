//! Fan-out on scoped threads.
//!
//! A work-stealing pool cannot be used inside a salsa query: a waiting worker would steal a job
//! that holds another database handle. These helpers never see the database.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// How many threads are worth running at once.
pub fn width() -> usize {
    static WIDTH: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(16)));
    *WIDTH
}

/// Applies `job` to each item and returns the results in order. Items start in order, so put the
/// longest first.
pub fn map<'a, T: Sync, R: Send>(items: &'a [T], job: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    map_with(items, || (), |(), item| job(item))
}

/// Like [`map`], with scratch state that each thread makes for itself.
pub fn map_with<'a, T: Sync, S, R: Send>(
    items: &'a [T],
    state: impl Fn() -> S + Sync,
    job: impl Fn(&mut S, &'a T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut state = state();
        let claim = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, job(&mut state, items.get(index)?)))
        };
        std::iter::from_fn(claim).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..width().min(items.len())).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `here` on this thread while `beside` runs on another.
pub fn join<A, B: Send>(here: impl FnOnce() -> A, beside: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let beside = scope.spawn(beside);
        (here(), beside.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Starts `job` on another thread, and returns what waits for its result.
pub fn ahead<R: Send + 'static>(
    job: impl FnOnce() -> R + Send + 'static,
) -> impl FnOnce() -> R + Send {
    let thread = thread::spawn(job);
    || thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_their_items() {
        let items: Vec<u32> = (0..1000).collect();
        assert!(super::map(&items, |item| item * 2).into_iter().eq((0..2000).step_by(2)));
    }
}
