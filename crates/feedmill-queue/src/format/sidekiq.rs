//! Sidekiq 6 to 8, and go-workers: a JSON job at the head of a list.

use feedmill_model::{EncodedMessage, Time};

use super::active_job::RubyJob;
use super::interface::{Format, WriteCommand};
use super::json::json_string;
use crate::SinkConfig;
use crate::keys::Keys;

pub struct Sidekiq {
    name: String,
    key: String,
    queues: String,
    job: RubyJob,
    /// The fields that are the same for every message.
    fields: String,
}

impl Sidekiq {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let name = config.queue_name();
        // Without `retry`, Sidekiq discards a job whose class is not deployed yet.
        let retry = config.retries.map_or("true".to_owned(), |count| count.to_string());
        let mut fields = format!(r#""queue":{},"retry":{retry},"#, json_string(name));
        if config.active_job {
            fields += &format!(r#""wrapped":{},"#, json_string(config.job_name()));
        }
        Self {
            name: name.to_owned(),
            key: keys.named(&format!("queue:{name}")),
            queues: keys.named("queues"),
            job: RubyJob::new(config, "Sidekiq", name),
            fields,
        }
    }
}

impl Format for Sidekiq {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn queue_registry(&self) -> Option<(&str, &str)> {
        Some((&self.queues, &self.name))
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, now: Time) -> Vec<WriteCommand<'a>> {
        let jid = jid(&message.id);
        let created = seconds(message.at);
        let enqueued = seconds(now);
        let fields =
            format!(r#"{}"jid":"{jid}","created_at":{created},"enqueued_at":{enqueued},"#, self.fields);
        let args = vec![self.job.json(&fields, message).into()];
        vec![WriteCommand { command: "LPUSH", key: self.key.as_str().into(), args }]
    }
}

/// Shortens a message's UUID to the 24 hex digits of a job id. Both ends are kept, because the messages of one
/// outbox row differ only in their last digits.
fn jid(id: &str) -> String {
    let mut digits: String = id.chars().filter(char::is_ascii_hexdigit).collect();
    if digits.len() > 24 {
        digits.replace_range(12..digits.len() - 12, "");
    }
    digits
}

/// Formats a time as Unix seconds. It always has a decimal point, because Sidekiq 8 reads an integer as
/// milliseconds.
fn seconds(time: Time) -> String {
    format!("{}.{:03}", time.0.div_euclid(1000), time.0.rem_euclid(1000))
}
