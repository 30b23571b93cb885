//! The commit stage. Scans share transactions, since one costs far more than a poll that found nothing.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Error};
use feedmill_store::{Commit, Node};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::task::catch_panic;

const MAX_GROUP: usize = 512;
const MAX_GROUP_BYTES: usize = 4 << 20;
/// How long a routine commit waits so that it can share a transaction with others.
const GROUP_DELAY: Duration = Duration::from_millis(40);

type Waiting = (Commit, oneshot::Sender<Result<(), Error>>);

/// The handle of the task that commits, which ends when this is dropped.
pub struct Committer {
    sender: mpsc::Sender<Waiting>,
    /// Ends the current group's delay.
    flush: Arc<Notify>,
}

impl Committer {
    pub fn start(node: Node, clock: Clock) -> Committer {
        let (sender, receiver) = mpsc::channel(MAX_GROUP);
        let flush = Arc::<Notify>::default();
        tokio::spawn(commit_groups(node, clock, receiver, Arc::clone(&flush)));
        Committer { sender, flush }
    }

    pub async fn commit(&self, commit: Commit, is_routine: bool) -> Result<(), Error> {
        let can_wait = is_routine && commit.outbox_rows.is_empty() && commit.answered.is_empty();
        let (reply, result) = oneshot::channel();
        self.sender.send((commit, reply)).await.map_err(|_| Error::cancelled())?;
        if !can_wait || self.sender.capacity() < MAX_GROUP / 2 {
            self.flush.notify_one();
        }
        result.await.map_err(|_| Error::cancelled())?
    }
}

async fn commit_groups(node: Node, clock: Clock, mut receiver: mpsc::Receiver<Waiting>, flush: Arc<Notify>) {
    while let Some((first, reply)) = receiver.recv().await {
        let _ = tokio::time::timeout(GROUP_DELAY, flush.notified()).await;
        let mut bytes = first.bytes();
        let (mut commits, mut replies) = (vec![first], vec![reply]);
        while commits.len() < MAX_GROUP
            && bytes < MAX_GROUP_BYTES
            && let Ok((commit, reply)) = receiver.try_recv()
        {
            bytes += commit.bytes();
            commits.push(commit);
            replies.push(reply);
        }
        // The commits that did not fit have waited already, so the next group starts at once.
        if commits.len() == MAX_GROUP || bytes >= MAX_GROUP_BYTES {
            flush.notify_one();
        }
        // A panic must not end this task, or no later scan could be stored.
        let results = match catch_panic(async { node.commit(commits, clock.now()).await }).await {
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

    use feedmill_model::{Code, Settings, Time};
    use feedmill_store::{Claim, Location, Origin, Put, Replaces, Store};

    use super::*;

    fn panic_once() -> Time {
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        assert!(HAS_PANICKED.swap(true, Ordering::Relaxed), "the clock broke");
        Time(1)
    }

    #[tokio::test]
    async fn a_panic_is_the_error_of_its_group_and_later_commits_go_on() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await.unwrap();
        let put = |id: &str| Put {
            settings: Settings { id: Some(id.into()), ..Settings::default() },
            origin: Origin::Command,
            host: String::new(),
            due_at: None,
            replaces: Replaces::Reading,
        };
        let mut transaction = store.transaction().await.unwrap();
        transaction.put(vec![put("a"), put("b")]).await.unwrap();
        transaction.commit().await.unwrap();
        let node = store.join(Duration::from_secs(3600)).await.unwrap();
        let mut leases = node.claim(&[1, 2], Claim::Any).await.unwrap();

        let committer = Committer::start(node, Clock::new(panic_once));
        let error = committer.commit(Commit::new(leases.remove(0)), false).await.unwrap_err();
        assert!(error.code == Code::Internal && error.message.contains("the clock broke"), "{error}");
        assert_eq!(committer.commit(Commit::new(leases.remove(0)), false).await, Ok(()));
    }
}
