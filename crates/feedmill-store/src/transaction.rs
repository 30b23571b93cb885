//! Changing the set of feeds, and asking for work on them, in one durable transaction.

use feedmill_model::{Defaults, Error, Event, Message, Settings, Time, random};
use serde_json::Value;

use crate::addresses::address_hash;
use crate::error::{Result, stale_lease};
use crate::feed::{GlobalSettings, failure_code};
use crate::outbox::{insert_outbox_rows, message_count, outbox_tuple};
use crate::sql::{Connection, Row, Statement, json, sql, tuple};
use crate::{
    DownloadClass, Feed, FeedNo, Hidden, LeaderRole, Node, Origin, Sink, State, Store, quarantine, search,
};

/// Sends to Redis what listed feeds have not printed yet.
const REDIRECT_LISTED: &str = "UPDATE outbox SET sink = 'redis' WHERE sent_at IS NULL AND sink = 'stdout'
    AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')";

/// An open, durable transaction that changes feeds or requests work on them. Dropping it rolls it back.
pub struct Transaction {
    pub(crate) db: Connection,
    global: GlobalSettings,
    has_damaged_defaults: bool,
    /// Whether the defaults were stored by a release that gave their credentials to every host.
    has_open_credentials: bool,
    /// The entries of the audit log that are still to be inserted.
    pub(crate) audit_rows: Vec<[crate::sql::Value; 7]>,
    /// The trace of the command that is being applied, which the requests and messages that it causes carry on.
    pub traceparent: Option<String>,
}

/// A feed to add, or new settings for one.
pub struct Put {
    /// The feed's own settings, without the defaults. They include its id.
    pub settings: Settings,
    /// How the feed is being added.
    pub origin: Origin,
    /// The host that the scheduler counts this feed's downloads against.
    pub host: String,
    /// When the next scan is due, or `None` to schedule none.
    pub due_at: Option<Time>,
    /// How much of a stored feed this changes.
    pub replaces: Replaces,
}

/// How much of a stored feed a [`Put`] changes, which decides what becomes of a scan that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replaces {
    /// Its records may differ now, so the scan can no longer commit.
    Reading,
    /// Only its interval differs. The scan commits, but does not overwrite `due_at`.
    Schedule,
    /// Nothing that matters to a scan differs, so `due_at` and `host` stay as they are too.
    Nothing,
}

/// What the removal of a feed leaves to announce.
pub struct Removed {
    /// The version for the messages.
    pub version: i64,
    /// The `request` and the trace of each command that was still waiting for the feed.
    pub unanswered: Vec<(Value, Option<String>)>,
}

impl Store {
    /// Begins a transaction, after waiting for any other [`Transaction`] to end.
    pub async fn transaction(&self) -> Result<Transaction> {
        let mut db = self.write_durably().await?;
        // Locking the `meta` row serialises these transactions, so two cannot deadlock or add the same feed.
        let row = db.one(sql("SELECT defaults, profiles, sink, open_credentials FROM meta {lock}")).await?;
        // Damaged defaults must not fail the transaction, since it takes one to replace them.
        let (global, has_damaged_defaults) = match GlobalSettings::from_row(&row) {
            Ok(global) => (global, false),
            Err(_) => (GlobalSettings { defaults: Defaults::default(), sink: Sink::from_row(&row)? }, true),
        };
        let has_open_credentials = row.count("open_credentials")? > 0;
        let audit_rows = Vec::new();
        Ok(Transaction {
            db,
            global,
            has_damaged_defaults,
            has_open_credentials,
            audit_rows,
            traceparent: None,
        })
    }
}

impl Node {
    /// Begins a transaction, or fails if this node does not hold the leader role. The node keeps the role
    /// until the transaction ends.
    pub async fn transaction_as_leader(&self, role: LeaderRole) -> Result<Transaction> {
        let mut transaction = self.store.transaction().await?;
        if self.holds(&mut transaction.db, role).await? { Ok(transaction) } else { Err(stale_lease()) }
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

    /// The defaults that the stored feeds were last given, unless those are `wanted` and need not be stored again.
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
        self.db.run(sql("UPDATE meta SET sink = 'redis'")).await?;
        self.db.run(sql(REDIRECT_LISTED)).await
    }

    /// Replaces the default settings of every feed, and the profiles.
    pub async fn set_defaults(&mut self, defaults: &Defaults) -> Result<()> {
        self.global.defaults = defaults.clone();
        self.has_open_credentials = false;
        let update = sql("UPDATE meta SET defaults = ?, profiles = ?, open_credentials = 0");
        self.db.run(update.bind(json(&defaults.settings)).bind(json(&defaults.profiles))).await
    }

    /// Finds the feeds with these ids, in no particular order. Unknown ids are skipped.
    pub async fn feeds(&mut self, ids: &[&str]) -> Result<Vec<Feed>> {
        let select = sql("SELECT * FROM feeds WHERE id IN ({rows})");
        // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
        let ids = ids.iter().filter(|id| !id.contains('\0'));
        let rows = self.db.run_batched(select, ids.map(|id| tuple![*id]).collect()).await?;
        rows.iter().map(|row| Feed::from_row(row, &self.global)).collect()
    }

