//! Shards, which divide the feeds among the nodes that keep them on their schedule.
//!
//! Owning a shard only says who polls its feeds. What keeps two nodes from overwriting each other is the revision.

use std::sync::atomic::Ordering::Relaxed;

use feedmill_model::Time;

use super::node::Node;
use crate::db::{Connection, sql, tuple};
use crate::error::Result;
use crate::state::FeedNo;

/// A feed is in the shard `no % 256`, which statements spell out too.
const SHARDS: usize = 256;

/// Some of the shards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardSet([Option<Shard>; SHARDS]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shard {
    abandoned_at: Option<Time>,
}

impl ShardSet {
    /// No shard.
    pub const NONE: ShardSet = ShardSet([None; SHARDS]);
    /// Every shard.
    pub const ALL: ShardSet = ShardSet([Some(Shard { abandoned_at: None }); SHARDS]);

    /// Every shard, as an owner left it that was last alive `at` that time.
    pub const fn all_abandoned(at: Time) -> ShardSet {
        ShardSet([Some(Shard { abandoned_at: Some(at) }); SHARDS])
    }

    /// Whether the feed is in one of these shards.
    pub fn has(&self, feed: FeedNo) -> bool {
        self.of(feed).is_some()
    }

    /// The last heartbeat of the owner of the feed's shard, if that owner died.
    pub fn abandoned_at(&self, feed: FeedNo) -> Option<Time> {
        self.of(feed)?.abandoned_at
    }

    /// Whether there is no shard.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(crate) fn numbers(&self) -> Vec<i64> {
        (0..).zip(&self.0).filter_map(|(no, shard)| shard.map(|_| no)).collect()
    }

    fn of(&self, feed: FeedNo) -> Option<Shard> {
        self.0[feed.rem_euclid(SHARDS as i64) as usize]
    }
}

/// The shards that a node owns.
#[derive(Debug)]
pub struct Share {
    /// Those that it is to keep.
    pub kept: ShardSet,
    /// Those that it is to [give up](Shards::give_up), since another node has joined.
    pub surplus: ShardSet,
}

/// The shards, as one node sees them.
#[derive(Clone, Copy)]
pub struct Shards<'a>(&'a Node);

impl Node {
    /// The shards.
    pub fn shards(&self) -> Shards<'_> {
        Shards(self)
    }
}

impl Shards<'_> {
    /// Takes free shards up to an even share. Returns `None` if the node is to go on with just those that it has `kept`.
    pub async fn balance(self, kept: &ShardSet) -> Result<Option<Share>> {
        let Shards(node) = self;
        node.registration.takes_shards.store(true, Relaxed);
        let count = sql!(
            "SELECT (SELECT COUNT(*) FROM nodes WHERE takes_shards = 1 AND no <> ?) AS others,
               (SELECT takes_shards FROM nodes WHERE no = ?) AS is_known,
               COUNT(node) AS taken, COUNT(CASE WHEN node = ? THEN 1 END) AS own
             FROM shards"
        );
        let counts = node.store.read().await?.one(count.bind(node.no).bind(node.no).bind(node.no)).await?;
        let even = SHARDS.div_ceil(counts.count("others")? as usize + 1);
        let own = counts.count("own")? as usize;
        let wanted = even.saturating_sub(own).min(SHARDS.saturating_sub(counts.count("taken")? as usize));
        if wanted > 0 || !counts.flag("is_known")? {
            self.take(wanted).await?;
        } else if own <= even && own == kept.0.iter().flatten().count() {
            return Ok(None);
        }
        let select = sql!("SELECT no, abandoned_at FROM shards WHERE node = ? ORDER BY no").bind(node.no);
        let mut share = Share { kept: ShardSet::NONE, surplus: ShardSet::NONE };
        for (index, row) in node.store.read().await?.all(select).await?.iter().enumerate() {
            let set = if index < even { &mut share.kept } else { &mut share.surplus };
            set.0[row.count("no")? as usize % SHARDS] =
                Some(Shard { abandoned_at: row.time("abandoned_at")? });
        }
        Ok(Some(share))
    }

    /// Leaves these shards to the other nodes. Make a checkpoint first, or they repeat the latest polls.
    pub async fn give_up(self, shards: &ShardSet) -> Result<()> {
        let mut db = self.0.store.write().await?;
        let free = sql!("UPDATE shards SET node = NULL WHERE node = ? AND no {in ints}");
        db.run(free.bind(self.0.no).bind(shards.numbers())).await?;
        db.commit().await
    }

    /// Leaves every shard to the other nodes, and takes no more.
    pub async fn retire(self) -> Result<()> {
        let Shards(node) = self;
        node.registration.takes_shards.store(false, Relaxed);
        let mut db = node.store.write().await?;
        db.run(sql!("UPDATE nodes SET takes_shards = 0 WHERE no = ?").bind(node.no)).await?;
        db.run(sql!("UPDATE shards SET node = NULL WHERE node = ?").bind(node.no)).await?;
        db.commit().await
    }

    async fn take(self, count: usize) -> Result<()> {
        let Shards(node) = self;
        let mut db = node.store.write().await?;
        // This also locks the node's row, so that it cannot be found dead before it has the shards.
        let announce = sql!("UPDATE nodes SET takes_shards = 1 WHERE no = ? RETURNING no").bind(node.no);
        if db.optional(announce).await?.is_none() {
            return Ok(());
        }
        let taken = db.integers(sql!("SELECT no FROM shards WHERE node IS NOT NULL"), "no").await?;
        let free = (0..SHARDS as i64).filter(|no| !taken.contains(no));
        let take = sql!(
            "INSERT INTO shards (no, node) SELECT * FROM {rows no:int node:int} WHERE TRUE
             ON CONFLICT (no) DO UPDATE SET node = excluded.node WHERE shards.node IS NULL"
        );
        db.run_batched(take, free.take(count).map(|no| tuple![no, node.no]).collect()).await?;
        db.commit().await
    }
}

/// The numbers of the shards that no live node owns.
pub async fn unowned_shards(db: &mut Connection) -> Result<Vec<i64>> {
    let owned = sql!("SELECT shards.no FROM shards JOIN nodes ON nodes.no = node WHERE expires_at > {clock}");
    let owned = db.integers(owned, "no").await?;
    Ok((0..SHARDS as i64).filter(|no| !owned.contains(no)).collect())
}
