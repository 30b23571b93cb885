//! The rows that are kept after they were sent.

use feedmill_model::Time;

use super::rows::{Outbox, OutboxRow, payload_key};
use crate::blobs::delete_payloads;
use crate::db::sql;
use crate::error::Result;
use crate::state::FeedNo;

impl Outbox<'_> {
    /// A page of a feed's outbox rows that have a payload and a row number below `before`, newest first.
    pub async fn retained_changes(self, feed: FeedNo, before: i64) -> Result<Vec<OutboxRow>> {
        let select = sql!(
            "SELECT * FROM outbox WHERE feed = ? AND payload IS NOT NULL AND no < ? ORDER BY no DESC LIMIT 32"
        );
        self.read_rows(select.bind(feed).bind(before)).await
    }

    /// Deletes the rows sent before `before`, with their payloads. It uses small transactions so that other
    /// writers are not held up.
    pub async fn prune(self, before: Time) -> Result<()> {
        loop {
            let old = sql!(
                "SELECT no, feed, CASE WHEN data IS NULL THEN payload END AS payload FROM outbox WHERE sent_at < ?
                   AND COALESCE(seq, 0) <= COALESCE((SELECT sent_through FROM queues WHERE name = queue), 0)
                 ORDER BY sent_at, no LIMIT 128"
            );
            let rows = self.0.read().await?.all(old.bind(before)).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let numbers = rows.iter().map(|row| row.get("no")).collect::<Result<Vec<i64>>>()?;
            let payloads =
                rows.iter().filter_map(|row| payload_key(row).transpose()).collect::<Result<_>>()?;
            let mut db = self.0.write().await?;
            db.run(sql!("DELETE FROM outbox WHERE no {in ints}").bind(numbers)).await?;
            delete_payloads(&mut db, payloads).await?;
            db.commit().await?;
        }
    }
}
