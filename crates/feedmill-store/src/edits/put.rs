//! Adding feeds, replacing their settings, and pausing them.

use feedmill_model::{MaskedUrl, Settings, Time};

use super::transaction::Transaction;
use crate::db::{json, sql, tuple};
use crate::error::Result;
use crate::feeds::addresses::{self, address_hash};
use crate::feeds::{Feed, Hidden, Origin, Sink, search};
use crate::schedule::announce;
use crate::state::{DownloadClass, FeedNo, Move, State};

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
    Source,
    /// Only its due time differs. The scan commits, but does not overwrite `due_at`.
    Schedule,
    /// Nothing that matters to a scan differs, so `due_at` and `host` stay as they are too.
    Nothing,
}

impl Transaction {
    /// Adds or replaces feeds, whose ids must be distinct.
    pub async fn put(&mut self, puts: Vec<Put>, now: Time) -> Result<()> {
        let (sources, others): (Vec<_>, Vec<_>) =
            puts.iter().partition(|put| put.replaces == Replaces::Source);
        self.put_sources(&sources).await?;
        let update = sql!(
            "UPDATE feeds SET settings = v.settings FROM {rows key:text settings:text} WHERE id = v.key"
        );
        let rows = others.iter().map(|put| tuple![put.settings.id(), json(&put.settings)]).collect();
        self.db.run_batched(update, rows).await?;

        // Nothing is known of a new feed's size, so it starts out as a large one.
        let schedule = sql!(
            "INSERT INTO checks (feed, due_at, download_class)
             SELECT (SELECT no FROM feeds WHERE id = v.key), v.due_at, ? FROM {rows key:text due_at:int} WHERE TRUE
             ON CONFLICT (feed) DO UPDATE SET due_at = excluded.due_at, stamp = checks.stamp + 1
             RETURNING feed, due_at"
        );
        let scheduled = puts.iter().filter(|put| put.replaces != Replaces::Nothing);
        let rows = scheduled.map(|put| tuple![put.settings.id(), put.due_at]).collect();
        let rows = self.db.run_batched(schedule.bind(DownloadClass::Large as i64), rows).await?;
        let due = rows.iter().map(|row| Ok((row.get("feed")?, row.time("due_at")?)));
        announce(&mut self.db, due.collect::<Result<Vec<_>>>()?, now).await
    }

    async fn put_sources(&mut self, puts: &[&Put]) -> Result<()> {
        if puts.is_empty() {
            return Ok(());
        }
        let upsert = sql!(
            "INSERT INTO feeds (id, origin, host, settings, url_hash, version)
             SELECT v.*, (SELECT version_floor FROM meta)
             FROM {rows id:text origin:text host:text settings:text url_hash:int} WHERE TRUE
             ON CONFLICT (id) DO UPDATE SET origin = excluded.origin, host = excluded.host,
               settings = excluded.settings, url_hash = excluded.url_hash, revision = feeds.revision + 1"
        );
        let row = |Put { settings, origin, host, .. }: &&Put| {
            tuple![
                settings.id(),
                origin.as_str(),
                host.as_str(),
                json(settings),
                address_hash(settings.url())
            ]
        };
        self.db.run_batched(upsert, puts.iter().map(row).collect()).await?;
        if self.global.sink == Some(Sink::Redis) {
            self.redirect_listed().await?;
        }
        search::store(
            &mut self.db,
            puts.iter().map(|put| search::row(put.settings.id(), &put.host)).collect(),
        )
        .await
    }

    /// Indexes feeds again, since the variables in their addresses may have new values.
    pub async fn index_again(&mut self, feeds: &[&Feed]) -> Result<()> {
        addresses::index(&mut self.db, feeds).await
    }

    /// Takes the values of the variables of `url`, which is to be the feed's, out of the redirects that it has seen.
    pub async fn conceal_moves(&mut self, feed: &Feed, url: &MaskedUrl) -> Result<()> {
        let is_concealed = |moved: &Move| moved.concealed(url) == *moved;
        if feed.state.moved.iter().chain(&feed.state.moving).all(is_concealed) {
            return Ok(());
        }
        // A scan may have committed since the feed was read.
        let row = self.db.one(sql!("SELECT state FROM feeds WHERE no = ? {lock}").bind(feed.no)).await?;
        let Ok(mut state) = row.json::<State>("state") else { return Ok(()) };
        for moved in state.moved.iter_mut().chain(&mut state.moving) {
            let _ = moved.to.expand_variables();
            *moved = moved.concealed(url);
        }
        let moved_hash =
            state.moved.as_ref().filter(|moved| moved.is_from(url)).map(|moved| address_hash(&moved.to));
        let update = sql!("UPDATE feeds SET state = ?, moved_hash = ?, revision = revision + 1 WHERE no = ?");
        self.db.run(update.bind(json(&state)).bind(moved_hash).bind(feed.no)).await
    }

    /// Suspends the scheduled scans of these feeds.
    pub async fn pause(&mut self, feeds: &[FeedNo]) -> Result<()> {
        self.db.run(sql!("UPDATE feeds SET paused = 1 WHERE no {in ints}").bind(feeds)).await?;
        self.db.run(sql!("UPDATE checks SET is_paused = 1 WHERE feed {in ints}").bind(feeds)).await
    }

    /// Resumes a paused feed. A scheduled feed becomes due at `now`, so the pause does not count as lateness.
    pub async fn resume(&mut self, feed: FeedNo, now: Time) -> Result<()> {
        let resume =
            sql!("UPDATE feeds SET paused = 0, resumed_at = ? WHERE no = ? AND paused = 1 RETURNING no");
        if self.db.optional(resume.bind(now).bind(feed)).await?.is_some() {
            let schedule = sql!(
                "UPDATE checks SET is_paused = 0, stamp = stamp + 1, due_at = CASE WHEN due_at IS NOT NULL THEN ? + 0 END
                 WHERE feed = ? RETURNING due_at"
            );
            let due_at = self.db.one(schedule.bind(now).bind(feed)).await?.time("due_at")?;
            announce(&mut self.db, [(feed, due_at)], now).await?;
        }
        self.show_again(feed, Hidden::Gone).await
    }

    /// Lets `rekey` allow a change of identity again, if the feed's `own` settings or its defaults have it.
    pub async fn renew_rekey(&mut self, feed: FeedNo, own: &Settings) -> Result<()> {
        let renew =
            sql!("UPDATE feeds SET rekey_used = 0, settings = ?, revision = revision + 1 WHERE no = ?");
        self.db.run(renew.bind(json(own)).bind(feed)).await
    }
}
