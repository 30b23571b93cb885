//! The storage for a snapshot's blocks, and a temporary implementation of it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use feedmill_spool::{Spool, SpoolDir};

use crate::Result;

/// Where a snapshot's blocks are kept. A block never changes once written.
pub trait Blocks: Send {
    /// Returns one block for each id, in order. Blocks that were written during this scan can be read too.
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>>;
    /// Starts to read blocks, if that can go on beside the caller. The next `read` should ask for just these.
    fn prefetch(&mut self, _ids: &[u64]) {}
    /// Stores a block and returns its id, which is higher than any before it.
    fn write(&mut self, data: Vec<u8>) -> Result<u64>;
    /// Forgets the blocks that this comparison has written, because it starts again.
    fn discard(&mut self) -> Result<()>;
}

/// Blocks for a snapshot that is not kept. They are lost when this is dropped.
pub struct ScratchBlocks {
    spool: Spool,
    /// The offset and length of each block in the spool. A block's id is its index here.
    spans: Vec<(u64, usize)>,
}

impl ScratchBlocks {
    /// An empty set of blocks, which spills into `dir` as it grows.
    pub fn new(dir: &SpoolDir) -> ScratchBlocks {
        ScratchBlocks { spool: Spool::new(dir), spans: Vec::new() }
    }
}

impl Blocks for ScratchBlocks {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        let read = |id: &u64| {
            let (offset, length) = self.spans.get(*id as usize).copied().unwrap_or_default();
            let mut data = vec![0; length];
            self.spool.read_exact_at(&mut data, offset).map(|()| data)
        };
        ids.iter().map(read).collect()
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64> {
        self.spans.push((self.spool.append(&data)?, data.len()));
        Ok(self.spans.len() as u64 - 1)
    }

    /// The spool may also hold an earlier comparison's blocks, and all of it is dropped soon.
    fn discard(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One of several handles on the same blocks, for work that has two snapshots open.
#[derive(Clone, Copy)]
pub struct SharedBlocks<'a, 'b>(pub &'a Mutex<&'b mut dyn Blocks>);

impl<'b> SharedBlocks<'_, 'b> {
    fn lock(&self) -> MutexGuard<'_, &'b mut dyn Blocks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Blocks for SharedBlocks<'_, '_> {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        self.lock().read(ids)
    }

    fn prefetch(&mut self, ids: &[u64]) {
        self.lock().prefetch(ids);
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64> {
        self.lock().write(data)
    }

    fn discard(&mut self) -> Result<()> {
        self.lock().discard()
    }
}
