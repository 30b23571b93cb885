//! The state of a feed.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_model::{
    Error, FeedStats, Hold, Identity, MaskedUrl, Outcome, Problems, Revisit, ScanHold, Span, Stats, Time,
};
use serde::{Deserialize, Serialize, Serializer};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the last scan that read a feed's body left. A poll that gets no new body needs none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// How the feed's records are read and keyed, once a scan has determined that.
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
    /// The problems that the scan found.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Problems,
    /// The digest of the links that are stored for the feed.
    #[serde(skip_serializing_if = "is_default")]
    pub links: u64,
    /// The encoded head of the feed's snapshot, which leads to its blocks. It has a column of its own.
    #[serde(skip)]
    pub head: Option<Vec<u8>>,
    /// The same for its merge snapshot, if it has ever had a supplement or an override.
    #[serde(skip)]
    pub merge_head: Option<Vec<u8>>,
}

/// What earlier scans recorded about a feed. The fields that its JSON skips are stored in binary, as the summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// What the next scan needs to recognise an unchanged feed.
    #[serde(skip)]
    pub cache: Option<Cache>,
    /// The removals that are held for approval.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// The findings for which guards hold the feed's scans.
    #[serde(skip_serializing_if = "is_default")]
    pub scan_hold: Option<ScanHold>,
    /// The changes of single records that are held.
    #[serde(skip_serializing_if = "is_default")]
    pub record_hold: Option<Hold>,
    /// Whether `feed.stale` has been sent, and no record has changed since.
    #[serde(skip_serializing_if = "is_default")]
    pub stale: bool,
    /// The current series of failed scans, or `None` if the last scan succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub failing: Option<Failing>,
    /// A permanent redirect that has been adopted, so that scans go straight to its target.
    #[serde(skip_serializing_if = "is_default")]
    pub moved: Option<Move>,
    /// A permanent redirect that has not repeated often enough to be adopted as `moved`.
    #[serde(skip_serializing_if = "is_default")]
    pub moving: Option<Move>,
    /// The fingerprint that each SFTP server had when it was first seen, by its host and port.
    #[serde(skip_serializing_if = "is_default")]
    pub host_keys: BTreeMap<String, String>,
    /// The most recent scan, whether it succeeded or not.
    #[serde(skip)]
    pub last: Option<Scan>,
    /// When the last successful scan started.
    #[serde(skip)]
    pub good_at: Option<Time>,
    /// When the last scan that found changes started, or the first successful scan if none has.
    #[serde(skip)]
    pub changed_at: Option<Time>,
    /// The current interval of a feed with `max_every`, which grows while the feed does not change.
    #[serde(skip)]
    pub relaxed: Option<Span>,
    /// What a feed with `max_every` has shown about when it changes.
    #[serde(skip)]
    pub pace: Pace,
    /// What the next scan must do to see the whole feed.
    #[serde(skip_serializing_if = "is_default")]
    pub revisit: Revisit,
    /// The time since which every change of a record has been kept, in Unix milliseconds, if the feed keeps them.
    #[serde(skip_serializing_if = "is_default")]
    pub past_since: Option<i64>,
    /// The number of scans ever added to the feed's history.
    #[serde(skip)]
    pub recorded: u64,
}

impl State {
    /// Why the last scan failed, if it did.
    pub fn error(&self) -> Option<&Error> {
        self.failing.as_ref().map(|failing| &failing.error)
    }

    /// Whether changes of any scope are held.
    pub fn holds_changes(&self) -> bool {
        self.hold.is_some() || self.scan_hold.is_some() || self.record_hold.is_some()
    }

    /// When time first releases a held change.
    pub fn release_at(&self) -> Option<Time> {
        let of_keys = self.hold.iter().chain(&self.record_hold).filter_map(|hold| hold.release_at);
        of_keys.chain(self.scan_hold.as_ref().and_then(ScanHold::release_at)).min()
    }

    /// Whether the feed's records have expired, and it has not recovered since.
    pub fn is_expired(&self) -> bool {
        self.failing.as_ref().and_then(|failing| failing.expiry).is_some_and(|expiry| expiry.is_done)
    }
}

