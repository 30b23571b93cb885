//! Blocks that last as long as the work that needs them.

use feedmill_spool::{Spool, SpoolDir};

use crate::Result;

/// Where a snapshot's blocks are kept. A block never changes once written.
pub trait Blocks: Send {
    /// One block for each id, in order. Those written in this scan can be read too.
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>>;
    /// Returns the block's id, which is higher than any before it.
    fn write(&mut self, data: Vec<u8>) -> Result<u64>;
}

pub struct ScratchBlocks {
    spool: Spool,
    /// The offset and length of each block. Its id is its place here.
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
}
