//! The `[sink]` table.

use std::time::Duration;

use feedmill_model::{Code, Failure, Span};
use serde::{Deserialize, Serialize};

use crate::link;

/// It has no `Debug`, because `url` may hold a password.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SinkConfig {
    /// The default is `stream` once `url` is set, else `stdout`.
    pub kind: Option<SinkKind>,
    pub url: Option<String>,
    /// For a stream, its key. The default is `feedmill:events`.
    pub queue: Option<String>,
    /// The class, function or task that a job system runs.
    pub job: Option<String>,
    /// The most changes in a message.
    pub batch: usize,
    /// How long sent messages are kept for replay.
    pub retain: Span,
    /// Goes before every key, with a colon.
    pub namespace: Option<String>,
    /// Delivery pauses while more messages than this wait in Redis.
    pub max_queued: u64,
    /// Scanning pauses while more messages than this wait in the outbox.
    pub max_outbox: u64,
    /// For connecting, and for each reply.
    pub timeout: Span,
}

/// Where messages go, and in what form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SinkKind {
    Stdout,
    Stream,
}

impl Default for SinkConfig {
    fn default() -> Self {
        Self {
            kind: None,
            url: None,
            queue: None,
            job: None,
            batch: 500,
            retain: Span(Duration::from_secs(24 * 3600)),
            namespace: None,
            max_queued: 10_000,
            max_outbox: 100_000,
            timeout: Span(Duration::from_secs(10)),
        }
    }
}

impl SinkConfig {
    pub fn kind(&self) -> SinkKind {
        self.kind.unwrap_or(if self.url.is_some() { SinkKind::Stream } else { SinkKind::Stdout })
    }

    pub fn is_redis(&self) -> bool {
        self.kind() != SinkKind::Stdout
    }

    /// Every mistake in the table. It does no I/O.
    pub fn check(&self) -> Vec<Failure> {
        let mut mistakes = Vec::new();
        if self.is_redis() {
            mistakes.extend(link::client(self).err());
        }
        let limits =
            [("batch", self.batch as u64), ("max_queued", self.max_queued), ("max_outbox", self.max_outbox)];
        for (key, _) in limits.iter().filter(|(_, limit)| *limit == 0) {
            mistakes.push(mistake(key, "0 would let no message through", "set it to 1 or more"));
        }
        for (key, name) in [("queue", &self.queue), ("namespace", &self.namespace)] {
            if name.as_ref().is_some_and(|name| name.trim().is_empty()) {
                mistakes.push(mistake(key, "it is empty", "give a name, or leave the setting out"));
            }
        }
        if self.job.is_some() && self.kind() == SinkKind::Stream {
            mistakes.push(mistake("job", "a stream has no jobs", "leave `job` out"));
        }
        if self.timeout.0.is_zero() {
            mistakes.push(mistake("timeout", "no reply is that fast", "set a time such as \"10s\""));
        }
        mistakes
    }
}

pub(crate) fn mistake(key: &str, cause: &str, hint: &str) -> Failure {
    Failure::new(Code::BadConfig, format!("`sink.{key}`: {cause}")).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_makes_the_sink_a_stream_unless_told_otherwise() {
        let with_url = SinkConfig { url: Some("redis://cache.example/2".into()), ..SinkConfig::default() };
        let stdout = SinkConfig { kind: Some(SinkKind::Stdout), ..with_url.clone() };
        let lacking = SinkConfig { kind: Some(SinkKind::Stream), ..SinkConfig::default() };
        let seen = [SinkConfig::default(), with_url, stdout, lacking]
            .map(|sink| (sink.is_redis(), sink.check().len()));
        assert_eq!(seen, [(false, 0), (true, 0), (false, 0), (true, 1)]);
    }

    #[test]
    fn every_mistake_is_reported_and_no_secret_is() {
        for url in
            ["ann:SECRET@cache.example", "redis://:SECRET@cache.example/x", "http://:SECRET@cache.example"]
        {
            let config = SinkConfig {
                url: Some(url.into()),
                batch: 0,
                queue: Some(String::new()),
                job: Some("FeedJob".into()),
                ..SinkConfig::default()
            };
            let mistakes = config.check();
            assert_eq!(mistakes.len(), 4, "{mistakes:#?}");
            assert!(!format!("{mistakes:?}").contains("SECRET"));
        }
    }
}
