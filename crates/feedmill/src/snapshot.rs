//! Reading a feed's snapshot without a lease, and without changing anything.

use feedmill_diff::{Blocks, ChangeWriter, Only, ScratchBlocks};
use feedmill_model::Error;
use feedmill_store::SnapshotReader;
use tokio::runtime::Handle;

use crate::threads::off_thread;

/// Above every stored block's id.
const FIRST_SCRATCH_ID: u64 = 1 << 62;

/// A snapshot's blocks. What is written to them is kept apart, and is lost with them.
pub struct Overlay {
    snapshot: Option<SnapshotReader>,
    runtime: Handle,
    written: ScratchBlocks,
}

impl Overlay {
    /// Use it off the async threads: it blocks on the database.
    pub fn on(snapshot: Option<SnapshotReader>) -> Overlay {
        Overlay { snapshot, runtime: Handle::current(), written: ScratchBlocks::new(&Default::default()) }
    }
}

impl Blocks for Overlay {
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
}

/// Passes `{"key":…,"record":…}` lines to `lines`, and gives it back.
pub async fn export<C: ChangeWriter + 'static>(
    mut snapshot: SnapshotReader,
    only: Only,
    limit: Option<u64>,
    mut lines: C,
) -> Result<C, Error> {
    let Some(head) = snapshot.feed.head.take() else { return Ok(lines) };
    let mut blocks = Overlay::on(Some(snapshot));
    off_thread(move || feedmill_diff::export(&head, only, limit, &mut blocks, &mut lines).map(|()| lines))
        .await
}
