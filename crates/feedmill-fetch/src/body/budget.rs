//! How the memory for downloads is divided.
//!
//! Every download has a small share of its own, which is enough to finish. The rest only makes downloads faster,
//! and nothing waits for it, so no download can starve another.

use feedmill_spool::MemoryPool;

/// The smallest read buffer that hyper allocates.
const SMALLEST_BUFFER: usize = 8 << 10;
const LARGEST_BUFFER: usize = 32 << 10;
/// Busy downloads fill whatever pool they are given, so each has this limit however large the budget is.
const LARGEST_POOL: usize = 16 << 20;

#[derive(Clone)]
pub struct DownloadBudget {
    /// The size of the two buffers that every download may have: one for reading, and one for gathering a write.
    /// It is a power of two.
    pub buffer_bytes: usize,
    /// For small bodies, until they are dropped.
    pub bodies: MemoryPool,
    /// For gathering larger writes of bodies that go to disk.
    pub writes: MemoryPool,
    /// For connections that read as far ahead as hyper likes.
    pub read_ahead: MemoryPool,
}

impl DownloadBudget {
    pub fn new(memory: u64, concurrency: usize) -> Self {
        let eighth = usize::try_from(memory).unwrap_or(usize::MAX) / 8;
        let buffer = (eighth / concurrency.max(1)).clamp(SMALLEST_BUFFER, LARGEST_BUFFER);
        Self {
            buffer_bytes: 1 << buffer.ilog2(),
            bodies: MemoryPool::new(LARGEST_POOL.min(2 * eighth)),
            writes: MemoryPool::new(LARGEST_POOL.min(eighth)),
            read_ahead: MemoryPool::new(LARGEST_POOL.min(3 * eighth)),
        }
    }
}
