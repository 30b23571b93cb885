//! Writes the blocks and payloads of a large scan to the database while it runs, invisibly until its commit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_diff::Blocks;
use feedmill_model::Error;
use feedmill_store::{Blob, Fence, Receipt, Scans, Staged};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::scan::control::Progress;
use crate::task::join_error;

/// How much is written in one transaction. It is small so that SQLite's one writer is never held for long.
const STAGE_BYTES: usize = 2 << 20;
/// How many of those may wait or run. The comparison can then go on while SQLite syncs a checkpoint.
const PENDING_WRITES: usize = 3;

pub struct Staging<'a> {
    scans: &'a Scans,
    /// Stored blocks that have been read already, in the order of their ids.
    loaded: &'a [Blob],
    progress: &'a Progress,
    /// Blocks are also read by threads that are not tokio's, and so have no current runtime.
    runtime: Handle,
    room: Arc<Semaphore>,
    unstaged: Mutex<Unstaged<'a>>,
}

struct Unstaged<'a> {
    fence: &'a mut Fence,
    blobs: Staged,
    bytes: usize,
    /// The writes that run beside the comparison, one after the other.
    writing: Option<PendingWrite>,
    prefetched: Option<Prefetch>,
}

/// A read that was started before the comparison needed its blocks.
struct Prefetch {
    ids: Vec<u64>,
    task: AbortOnDropHandle<Result<Vec<Vec<u8>>, Error>>,
}

struct PendingWrite {
    /// The task of the last write. It gives the receipts of all that have succeeded, and the error of any other.
    task: JoinHandle<(Vec<Receipt>, Result<(), Error>)>,
    first_block: Option<u64>,
}

impl Unstaged<'_> {
    fn wait_for_write(&mut self, runtime: &Handle) -> Result<(), Error> {
        let Some(writing) = self.writing.take() else { return Ok(()) };
        let (receipts, result) = runtime.block_on(writing.task).map_err(join_error)?;
        receipts.into_iter().for_each(|receipt| self.fence.advance(receipt));
        result
    }
}

impl Drop for Staging<'_> {
    /// Waits for the running write, because a scan that fails still commits its error, and that must come
    /// later.
    fn drop(&mut self) {
        let _ = self.lock().wait_for_write(&self.runtime);
    }
}

impl<'a> Staging<'a> {
    /// Staging blocks on the database, so call this off the async threads.
    pub fn new(scans: &'a Scans, fence: &'a mut Fence, loaded: &'a [Blob], progress: &'a Progress) -> Self {
        let unstaged = Mutex::new(Unstaged {
            fence,
            blobs: Staged::default(),
            bytes: 0,
            writing: None,
            prefetched: None,
        });
        let room = Arc::new(Semaphore::new(PENDING_WRITES));
        Staging { scans, loaded, progress, runtime: Handle::current(), room, unstaged }
    }

    /// Waits until what was staged is stored, and returns the rest.
    pub fn finish(self) -> Result<Staged, Error> {
        let mut unstaged = self.lock();
        unstaged.wait_for_write(&self.runtime).map(|()| std::mem::take(&mut unstaged.blobs))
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
            self.start_write(unstaged)?;
        }
        Ok(id)
    }

    fn start_write(&self, unstaged: &mut Unstaged) -> Result<(), Error> {
        let room = self.runtime.block_on(Arc::clone(&self.room).acquire_owned()).expect("it is never closed");
        // This is where a failure of the earlier writes shows.
        if unstaged.writing.as_ref().is_some_and(|writing| writing.task.is_finished()) {
            unstaged.wait_for_write(&self.runtime)?;
        }
        unstaged.bytes = 0;
        let blobs = std::mem::take(&mut unstaged.blobs);
        let earlier = unstaged.writing.take();
        let first_block =
            earlier.as_ref().and_then(|it| it.first_block).or(blobs.blocks.first().map(|it| it.id));
        let mut fence = *unstaged.fence;
        let scans = self.scans.clone();
        let task = self.runtime.spawn(async move {
            let _room = room;
            let (mut receipts, result) = match earlier {
                Some(earlier) => {
                    earlier.task.await.unwrap_or_else(|error| (Vec::new(), Err(join_error(error))))
                }
                None => (Vec::new(), Ok(())),
            };
            if result.is_err() {
                return (receipts, result);
            }
            receipts.iter().for_each(|receipt| fence.advance(receipt.clone()));
            let result = scans.stage(fence, blobs).await.map(|receipt| receipts.push(receipt));
            (receipts, result)
        });
        unstaged.writing = Some(PendingWrite { task, first_block });
        Ok(())
    }
}

impl Blocks for &Staging<'_> {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Error> {
        self.progress.step();
        let unstaged = &mut *self.lock();
        // A read that has failed is made again below, where the fence is up to date and so names the right cause.
        if let Some(prefetch) = unstaged.prefetched.take_if(|prefetch| prefetch.ids == ids)
            && let Ok(Ok(blocks)) = self.runtime.block_on(prefetch.task)
        {
            return Ok(blocks);
        }
        let being_written = unstaged.writing.as_ref().and_then(|writing| writing.first_block);
        if being_written.is_some_and(|first| ids.iter().any(|id| *id >= first)) {
            unstaged.wait_for_write(&self.runtime)?;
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

    fn prefetch(&mut self, ids: &[u64]) {
        let unstaged = &mut *self.lock();
        let fence = *unstaged.fence;
        if !self.loaded.is_empty() || !ids.iter().all(|id| fence.is_committed(*id)) {
            return;
        }
        let (scans, wanted) = (self.scans.clone(), ids.to_vec());
        let task = self.runtime.spawn(async move { scans.blocks(&fence, &wanted).await });
        unstaged.prefetched = Some(Prefetch { ids: ids.to_vec(), task: AbortOnDropHandle::new(task) });
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Error> {
        self.add(data, |staged| &mut staged.blocks)
    }

    /// The payloads go too, since they share the staged range of ids.
    fn discard(&mut self) -> Result<(), Error> {
        let unstaged = &mut *self.lock();
        unstaged.wait_for_write(&self.runtime)?;
        unstaged.blobs = Staged::default();
        unstaged.bytes = 0;
        self.runtime.block_on(self.scans.discard_staged(unstaged.fence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::test_leases::leases;

    #[tokio::test]
    async fn any_thread_can_read_a_block_that_is_being_written() {
        let (scans, mut leases, _folder) = leases(1).await;
        let compare = move || {
            let progress = Progress::default();
            let staging = Staging::new(&scans, &mut leases[0].fence, &[], &progress);
            let id = (&staging).write(vec![7; STAGE_BYTES]).unwrap();
            std::thread::scope(|scope| scope.spawn(|| (&staging).read(&[id])).join())
        };
        let read = tokio::task::spawn_blocking(compare).await.unwrap();
        assert!(read.unwrap().unwrap() == [vec![7; STAGE_BYTES]]);
    }
}
