//! The earlier versions of the feeds that have `keep_history`.

use std::time::Duration;

use feedmill_model::Time;

use crate::blobs;
use crate::db::{Connection, Row, json, sql, tuple};
use crate::error::Result;
use crate::state::FeedNo;
use crate::store::Store;

/// The bounds on the time between two prunings of a feed. The upper one catches a `keep_history` that was shortened.
const MIN_PRUNE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_PRUNE_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// One transaction deletes no further version once it has this many payloads, so that no commit waits for long.
const PRUNED_PAYLOADS: usize = 64;

/// What one commit changed in a feed's records.
#[derive(Clone, Debug)]
pub struct PastVersion {
    /// The `version` of its messages.
    pub version: i64,
    /// Their `at`.
    pub at: Time,
    /// Their `reason`.
    pub reason: String,
    /// Their `cause`.
    pub cause: Option<String>,
    /// The ids of the payloads with the changes. A feed's very first scan has none.
    pub payloads: Vec<u64>,
}

/// What is kept of a feed's past.
#[derive(Debug, Default)]
pub struct Past {
    /// Oldest first.
    pub versions: Vec<PastVersion>,
    /// The time of the latest version that has been deleted.
    pub pruned_through: Option<Time>,
}

impl Store {
    /// A page of the numbers of the feeds that have a past.
    pub async fn feeds_with_past(&self, after: FeedNo) -> Result<Vec<FeedNo>> {
        let select = sql!("SELECT feed FROM pasts WHERE feed > ? ORDER BY feed LIMIT 1024").bind(after);
        self.read().await?.integers(select, "feed").await
    }

    /// Some of the feeds whose pasts are due to be pruned.
    pub async fn pasts_to_prune(&self, now: Time) -> Result<Vec<FeedNo>> {
        let select = sql!("SELECT feed FROM pasts WHERE prune_at <= ? ORDER BY prune_at LIMIT 256").bind(now);
        self.read().await?.integers(select, "feed").await
    }

    /// Deletes the oldest of a feed's versions that are more than `keep` old. It stays due if more of them remain.
    pub async fn prune_past(&self, feed: FeedNo, keep: Duration, now: Time) -> Result<()> {
        let versions = read_versions(&mut self.read().await?, feed, PRUNED_PAYLOADS as u64 + 1).await?;
        let mut payloads = Vec::new();
        let is_pruned = |version: &&PastVersion| {
            let goes = version.at <= now - keep && payloads.len() < PRUNED_PAYLOADS;
            payloads.extend(version.payloads.iter().filter(|_| goes).map(|id| (feed, *id)));
            goes
        };
        let count = versions.iter().take(PRUNED_PAYLOADS).take_while(is_pruned).count();
        let prune_at = match versions.get(count) {
            Some(next) if next.at <= now - keep => now,
            Some(next) => (next.at + keep).clamp(now + MIN_PRUNE_INTERVAL, now + MAX_PRUNE_INTERVAL),
            None => now + MAX_PRUNE_INTERVAL,
        };
        let last = versions[..count].last();
        let mut db = self.write().await?;
        let update = sql!(
            "UPDATE pasts SET pruned_through = COALESCE(?, pruned_through), prune_at = ? WHERE feed = ?"
        );
        db.run(update.bind(last.map(|last| last.at)).bind(prune_at).bind(feed)).await?;
        let through = last.map_or(i64::MIN, |last| last.version);
        db.run(sql!("DELETE FROM past_versions WHERE feed = ? AND version <= ?").bind(feed).bind(through))
            .await?;
        blobs::delete_payloads(&mut db, payloads).await?;
        db.commit().await
    }
}

/// Adds a version to each of these feeds.
pub async fn add(db: &mut Connection, versions: &[(FeedNo, &PastVersion)]) -> Result<()> {
    let due = sql!(
        "INSERT INTO pasts (feed, prune_at) SELECT * FROM {rows feed:int prune_at:int} WHERE TRUE
         ON CONFLICT (feed) DO NOTHING"
    );
    db.run_batched(
        due,
        versions.iter().map(|(feed, it)| tuple![*feed, it.at + MAX_PRUNE_INTERVAL]).collect(),
    )
    .await?;
    let insert = sql!(
        "INSERT INTO past_versions SELECT * FROM {rows feed:int version:int at:int reason:text cause:text payloads:text}"
    );
    let row = |(feed, it): &(FeedNo, &PastVersion)| {
        tuple![*feed, it.version, it.at, it.reason.as_str(), it.cause.as_deref(), json(&it.payloads)]
    };
    db.run_batched(insert, versions.iter().map(row).collect()).await.map(drop)
}

pub async fn read(db: &mut Connection, feed: FeedNo) -> Result<Past> {
    let row = db.optional(sql!("SELECT pruned_through FROM pasts WHERE feed = ?").bind(feed)).await?;
    let Some(row) = row else { return Ok(Past::default()) };
    Ok(Past {
        versions: read_versions(db, feed, i64::MAX as u64).await?,
        pruned_through: row.time("pruned_through")?,
    })
}

pub async fn delete_all(db: &mut Connection, feed: FeedNo) -> Result<()> {
    if db.optional(sql!("DELETE FROM pasts WHERE feed = ? RETURNING feed").bind(feed)).await?.is_none() {
        return Ok(());
    }
    let rows = db.all(sql!("DELETE FROM past_versions WHERE feed = ? RETURNING payloads").bind(feed)).await?;
    let ids = rows.iter().flat_map(|row| row.json::<Vec<u64>>("payloads").unwrap_or_default());
    blobs::delete_payloads(db, ids.map(|id| (feed, id)).collect()).await
}

async fn read_versions(db: &mut Connection, feed: FeedNo, limit: u64) -> Result<Vec<PastVersion>> {
    let select = sql!("SELECT * FROM past_versions WHERE feed = ? ORDER BY feed, version LIMIT ?");
    let version = |row: &Row| {
        Ok(PastVersion {
            version: row.get("version")?,
            at: Time(row.get("at")?),
            reason: row.get("reason")?,
            cause: row.get("cause")?,
            payloads: row.json("payloads")?,
        })
    };
    db.all(select.bind(feed).bind(limit)).await?.iter().map(version).collect()
}
