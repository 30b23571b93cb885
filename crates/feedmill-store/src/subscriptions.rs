//! The WebSub subscriptions. A scan's commit adds one for each feed that names a hub, and any node may look after it.

use feedmill_model::{Error, HubLink, Secret, Time};

use crate::db::{Row, json, sql};
use crate::error::Result;
use crate::schedule::announce;
use crate::state::FeedNo;
use crate::store::Store;

/// The start of a statement that selects [`Subscription`]s.
macro_rules! subscriptions {
    () => {
        "SELECT subscriptions.*,
           (SELECT id FROM feeds WHERE feeds.no = subscriptions.feed AND origin <> 'unlisted' AND hidden = 0) AS feed_id
         FROM subscriptions "
    };
}

/// What is known of one feed at one hub.
#[derive(Clone, Debug)]
pub struct Subscription {
    /// The random end of its callback's URL.
    pub token: String,
    /// The hub and the topic.
    pub link: HubLink,
    /// What the hub signs its notices with.
    pub secret: Secret,
    /// The feed's id, for as long as the feed should be subscribed.
    pub wanted_by: Option<String>,
    /// How often the hub has been asked since it last verified.
    pub attempts: u64,
    /// When the lease ends, if the hub has verified one.
    pub expires_at: Option<Time>,
    /// When the scan for the latest notice is due.
    pub scan_at: Time,
    /// When the notices so far stop counting against the next.
    pub calm_at: Time,
    /// Why the last request failed, or was denied.
    pub error: Option<Error>,
    feed: Option<FeedNo>,
    due_at: Time,
}

impl Subscription {
    fn from_row(row: &Row) -> Result<Subscription> {
        Ok(Subscription {
            token: row.get("token")?,
            link: HubLink { hub: row.get("hub")?, topic: row.get("topic")? },
            secret: row.get::<&str>("secret")?.into(),
            wanted_by: row.get("feed_id")?,
            attempts: row.count("attempts")?,
            expires_at: row.time("expires_at")?,
            scan_at: Time(row.get("scan_at")?),
            calm_at: Time(row.get("calm_at")?),
            error: row.json("error").unwrap_or_default(),
            feed: row.get("feed")?,
            due_at: Time(row.get("due_at")?),
        })
    }
}

/// Reads and changes subscriptions.
#[derive(Clone, Copy)]
pub struct Subscriptions<'a>(&'a Store);

impl Store {
    /// The WebSub subscriptions.
    pub fn subscriptions(&self) -> Subscriptions<'_> {
        Subscriptions(self)
    }
}

