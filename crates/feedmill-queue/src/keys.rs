//! The names of Feedmill's keys in Redis.

use crate::{SinkConfig, SinkKind};

/// The Sidekiq or Resque queue whose jobs are commands.
pub const COMMAND_QUEUE: &str = "feedmill";
/// The list whose items are plain commands.
pub const COMMAND_LIST: &str = "feedmill:commands";

pub struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(config: &SinkConfig) -> Self {
        let prefix = config.namespace.as_ref().map(|name| match config.kind() {
            // Laravel joins its prefix to a key as it is, and the usual ones end in `_` or `-`.
            SinkKind::Laravel => name.clone(),
            _ => format!("{}:", name.strip_suffix(':').unwrap_or(name)),
        });
        Self { prefix: prefix.unwrap_or_default() }
    }

    /// Prefixes `key` with the configured namespace, if there is one.
    pub fn named(&self, key: &str) -> String {
        [&self.prefix, key].concat()
    }

    /// Prefixes `key` with the configured namespace, or with the job system's `default_namespace` if there is
    /// none.
    pub fn named_or(&self, default_namespace: &str, key: &str) -> String {
        if self.prefix.is_empty() { [default_namespace, ":", key].concat() } else { self.named(key) }
    }

    pub fn stats(&self, feed: &str) -> String {
        [&self.prefix, "feedmill:feed:", feed].concat()
    }

    /// The key of the sequence marker for one database's messages to one queue.
    pub fn marker(&self, queue_key: &str, database_id: &str) -> String {
        format!("{}:{database_id}", self.in_same_slot("marker", queue_key))
    }

    /// The key that holds the position of the oldest command in a list. Its name says `place` because
    /// existing Redis servers already hold it under that name.
    pub fn position(&self, list_key: &str) -> String {
        self.in_same_slot("place", list_key)
    }

    /// Names a key in the same cluster slot as `key`, because a script may touch only one slot. The name
    /// reuses the hash tag of `key`, or has all of `key` as its tag.
    fn in_same_slot(&self, name: &str, key: &str) -> String {
        let (open, close) = if hash_tag(key).is_some() { ("", "") } else { ("{", "}") };
        format!("{}feedmill:{name}:{open}{key}{close}", self.prefix)
    }
}

/// The part of a key that alone decides its cluster slot, if it has one.
pub fn hash_tag(key: &str) -> Option<&str> {
    let (tag, _) = key.split_once('{')?.1.split_once('}')?;
    (!tag.is_empty()).then_some(tag)
}
