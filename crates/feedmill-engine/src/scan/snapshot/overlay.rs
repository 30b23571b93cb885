//! Reads a stored snapshot's blocks without a lease, and without changing anything.

use feedmill_diff::{Blocks, ScratchBlocks};
use feedmill_model::Error;
use feedmill_spool::SpoolDir;
use feedmill_store::SnapshotReader;
use tokio::runtime::Handle;

/// The ids of scratch blocks start here, above that of every stored block.
const FIRST_SCRATCH_ID: u64 = 1 << 62;

/// A snapshot's stored blocks. New blocks go to a spool, and are discarded with it.
pub struct OverlayBlocks {
    snapshot: Option<SnapshotReader>,
    runtime: Handle,
    written: ScratchBlocks,
}

impl OverlayBlocks {
    /// Reading blocks on the database, so use the result off the async threads.
    pub fn new(snapshot: Option<SnapshotReader>, dir: &SpoolDir) -> OverlayBlocks {
        OverlayBlocks { snapshot, runtime: Handle::current(), written: ScratchBlocks::new(dir) }
    }
}

impl Blocks for OverlayBlocks {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Error> {
        let stored: Vec<u64> = ids.iter().copied().filter(|id| *id < FIRST_SCRATCH_ID).collect();
        let mut stored = match &mut self.snapshot {
            Some(snapshot) => self.runtime.block_on(snapshot.blocks(&stored))?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let written: Vec<u64> = ids.iter().filter_map(|id| id.checked_sub(FIRST_SCRATCH_ID)).collect();
        let mut written = self.written.read(&written)?.into_iter();
        let block = |id: &u64| if *id < FIRST_SCRATCH_ID { stored.next() } else { written.next() };
        Ok(ids.iter().filter_map(block).collect())
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Error> {
        self.written.write(data).map(|id| FIRST_SCRATCH_ID + id)
    }

    fn discard(&mut self) -> Result<(), Error> {
        self.written.discard()
    }
}
