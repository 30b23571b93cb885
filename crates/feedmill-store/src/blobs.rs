//! Reads and deletes blobs, which are the blocks of snapshots and the payloads of changes.

use std::collections::HashMap;

use crate::db::{Connection, Statement, sql, tuple};
use crate::error::{Result, corrupt_state};
use crate::state::FeedNo;

/// Reads snapshot blocks of one feed, in the order of `ids`.
pub async fn read_blocks(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql!("SELECT id, data FROM blocks WHERE feed = ? AND id {in ints}");
    read(db, select.bind(feed), ids, "snapshot block").await
}

/// Reads payloads of one feed, in the order of `ids`.
pub async fn read_payloads(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql!("SELECT id, data FROM payloads WHERE feed = ? AND id {in ints}");
    read(db, select.bind(feed), ids, "payload").await
}

async fn read(db: &mut Connection, select: Statement, ids: &[u64], kind: &str) -> Result<Vec<Vec<u8>>> {
    let rows = db.all(select.bind(Vec::from_iter(ids.iter().map(|id| id.cast_signed())))).await?;
    let rows = rows.into_iter().map(|row| Ok((row.count("id")?, row))).collect::<Result<HashMap<_, _>>>()?;
    let data = |id| rows.get(id).ok_or_else(|| corrupt_state(format!("{kind} {id} is missing")))?.get("data");
    ids.iter().map(data).collect()
}

/// Deletes payloads, each of which is named by its feed and its id.
pub async fn delete_payloads(db: &mut Connection, payloads: Vec<(FeedNo, u64)>) -> Result<()> {
    let delete = sql!("DELETE FROM payloads WHERE (feed, id) IN (SELECT * FROM {rows feed:int id:int})");
    db.run_batched(delete, payloads.into_iter().map(|(feed, id)| tuple![feed, id]).collect()).await.map(drop)
}
