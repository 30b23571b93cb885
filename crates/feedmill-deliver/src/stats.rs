//! The feeds' stats hashes that have yet to be written to Redis.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_model::{Error, FeedStats};
use feedmill_queue::Queue;
use tokio::sync::Notify;

/// Each feed's latest stats, or `None` if its hash is to be deleted.
type ByFeed = HashMap<String, Option<FeedStats>>;

/// The changes to stats hashes that the relay's next step will make. Clones share them.
#[derive(Clone, Default)]
pub struct PendingStats {
    by_feed: Arc<Mutex<ByFeed>>,
    on_taken: Arc<Notify>,
}

impl PendingStats {
    /// Sets a feed's hash. Only the latest stats of each feed are kept.
    pub fn set(&self, stats: FeedStats) {
        self.lock().insert(stats.feed.clone(), Some(stats));
    }

    /// Deletes a feed's hash.
    pub fn delete(&self, feed: String) {
        self.lock().insert(feed, None);
    }

    /// Returns once the relay has taken what is pending now.
    pub async fn taken(&self) {
        let taken = self.on_taken.notified();
        if !self.lock().is_empty() {
            taken.await;
        }
    }

    /// Writes what is pending. What cannot be written stays pending, unless a newer scan has replaced it meanwhile.
    pub(crate) async fn write(&self, queue: &mut Queue) -> Result<(), Error> {
        let mut scanned = Vec::new();
        let mut removed = Vec::new();
        let pending = std::mem::take(&mut *self.lock());
        self.on_taken.notify_waiters();
        for (feed, stats) in pending {
            match stats {
                Some(stats) => scanned.push(stats),
                None => removed.push(feed),
            }
        }
        let mut result = queue.write_stats(&scanned).await;
        while result.is_ok()
            && let Some(feed) = removed.last()
        {
            result = queue.forget_stats(feed).await;
            removed.pop_if(|_| result.is_ok());
        }
        if result.is_err() {
            let scanned = scanned.into_iter().map(|stats| (stats.feed.clone(), Some(stats)));
            let mut pending = self.lock();
            for (feed, stats) in scanned.chain(removed.into_iter().map(|feed| (feed, None))) {
                pending.entry(feed).or_insert(stats);
            }
        }
        result
    }

    fn lock(&self) -> MutexGuard<'_, ByFeed> {
        self.by_feed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
