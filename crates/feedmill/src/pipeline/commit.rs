//! Commits jobs in groups, since a transaction costs far more than a poll that found nothing.

use std::time::Duration;

use feedmill_model::{Failure, Time};
use feedmill_store::{Commit, Node};
use tokio::sync::{mpsc, oneshot};

const MAX_GROUP: usize = 512;
const MAX_GROUP_BYTES: usize = 4 << 20;
/// How long a commit that nobody is waiting for lingers for company.
const LINGER: Duration = Duration::from_millis(10);

type Waiting = (Commit, oneshot::Sender<Result<(), Failure>>);

/// The committing task ends when this is dropped.
pub struct Committer(mpsc::Sender<Waiting>);

impl Committer {
    pub fn start(node: Node) -> Committer {
        let (sender, receiver) = mpsc::channel(MAX_GROUP);
        tokio::spawn(commit_groups(node, receiver));
        Committer(sender)
    }

    pub async fn commit(&self, commit: Commit) -> Result<(), Failure> {
        let (reply, result) = oneshot::channel();
        self.0.send((commit, reply)).await.map_err(|_| super::cancelled())?;
        result.await.map_err(|_| super::cancelled())?
    }
}

async fn commit_groups(node: Node, mut receiver: mpsc::Receiver<Waiting>) {
    while let Some((first, reply)) = receiver.recv().await {
        if first.parcels.is_empty() && first.answered.is_empty() && receiver.len() < MAX_GROUP / 4 {
            tokio::time::sleep(LINGER).await;
        }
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
        let results = match node.commit(commits, Time::now()).await {
            Ok(results) => results,
            Err(failure) => vec![Err(failure); replies.len()],
        };
        for (reply, result) in replies.into_iter().zip(results) {
            let _ = reply.send(result);
        }
    }
}
