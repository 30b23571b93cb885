//! The transaction itself, with the global settings and the feeds as it sees them.

use std::sync::Arc;

use feedmill_model::{Defaults, MaskedUrl, Message, Time};

use crate::cluster::{LeaderRole, Node};
use crate::db::{Connection, Statement, Value, json, sql};
use crate::error::{Result, stale_lease};
use crate::feeds::addresses::{address_hash, select_at, still_at};
use crate::feeds::{GlobalSettings, Origin, Sink, StoredFeed, stored_feeds};
use crate::outbox::Insert;
use crate::state::{FeedNo, PendingChecks};
use crate::store::Store;

/// An open, durable transaction that changes feeds or requests work on them. Dropping it rolls it back.
pub struct Transaction {
    pub(crate) db: Connection,
    pub(super) global: GlobalSettings,
    checks: Arc<PendingChecks>,
    has_damaged_defaults: bool,
    /// Whether the defaults were stored by a release that gave their credentials to every host.
    has_open_credentials: bool,
    /// The entries of the audit log that are still to be inserted.
    pub(crate) audit_rows: Vec<[Value; 7]>,
    /// The trace of the command that is being applied, which the requests and messages that it causes carry on.
    pub traceparent: Option<String>,
}

impl Store {
    /// Begins a transaction, after waiting for any other [`Transaction`] to end.
    pub async fn transaction(&self) -> Result<Transaction> {
        let mut db = self.write_durably().await?;
        // Locking the `meta` row serialises these transactions, so two cannot deadlock or add the same feed.
        let row = db
            .one(sql!("SELECT defaults, profiles, sink, generation, open_credentials FROM meta {lock}"))
            .await?;
        // Damaged defaults must not fail the transaction, since it takes one to replace them.
        let global = GlobalSettings::from_row(&row).ok();
        Ok(Transaction {
            db,
            has_damaged_defaults: global.is_none(),
            global: global
                .unwrap_or(GlobalSettings { sink: Sink::from_row(&row)?, ..GlobalSettings::default() }),
            checks: Arc::clone(&self.0.checks),
            has_open_credentials: row.flag("open_credentials")?,
            audit_rows: Vec::new(),
            traceparent: None,
        })
    }
}

impl Node {
    /// Begins a transaction, or fails if this node does not hold the leader role. The node keeps the role
    /// until the transaction ends.
    pub async fn transaction_as_leader(&self, role: LeaderRole) -> Result<Transaction> {
        let mut transaction = self.store.transaction().await?;
        if self.roles().holds(&mut transaction.db, role).await? {
            Ok(transaction)
        } else {
            Err(stale_lease())
        }
    }
}

impl Transaction {
    /// Makes the transaction's changes visible and durable.
    pub async fn commit(mut self) -> Result<()> {
        self.write_audit_rows().await?;
        self.db.commit().await
    }

    /// The default settings of every feed, and the profiles.
    pub fn defaults(&self) -> &Defaults {
        &self.global.defaults
    }

    /// The defaults that the stored feeds were last given, or `None` if `wanted` is already stored and in force.
    pub fn defaults_unless(&self, wanted: &Defaults) -> Option<Defaults> {
        let stored = &self.global.defaults;
        let given =
            if self.has_open_credentials { stored.clone().open_to_all_hosts() } else { stored.clone() };
        (self.has_damaged_defaults || stored != wanted || given != *wanted).then_some(given)
    }

    /// Whether the stored defaults cannot be read, in which case [`defaults`](Self::defaults) gives none.
    pub fn has_damaged_defaults(&self) -> bool {
        self.has_damaged_defaults
    }

    /// Where the messages of listed feeds go, or `None` if no daemon has set that.
    pub fn sink(&self) -> Option<Sink> {
        self.global.sink
    }

    /// Makes every listed feed deliver to Redis, including the outbox rows that have not been printed yet.
    pub async fn deliver_to_redis(&mut self) -> Result<()> {
        self.global.sink = Some(Sink::Redis);
        self.db.run(sql!("UPDATE meta SET sink = 'redis', generation = generation + 1")).await?;
        self.redirect_listed().await
    }

    /// Sends to Redis what listed feeds have not printed yet.
    pub(super) async fn redirect_listed(&mut self) -> Result<()> {
        let redirect = sql!(
            "UPDATE outbox SET sink = 'redis' WHERE sent_at IS NULL AND sink = 'stdout'
               AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')"
        );
        self.db.run(redirect).await
    }

    /// Replaces the default settings of every feed, and the profiles.
    pub async fn set_defaults(&mut self, defaults: &Defaults) -> Result<()> {
        self.global.defaults = defaults.clone();
        self.has_open_credentials = false;
        let update = sql!(
            "UPDATE meta SET defaults = ?, profiles = ?, open_credentials = 0, generation = generation + 1"
        );
        self.db.run(update.bind(json(&defaults.settings)).bind(json(&defaults.profiles))).await
    }

    /// Finds the feeds with these ids, in no particular order. Unknown ids are skipped.
    pub async fn feeds(&mut self, ids: &[&str]) -> Result<Vec<StoredFeed>> {
        // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
        let ids = Vec::from_iter(ids.iter().filter(|id| !id.contains('\0')).map(|id| (*id).to_owned()));
        self.read_feeds(sql!(stored_feeds!(), "WHERE id {in texts}").bind(ids)).await
    }

    /// Finds the feed with this id.
    pub async fn feed(&mut self, id: &str) -> Result<Option<StoredFeed>> {
        Ok(self.feeds(&[id]).await?.pop())
    }

    /// A page of the feeds of one origin, in the order of their numbers.
    pub async fn feeds_from(&mut self, origin: Origin, after: FeedNo) -> Result<Vec<StoredFeed>> {
        let select = sql!(stored_feeds!(), "WHERE feeds.no > ? AND origin = ? ORDER BY feeds.no LIMIT 512");
        self.read_feeds(select.bind(after).bind(origin.as_str())).await
    }

    /// The feeds whose `url`, adopted move or `self` link is this address.
    pub async fn feeds_at(&mut self, url: &MaskedUrl) -> Result<Vec<StoredFeed>> {
        if url.address().is_none() {
            return Ok(Vec::new());
        }
        let mut feeds = still_at(self.read_feeds(select_at(url)).await?, url);
        let mut linking =
            self.read_feeds(sql!(stored_feeds!(), "WHERE self_hash = ?").bind(address_hash(url))).await?;
        linking.retain(|other| feeds.iter().all(|feed| feed.no != other.no));
        feeds.append(&mut linking);
        Ok(feeds)
    }

    pub(super) async fn read_feeds(&mut self, select: Statement) -> Result<Vec<StoredFeed>> {
        StoredFeed::from_rows(&self.db.all(select).await?, &self.checks, &self.global)
    }

    /// Raises a feed's version and returns it, for a message that does not come from a scan.
    pub async fn take_version(&mut self, feed: FeedNo, now: Time) -> Result<i64> {
        let bump = sql!(
            "UPDATE feeds SET version = CASE WHEN version < ? THEN ? ELSE version + 1 END
                        WHERE no = ? RETURNING version"
        );
        self.db.one(bump.bind(now).bind(now).bind(feed)).await?.get("version")
    }

    /// Adds an outbox row for one message without a payload.
    pub async fn add_message(
        &mut self,
        sink: Sink,
        feed: Option<FeedNo>,
        mut message: Message,
    ) -> Result<()> {
        message.traceparent.clone_from(&self.traceparent);
        let at = message.at;
        Insert::run(&mut self.db, &[Insert::new(&message.into(), sink, feed)], at).await
    }
}
