//! Writes the blocks and payloads of a large scan to the database while it runs, invisibly until its commit.

use std::sync::{Mutex, MutexGuard, PoisonError};

use feedmill_diff::Blocks;
use feedmill_model::Error;
use feedmill_store::{Blob, Fence, Receipt, Scans, Staged};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::scan::control::Progress;
use crate::task::join_error;

/// How much is written in one transaction. It is small so that SQLite's one writer is never held for long.
const STAGE_BYTES: usize = 2 << 20;

pub struct Staging<'a> {
    scans: &'a Scans,
    /// Stored blocks that have been read already, in the order of their ids.
    loaded: &'a [Blob],
    progress: &'a Progress,
    runtime: Handle,
    unstaged: Mutex<Unstaged<'a>>,
}

struct Unstaged<'a> {
    fence: &'a mut Fence,
    blobs: Staged,
    bytes: usize,
    /// The write that is running at the same time as the comparison.
    writing: Option<PendingWrite>,
}

struct PendingWrite {
    task: JoinHandle<Result<Receipt, Error>>,
    first_block: Option<u64>,
}

impl Unstaged<'_> {
    fn wait_for_write(&mut self) -> Result<(), Error> {
        if let Some(writing) = self.writing.take() {
            self.fence.advance(Handle::current().block_on(writing.task).map_err(join_error)??);
        }
        Ok(())
    }
}

impl Drop for Unstaged<'_> {
    /// Waits for the running write, because a scan that fails still commits its error, and that must come
    /// later.
    fn drop(&mut self) {
        let _ = self.wait_for_write();
    }
}

impl<'a> Staging<'a> {
    /// Staging blocks on the database, so call this off the async threads.
    pub fn new(scans: &'a Scans, fence: &'a mut Fence, loaded: &'a [Blob], progress: &'a Progress) -> Self {
        let unstaged = Mutex::new(Unstaged { fence, blobs: Staged::default(), bytes: 0, writing: None });
        Staging { scans, loaded, progress, runtime: Handle::current(), unstaged }
    }

    /// Waits until what was staged is stored, and returns the rest.
    pub fn finish(self) -> Result<Staged, Error> {
        let mut unstaged = self.lock();
        unstaged.wait_for_write().map(|()| std::mem::take(&mut unstaged.blobs))
    }

    /// Returns the payload's id.
    pub fn add_payload(&self, data: Vec<u8>) -> Result<u64, Error> {
        self.add(data, |staged| &mut staged.payloads)
    }

    fn lock(&self) -> MutexGuard<'_, Unstaged<'a>> {
        self.unstaged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, data: Vec<u8>, list: fn(&mut Staged) -> &mut Vec<Blob>) -> Result<u64, Error> {
        self.progress.step();
        let unstaged = &mut *self.lock();
        let id = unstaged.fence.new_id();
        unstaged.bytes += data.len();
        list(&mut unstaged.blobs).push(Blob { id, data });
        if unstaged.bytes >= STAGE_BYTES {
            unstaged.bytes = 0;
            unstaged.wait_for_write()?;
            let first_block = unstaged.blobs.blocks.first().map(|block| block.id);
            let write = self.scans.stage(*unstaged.fence, std::mem::take(&mut unstaged.blobs));
            unstaged.writing = Some(PendingWrite { task: self.runtime.spawn(write), first_block });
        }
        Ok(id)
    }
}

impl Blocks for &Staging<'_> {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Error> {
        self.progress.step();
        let unstaged = &mut *self.lock();
        let being_written = unstaged.writing.as_ref().and_then(|writing| writing.first_block);
        if being_written.is_some_and(|first| ids.iter().any(|id| *id >= first)) {
            unstaged.wait_for_write()?;
        }
        let find = |id: &u64| {
            [self.loaded, &unstaged.blobs.blocks].into_iter().find_map(|blocks| {
                blocks.binary_search_by_key(id, |blob| blob.id).ok().map(|index| &blocks[index].data)
            })
        };
        let missing: Vec<u64> = ids.iter().copied().filter(|id| find(id).is_none()).collect();
        let mut stored = match missing.is_empty() {
            true => Vec::new().into_iter(),
            false => self.runtime.block_on(self.scans.blocks(unstaged.fence, &missing))?.into_iter(),
        };
        Ok(ids.iter().filter_map(|id| find(id).cloned().or_else(|| stored.next())).collect())
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Error> {
        self.add(data, |staged| &mut staged.blocks)
    }

    /// The payloads go too, since they share the staged range of ids.
    fn discard(&mut self) -> Result<(), Error> {
        let unstaged = &mut *self.lock();
        unstaged.wait_for_write()?;
        unstaged.blobs = Staged::default();
        unstaged.bytes = 0;
        self.runtime.block_on(self.scans.discard_staged(unstaged.fence))
    }
}
