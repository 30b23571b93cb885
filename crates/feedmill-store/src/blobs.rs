//! Reads and deletes blobs, which are the blocks of snapshots and the payloads of changes.

use std::collections::HashMap;

use crate::db::{Connection, Statement, sql, tuple};
use crate::error::{Result, corrupt_state};
use crate::state::FeedNo;

const BLOCK: &str = "snapshot block";
/// SQLite's thread wakes the reader for each row, which takes longer than reading a block. So this many come as one row.
const MANY_BLOCKS: usize = 16;

/// Reads snapshot blocks of one feed, in the order of `ids`.
pub async fn read_blocks(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    if ids.len() < MANY_BLOCKS || db.is_postgres() {
        let select = sql!("SELECT id, data FROM blocks WHERE feed = ? AND id {in ints}");
        return read(db, select.bind(feed), ids, BLOCK).await;
    }
    let select = sql!(
        "SELECT string_agg(id || ' ' || length(data), ' ') AS list, {joined data} AS data
         FROM blocks WHERE feed = ? AND id {in ints}"
    );
    let row = db.one(with_ids(select.bind(feed), ids)).await?;
    let mut numbers =
        row.get::<Option<&str>>("list")?.unwrap_or_default().split(' ').map_while(|it| it.parse().ok());
    let mut joined = row.get::<Option<&[u8]>>("data")?.unwrap_or_default();
    let next = || Some((numbers.next()?, joined.split_off(..numbers.next()? as usize)?));
    in_order(&std::iter::from_fn(next).collect(), ids, BLOCK)
}

/// Reads payloads of one feed, in the order of `ids`.
pub async fn read_payloads(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql!("SELECT id, data FROM payloads WHERE feed = ? AND id {in ints}");
    read(db, select.bind(feed), ids, "payload").await
}

async fn read(db: &mut Connection, select: Statement, ids: &[u64], kind: &str) -> Result<Vec<Vec<u8>>> {
    let rows = db.all(with_ids(select, ids)).await?;
    in_order(
        &rows.iter().map(|row| Ok((row.count("id")?, row.get("data")?))).collect::<Result<_>>()?,
        ids,
        kind,
    )
}

fn with_ids(select: Statement, ids: &[u64]) -> Statement {
    select.bind(Vec::from_iter(ids.iter().map(|id| id.cast_signed())))
}

fn in_order(found: &HashMap<u64, &[u8]>, ids: &[u64], kind: &str) -> Result<Vec<Vec<u8>>> {
    let data = |id| found.get(id).ok_or_else(|| corrupt_state(format!("{kind} {id} is missing")));
    ids.iter().map(|id| Ok(data(id)?.to_vec())).collect()
}

/// Deletes payloads, each of which is named by its feed and its id.
pub async fn delete_payloads(db: &mut Connection, payloads: Vec<(FeedNo, u64)>) -> Result<()> {
    let delete = sql!("DELETE FROM payloads WHERE (feed, id) IN (SELECT * FROM {rows feed:int id:int})");
    db.run_batched(delete, payloads.into_iter().map(|(feed, id)| tuple![feed, id]).collect()).await.map(drop)
}
