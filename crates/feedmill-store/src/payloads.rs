//! The payloads that belong to no outbox row: those of a merge's inputs, and those of a feed's past.

use std::collections::HashMap;

use crate::db::{Connection, sql, tuple};
use crate::error::{Result, corrupt_state};
use crate::state::FeedNo;

/// Reads payloads of one feed, in the order of `ids`.
pub async fn read(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql!("SELECT id, data FROM payloads WHERE feed = ? AND id {in ints}").bind(feed);
    let rows = db.all(select.bind(Vec::from_iter(ids.iter().map(|id| id.cast_signed())))).await?;
    let rows = rows.into_iter().map(|row| Ok((row.count("id")?, row))).collect::<Result<HashMap<_, _>>>()?;
    let data =
        |id| rows.get(id).ok_or_else(|| corrupt_state(format!("payload {id} is missing")))?.get("data");
    ids.iter().map(data).collect()
}

/// Deletes payloads, each of which is named by its feed and its id.
pub async fn delete(db: &mut Connection, payloads: Vec<(FeedNo, u64)>) -> Result<()> {
    let delete = sql!("DELETE FROM payloads WHERE (feed, id) IN (SELECT * FROM {rows feed:int id:int})");
    db.run_batched(delete, payloads.into_iter().map(|(feed, id)| tuple![feed, id]).collect()).await.map(drop)
}