    /// Finds the feed with this id.
    pub async fn feed(&mut self, id: &str) -> Result<Option<Feed>> {
        Ok(self.feeds(&[id]).await?.pop())
    }

    /// A page of the feeds of one origin, in the order of their numbers.
    pub async fn feeds_from(&mut self, origin: Origin, after: FeedNo) -> Result<Vec<Feed>> {
        let select = sql("SELECT * FROM feeds WHERE no > ? AND origin = ? ORDER BY no LIMIT 512");
        self.read_feeds(select.bind(after).bind(origin.as_str())).await
    }

    pub(crate) async fn read_feeds(&mut self, select: Statement) -> Result<Vec<Feed>> {
        self.db.all(select).await?.iter().map(|row| Feed::from_row(row, &self.global)).collect()
    }

    /// Adds or replaces feeds, whose ids must be distinct.
    pub async fn put(&mut self, puts: Vec<Put>) -> Result<()> {
        if puts.is_empty() {
            return Ok(());
        }
        let floor: i64 = self.db.one(sql("SELECT version_floor FROM meta")).await?.get("version_floor")?;
        let (mut whole, mut rescheduled, mut same) = (Vec::new(), Vec::new(), Vec::new());
        let moved = puts.iter().filter(|put| put.replaces == Replaces::Reading);
        let search_rows = moved.map(|put| search::row(put.settings.id(), &put.host)).collect();
        for Put { settings, origin, host, due_at, replaces } in puts {
            let (id, json) = (settings.id(), json(&settings));
            match replaces {
                Replaces::Reading => whole.push(tuple![
                    id,
                    origin.as_str(),
                    host,
                    due_at,
                    floor,
                    json,
                    DownloadClass::Large as i64,
                    address_hash(settings.url())
                ]),
                Replaces::Schedule => rescheduled.push(tuple![id, json, due_at]),
                Replaces::Nothing => same.push(tuple![id, json]),
            }
        }
        let upsert = sql("INSERT INTO feeds (id, origin, host, due_at, version, settings, download_class, url_hash)
                          VALUES {rows}
                          ON CONFLICT (id) DO UPDATE SET origin = excluded.origin, host = excluded.host,
                            due_at = excluded.due_at, settings = excluded.settings, url_hash = excluded.url_hash,
                            revision = feeds.revision + 1");
        let may_list_feeds = !whole.is_empty();
        self.db.run_batched(upsert, whole).await?;
        if may_list_feeds && self.global.sink == Some(Sink::Redis) {
            self.db.run(sql(REDIRECT_LISTED)).await?;
        }
        search::store(&mut self.db, search_rows).await?;
        let reschedule = sql("UPDATE feeds SET settings = v.column2, due_at = v.column3, rescheduled = 1
                              FROM (VALUES {rows}) AS v WHERE id = v.column1");
        self.db.run_batched(reschedule, rescheduled).await?;
        let update =
            sql("UPDATE feeds SET settings = v.column2 FROM (VALUES {rows}) AS v WHERE id = v.column1");
        self.db.run_batched(update, same).await.map(drop)
    }

    /// Makes the row of a damaged feed ready for a [`put`](Self::put), after copying it to the quarantine. If its state
    /// cannot be read, it starts again with none. Its snapshot stays, so the next scan sends only real changes.
    pub async fn repair(&mut self, feed: &Feed, now: Time) -> Result<()> {
        quarantine::add_feed(&mut self.db, feed, now).await?;
        quarantine::resolve(&mut self.db, feed.no, "feed").await?;
        let recorded = sql("SELECT MAX(number) AS recorded FROM history WHERE feed = ?").bind(feed.no);
        let state = State { recorded: self.db.one(recorded).await?.count("recorded")?, ..feed.state.clone() };
        let repair = sql(
            "UPDATE feeds SET state = ?, sink = ?, failing = ?, failure_code = ?, error = NULL WHERE no = ?",
        );
        let repair =
            repair.bind(json(&state)).bind(feed.sink.map(Sink::as_str)).bind(state.failing.is_some());
        self.db.run(repair.bind(failure_code(state.error())).bind(feed.no)).await
    }

    /// Copies an outbox row that cannot be decoded to the quarantine, and puts a `message.lost` in its place.
    pub async fn quarantine_message(&mut self, row: i64, cause: Error, now: Time) -> Result<()> {
        let select = sql("SELECT feed, body, messages, created_at, COALESCE(id, NULLIF(feed_id, '')) AS id
                          FROM outbox LEFT JOIN feeds ON feeds.no = outbox.feed WHERE outbox.no = ?");
        let Some(found) = self.db.optional(select.bind(row)).await? else { return Ok(()) };
        let id: Option<&str> = found.get("id")?;
        let error = match id {
            Some(id) => cause
                .at(format!("the feed {id}"))
                .hint("`resync` the feed, since the app may have missed changes"),
            None => cause.hint("it was about no feed; `feedmill quarantine --dismiss` ends the alert"),
        };
        quarantine::add_message(&mut self.db, row, id, &error, now).await?;
        let mut message = Message::new(Event::MessageLost(error), now, random());
        if let Some(id) = id {
            let settings = self.feed(id).await?.map(|feed| feed.settings);
            message = message.about(id, found.get("created_at")?, settings.as_ref());
        }
        let (feed, payload): (Option<i64>, Option<i64>) = (found.get("feed")?, found.get("body")?);
        self.db.run(sql("DELETE FROM bodies WHERE feed = ? AND id = ?").bind(feed).bind(payload)).await?;
        let replace = sql(
            "UPDATE outbox SET message = ?, body = NULL, messages = 1, bytes = 0, skipped = ? WHERE no = ?",
        );
        self.db.run(replace.bind(json(&message)).bind(message_count(&found)? - 1).bind(row)).await
    }

    /// Marks the entries of messages and commands as resolved, and returns how many there were. Their copies stay.
    /// The entry of a feed is resolved only by repairing or removing the feed.
    pub async fn dismiss_quarantined(&mut self) -> Result<usize> {
        let dismiss =
            sql("UPDATE quarantine SET resolved = 1 WHERE resolved = 0 AND kind <> 'feed' RETURNING no");
        Ok(self.db.all(dismiss).await?.len())
    }

    /// Deletes a feed with its snapshot and history. The feed's messages stay in the outbox.
    pub async fn remove(&mut self, feed: FeedNo, now: Time) -> Result<Removed> {
        let version = self.take_version(feed, now).await?;
        for kind in ["feed", "message", "command"] {
            quarantine::resolve(&mut self.db, feed, kind).await?;
        }
        // No app knows a feed that was only ever printed, so what is left to print must not go to Redis later.
        let expire = "UPDATE outbox SET sent_at = 0 WHERE feed = ? AND sink = 'stdout' AND sent_at IS NULL
                      AND EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')";
        self.db.run(sql(expire).bind(feed)).await?;
        let row = self.db.one(sql("DELETE FROM feeds WHERE no = ? RETURNING id, staged").bind(feed)).await?;
        self.db.run(sql("DELETE FROM search WHERE id = ?").bind(row.get::<&str>("id")?)).await?;
        let staged: Option<i64> = row.get("staged")?;
        self.db.run(sql("DELETE FROM bodies WHERE feed = ? AND id >= ?").bind(feed).bind(staged)).await?;
        for delete in [
            "DELETE FROM blocks WHERE feed = ?",
            "DELETE FROM history WHERE feed = ?",
            "DELETE FROM problems WHERE feed = ?",
        ] {
            self.db.run(sql(delete).bind(feed)).await?;
        }
        self.db
            .run(sql("UPDATE meta SET version_floor = ? WHERE version_floor < ?").bind(version).bind(version))
            .await?;
        let delete =
            sql("DELETE FROM requests WHERE feed = ? AND result IS NULL RETURNING no, request, traceparent");
        let mut waiting = self.db.all(delete.bind(feed)).await?;
        waiting.sort_by_key(|row| row.get::<i64>("no").ok());
        let asked =
            |row: &Row| Some((row.json::<Option<Value>>("request").ok()??, row.get("traceparent").ok()?));
        let mut unanswered: Vec<_> = waiting.iter().filter_map(asked).collect();
        unanswered.dedup();
        Ok(Removed { version, unanswered })
    }

    /// Raises a feed's version and returns it, for a message that does not come from a scan.
    pub async fn take_version(&mut self, feed: FeedNo, now: Time) -> Result<i64> {
        let bump = sql("UPDATE feeds SET version = CASE WHEN version < ? THEN ? ELSE version + 1 END
                        WHERE no = ? RETURNING version");
        self.db.one(bump.bind(now).bind(now).bind(feed)).await?.get("version")
    }

    /// Suspends a feed's scheduled scans.
    pub async fn pause(&mut self, feed: FeedNo) -> Result<()> {
        self.db.run(sql("UPDATE feeds SET paused = 1 WHERE no = ?").bind(feed)).await
    }

    /// Resumes a paused feed. A scheduled feed becomes due at `now`, so the pause does not count as lateness.
    pub async fn resume(&mut self, feed: FeedNo, now: Time) -> Result<()> {
        let resume =
            sql("UPDATE feeds SET paused = 0, resumed_at = ?, due_at = CASE WHEN due_at IS NULL THEN NULL ELSE ? END
                          WHERE no = ? AND paused = 1");
        self.db.run(resume.bind(now).bind(now).bind(feed)).await?;
        self.show_again(feed, Hidden::Gone).await
    }

    /// Lets `rekey` allow a change of identity again, if the feed's `own` settings or its defaults have it.
    pub async fn renew_rekey(&mut self, feed: FeedNo, own: &Settings) -> Result<()> {
        let renew =
            sql("UPDATE feeds SET rekey_used = 0, settings = ?, revision = revision + 1 WHERE no = ?");
        self.db.run(renew.bind(json(own)).bind(feed)).await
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
        insert_outbox_rows(&mut self.db, vec![outbox_tuple(sink, feed, &message.into(), false, at)]).await
    }
}
