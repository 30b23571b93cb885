//! The messages that the app receives, which are the same JSON in every sink.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Error, Outcome, Problem, Reason, Stats, Time};

/// A message without its `changes`, which are stored apart and joined to it on delivery.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    v: u8,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    pub at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Map<String, Value>>,
    /// The `request` of the command that this message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Value>,
    #[serde(flatten)]
    pub event: Event,
}

impl Message {
    /// A message that is not yet about a feed.
    pub fn new(event: Event, at: Time) -> Self {
        let (id, kind) = (uuid(crate::unique()), event.kind());
        Self { v: 1, id, kind, feed: None, version: None, at, meta: None, request: None, event }
    }

    #[must_use]
    pub fn about(self, feed: &str, version: i64, meta: Option<&Map<String, Value>>) -> Self {
        let meta = Some(meta.cloned().unwrap_or_default());
        Self { feed: Some(feed.to_owned()), version: Some(version), meta, ..self }
    }

    #[must_use]
    pub fn answering(self, request: Option<Value>) -> Self {
        Self { request, ..self }
    }
}

/// A whole message as JSON, on its way to the app.
#[derive(Clone, Debug)]
pub struct EncodedMessage {
    /// A UUID that stays the same on redelivery.
    pub id: String,
    /// When the message was made.
    pub at: Time,
    /// The whole message, compact.
    pub json: Vec<u8>,
}

/// A version 4 UUID, which every job system accepts as a job id.
fn uuid(random: u128) -> String {
    let bits = random & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// What a message says.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Event {
    Changes {
        reason: Reason,
        part: u64,
        parts: u64,
    },
    ScanFinished {
        outcome: Outcome,
        stats: Stats,
        key: Value,
        problems: Vec<Problem>,
    },
    ScanFailed(Error),
    /// Carries the failure that ended.
    FeedRecovered(Error),
    RemovalsHeld {
        held: u64,
        records: u64,
        keys: Vec<String>,
        since: Time,
        release_at: Option<Time>,
    },
    /// `held` keys were in the hold, and `removed` of them were released; the rest came back.
    RemovalsCleared {
        held: u64,
        removed: u64,
        returned: u64,
        keys: Vec<String>,
    },
    FeedUpdated {
        info: Value,
    },
    FeedMoved {
        url: String,
        cause: MoveCause,
    },
    FeedGone {},
    FeedRemoved {},
    WindowFinished(WindowTotals),
    CommandRejected(Error),
}

impl Event {
    /// The message's `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Event::Changes { .. } => "changes",
            Event::ScanFinished { .. } => "scan.finished",
            Event::ScanFailed(_) => "scan.failed",
            Event::FeedRecovered(_) => "feed.recovered",
            Event::RemovalsHeld { .. } => "removals.held",
            Event::RemovalsCleared { .. } => "removals.cleared",
            Event::FeedUpdated { .. } => "feed.updated",
            Event::FeedMoved { .. } => "feed.moved",
            Event::FeedGone {} => "feed.gone",
            Event::FeedRemoved {} => "feed.removed",
            Event::WindowFinished(_) => "window.finished",
            Event::CommandRejected(_) => "command.rejected",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveCause {
    /// A permanent redirect, which Feedmill now follows directly.
    Redirect,
    /// The feed's `itunes:new-feed-url`, which is only reported.
    NewFeedUrl,
}

/// What a scan window came to.
#[derive(Clone, Debug, Serialize)]
pub struct WindowTotals {
    pub window: String,
    pub stats: Stats,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub failed: Vec<String>,
    pub deferred: Vec<String>,
}

impl WindowTotals {
    pub fn new(window: String) -> Self {
        let outcomes = Outcome::ALL.into_iter().map(|outcome| (outcome, 0)).collect();
        Self { window, stats: Stats::default(), outcomes, failed: Vec::new(), deferred: Vec::new() }
    }

    pub fn count(&mut self, feed: &str, outcome: Outcome, stats: Stats) {
        self.stats += stats;
        *self.outcomes.entry(outcome).or_default() += 1;
        if outcome == Outcome::Failed {
            self.failed.push(feed.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changes_message_has_the_documented_shape() {
        let event = Event::Changes { reason: Reason::Scan, part: 1, parts: 3 };
        let message = Message::new(event, Time(1_798_192_800_000)).about("shop-42", 7, None);
        let message = Message { id: uuid(u128::MAX), ..message };
        assert_eq!(
            serde_json::to_string(&message).unwrap(),
            r#"{"v":1,"id":"ffffffff-ffff-4fff-bfff-ffffffffffff","type":"changes","feed":"shop-42","version":7,"at":"2026-12-25T10:00:00Z","meta":{},"reason":"scan","part":1,"parts":3}"#
        );
    }
}
