//! BullMQ 5 and 6: a hash for each job, and its id at the head of a list.

use feedmill_model::{EncodedMessage, Time};
use serde_json::{Value, json};

use super::interface::{Format, WriteCommand};
use crate::SinkConfig;
use crate::keys::Keys;

pub struct Bullmq {
    prefix: String,
    /// The keys that the script uses, in its order.
    keys: [String; 6],
    name: String,
    options: Value,
}

impl Bullmq {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let prefix = keys.named_or("bull", &format!("{}:", config.queue_name()));
        let options = json!({
            // Nothing reads a finished job, and its hash holds the whole message.
            "removeOnComplete": true,
            "attempts": u64::from(config.retries_or_default()) + 1,
            "backoff": {"type": "exponential", "delay": 1000},
        });
        let keys = ["wait", "paused", "meta", "marker", "events", "id"].map(|key| format!("{prefix}{key}"));
        Self { prefix, keys, name: config.job_name().to_owned(), options }
    }
}

impl Format for Bullmq {
    fn queue_key(&self) -> &str {
        &self.keys[0]
    }

    fn other_backlogs(&self) -> Vec<(&'static str, String)> {
        let counts = [
            ("LLEN", "paused"),
            ("ZCARD", "prioritized"),
            ("ZCARD", "delayed"),
            ("ZCARD", "waiting-children"),
        ];
        counts.map(|(command, key)| (command, format!("{}{key}", self.prefix))).into()
    }

    fn script(&self) -> (&'static str, &[String]) {
        (include_str!("bullmq.lua"), &self.keys)
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, now: Time) -> Vec<WriteCommand<'a>> {
        let mut options = self.options.clone();
        options["jobId"] = message.id.as_str().into();
        if let Some(traceparent) = &message.traceparent {
            options["tm"] = json!({"traceparent": traceparent}).to_string().into();
        }
        let [options, now] = [options.to_string(), now.0.to_string()].map(|text| text.into_bytes().into());
        let args = vec![
            message.id.as_bytes().into(),
            self.name.as_bytes().into(),
            message.json.as_slice().into(),
            options,
            now,
        ];
        vec![WriteCommand { command: "add", key: format!("{}{}", self.prefix, message.id).into(), args }]
    }
}
