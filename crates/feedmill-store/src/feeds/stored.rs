//! Everything that is stored about a feed, for commands and queries.

use std::ops::Deref;

use feedmill_model::{Settings, Time};

use super::feed::{Faults, Feed};
use super::global::GlobalSettings;
use crate::db::{Connection, Row, Statement};
use crate::error::Result;
use crate::state::{PendingChecks, Reading};

/// The start of a statement that selects [`StoredFeed`]s.
macro_rules! stored_feeds {
    () => {
        "SELECT feeds.*, stamp, due_at, download_class, scanned_at, quiet, subscribed_until, noticed_at,
           (SELECT primaries.merge_head FROM feeds AS primaries
            WHERE primaries.no = (SELECT primary_feed FROM supplements WHERE feed = feeds.no)) AS primary_head,
           (SELECT node FROM claims WHERE feed = feeds.no) AS claimed_by,
           (SELECT node FROM waiting WHERE feed = feeds.no) AS waiting_for,
           (SELECT node FROM shards JOIN nodes ON nodes.no = node
            WHERE shards.no = feeds.no % 256 AND expires_at > {clock}) AS owner
         FROM feeds JOIN checks ON checks.feed = feeds.no "
    };
}
pub(crate) use stored_feeds;

/// A [`Feed`] with the rest of what is stored about it.
#[derive(Clone, Debug)]
pub struct StoredFeed {
    /// What a poll knows of it.
    pub feed: Feed,
    /// The settings given for this feed, without the defaults.
    pub own_settings: Settings,
    /// What the last scan that read its body left.
    pub reading: Reading,
    /// The head of its primary's merge snapshot, if it is a supplement.
    pub primary_head: Option<Vec<u8>>,
    /// What the nodes have said about it.
    pub activity: Activity,
}

/// What the nodes have said about a feed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// Whether a live node keeps it on its schedule. The stored due time may then be one that has been served.
    pub is_owned: bool,
    /// Whether a node has claimed it, as for a scan that takes more than a moment.
    pub is_claimed: bool,
    /// Whether its owner is late for it.
    pub is_waiting: bool,
}

impl Deref for StoredFeed {
    type Target = Feed;

    fn deref(&self) -> &Feed {
        &self.feed
    }
}

impl StoredFeed {
    /// Whether the feed was due before `time`, and its scan has not started or is waiting for a core.
    pub fn is_late(&self, time: Time) -> bool {
        let Activity { is_owned, is_claimed, is_waiting } = self.activity;
        let is_overdue = !self.paused && self.schedule.due_at.is_some_and(|due_at| due_at < time);
        is_overdue && (is_waiting || !(is_owned || is_claimed))
    }

    /// Runs a statement that starts with [`stored_feeds!`].
    pub(crate) async fn read(
        db: &mut Connection,
        select: Statement,
        checks: &PendingChecks,
    ) -> Result<Vec<StoredFeed>> {
        let rows = db.all(select).await?;
        StoredFeed::from_rows(&rows, checks, &GlobalSettings::read(db).await?)
    }

    pub(crate) fn from_rows(
        rows: &[Row],
        checks: &PendingChecks,
        global: &GlobalSettings,
    ) -> Result<Vec<StoredFeed>> {
        rows.iter().map(|row| StoredFeed::from_row(row, checks, global)).collect()
    }

    fn from_row(row: &Row, checks: &PendingChecks, global: &GlobalSettings) -> Result<StoredFeed> {
        let mut own_settings = Settings::default();
        let check = checks.latest(row.get("no")?, row)?;
        let mut feed = Feed::from_row(row, check, global, |own| own_settings.clone_from(own))?;
        let reading = read_reading(row, "head", own_settings.id(), &mut feed.faults)?;
        let is_set = |column| row.get::<Option<i64>>(column).map(|node| node.is_some());
        let activity = Activity {
            is_owned: is_set("owner")?,
            is_claimed: is_set("claimed_by")?,
            is_waiting: is_set("waiting_for")?,
        };
        Ok(StoredFeed { feed, own_settings, reading, primary_head: row.get("primary_head")?, activity })
    }
}

/// Reads the columns `reading`, `head` and `merge_head` of the feed `id`.
pub fn read_reading(row: &Row, head: &str, id: &str, faults: &mut Faults) -> Result<Reading> {
    Ok(Reading {
        head: row.get(head)?,
        merge_head: row.get("merge_head")?,
        ..faults.unless_damaged(id, row.json("reading"))
    })
}
