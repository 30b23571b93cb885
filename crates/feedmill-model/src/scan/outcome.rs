//! What a scan finds out.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Code, Time};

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
    /// Records that the app has after this scan.
    stored,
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
    /// Records that were dropped because another had their key.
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
        let Stats { records, stored, skipped, duplicates, filtered, rejected, .. } = read;
        Stats { records, stored, skipped, duplicates, filtered, rejected, ..self }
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
