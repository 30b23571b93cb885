//! The blocks and payloads of many scans, gathered so that each table takes one statement.

use super::lease::Blob;
use crate::db::{Connection, Value, sql, tuple};
use crate::error::Result;
use crate::state::FeedNo;

#[derive(Default)]
pub struct Blobs {
    blocks: Vec<[Value; 3]>,
    payloads: Vec<[Value; 3]>,
    dropped_blocks: Vec<[Value; 2]>,
}

impl Blobs {
    pub fn add(
        &mut self,
        feed: FeedNo,
        blocks: impl IntoIterator<Item = Blob>,
        payloads: impl IntoIterator<Item = Blob>,
    ) {
        let row = |blob: Blob| tuple![feed, blob.id, blob.data];
        self.blocks.extend(blocks.into_iter().map(row));
        self.payloads.extend(payloads.into_iter().map(row));
    }

    pub fn drop_blocks(&mut self, feed: FeedNo, ids: &[u64]) {
        self.dropped_blocks.extend(ids.iter().map(|id| tuple![feed, *id]));
    }

    pub async fn insert(self, db: &mut Connection) -> Result<()> {
        db.run_batched(
            sql!("INSERT INTO blocks SELECT * FROM {rows feed:int id:int data:blob}"),
            self.blocks,
        )
        .await?;
        let insert = sql!("INSERT INTO payloads SELECT * FROM {rows feed:int id:int data:blob}");
        db.run_batched(insert, self.payloads).await?;
        let delete = sql!("DELETE FROM blocks WHERE (feed, id) IN (SELECT * FROM {rows feed:int id:int})");
        db.run_batched(delete, self.dropped_blocks).await.map(drop)
    }
}

/// Deletes a feed's blobs from `first_id` up, which no commit has made visible.
pub async fn discard_from(db: &mut Connection, feed: FeedNo, first_id: u64) -> Result<()> {
    db.run(sql!("DELETE FROM blocks WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await?;
    db.run(sql!("DELETE FROM payloads WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await
}