impl Subscriptions<'_> {
    /// The subscription with this token.
    pub async fn find(self, token: &str) -> Result<Option<Subscription>> {
        let select = sql!(subscriptions!(), "WHERE token = ?").bind(token);
        self.0.read().await?.optional(select).await?.as_ref().map(Subscription::from_row).transpose()
    }

    /// The subscription of a feed.
    pub async fn of_feed(self, feed: FeedNo) -> Result<Option<Subscription>> {
        let select = sql!(subscriptions!(), "WHERE feed = ?").bind(feed);
        self.0.read().await?.optional(select).await?.as_ref().map(Subscription::from_row).transpose()
    }

    /// Takes up to `limit` of those whose hub is due to be asked. Each is due again at the time that `retry_at` gives,
    /// so that no other node takes it, and a request that is lost is repeated.
    pub async fn take_due(
        self,
        now: Time,
        limit: u64,
        retry_at: impl Fn(&Subscription) -> Time,
    ) -> Result<Vec<Subscription>> {
        let select =
            sql!(subscriptions!(), "WHERE due_at <= ? ORDER BY due_at LIMIT ?").bind(now).bind(limit);
        let rows = self.0.read().await?.all(select).await?;
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut db = self.0.write().await?;
        let mut taken = Vec::new();
        let mut due = rows.iter().map(Subscription::from_row).collect::<Result<Vec<_>>>()?;
        // Two nodes lock their rows in the same order, and so cannot deadlock.
        due.sort_by(|one, other| one.token.cmp(&other.token));
        for subscription in due {
            let take = sql!(
                "UPDATE subscriptions SET due_at = ?, attempts = attempts + 1
                 WHERE token = ? AND due_at = ? AND COALESCE(feed, 0) = ? RETURNING token"
            );
            let take = take
                .bind(retry_at(&subscription))
                .bind(subscription.token.as_str())
                .bind(subscription.due_at);
            if db.optional(take.bind(subscription.feed.unwrap_or(0))).await?.is_some() {
                taken.push(subscription);
            }
        }
        db.commit().await.map(|()| taken)
    }

    /// Notes why a request to the hub has failed.
    pub async fn note_failure(self, subscription: &Subscription, error: &Error) -> Result<()> {
        let mut db = self.0.write().await?;
        db.run(
            sql!("UPDATE subscriptions SET error = ? WHERE token = ?")
                .bind(json(error))
                .bind(subscription.token.as_str()),
        )
        .await?;
        db.commit().await
    }

    /// Notes a lease that the hub has granted.
    pub async fn start_lease(
        self,
        subscription: &Subscription,
        expires_at: Time,
        renew_at: Time,
    ) -> Result<()> {
        self.set_lease(subscription, Some(expires_at), renew_at, None).await
    }

    /// Notes that there is no lease any more, because of a `denial` or because it was not wanted. A subscription that
    /// still has a feed is looked at again at `due_at`, and any other is deleted.
    pub async fn end_lease(
        self,
        subscription: &Subscription,
        due_at: Time,
        denial: Option<&Error>,
    ) -> Result<()> {
        self.set_lease(subscription, None, due_at, denial).await
    }

    async fn set_lease(
        self,
        subscription: &Subscription,
        expires_at: Option<Time>,
        due_at: Time,
        error: Option<&Error>,
    ) -> Result<()> {
        let token = subscription.token.as_str();
        let mut db = self.0.write().await?;
        // A commit locks these two rows in this order too.
        let copy = sql!(
            "UPDATE checks SET subscribed_until = ? WHERE feed = (SELECT feed FROM subscriptions WHERE token = ?)"
        );
        db.run(copy.bind(expires_at).bind(token)).await?;
        // One that has lost its feed since it was read stays due, so that it is ended.
        let update = sql!(
            "UPDATE subscriptions SET expires_at = ?, error = ?, attempts = 0,
               due_at = CASE WHEN feed IS NULL THEN 0 ELSE ? + 0 END WHERE token = ?"
        );
        db.run(update.bind(expires_at).bind(error.map(json)).bind(due_at).bind(token)).await?;
        if expires_at.is_none() {
            db.run(sql!("DELETE FROM subscriptions WHERE token = ? AND feed IS NULL").bind(token)).await?;
        }
        db.commit().await
    }

    /// Makes the feed due at `scan_at`, for a notice. A scan that is running does not count, since it may be too early.
    pub async fn schedule_scan(
        self,
        subscription: &Subscription,
        scan_at: Time,
        calm_at: Time,
        now: Time,
    ) -> Result<()> {
        let Some(feed) = subscription.feed else { return Ok(()) };
        let mut db = self.0.write().await?;
        let schedule = sql!("UPDATE checks SET due_at = ?, noticed_at = ?, stamp = stamp + 1 WHERE feed = ?");
        db.run(schedule.bind(scan_at).bind(scan_at).bind(feed)).await?;
        announce(&mut db, [(feed, Some(scan_at))], now).await?;
        let note = sql!("UPDATE subscriptions SET scan_at = ?, calm_at = ? WHERE token = ?");
        db.run(note.bind(scan_at).bind(calm_at).bind(subscription.token.as_str())).await?;
        db.commit().await
    }
}
