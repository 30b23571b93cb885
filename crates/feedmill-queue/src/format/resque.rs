//! Resque: a class and its arguments, at the tail of a list.

use super::active_job::RubyJob;
use super::{Format, Write};
use crate::SinkConfig;
use crate::keys::Keys;
use feedmill_model::EncodedMessage;

pub struct Resque {
    name: String,
    key: String,
    queues: String,
    job: RubyJob,
}

impl Resque {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let name = config.queue.as_deref().unwrap_or("default");
        Self {
            name: name.to_owned(),
            key: keys.named_or("resque", &format!("queue:{name}")),
            queues: keys.named_or("resque", "queues"),
            job: RubyJob::new(config, "Resque", name),
        }
    }
}

impl Format for Resque {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn listing(&self) -> Option<(&str, &str)> {
        Some((&self.queues, &self.name))
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage) -> Vec<Write<'a>> {
        let args = vec![self.job.json("", message).into()];
        vec![Write { command: "RPUSH", key: self.key.as_str().into(), args }]
    }
}
