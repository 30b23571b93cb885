//! The rows that go to standard output.

use feedmill_model::Time;

use super::rows::{MAX_ROWS, Outbox, OutboxRow};
use crate::db::{Statement, sql};
use crate::error::Result;
use crate::state::FeedNo;

impl Outbox<'_> {
    /// The next rows to print on standard output. They are synced to disk before they are returned.
    ///
    /// With no `feed`, the rows of unlisted feeds are left out, because the process that scans them prints
    /// them.
    pub async fn unprinted(self, feed: Option<FeedNo>) -> Result<Vec<OutboxRow>> {
        match feed {
            Some(feed) => self.unprinted_after(feed, 0).await,
            None => {
                self.read_synced(sql!(
                    "SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND queue = ''
                           AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')
                         ORDER BY no LIMIT ?"
                ))
                .await
            }
        }
    }

    /// The same for the rows of one feed that follow row `no`.
    pub async fn unprinted_after(self, feed: FeedNo, no: i64) -> Result<Vec<OutboxRow>> {
        let select = sql!(
            "SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND queue = '' AND feed = ? AND no > ?
             ORDER BY no LIMIT ?",
        );
        self.read_synced(select.bind(feed).bind(no)).await
    }

    async fn read_synced(self, select: Statement) -> Result<Vec<OutboxRow>> {
        let rows = self.read_rows(select.bind(MAX_ROWS)).await?;
        if !rows.is_empty() {
            // A durable write also syncs every earlier write, including the commits that added these rows.
            let mut db = self.0.write_durably().await?;
            db.run(sql!("UPDATE meta SET syncs = syncs + 1")).await?;
            db.commit().await?;
        }
        Ok(rows)
    }

    /// Records that the outbox rows with these numbers have been printed.
    pub async fn mark_printed(self, rows: &[i64], now: Time) -> Result<()> {
        let mut db = self.0.write().await?;
        let mark = sql!("UPDATE outbox SET sent_at = ? WHERE no {in ints} AND sink = 'stdout'");
        db.run(mark.bind(now).bind(rows)).await?;
        db.commit().await
    }

    /// Redirects a feed's unprinted outbox rows to Redis.
    pub async fn redirect_to_redis(self, feed: FeedNo) -> Result<()> {
        let mut db = self.0.write().await?;
        db.run(
            sql!("UPDATE outbox SET sink = 'redis' WHERE feed = ? AND sent_at IS NULL AND sink = 'stdout'")
                .bind(feed),
        )
        .await?;
        db.commit().await
    }

    /// Marks a feed's printed rows for the next [`prune`](Self::prune), except those of its last `commits`
    /// commits.
    pub async fn expire_printed(self, feed: FeedNo, commits: u64) -> Result<()> {
        let mut db = self.0.write().await?;
        let expire = sql!(
            "UPDATE outbox SET sent_at = 0 WHERE feed = ? AND sink = 'stdout' AND sent_at IS NOT NULL
                          AND created_at <= (SELECT DISTINCT created_at FROM outbox WHERE feed = ?
                                             ORDER BY created_at DESC LIMIT 1 OFFSET ?)"
        );
        db.run(expire.bind(feed).bind(feed).bind(commits)).await?;
        db.commit().await
    }
}
