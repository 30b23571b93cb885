//! What a node tells the others about single feeds: which it is working on, and which it is late for.
//!
//! A short poll says nothing, since that would be a write. So a claim only saves work, and the revision decides.

use std::collections::{BTreeMap, BTreeSet};

use super::node::{Node, Reported};
use crate::db::{Connection, sql, tuple};
use crate::error::Result;
use crate::state::FeedNo;

/// The most late feeds that are added or deleted in one transaction.
const WAITING_PER_TRANSACTION: usize = 8192;

/// How long a node has been working on a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busy {
    /// Not long enough to be worth a claim. One that it has is kept.
    Briefly,
    /// So long that others should know.
    Long,
}

/// Why a node has not done a feed's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    /// It is waiting for its turn.
    Late,
    /// This node cannot do it, so others may.
    Declined,
}

/// One node's claims.
#[derive(Clone, Copy)]
pub struct Claims<'a>(&'a Node);

impl Node {
    /// This node's claims.
    pub fn claims(&self) -> Claims<'_> {
        Claims(self)
    }
}

impl Claims<'_> {
    /// Claims those of `feeds` that exist and that no other node has claimed, and returns them. Any scan of them that
    /// has started already can no longer commit.
    pub async fn take(self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>> {
        let Claims(node) = self;
        self.write_or_doubt(async {
            let mut db = node.store.write().await?;
            if !node.stays_registered(&mut db).await? {
                return Ok(Vec::new());
            }
            self.insert(&mut db, feeds).await?;
            let fence = sql!(
                "UPDATE feeds SET revision = revision + 1
                 WHERE no {in ints} AND (SELECT node FROM claims WHERE feed = no) = ? RETURNING no"
            );
            let taken = db.integers(fence.bind(feeds).bind(node.no), "no").await?;
            db.commit().await?;
            node.reported().claims.extend(&taken);
            Ok(taken)
        })
        .await
    }

    /// Ends this node's claims on `feeds`.
    pub async fn release(self, feeds: &[FeedNo]) -> Result<()> {
        let mut db = self.0.store.write().await?;
        self.delete(&mut db, feeds).await?;
        db.commit().await.map(|()| self.forget(feeds))
    }

    /// Brings the claims in line with the feeds that this node is working on. It writes only if they differ.
    pub async fn report_busy(self, busy: &BTreeMap<FeedNo, Busy>) -> Result<()> {
        let Claims(node) = self;
        self.clear_doubt().await?;
        let (added, ended): (Vec<_>, Vec<_>) = {
            let claims = &node.reported().claims;
            let added = busy.iter().filter(|(feed, busy)| **busy == Busy::Long && !claims.contains(feed));
            let ended = claims.iter().filter(|feed| !busy.contains_key(feed));
            (added.map(|(feed, _)| *feed).collect(), ended.copied().collect())
        };
        if added.is_empty() && ended.is_empty() {
            return Ok(());
        }
        self.write_or_doubt(async {
            let mut db = node.store.write().await?;
            if node.stays_registered(&mut db).await? {
                self.delete(&mut db, &ended).await?;
                self.insert(&mut db, &added).await?;
                db.commit().await?;
                self.forget(&ended);
                node.reported().claims.extend(added);
            }
            Ok(())
        })
        .await
    }

    /// Stores which feeds this node is late for. It writes only what differs from the last time.
    pub async fn report_delays(self, delays: BTreeMap<FeedNo, Delay>) -> Result<()> {
        let Claims(node) = self;
        self.clear_doubt().await?;
        let is_declined = |feed: &FeedNo| delays.get(feed).map(|delay| *delay == Delay::Declined);
        let changed: Vec<FeedNo> = {
            let waiting = &node.reported().waiting;
            let differs = |feed: &&FeedNo| waiting.get(feed).copied() != is_declined(feed);
            BTreeSet::from_iter(waiting.keys().chain(delays.keys()).filter(differs))
                .into_iter()
                .copied()
                .collect()
        };
        for feeds in changed.chunks(WAITING_PER_TRANSACTION) {
            let (added, ended): (Vec<_>, Vec<_>) = feeds.iter().partition(|feed| delays.contains_key(feed));
            let upsert = sql!(
                "INSERT INTO waiting SELECT * FROM {rows feed:int node:int is_declined:int} WHERE TRUE
                 ON CONFLICT (feed) DO UPDATE SET node = excluded.node, is_declined = excluded.is_declined"
            );
            let rows = added.iter().map(|feed| tuple![*feed, node.no, is_declined(feed)]).collect();
            self.write_or_doubt(async {
                let mut db = node.store.write().await?;
                if node.stays_registered(&mut db).await? {
                    let delete = sql!("DELETE FROM waiting WHERE feed {in ints} AND node = ?");
                    db.run(delete.bind(&ended[..]).bind(node.no)).await?;
                    db.run_batched(upsert, rows).await?;
                    db.commit().await?;
                    let waiting = &mut node.reported().waiting;
                    ended.iter().for_each(|feed| _ = waiting.remove(feed));
                    waiting.extend(added.iter().filter_map(|feed| Some((*feed, is_declined(feed)?))));
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Those of `feeds` that this node has claimed.
    pub(crate) fn among(self, feeds: impl Iterator<Item = FeedNo>) -> Vec<FeedNo> {
        let claims = &self.0.reported().claims;
        feeds.filter(|feed| claims.contains(feed)).collect()
    }

    /// Deletes claims. Call [`forget`](Self::forget) once that is committed.
    pub(crate) async fn delete(self, db: &mut Connection, feeds: &[FeedNo]) -> Result<()> {
        if feeds.is_empty() {
            return Ok(());
        }
        db.run(sql!("DELETE FROM claims WHERE feed {in ints} AND node = ?").bind(feeds).bind(self.0.no)).await
    }

    pub(crate) fn forget(self, feeds: &[FeedNo]) {
        let claims = &mut self.0.reported().claims;
        feeds.iter().for_each(|feed| _ = claims.remove(feed));
    }

    async fn insert(self, db: &mut Connection, feeds: &[FeedNo]) -> Result<()> {
        if feeds.is_empty() {
            return Ok(());
        }
        let insert = sql!(
            "INSERT INTO claims SELECT no, ? FROM feeds WHERE no {in ints} ORDER BY no ON CONFLICT DO NOTHING"
        );
        db.run(insert.bind(self.0.no).bind(feeds)).await
    }

    /// A write that fails or is dropped part-way may have been committed all the same. Unless `write` succeeds, the
    /// next report therefore reads this node's rows again.
    async fn write_or_doubt<T>(self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let was_in_doubt = std::mem::replace(&mut self.0.reported().is_in_doubt, true);
        let result = write.await?;
        self.0.reported().is_in_doubt = was_in_doubt;
        Ok(result)
    }

    async fn clear_doubt(self) -> Result<()> {
        let Claims(node) = self;
        if !node.reported().is_in_doubt {
            return Ok(());
        }
        let mut db = node.store.read().await?;
        let claims =
            db.integers(sql!("SELECT feed FROM claims WHERE node = ?").bind(node.no), "feed").await?;
        let waiting = sql!("/* whole */ SELECT feed, is_declined FROM waiting WHERE node = ?").bind(node.no);
        let waiting = db.all(waiting).await?;
        let waiting = waiting.iter().map(|row| Ok((row.get("feed")?, row.flag("is_declined")?)));
        *node.reported() = Reported {
            claims: claims.into_iter().collect(),
            waiting: waiting.collect::<Result<_>>()?,
            is_in_doubt: false,
        };
        Ok(())
    }
}
