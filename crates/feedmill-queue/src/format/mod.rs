//! The seam between delivery and what each job system expects to find in Redis.

mod active_job;
mod celery;
mod pickle;
mod resque;
mod rq;
mod sidekiq;
mod stream;

use std::borrow::Cow;

use feedmill_model::{EncodedMessage, Error};

use crate::config::config_error;
use crate::keys::Keys;
use crate::{SinkConfig, SinkKind};

/// How one kind of sink stores a message. A format only describes writes: it never talks to Redis.
pub trait Format: Send + Sync {
    /// The key that workers take messages from.
    fn queue_key(&self) -> &str;

    /// The set in which the job system lists its queues, and this queue's name there.
    fn listing(&self) -> Option<(&str, &str)> {
        None
    }

    /// The writes that deliver a message. The last one makes it visible to workers, so those before it must
    /// be safe to repeat.
    fn writes<'a>(&'a self, message: &'a EncodedMessage) -> Vec<Write<'a>>;
}

/// A Redis command on one key.
pub struct Write<'a> {
    pub command: &'static str,
    pub key: Cow<'a, str>,
    pub args: Vec<Cow<'a, [u8]>>,
}

pub fn for_sink(config: &SinkConfig, keys: &Keys) -> Result<Box<dyn Format>, Error> {
    match config.kind() {
        SinkKind::Stream => Ok(Box::new(stream::Stream::new(config, keys))),
        SinkKind::Resque => Ok(Box::new(resque::Resque::new(config, keys))),
        SinkKind::Sidekiq => Ok(Box::new(sidekiq::Sidekiq::new(config, keys))),
        SinkKind::Rq => Ok(Box::new(rq::Rq::new(config, keys))),
        SinkKind::Celery => Ok(Box::new(celery::Celery::new(config, keys))),
        SinkKind::Stdout => {
            Err(config_error("kind", "the sink is stdout, not Redis", "set `url` under [sink]"))
        }
    }
}

/// `text` as a JSON string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// `job`, which a checked config has for every job system.
fn job(config: &SinkConfig) -> &str {
    config.job.as_deref().unwrap_or_default()
}
