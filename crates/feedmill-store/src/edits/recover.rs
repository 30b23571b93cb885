//! Going on from a restored backup.

use super::transaction::Transaction;
use crate::db::{json, sql};
use crate::error::Result;
use crate::outbox::raise_last_seq;
use crate::requests::Task;

impl Transaction {
    /// Recovers from a restored backup whose sequence numbers are behind `markers`, the last ones that Redis
    /// received for each queue.
    ///
    /// Numbering continues from the markers, and a scan and a resync are requested for every feed that has a
    /// snapshot and delivers to Redis. Returns the number of those feeds.
    pub async fn recover(&mut self, markers: &[(String, u64)]) -> Result<usize> {
        for (queue, marker) in markers {
            raise_last_seq(&mut self.db, queue, *marker).await?;
        }
        let mut feeds = 0;
        for task in [Task::Scan, Task::Resync] {
            let ask = sql!("/* whole */ INSERT INTO requests (feed, feed_id, task)
                           SELECT no, id, ? FROM feeds WHERE head IS NOT NULL
                             AND (sink = 'redis' OR origin <> 'unlisted' AND (SELECT sink FROM meta) = 'redis')
                           ORDER BY no
                           RETURNING no");
            feeds = self.db.all(ask.bind(json(&task))).await?.len();
        }
        Ok(feeds)
    }
}
