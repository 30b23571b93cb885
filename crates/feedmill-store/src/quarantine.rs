//! The quarantine, which keeps a copy of each row that could not be read, so that the other work can go on.

use feedmill_model::{Error, Time, printable};
use serde::Serialize;

use crate::db::{Connection, Row, json, sql};
use crate::error::Result;
use crate::feeds::Feed;
use crate::state::FeedNo;
use crate::store::Store;

/// A row that could not be read, and that has not been repaired or dismissed.
#[derive(Clone, Debug, Serialize)]
pub struct Quarantined {
    /// The entry's number in the `quarantine` table, which holds the row's text.
    pub no: i64,
    /// `feed`, `message` or `command`.
    pub kind: String,
    /// The id of the feed that the row is about.
    pub feed: Option<String>,
    /// When the damage was found.
    pub at: Time,
    /// What is wrong, and how to repair it.
    #[serde(rename = "failure")]
    pub error: Option<Error>,
}

impl Store {
    /// Lists up to `limit` unresolved entries after the number `after`, oldest first.
    pub async fn quarantined(&self, after: i64, limit: u64) -> Result<Vec<Quarantined>> {
        let select = sql!(
            "SELECT no, kind, feed_id, created_at, error FROM quarantine
                          WHERE resolved = 0 AND no > ? ORDER BY no LIMIT ?"
        );
        let entry = |row: &Row| {
            let at = Time(row.get("created_at")?);
            let error = row.json("error").ok();
            Ok(Quarantined {
                no: row.get("no")?,
                kind: row.get("kind")?,
                feed: row.get("feed_id")?,
                at,
                error,
            })
        };
        self.read().await?.all(select.bind(after).bind(limit)).await?.iter().map(entry).collect()
    }
}

/// Copies the row of a damaged feed, unless it has an unresolved copy already.
pub(crate) async fn add_feed(db: &mut Connection, feed: &Feed, now: Time) -> Result<()> {
    let Some(error) = &feed.faults.damage else { return Ok(()) };
    let copy = sql!(
        "INSERT INTO quarantine (kind, feed_id, created_at, error, data, payload)
                    SELECT 'feed', id, ?, ?, settings || ? || state || ? || reading, summary FROM feeds
                    WHERE no = ? AND NOT EXISTS
                      (SELECT 1 FROM quarantine WHERE feed_id = feeds.id AND resolved = 0 AND kind = 'feed')
                    RETURNING no"
    );
    if db.optional(copy.bind(now).bind(json(error)).bind("\n").bind("\n").bind(feed.no)).await?.is_some() {
        log("feed", Some(feed.id()), error);
    }
    Ok(())
}

/// Copies an outbox row and its payload.
pub(crate) async fn add_message(
    db: &mut Connection,
    row: i64,
    feed: Option<&str>,
    error: &Error,
    now: Time,
) -> Result<()> {
    let copy = sql!("INSERT INTO quarantine (kind, feed_id, created_at, error, data, payload)
                    SELECT 'message', ?, ?, ?, message,
                      COALESCE(outbox.data, (SELECT data FROM payloads WHERE feed = outbox.feed AND id = outbox.payload))
                    FROM outbox WHERE no = ?");
    log("message", feed, error);
    db.run(copy.bind(feed).bind(now).bind(json(error)).bind(row)).await
}

/// Moves a pending request here. If it belongs to a scan window, the window counts the feed as deferred.
pub(crate) async fn move_request(db: &mut Connection, request: i64, feed: &str, cause: Error) -> Result<()> {
    let error = cause.at(format!("a command for the feed {feed}"));
    let error = error.hint("send the command again, and then run `feedmill quarantine --dismiss`");
    let copy = sql!("INSERT INTO quarantine (kind, feed_id, created_at, error, data)
                    SELECT 'command', feed_id, {clock}, ?, task || ? || COALESCE(request, '') FROM requests WHERE no = ?");
    log("command", Some(feed), &error);
    db.run(copy.bind(json(&error)).bind("\n").bind(request)).await?;
    db.run(sql!("DELETE FROM requests WHERE no = ? AND window_no IS NULL").bind(request)).await?;
    db.run(sql!("UPDATE requests SET result = 'null' WHERE no = ?").bind(request)).await
}

/// Marks a feed's entries of one `kind` as resolved.
pub(crate) async fn resolve(db: &mut Connection, feed: FeedNo, kind: &str) -> Result<()> {
    let resolve = sql!(
        "UPDATE quarantine SET resolved = 1
                       WHERE feed_id = (SELECT id FROM feeds WHERE no = ?) AND resolved = 0 AND kind = ?"
    );
    db.run(resolve.bind(feed).bind(kind)).await
}

fn log(kind: &str, feed: Option<&str>, error: &Error) {
    let cause = printable(&error.message);
    let hint = error.hint.as_deref();
    tracing::error!(code = %error.code, feed, hint, "a {kind} cannot be read, and is set aside: {cause}");
}
