//! What one scan of a feed leaves for the next, apart from the snapshot. It is stored as JSON.

use feedmill_model::{Error, Hold, Identity, Outcome, Problems, Span, Stats, Time};
use serde::{Deserialize, Serialize};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<Cache>,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// Those of the last scan that read the feed.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Problems,
    #[serde(skip_serializing_if = "is_default")]
    pub failing: Option<Failing>,
    #[serde(skip_serializing_if = "is_default")]
    pub moved: Option<Move>,
    /// A permanent redirect that has not repeated often enough to be adopted as `moved`.
    #[serde(skip_serializing_if = "is_default")]
    pub moving: Option<Move>,
    pub last: Option<Scan>,
    /// When the last good scan started.
    pub good_at: Option<Time>,
    pub changed_at: Option<Time>,
    /// The interval that a feed with `max_every` has relaxed to.
    #[serde(skip_serializing_if = "is_default")]
    pub relaxed: Option<Span>,
    /// How many scans have gone into the history.
    pub recorded: u64,
}

/// What lets a scan skip the download, or the reading, of a feed that has not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    /// Of the settings and the reader version that this was stored under. With any other it is void.
    pub fingerprint: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub etag: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_modified: Option<String>,
    pub body_hash: u128,
    /// When the server last sent the whole body.
    pub downloaded_at: Time,
}

/// A run of failed scans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    #[serde(rename = "failure")]
    pub error: Error,
    pub since: Time,
    pub scans: u64,
    /// How many of the latest had this failure's code.
    pub repeats: u64,
}

/// A permanent redirect, and how many good scans in a row have followed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The feed's `url` at the time. With any other the move is void.
    pub from: String,
    pub to: String,
    pub seen: u64,
}

/// One scan, as the history keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub at: Time,
    pub outcome: Outcome,
    pub stats: Stats,
    /// The version of the messages that the scan sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    #[serde(rename = "failure", default, skip_serializing_if = "is_default")]
    pub error: Option<Error>,
}
