//! The result of one attempt to deliver.

/// What one step of delivery did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It sent this many messages, and there may be more.
    Sent(u64),
    /// No message is waiting.
    Idle,
    /// It sent nothing, because `max_queued` messages wait in Redis.
    Full,
    /// It sent nothing, because another process delivers.
    NotLeader,
}
