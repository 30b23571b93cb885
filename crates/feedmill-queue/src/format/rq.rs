//! RQ: a hash for each job, and its id at the tail of a list.

use std::borrow::Cow;

use feedmill_model::{EncodedMessage, Time};

use super::interface::{Format, WriteCommand};
use super::json::json_string;
use super::pickle;
use crate::keys::Keys;
use crate::{Serializer, SinkConfig};

/// RQ's default job timeout, which its own client writes into each job.
const TIMEOUT_SECONDS: u64 = 180;

pub struct Rq {
    key: String,
    queues: String,
    job_prefix: String,
    function: String,
    serializer: Serializer,
    /// The hash's fields that are the same for every message.
    fields: Vec<(&'static str, String)>,
}

impl Rq {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let name = config.queue_name();
        let timeout = config.job_timeout.map_or(TIMEOUT_SECONDS, |timeout| timeout.0.as_secs());
        let fields = vec![
            ("origin", name.to_owned()),
            ("status", "queued".to_owned()),
            ("description", format!("{}(message)", config.job_name())),
            ("timeout", timeout.to_string()),
            // Delete a finished job at once: nothing reads its result, and its hash holds the whole message.
            ("result_ttl", "0".to_owned()),
            // There are no `retry_intervals`, since a delayed job runs only if a worker has `--with-scheduler`.
            ("retries_left", config.retries_or_default().to_string()),
        ];
        Self {
            key: keys.named_or("rq", &format!("queue:{name}")),
            queues: keys.named_or("rq", "queues"),
            job_prefix: keys.named_or("rq", "job:"),
            function: config.job_name().to_owned(),
            serializer: config.serializer.unwrap_or_default(),
            fields,
        }
    }

    /// Serialises the job's `data` field: the function, its instance, its arguments and its keyword
    /// arguments.
    fn data(&self, message: &EncodedMessage) -> Vec<u8> {
        match self.serializer {
            Serializer::Pickle => pickle::call(&self.function, &message.json),
            Serializer::Json => {
                [b"[", json_string(&self.function).as_bytes(), b",null,[", &message.json, b"],{}]"].concat()
            }
        }
    }
}

impl Format for Rq {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn queue_registry(&self) -> Option<(&str, &str)> {
        Some((&self.queues, &self.key))
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, now: Time) -> Vec<WriteCommand<'a>> {
        let own = [
            ("data", self.data(message)),
            ("created_at", timestamp(message.at)),
            ("enqueued_at", timestamp(now)),
        ];
        let shared = self.fields.iter().map(|(name, value)| (*name, Cow::from(value.as_bytes())));
        let meta = message.traceparent.as_ref().map(|traceparent| {
            let json = serde_json::json!({"traceparent": traceparent}).to_string().into_bytes();
            ("meta", if self.serializer == Serializer::Json { json } else { pickle::value(&json) })
        });
        let fields = shared.chain(own.into_iter().chain(meta).map(|(name, value)| (name, value.into())));
        let args = fields.flat_map(|(name, value)| [name.as_bytes().into(), value]).collect();
        vec![
            WriteCommand { command: "HSET", key: format!("{}{}", self.job_prefix, message.id).into(), args },
            WriteCommand {
                command: "RPUSH",
                key: self.key.as_str().into(),
                args: vec![message.id.as_bytes().into()],
            },
        ]
    }
}

/// Formats a time with six decimals and a `Z`. Most other formats make an RQ worker exit.
fn timestamp(time: Time) -> Vec<u8> {
    format!("{}.{:03}000Z", time.to_string().trim_end_matches('Z'), time.0.rem_euclid(1000)).into_bytes()
}
