//! What a feed's links mean for finding it, for its subscription, and for telling that two feeds are one show.

use std::hash::{Hash, Hasher};

use feedmill_model::{HubLink, MaskedUrl, random};
use twox_hash::XxHash3_64;

use super::addresses::{address_hash, select_at, still_at};
use super::lookup::Feeds;
use super::names::Origin;
use super::stored::StoredFeed;
use crate::db::{Connection, sql, tuple};
use crate::error::Result;
use crate::state::FeedNo;

/// The links of a feed that are stored apart from it.
#[derive(Debug, Default, Hash)]
pub struct Links {
    /// Its `self` link.
    pub own: Option<MaskedUrl>,
    /// Where to subscribe to it.
    pub hub: Option<HubLink>,
    /// Its `podcast:guid`.
    pub guid: Option<String>,
}

impl Links {
    /// A hash by which a later scan sees that they are the same. It is 0 if there are none.
    pub fn digest(&self, seed: u64) -> u64 {
        let mut hasher = XxHash3_64::with_seed(seed);
        self.hash(&mut hasher);
        if self.own.is_none() && self.hub.is_none() && self.guid.is_none() { 0 } else { hasher.finish() }
    }
}

/// Stores the new links of these feeds. Their guids have been claimed already.
pub(crate) async fn store(db: &mut Connection, feeds: &[(FeedNo, &Links)]) -> Result<()> {
    let update = sql!("UPDATE feeds SET self_hash = v.own FROM {rows key:int own:int} WHERE no = v.key");
    let rows = feeds.iter().map(|(feed, links)| tuple![*feed, links.own.as_ref().map(address_hash)]);
    db.run_batched(update, rows.collect()).await?;
    let release = sql!(
        "WITH v AS (SELECT * FROM {rows key:int guid:int})
         DELETE FROM shows WHERE feed {in v.key} AND NOT EXISTS (SELECT 1 FROM v WHERE key = feed AND guid = guid_hash)"
    );
    let rows = feeds.iter().map(|(feed, links)| tuple![*feed, links.guid.as_deref().map(guid_hash)]);
    db.run_batched(release, rows.collect()).await?;
    subscribe(db, &Vec::from_iter(feeds.iter().map(|(feed, links)| (*feed, links.hub.as_ref())))).await
}

/// Gives each feed a subscription for its hub, if it has one, in place of any other.
async fn subscribe(db: &mut Connection, feeds: &[(FeedNo, Option<&HubLink>)]) -> Result<()> {
    let retire = sql!(
        "WITH v AS (SELECT * FROM {rows key:int hub:text topic:text})
         UPDATE subscriptions SET feed = NULL, due_at = 0, attempts = 0 WHERE feed {in v.key}
           AND NOT EXISTS (SELECT 1 FROM v WHERE key = feed AND v.hub = subscriptions.hub AND v.topic = subscriptions.topic)
         RETURNING token"
    );
    let row = |(feed, link): &(FeedNo, Option<&HubLink>)| {
        tuple![*feed, link.map(|link| link.hub.as_str()), link.map(|link| link.topic.as_str())]
    };
    if !db.run_batched(retire, feeds.iter().map(row).collect()).await?.is_empty() {
        let forget = sql!(
            "UPDATE checks SET subscribed_until = NULL WHERE feed {in ints}
               AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE subscriptions.feed = checks.feed)"
        );
        db.run(forget.bind(Vec::from_iter(feeds.iter().map(|(feed, _)| *feed)))).await?;
    }
    let insert = sql!(
        "INSERT INTO subscriptions (feed, hub, topic, token, secret)
         SELECT * FROM {rows feed:int hub:text topic:text token:text secret:text} WHERE TRUE ON CONFLICT (feed) DO NOTHING"
    );
    let unguessable = || format!("{:032x}", random());
    let rows = feeds.iter().filter_map(|(feed, link)| {
        link.map(|link| tuple![*feed, link.hub.as_str(), link.topic.as_str(), unguessable(), unguessable()])
    });
    db.run_batched(insert, rows.collect()).await.map(drop)
}

/// A guid is a UUID, whose letter case means nothing.
fn guid_hash(guid: &str) -> i64 {
    XxHash3_64::oneshot(guid.trim().to_lowercase().as_bytes()).cast_signed()
}

impl Feeds<'_> {
    /// Makes a feed the first with its `podcast:guid`, or returns the id of the listed feed that is.
    ///
    /// This is a write of its own, so that of two feeds that are scanned at once, the second knows before its commit.
    pub async fn claim_guid(self, feed: FeedNo, guid: &str) -> Result<Option<String>> {
        let mut db = self.0.write().await?;
        let claim = sql!(
            "INSERT INTO shows VALUES (?, ?) ON CONFLICT (guid_hash) DO UPDATE SET feed = COALESCE(
               (SELECT no FROM feeds WHERE no = shows.feed AND origin <> 'unlisted' AND hidden = 0), excluded.feed)
             RETURNING feed, (SELECT id FROM feeds WHERE no = feed) AS id"
        );
        let first = db.one(claim.bind(guid_hash(guid)).bind(feed)).await?;
        db.commit().await?;
        if first.get::<FeedNo>("feed")? == feed { Ok(None) } else { first.get("id") }
    }

    /// The id of the oldest listed feed other than `feed` that has this address, or has moved to it.
    pub async fn other_at(self, feed: FeedNo, url: &MaskedUrl) -> Result<Option<String>> {
        let found = StoredFeed::read(&mut self.0.read().await?, select_at(url), &self.0.0.checks).await?;
        let others =
            still_at(found, url).into_iter().filter(|it| it.no != feed && it.origin != Origin::Unlisted);
        Ok(others.min_by_key(|other| other.no).map(|other| other.id().to_owned()))
    }
}
