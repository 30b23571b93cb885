//! The messages that the app receives, which are the same JSON in every sink.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{ClearCause, Error, GuardFinding, MaskedUrl, Outcome, Problem, Reason, Settings, Stats, Time};

/// A message without its `changes`, which are stored apart and joined to it on delivery.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    v: u8,
    /// A UUID, which is also the id of the message's job.
    pub id: String,
    /// The [`Event::kind`] of `event`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// The id of the feed that the message is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    /// The version of that feed, which orders its messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    /// When the message was made.
    pub at: Time,
    /// The feed's `meta` setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Map<String, Value>>,
    /// The `request` of the command that this message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Value>,
    /// The W3C context of the span that the message comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// The feed's profile, which routes may go by. It is not sent.
    #[serde(skip)]
    pub profile: Option<String>,
    /// The fields that depend on the message's type.
    #[serde(flatten)]
    pub event: Event,
}

impl Message {
    /// A message that is not yet about a feed. Its id is made from the `random` bits.
    pub fn new(event: Event, at: Time, random: u128) -> Self {
        // Every job system accepts a version 4 UUID as a job id.
        let id = uuid::Builder::from_random_bytes(random.to_be_bytes()).into_uuid().to_string();
        let kind = event.kind();
        Self {
            v: 1,
            id,
            kind,
            feed: None,
            version: None,
            at,
            meta: None,
            request: None,
            traceparent: None,
            profile: None,
            event,
        }
    }

    /// Makes it a message about a feed.
    #[must_use]
    pub fn about(self, feed: &str, version: i64, settings: Option<&Settings>) -> Self {
        let meta = Some(settings.and_then(|settings| settings.meta.clone()).unwrap_or_default());
        let profile = settings.and_then(|settings| settings.profile.clone());
        Self { feed: Some(feed.to_owned()), version: Some(version), meta, profile, ..self }
    }

    /// Makes it the answer to a command with this `request`.
    #[must_use]
    pub fn answering(self, request: Option<Value>) -> Self {
        Self { request, ..self }
    }
}

/// A whole message as JSON, on its way to the app.
#[derive(Clone, Debug, Default)]
pub struct EncodedMessage {
    /// A UUID that stays the same on redelivery.
    pub id: String,
    /// When the message was made.
    pub at: Time,
    /// The whole message, compact.
    pub json: Vec<u8>,
    /// Its `traceparent`, which job systems also want in a place of their own.
    pub traceparent: Option<String>,
    /// The job that its route has asked for, as JSON, unless that is the sink's.
    pub job: Option<String>,
}

/// What a message says.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Event {
    /// A batch of changed records.
    Changes {
        /// Why they are sent.
        reason: Reason,
        /// This message's number among those of its version, from 1.
        part: u64,
        /// How many `changes` messages the version has.
        parts: u64,
        /// What else than the publisher may have caused them.
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<ChangeCause>,
    },
    /// A scan succeeded.
    ScanFinished {
        /// How it ended.
        outcome: Outcome,
        /// Its counts and timings.
        stats: Stats,
        /// The key, as the `key` setting would spell it.
        key: Value,
        /// A sample of its problems.
        problems: Vec<Problem>,
    },
    /// A scan failed.
    ScanFailed(Error),
    /// A scan succeeded after others had failed with this error.
    FeedRecovered(Error),
    /// The removal guard started to hold removals back, or holds more of them.
    RemovalsHeld {
        /// How many keys are held.
        held: u64,
        /// How many records the feed lists.
        records: u64,
        /// A sample of the held keys.
        keys: Vec<String>,
        /// When the hold began.
        since: Time,
        /// When time first releases a key, if it can.
        release_at: Option<Time>,
    },
    /// No removals are held any more.
    RemovalsCleared {
        /// How many keys were held.
        held: u64,
        /// How many of them were sent as removed.
        removed: u64,
        /// How many of them came back.
        returned: u64,
        /// A sample of the keys that were held.
        keys: Vec<String>,
    },
    /// Guards started to hold changes of single records, or hold more of them.
    RecordsHeld {
        /// How many changes are held.
        held: u64,
        /// A sample of their keys.
        keys: Vec<String>,
        /// What holds them, each with its `count`.
        findings: Vec<Value>,
        /// When the oldest was first held.
        since: Time,
        /// When time first releases one, if it can.
        release_at: Option<Time>,
    },
    /// No changes of single records are held any more.
    RecordsCleared {
        /// How many were held.
        held: u64,
        /// How many of them were sent as they were held.
        released: u64,
        /// A sample of their keys.
        keys: Vec<String>,
    },
    /// Guards started to hold the feed's scans, or their set of findings has changed.
    ScanHeld {
        /// What tripped.
        findings: Vec<GuardFinding>,
        /// When the hold began.
        since: Time,
        /// When time releases the scan, if it can.
        release_at: Option<Time>,
    },
    /// The feed's scans are no longer held.
    ScanCleared {
        /// Why not.
        cause: ClearCause,
        /// When the hold began.
        since: Time,
    },
    /// No record has changed for `stale_after`.
    FeedStale {
        /// When one last did.
        changed_at: Time,
    },
    /// How a feed would be read, in answer to an `inspect` command.
    FeedInspected(Map<String, Value>),
    /// What a feed says about itself is new or has changed.
    FeedUpdated {
        /// The feed's title, image and so on.
        info: Value,
        /// The feed that had its `podcast:guid` first.
        #[serde(skip_serializing_if = "Option::is_none")]
        duplicate_of: Option<String>,
    },
    /// A feed has a new address.
    FeedMoved {
        /// The new address.
        url: MaskedUrl,
        /// How it was found.
        cause: MoveCause,
        /// Another feed that has this address.
        #[serde(skip_serializing_if = "Option::is_none")]
        duplicate_of: Option<String>,
    },
    /// A feed has answered 410 repeatedly, and is now paused.
    FeedGone {},
    /// A feed has left the config file, and is no longer scanned.
    FeedUnlisted {},
    /// A feed was removed by a command.
    FeedRemoved {},
    /// A scan window has ended.
    WindowFinished(WindowTotals),
    /// A command could not be applied.
    CommandRejected(Error),
    /// Stands in for messages that were damaged in the outbox, and so cannot be delivered.
    MessageLost(Error),
}