/// What a feed's publisher says and shows about when the feed changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pace {
    /// The feed's `ttl`.
    pub ttl: Option<Span>,
    /// The `max-age` of its `Cache-Control`.
    pub max_age: Option<Span>,
    /// Whether it has promised that there will be no further entry.
    pub is_complete: bool,
    /// When its latest entries appeared, oldest first, in minutes since 1970.
    pub appeared: Vec<i64>,
    /// The date that the latest of them states, in the same unit.
    pub latest: i64,
}

/// What lets a scan skip the download, or the reading, of a feed that has not changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Cache {
    /// A hash of the settings and reader version that the scan used. The cache is ignored if they change.
    pub fingerprint: u64,
    /// A hash of the reader version and of only those settings that decide how the body becomes records.
    pub reading: u32,
    /// The `ETag` header of the last download.
    pub etag: Option<Arc<str>>,
    /// The `Last-Modified` header of the last download.
    pub last_modified: Option<Arc<str>>,
    /// A hash that identifies the resource that issued the validators.
    pub issuer: Option<u64>,
    /// The hash of the last downloaded body.
    pub body_hash: u128,
    /// When the server last sent the whole body.
    pub downloaded_at: Time,
}

/// A series of consecutive failed scans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// The error of the latest scan.
    #[serde(rename = "failure")]
    pub error: Error,
    /// When the first of these scans failed.
    pub since: Time,
    /// The number of failed scans in the series.
    pub scans: u64,
    /// How many scans in a row, up to the latest, failed with the same error code.
    pub repeats: u64,
    /// How far the series has come towards `expire_after`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expiry: Option<Expiry>,
}

/// How long a feed has been failing on its publisher's side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    /// The time that counts so far.
    pub counted_ms: u64,
    /// When the latest scan failed, if the time from then on counts too.
    pub counts_from: Option<Time>,
    /// Whether the feed's records have been sent as removed.
    pub is_done: bool,
}

/// A permanent redirect of a feed's URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The feed's `url` when the redirect was seen, or its hash if it comes from a variable. The redirect is
    /// ignored if that setting changes.
    from: MaskedUrl,
    /// The URL that the redirect leads to.
    pub to: MaskedUrl,
    /// How many successful scans in a row have followed the redirect.
    pub seen: u64,
}

impl Move {
    /// A redirect from the feed's `url` to `to`, in a form that holds the value of none of the URL's variables.
    pub fn new(url: &MaskedUrl, to: MaskedUrl, seen: u64) -> Move {
        let from = if url.template().is_some() { url_hash(url).into() } else { url.clone() };
        Move { from, to: to.with_variables_of(url), seen }
    }

    /// Whether the redirect was seen at `url`, and so still applies.
    pub fn is_from(&self, url: &MaskedUrl) -> bool {
        self.from.expose() == url.expose() || self.from.expose().starts_with(&url_hash(url))
    }

    /// The same move for a `url` that may now take from a variable what it used to spell out.
    #[must_use]
    pub fn concealed(&self, url: &MaskedUrl) -> Move {
        if self.is_from(url) { Move::new(url, self.to.clone(), self.seen) } else { self.clone() }
    }
}

/// Sixteen bits show that a variable has changed, and are too few to confirm a guess of a token.
fn url_hash(url: &MaskedUrl) -> String {
    format!("#{:04x}", twox_hash::XxHash3_64::oneshot(url.expose().as_bytes()) >> 48)
}

/// One scan, as the history keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan<S = Stats> {
    /// When the scan started.
    pub at: Time,
    /// How the scan ended.
    pub outcome: Outcome,
    /// The scan's counts and measurements.
    pub stats: S,
    /// The version of the messages that the scan sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// Why the scan failed, if it did.
    #[serde(rename = "failure", default, skip_serializing_if = "is_default")]
    pub error: Option<Error>,
}

/// The counts of a scan as they are stored. Most are 0.
pub(crate) struct NonZero(Stats);

impl Serialize for NonZero {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.fields().filter(|(_, count)| *count > 0))
    }
}

impl Scan {
    /// The scan as the Redis hash of the feed `id` describes it.
    pub fn stats_of(&self, id: &str) -> FeedStats {
        let Scan { at, outcome, stats, .. } = *self;
        FeedStats {
            feed: id.to_owned(),
            outcome,
            at,
            code: self.error.as_ref().map(|error| error.code),
            stats,
        }
    }

    pub(crate) fn stored(&self) -> Scan<NonZero> {
        let Scan { at, outcome, stats, version, error } = self.clone();
        Scan { at, outcome, stats: NonZero(stats), version, error }
    }
}
