//! The result of one attempt to deliver.

use feedmill_model::{Error, Time};
use feedmill_store::Store;

/// What one step of delivery did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It sent this many messages, and there may be more.
    Sent(u64),
    /// No message is waiting.
    Idle,
    /// It sent nothing, because each queue that has messages is at `max_queued` or failing.
    Full,
    /// It sent nothing, because another process delivers.
    NotLeader,
}

/// Sets aside an outbox row that cannot be decoded. The next step sends the `message.lost` that replaces it.
pub(super) async fn quarantine(store: &Store, row: i64, cause: Error, now: Time) -> Result<Step, Error> {
    let mut transaction = store.transaction().await?;
    transaction.quarantine_message(row, cause, now).await?;
    transaction.commit().await.map(|()| Step::Sent(0))
}
