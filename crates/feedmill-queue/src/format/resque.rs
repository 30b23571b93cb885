//! Resque: a class and its arguments, at the tail of a list.

use feedmill_model::{EncodedMessage, Time};

use super::active_job::RubyJob;
use super::interface::{Format, WriteCommand};
use crate::SinkConfig;
use crate::keys::Keys;

pub struct Resque {
    name: String,
    key: String,
    queues: String,
    job: RubyJob,
}

impl Resque {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let name = config.queue_name();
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

    fn queue_registry(&self) -> Option<(&str, &str)> {
        Some((&self.queues, &self.name))
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, _: Time) -> Vec<WriteCommand<'a>> {
        let args = vec![self.job.json("", message).into()];
        vec![WriteCommand { command: "RPUSH", key: self.key.as_str().into(), args }]
    }
}
