//! How the memory for downloads is divided.
//!
//! Every download has a small buffer of its own, which is enough to finish. Whatever a pool refuses goes to disk or
//! is read in smaller pieces, so no download waits for memory.

use feedmill_spool::MemoryPool;

/// Larger bodies have a pool of their own, and may have to wait for a turn or for disk space.
pub const LARGEST_SMALL_BODY: usize = 128 << 10;

const SMALLEST_BUFFER: usize = 8 << 10;
const LARGEST_BUFFER: usize = 32 << 10;
/// Busy downloads fill whatever pool they are given, so each has a limit however large the budget is.
const POOL_LIMIT: usize = 16 << 20;
const LARGE_BODIES_LIMIT: usize = 48 << 20;
/// What an HTTP/1 connection holds at full speed: one buffer is being stored while the next is read.
const TURN_BYTES: usize = 1 << 20;
const FEWEST_TURNS: usize = 2;
const MOST_TURNS: usize = 16;
/// What a connection keeps once a large body has grown its read buffer.
const HEAVY_CONNECTION_BYTES: usize = 512 << 10;
const FEWEST_HEAVY_CONNECTIONS: usize = 8;
/// Each connection that is closed for this limit costs a handshake, so it trades memory for CPU time.
const MOST_HEAVY_CONNECTIONS: usize = 128;
/// A smaller window would hold a server that is 100 ms away to less than 2.5 MB/s.
const SMALLEST_HTTP2_WINDOW: usize = 256 << 10;
const LARGEST_HTTP2_WINDOW: usize = 2 << 20;

#[derive(Clone)]
pub struct DownloadBudget {
    /// The size of the buffer in which every download may gather a write. It is a power of two.
    pub buffer_bytes: usize,
    /// For small bodies, until they are dropped.
    pub small_bodies: MemoryPool,
    /// For large bodies until they are dropped, and for gathering the writes of those that go to disk.
    pub large_bodies: MemoryPool,
    /// The largest body that may stay in memory, so that one never takes the room of many.
    pub largest_in_memory: usize,
    /// For reading ahead from SFTP servers and pipes.
    pub read_ahead: MemoryPool,
    /// How many large HTTP/1 bodies may stream at once.
    pub turns: usize,
    /// How many connections may stay in use with the read buffer that a large body has grown.
    pub heavy_connections: usize,
    /// How much an HTTP/2 server may send of a body before its download has taken any of it.
    pub http2_window: u32,
}

impl DownloadBudget {
    pub fn new(memory: u64, concurrency: usize) -> Self {
        let memory = usize::try_from(memory).unwrap_or(usize::MAX);
        let per_download = memory / concurrency.max(1);
        let buffer = (per_download / 8).clamp(SMALLEST_BUFFER, LARGEST_BUFFER);
        let large_bodies = LARGE_BODIES_LIMIT.min(memory / 4);
        Self {
            buffer_bytes: 1 << buffer.ilog2(),
            small_bodies: MemoryPool::new(POOL_LIMIT.min(memory / 4)),
            large_bodies: MemoryPool::new(large_bodies),
            largest_in_memory: LARGEST_SMALL_BODY.max(large_bodies / 4),
            read_ahead: MemoryPool::new(POOL_LIMIT.min(memory / 8)),
            turns: (memory / 4 / TURN_BYTES).clamp(FEWEST_TURNS, MOST_TURNS),
            heavy_connections: (memory / 4 / HEAVY_CONNECTION_BYTES)
                .clamp(FEWEST_HEAVY_CONNECTIONS, MOST_HEAVY_CONNECTIONS),
            http2_window: per_download.clamp(SMALLEST_HTTP2_WINDOW, LARGEST_HTTP2_WINDOW) as u32,
        }
    }
}

pub fn is_large(body_bytes: u64) -> bool {
    body_bytes > LARGEST_SMALL_BODY as u64
}
