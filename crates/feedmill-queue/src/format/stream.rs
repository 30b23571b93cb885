//! Redis Streams: an entry for each message, with its JSON in the field `data`.

use feedmill_model::{EncodedMessage, Time};

use super::interface::{Format, WriteCommand};
use crate::SinkConfig;
use crate::keys::Keys;

pub struct Stream {
    key: String,
}

impl Stream {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        Self { key: keys.named(config.queue_name()) }
    }
}

impl Format for Stream {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, _: Time) -> Vec<WriteCommand<'a>> {
        let args = vec![b"*".into(), b"data".into(), message.json.as_slice().into()];
        vec![WriteCommand { command: "XADD", key: self.key.as_str().into(), args }]
    }
}
