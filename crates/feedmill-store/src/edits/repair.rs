//! Setting damaged rows aside, so that work can go on without them.

use feedmill_model::{Error, Event, Message, Time, random};

use super::transaction::Transaction;
use crate::db::{json, sql};
use crate::error::Result;
use crate::feeds::{Sink, StoredFeed, failure_code};
use crate::outbox::message_count;
use crate::quarantine;
use crate::state::State;

impl Transaction {
    /// Makes the row of a damaged feed ready for a [`put`](Self::put), after copying it to the quarantine. What cannot be
    /// read of its state starts again from nothing. Its snapshot stays, so the next scan sends only real changes.
    pub async fn repair(&mut self, feed: &StoredFeed, now: Time) -> Result<()> {
        quarantine::add_feed(&mut self.db, feed, now).await?;
        quarantine::resolve(&mut self.db, feed.no, "feed").await?;
        let recorded = sql!("SELECT MAX(number) AS recorded FROM history WHERE feed = ?").bind(feed.no);
        // Without the cache the next scan reads the feed, which restores what was lost.
        let state = State {
            recorded: self.db.one(recorded).await?.count("recorded")?,
            cache: None,
            ..feed.state.clone()
        };
        let repair = sql!(
            "UPDATE feeds SET state = ?, summary = ?, reading = ?, sink = ?, failing = ?, failure_code = ?, error = NULL,
               revision = revision + 1
             WHERE no = ?"
        );
        let repair = repair.bind(json(&state)).bind(state.summary()).bind(json(&feed.reading));
        let repair = repair.bind(feed.sink.map(Sink::as_str)).bind(state.failing.is_some());
        self.db.run(repair.bind(failure_code(state.error())).bind(feed.no)).await
    }

    /// Copies an outbox row that cannot be decoded to the quarantine, and puts a `message.lost` in its place.
    pub async fn quarantine_message(&mut self, row: i64, cause: Error, now: Time) -> Result<()> {
        let select = sql!(
            "SELECT feed, payload, messages, created_at, COALESCE(id, feed_id) AS id
                          FROM outbox LEFT JOIN feeds ON feeds.no = outbox.feed WHERE outbox.no = ?"
        );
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
            let settings = self.feed(id).await?.map(|feed| feed.feed.settings);
            message = message.about(id, found.get("created_at")?, settings.as_deref());
        }
        let feed: Option<i64> = found.get("feed")?;
        let payload: Option<i64> = found.get("payload")?;
        self.db.run(sql!("DELETE FROM payloads WHERE feed = ? AND id = ?").bind(feed).bind(payload)).await?;
        let replace = sql!(
            "UPDATE outbox SET message = ?, payload = NULL, data = NULL, messages = 1, bytes = 0, skipped = ? WHERE no = ?",
        );
        self.db.run(replace.bind(json(&message)).bind(message_count(&found)? - 1).bind(row)).await
    }

    /// Marks the entries of messages and commands as resolved, and returns how many there were. Their copies stay.
    /// The entry of a feed is resolved only by repairing or removing the feed.
    pub async fn dismiss_quarantined(&mut self) -> Result<usize> {
        let dismiss =
            sql!("UPDATE quarantine SET resolved = 1 WHERE resolved = 0 AND kind <> 'feed' RETURNING no");
        Ok(self.db.all(dismiss).await?.len())
    }
}
