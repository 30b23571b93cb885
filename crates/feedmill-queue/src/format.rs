//! The seam between delivery and what each job system expects to find in Redis.

mod stream;

use std::borrow::Cow;

use feedmill_model::Failure;

use crate::config::mistake;
use crate::keys::Keys;
use crate::{Outgoing, SinkConfig, SinkKind};

/// How one kind of sink stores a message. A format only describes writes: it never talks to Redis.
pub trait Format: Send + Sync {
    /// The key that workers take messages from.
    fn queue_key(&self) -> &str;

    /// The writes that deliver a message. The last one makes it visible to workers, so those before it must
    /// be safe to repeat.
    fn writes<'a>(&'a self, message: &'a Outgoing) -> Vec<Write<'a>>;
}

/// A Redis command on one key.
pub struct Write<'a> {
    pub command: &'static str,
    pub key: Cow<'a, str>,
    pub args: Vec<Cow<'a, [u8]>>,
}

pub fn for_sink(config: &SinkConfig, keys: &Keys) -> Result<Box<dyn Format>, Failure> {
    match config.kind() {
        SinkKind::Stream => Ok(Box::new(stream::Stream::new(config, keys))),
        SinkKind::Stdout => Err(mistake("kind", "the sink is stdout, not Redis", "set `url` under [sink]")),
    }
}
