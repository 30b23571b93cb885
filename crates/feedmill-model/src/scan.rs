//! What a scan finds out.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Code, Mode, Paths, Time};

/// How a scan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Records were added, updated or removed.
    Changed,
    /// The body was downloaded, and no record had changed.
    Unchanged,
    /// The server answered 304.
    NotModified,
    /// The removal guard holds removals back, or a guard holds the whole scan.
    Held,
    /// The scan failed, and changed nothing.
    Failed,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Outcome; 5] =
        [Self::Changed, Self::Unchanged, Self::NotModified, Self::Held, Self::Failed];

    /// The outcome as messages and metrics spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::NotModified => "not_modified",
            Self::Held => "held",
            Self::Failed => "failed",
        }
    }
}

/// Why changes are sent. `First` and `Resync` carry the whole snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// A scan found them, or held removals were released.
    Scan,
    /// The feed had no snapshot, or has started afresh.
    First,
    /// A `resync` command asked for them.
    Resync,
}

macro_rules! stats {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// The counts and timings of one scan.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Stats {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Stats {
            /// Each figure under its public name.
            pub fn fields(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($field), self.$field)),*].into_iter()
            }
        }

        impl AddAssign for Stats {
            fn add_assign(&mut self, other: Stats) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

stats! {
    /// Distinct keys that the feed lists.
    records,
    /// Records with a new key.
    added,
    /// Records whose fields changed.
    updated,
    /// Records that were sent as removed.
    removed,
    /// Removals that the guard holds back after this scan.
    held,
    /// Records without a key, and rows that could not be read.
    skipped,
    /// Records that were dropped because an earlier one had their key.
    duplicates,
    /// Records that count as absent because they fail `where`.
    filtered,
    /// Records that count as absent because they lack a `required` field.
    rejected,
    /// The size of the body as it was downloaded.
    bytes,
    /// The time from when the scan was due until it started.
    late_ms,
    /// The time of the download.
    download_ms,
    /// Time between the end of the download and the start of processing.
    wait_ms,
    /// The time of reading and comparing.
    process_ms,
}

impl Stats {
    /// These figures, with the counts of records from the scan that last `read` the feed.
    #[must_use]
    pub fn with_records_of(self, read: Stats) -> Stats {
        let Stats { records, skipped, duplicates, filtered, rejected, .. } = read;
        Stats { records, skipped, duplicates, filtered, rejected, ..self }
    }

    /// How many records were added, updated or removed.
    pub fn changes(&self) -> u64 {
        self.added + self.updated + self.removed
    }
}

/// One feed's last scan, as the app finds it in the feed's Redis hash.
#[derive(Clone, Debug)]
pub struct FeedStats {
    /// The feed's id.
    pub feed: String,
    /// How the scan ended.
    pub outcome: Outcome,
    /// When the scan started.
    pub at: Time,
    /// Why the scan failed, if it did.
    pub code: Option<Code>,
    /// The scan's counts and timings, each of which is a field of the hash.
    pub stats: Stats,
}

/// What makes two records the same one. It is fixed by a feed's first good, non-empty scan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The record element or path. CSV has none.
    pub record: Option<Paths>,
    /// The key's fields. Empty when the identity rules of RSS-like feeds apply.
    pub key: Vec<String>,
    /// What it means when a record is absent.
    pub mode: Mode,
    /// Whether rows that share a key form one record.
    pub group_rows: bool,
    /// Whether a grouped row without a key belongs to the row above it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuation_rows: bool,
    /// The list whose items each become a record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expand: Option<String>,
    /// The fields that tell those items apart. It is empty until a scan has seen some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expand_key: Vec<String>,
    /// Where the fields of the product shape come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Box<Mapping>>,
}

/// Which of a feed's fields give each field of the product shape. Once found, a source never changes by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mapping {
    /// A hash of the settings that it was found with. It is found anew when they change.
    pub rules: String,
    /// The dialect that the feed was taken for.
    pub dialect: String,
    /// The decimal separator that the feed's prices show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// The currency that the name of the price column states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The fields that give each value, such as `price` or `was_price`. The first that a record has counts.
    pub sources: BTreeMap<String, Vec<String>>,
}

/// The removals that the guard holds back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// How many keys are held.
    pub keys: u64,
    /// When the longest-held key was first missed.
    pub since: Time,
    /// When the first key's `hold_for` ends. None when only `approve` can release the keys.
    pub release_at: Option<Time>,
    /// Up to [`MAX_PROBLEMS`] of the keys.
    pub sample: Vec<String>,
}

/// How many problems or keys a report shows.
pub const MAX_PROBLEMS: usize = 20;

/// How many problems the list for a feed's publisher has.
pub const MAX_LISTED_PROBLEMS: usize = 10_000;

/// Something in a feed that was repaired or left out without failing the scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// A stable name for the kind of problem, such as `duplicate_key`.
    pub code: String,
    /// What happened, for a person.
    pub message: String,
    /// The line on which the record starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The sheet, page or file that the record is in, if the feed has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The record's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The field that has the problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The start of that field's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What to do about it. Any setting in it is TOML in backticks, ready to be pasted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    /// A problem of the feed as a whole.
    pub fn new(code: &str, message: impl Into<String>) -> Problem {
        Problem { code: code.to_owned(), message: message.into(), ..Problem::default() }
    }

    /// Adds advice.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Problem {
        Problem { hint: Some(hint.into()), ..self }
    }
}

/// Every problem of a scan counted by code, and up to [`MAX_PROBLEMS`] of them in full.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problems {
    /// How often each code occurred.
    pub counts: BTreeMap<String, u64>,
    /// Examples, in the order of their lines.
    pub samples: Vec<Problem>,
}