impl Event {
    /// Every value of [`kind`](Self::kind).
    pub const KINDS: [&str; 20] = [
        "changes",
        "scan.finished",
        "scan.failed",
        "feed.recovered",
        "removals.held",
        "removals.cleared",
        "records.held",
        "records.cleared",
        "scan.held",
        "scan.cleared",
        "feed.stale",
        "feed.inspected",
        "feed.updated",
        "feed.moved",
        "feed.gone",
        "feed.unlisted",
        "feed.removed",
        "window.finished",
        "command.rejected",
        "message.lost",
    ];

    /// The message's `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Event::Changes { .. } => "changes",
            Event::ScanFinished { .. } => "scan.finished",
            Event::ScanFailed(_) => "scan.failed",
            Event::FeedRecovered(_) => "feed.recovered",
            Event::RemovalsHeld { .. } => "removals.held",
            Event::RemovalsCleared { .. } => "removals.cleared",
            Event::RecordsHeld { .. } => "records.held",
            Event::RecordsCleared { .. } => "records.cleared",
            Event::ScanHeld { .. } => "scan.held",
            Event::ScanCleared { .. } => "scan.cleared",
            Event::FeedStale { .. } => "feed.stale",
            Event::FeedInspected(_) => "feed.inspected",
            Event::FeedUpdated { .. } => "feed.updated",
            Event::FeedMoved { .. } => "feed.moved",
            Event::FeedGone {} => "feed.gone",
            Event::FeedUnlisted {} => "feed.unlisted",
            Event::FeedRemoved {} => "feed.removed",
            Event::WindowFinished(_) => "window.finished",
            Event::CommandRejected(_) => "command.rejected",
            Event::MessageLost(_) => "message.lost",
        }
    }
}

/// What else than a feed's publisher may have caused changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeCause {
    /// The settings that decide how the feed is read have changed since the last scan, or the reader has.
    Settings,
    /// One of the feed's supplements has changed, failed, recovered or gone.
    Supplement,
    /// An override was set, cleared or has ended.
    Override,
}

impl ChangeCause {
    /// The value of `cause` in a message.
    pub fn as_str(self) -> &'static str {
        match self {
            ChangeCause::Settings => "settings",
            ChangeCause::Supplement => "supplement",
            ChangeCause::Override => "override",
        }
    }
}

/// How Feedmill learned that a feed has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveCause {
    /// A permanent redirect, which Feedmill now follows directly.
    Redirect,
    /// The feed's `itunes:new-feed-url`, which is only reported.
    NewFeedUrl,
}

/// The totals of a scan window.
#[derive(Clone, Debug, Serialize)]
pub struct WindowTotals {
    /// The window's id.
    pub window: String,
    /// The sum of the scans' counts.
    pub stats: Stats,
    /// How many scans ended in each way.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The ids of the feeds whose scan failed.
    pub failed: Vec<String>,
    /// The ids of the feeds that had not started by the deadline.
    pub deferred: Vec<String>,
}

impl WindowTotals {
    /// The totals of a window with no scans yet.
    pub fn new(window: String) -> Self {
        let outcomes = Outcome::ALL.into_iter().map(|outcome| (outcome, 0)).collect();
        Self { window, stats: Stats::default(), outcomes, failed: Vec::new(), deferred: Vec::new() }
    }

    /// Adds one feed's scan.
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
        let event = Event::Changes { reason: Reason::Scan, part: 1, parts: 3, cause: None };
        let message = Message::new(event, Time(1_798_192_800_000), u128::MAX).about("shop-42", 7, None);
        assert_eq!(
            serde_json::to_string(&message).unwrap(),
            r#"{"v":1,"id":"ffffffff-ffff-4fff-bfff-ffffffffffff","type":"changes","feed":"shop-42","version":7,"at":"2026-12-25T10:00:00Z","meta":{},"reason":"scan","part":1,"parts":3}"#
        );
    }
}
