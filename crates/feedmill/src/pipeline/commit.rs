//! Commits jobs in groups, since a transaction costs far more than a poll that found nothing.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Error, Time};
use feedmill_store::{Commit, Node};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::threads::cancelled;

const MAX_GROUP: usize = 512;
const MAX_GROUP_BYTES: usize = 4 << 20;
/// How long a commit that nobody is waiting for lingers for company.
const LINGER: Duration = Duration::from_millis(40);

type Waiting = (Commit, oneshot::Sender<Result<(), Error>>);

/// The committing task ends when this is dropped.
pub struct Committer {
    sender: mpsc::Sender<Waiting>,
    /// Ends the lingering.
    hurry: Arc<Notify>,
}

impl Committer {
    pub fn start(node: Node) -> Committer {
        let (sender, receiver) = mpsc::channel(MAX_GROUP);
        let hurry = Arc::<Notify>::default();
        tokio::spawn(commit_groups(node, receiver, Arc::clone(&hurry)));
        Committer { sender, hurry }
    }

    pub async fn commit(&self, commit: Commit, is_routine: bool) -> Result<(), Error> {
        let can_wait = is_routine && commit.outbox_rows.is_empty() && commit.answered.is_empty();
        let (reply, result) = oneshot::channel();
        self.sender.send((commit, reply)).await.map_err(|_| cancelled())?;
        if !can_wait || self.sender.capacity() < MAX_GROUP / 2 {
            self.hurry.notify_one();
        }
        result.await.map_err(|_| cancelled())?
    }
}

async fn commit_groups(node: Node, mut receiver: mpsc::Receiver<Waiting>, hurry: Arc<Notify>) {
    while let Some((first, reply)) = receiver.recv().await {
        let _ = tokio::time::timeout(LINGER, hurry.notified()).await;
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
        // What did not fit has waited long enough.
        if commits.len() == MAX_GROUP || bytes >= MAX_GROUP_BYTES {
            hurry.notify_one();
        }
        let results = match node.commit(commits, Time::now()).await {
            Ok(results) => results,
            Err(error) => vec![Err(error); replies.len()],
        };
        for (reply, result) in replies.into_iter().zip(results) {
            let _ = reply.send(result);
        }
    }
}
