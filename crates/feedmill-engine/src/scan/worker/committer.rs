//! The commit stage. Scans share transactions, since one costs far more than a small scan.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Error};
use feedmill_store::{Commit, Committed, Scans};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::task::catch_panic;

const MAX_GROUP: usize = 512;
const MAX_GROUP_BYTES: usize = 4 << 20;
/// A group starts no sooner than this after the one before, unless somebody is waiting for one of its commits. So
/// a lone commit is not delayed, and in a rush many share a transaction.
const GROUP_INTERVAL: Duration = Duration::from_millis(20);

type Waiting = (Commit, oneshot::Sender<Result<Committed, Error>>);

/// The handle of the task that commits, which ends when this is dropped.
pub struct Committer {
    sender: mpsc::Sender<Waiting>,
    /// Starts the next group at once.
    flush: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Committer {
    pub fn start(scans: Scans, clock: Clock) -> Committer {
        let (sender, receiver) = mpsc::channel(MAX_GROUP);
        let flush = Arc::<Notify>::default();
        let task = tokio::spawn(commit_groups(scans, clock, receiver, Arc::clone(&flush)));
        Committer { sender, flush, _task: AbortOnDropHandle::new(task) }
    }

    /// `is_awaited` says that a person is waiting for it.
    pub async fn commit(&self, commit: Commit, is_awaited: bool) -> Result<Committed, Error> {
        let is_urgent = is_awaited
            || commit.answered.iter().any(|request| !request.in_window)
            || commit.bytes() >= MAX_GROUP_BYTES / 8;
        let (reply, result) = oneshot::channel();
        self.sender.send((commit, reply)).await.map_err(|_| Error::cancelled())?;
        if is_urgent || self.sender.capacity() < MAX_GROUP / 2 {
            self.flush.notify_one();
        }
        result.await.map_err(|_| Error::cancelled())?
    }
}

async fn commit_groups(
    scans: Scans,
    clock: Clock,
    mut receiver: mpsc::Receiver<Waiting>,
    flush: Arc<Notify>,
) {
    let mut next_start = Instant::now();
    while let Some((first, reply)) = receiver.recv().await {
        if Instant::now() < next_start {
            let _ = timeout_at(next_start, flush.notified()).await;
        }
        let mut bytes = first.bytes();
        let mut commits = vec![first];
        let mut replies = vec![reply];
        while commits.len() < MAX_GROUP
            && bytes < MAX_GROUP_BYTES
            && let Ok((commit, reply)) = receiver.try_recv()
        {
            bytes += commit.bytes();
            commits.push(commit);
            replies.push(reply);
        }
        // The commits that did not fit have waited already.
        let is_full = commits.len() == MAX_GROUP || bytes >= MAX_GROUP_BYTES;
        next_start = Instant::now() + if is_full { Duration::ZERO } else { GROUP_INTERVAL };
        // A panic must not end this task, or no later scan could be stored.
        let results = match catch_panic(async { scans.commit(commits, clock.now()).await }).await {
            Ok(results) => results,
            Err(error) => vec![Err(error); replies.len()],
        };
        for (reply, result) in replies.into_iter().zip(results) {
            let _ = reply.send(result);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use feedmill_model::{Code, Time};
    use feedmill_store::{Blob, Lease, Staged};
    use futures_util::future::join_all;

    use super::*;
    use crate::scan::test_leases::leases;

    fn with_blocks(mut lease: Lease, sizes: &[usize]) -> Commit {
        let id = lease.fence.new_id();
        let blocks = sizes.iter().map(|size| Blob { id, data: vec![0; *size] }).collect();
        Commit { blobs: Some(Staged { blocks, payloads: Vec::new() }), ..Commit::new(lease) }
    }

    /// Commits them all at once. Returns each one's result, and how many transactions that took.
    async fn commit_all(scans: &Scans, commits: Vec<Commit>) -> (Vec<Result<(), Code>>, u64) {
        let committer = Committer::start(scans.clone(), Clock::new(|| Time(1)));
        let before = scans.node().store().statement_counts().writes;
        let results = join_all(commits.into_iter().map(|commit| committer.commit(commit, false))).await;
        let results = results.into_iter().map(|result| result.map(drop).map_err(|error| error.code));
        (results.collect(), scans.node().store().statement_counts().writes - before)
    }

    #[tokio::test]
    async fn commits_that_come_together_share_a_transaction() {
        let (scans, leases, _folder) = leases(100).await;
        assert_eq!(
            commit_all(&scans, leases.into_iter().map(Commit::new).collect()).await,
            (vec![Ok(()); 100], 1)
        );
    }

    #[tokio::test]
    async fn a_group_is_bounded_in_bytes() {
        let (scans, leases, _folder) = leases(6).await;
        let commits = leases.into_iter().map(|lease| with_blocks(lease, &[MAX_GROUP_BYTES / 2])).collect();
        assert_eq!(commit_all(&scans, commits).await, (vec![Ok(()); 6], 3));
    }

    #[tokio::test]
    async fn each_commit_of_a_group_gets_its_own_result() {
        let (scans, leases, _folder) = leases(4).await;
        scans.node().claims().take(&[2]).await.unwrap();
        // Two blocks with one id break the primary key.
        let sizes: [&[usize]; 4] = [&[1], &[1], &[1, 1], &[1]];
        let commits = leases.into_iter().zip(sizes).map(|(lease, sizes)| with_blocks(lease, sizes)).collect();
        assert_eq!(
            commit_all(&scans, commits).await.0,
            [Ok(()), Err(Code::Busy), Err(Code::Database), Ok(())]
        );
    }

    #[tokio::test]
    async fn a_panic_is_the_error_of_its_group_and_later_commits_go_on() {
        fn panic_once() -> Time {
            static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
            assert!(HAS_PANICKED.swap(true, Ordering::Relaxed), "the clock broke");
            Time(1)
        }

        let (scans, mut leases, _folder) = leases(2).await;
        let committer = Committer::start(scans, Clock::new(panic_once));
        let error = committer.commit(Commit::new(leases.remove(0)), true).await.unwrap_err();
        assert!(error.code == Code::Internal && error.message.contains("the clock broke"), "{error}");
        assert_eq!(committer.commit(Commit::new(leases.remove(0)), true).await, Ok(Committed::Stored));
    }
}
