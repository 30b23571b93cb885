//! Counting the memory that buffers hold against a shared limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A number of bytes that buffers share. Nothing waits for it: whoever is refused does without.
#[derive(Clone, Debug)]
pub struct MemoryPool {
    free: Arc<AtomicUsize>,
}

/// The bytes that one buffer has taken from a [`MemoryPool`]. Dropping it gives them back.
#[derive(Debug)]
pub struct Allowance {
    pool: MemoryPool,
    bytes: usize,
}

impl MemoryPool {
    /// A pool of this many bytes.
    pub fn new(bytes: usize) -> Self {
        MemoryPool { free: Arc::new(AtomicUsize::new(bytes)) }
    }

    /// An allowance that has taken nothing yet.
    pub fn allowance(&self) -> Allowance {
        Allowance { pool: self.clone(), bytes: 0 }
    }
}

impl Allowance {
    /// Raises the allowance to `bytes` if the pool has enough, and returns whether it now covers them.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            return true;
        }
        let take = |free: usize| free.checked_sub(bytes - self.bytes);
        let is_granted = self.pool.free.fetch_update(Relaxed, Relaxed, take).is_ok();
        if is_granted {
            self.bytes = bytes;
        }
        is_granted
    }

    /// Gives back whatever it has beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.bytes -= spare;
        self.pool.free.fetch_add(spare, Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
