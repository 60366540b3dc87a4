//! Giving freed memory back to the system.
//!
//! glibc has a heap for each thread, which stays as large as the largest job that ever ran on it.
//! Loads land on each heap in turn, so the server would grow to three times what it uses.

/// Once a large block has been freed, glibc would keep blocks of that size in its heaps.
pub(super) fn map_large_blocks() {
    // SAFETY: it takes no pointers, and locks what it changes.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

pub(super) fn release_free_pages() {
    // SAFETY: it takes no pointers, and locks each heap while it trims it.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
