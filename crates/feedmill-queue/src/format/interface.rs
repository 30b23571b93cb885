//! The trait that each job format implements.

use std::borrow::Cow;

use feedmill_model::{EncodedMessage, Time};

/// How one kind of sink stores a message. A format only describes writes: it never talks to Redis.
pub trait Format: Send + Sync {
    /// The key that workers take messages from.
    fn queue_key(&self) -> &str;

    /// The key of the set in which the job system lists its queues, and this queue's name in that set.
    fn queue_registry(&self) -> Option<(&str, &str)> {
        None
    }

    /// The commands and keys that count the jobs which wait elsewhere than in the list at `queue_key`.
    fn other_backlogs(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Lua that defines the function `add`, and the keys that it finds from `KEYS[2]` on. A write whose command is
    /// `add` calls it, for a job system in which the writes depend on what Redis holds.
    fn script(&self) -> (&'static str, &[String]) {
        ("", &[])
    }

    /// The writes that deliver a message. The last one makes it visible to workers, so those before it must
    /// be safe to repeat.
    fn writes<'a>(&'a self, message: &'a EncodedMessage, now: Time) -> Vec<WriteCommand<'a>>;
}

/// A Redis command on one key.
pub struct WriteCommand<'a> {
    pub command: &'static str,
    pub key: Cow<'a, str>,
    pub args: Vec<Cow<'a, [u8]>>,
}
