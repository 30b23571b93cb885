//! Writes the blocks and payloads of a large scan to the database while it runs, invisibly until its commit.

use std::sync::{Mutex, MutexGuard, PoisonError};

use feedmill_diff::Blocks;
use feedmill_model::Error;
use feedmill_store::{Blob, Lease, Node, Receipt, Staged};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::control::Progress;
use crate::task::join_error;

/// How much is written in one transaction. It is small so that SQLite's one writer is never held for long.
const STAGE_BYTES: usize = 2 << 20;

pub struct Staging<'a> {
    node: &'a Node,
    progress: &'a Progress,
    runtime: Handle,
    unstaged: Mutex<Unstaged<'a>>,
}

struct Unstaged<'a> {
    lease: &'a mut Lease,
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
            Handle::current().block_on(writing.task).map_err(join_error)??.give_to(self.lease);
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
    pub fn new(node: &'a Node, lease: &'a mut Lease, progress: &'a Progress) -> Self {
        let unstaged = Mutex::new(Unstaged { lease, blobs: Staged::default(), bytes: 0, writing: None });
        Staging { node, progress, runtime: Handle::current(), unstaged }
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
        let id = unstaged.lease.new_id();
        unstaged.bytes += data.len();
        list(&mut unstaged.blobs).push(Blob { id, data });
        if unstaged.bytes >= STAGE_BYTES {
            unstaged.bytes = 0;
            unstaged.wait_for_write()?;
            let first_block = unstaged.blobs.blocks.first().map(|block| block.id);
            let write = self.node.stage(unstaged.lease, std::mem::take(&mut unstaged.blobs));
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
        let in_memory = &unstaged.blobs.blocks;
        let find = |id: &u64| {
            in_memory.binary_search_by_key(id, |blob| blob.id).ok().map(|index| &in_memory[index].data)
        };
        let stored: Vec<u64> = ids.iter().copied().filter(|id| find(id).is_none()).collect();
        let mut stored =
            self.runtime.block_on(self.node.store().blocks(unstaged.lease, &stored))?.into_iter();
        Ok(ids.iter().filter_map(|id| find(id).cloned().or_else(|| stored.next())).collect())
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Error> {
        self.add(data, |staged| &mut staged.blocks)
    }

    /// The payloads go too, since they share the staged range of ids.
    fn discard(&mut self) -> Result<(), Error> {
        let unstaged = &mut *self.lock();
        unstaged.wait_for_write()?;
        (unstaged.blobs, unstaged.bytes) = Default::default();
        self.runtime.block_on(self.node.discard_staged(unstaged.lease))
    }
}
