//! The part of migrating that SQL cannot do. It is the only code that knows how earlier releases stored their rows.

use feedmill_model::{Error, Span, Time};
use serde::Deserialize;

use crate::db::{Connection, Row, json, sql, tuple};
use crate::error::Result;
use crate::feeds::{
    GlobalSettings, Hidden, ProblemList, StoredFeed, addresses, failure_code, search, stored_feeds,
};
use crate::state::{Cache, Pace, PendingChecks, Reading, Scan, State};

/// Rewrites the rows of a database that had the schema `version`, and now has the current one.
pub async fn after_migrations(db: &mut Connection, version: i64) -> Result<()> {
    if version < 3 {
        split_states(db).await?;
        index_feeds(db).await?;
        drop_accents(db).await?;
        name_feeds_in_outbox(db).await?;
    }
    Ok(())
}

/// The fields of the JSON in `state` that have moved to `summary`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OldState {
    cache: Option<OldCache>,
    last: Option<Scan>,
    good_at: Option<Time>,
    changed_at: Option<Time>,
    relaxed: Option<Span>,
    pace: OldPace,
    recorded: u64,
}

#[derive(Deserialize)]
struct OldCache {
    fingerprint: u64,
    #[serde(default)]
    reading: u32,
    etag: Option<String>,
    last_modified: Option<String>,
    issuer: Option<u64>,
    body_hash: u128,
    downloaded_at: Time,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldPace {
    ttl: Option<Span>,
    max_age: Option<Span>,
    is_complete: bool,
    appeared: Vec<i64>,
    latest: i64,
}

fn old_state(row: &Row) -> std::result::Result<(State, Reading), Error> {
    let OldState { cache, last, good_at, changed_at, relaxed, pace, recorded } = row.json("state")?;
    let cache = cache.map(|old| Cache {
        fingerprint: old.fingerprint,
        reading: old.reading,
        etag: old.etag.map(Into::into),
        last_modified: old.last_modified.map(Into::into),
        issuer: old.issuer,
        body_hash: old.body_hash,
        downloaded_at: old.downloaded_at,
    });
    let OldPace { ttl, max_age, is_complete, appeared, latest } = pace;
    let pace = Pace { ttl, max_age, is_complete, appeared, latest };
    let state = State { cache, last, good_at, changed_at, relaxed, pace, recorded, ..row.json("state")? };
    Ok((state, row.json("state")?))
}

/// Divides each feed's `state` into `state`, `summary` and `reading`. A damaged one stays as it is, and so damaged.
async fn split_states(db: &mut Connection) -> Result<()> {
    let mut after = 0_i64;
    loop {
        let select = sql!(
            "SELECT no, state, (SELECT feed FROM problems WHERE feed = no) AS listed FROM feeds
             WHERE no > ? ORDER BY no LIMIT 1024"
        );
        let rows = db.all(select.bind(after)).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.get("no")?;
        let mut updates = Vec::new();
        let mut lists = Vec::new();
        for row in &rows {
            let Ok((state, reading)) = old_state(row) else { continue };
            let no: i64 = row.get("no")?;
            // The first release kept only examples of a feed's problems.
            if !row.flag("listed")? && !reading.problems.samples.is_empty() {
                lists.push((no, ProblemList::encode(&reading.problems.samples)));
            }
            updates.push(tuple![
                no,
                json(&state),
                state.summary(),
                json(&reading),
                failure_code(state.error())
            ]);
        }
        let update = sql!(
            "UPDATE feeds SET state = v.state, summary = v.summary, reading = v.reading,
               failure_code = CASE WHEN failure_code = '' THEN v.code ELSE failure_code END,
               hidden = CASE WHEN paused = 1 AND v.code = 'gone' THEN ? ELSE hidden END
             FROM {rows key:int state:text summary:blob reading:text code:text} WHERE no = v.key"
        );
        db.run_batched(update.bind(Hidden::Gone as i64), updates).await?;
        ProblemList::store(db, lists.iter().map(|(feed, list)| (*feed, list)).collect()).await?;
    }
}

/// Gives the feeds of the first release their hashes and their search text.
async fn index_feeds(db: &mut Connection) -> Result<()> {
    loop {
        let rows = db.all(sql!(stored_feeds!(), "WHERE url_hash IS NULL LIMIT 512")).await?;
        if rows.is_empty() {
            return Ok(());
        }
        // No address comes from the defaults, so damaged ones need not stop the migration.
        let feeds = StoredFeed::from_rows(&rows, &PendingChecks::default(), &GlobalSettings::default())?;
        addresses::index(db, &Vec::from_iter(feeds.iter().map(|stored| &stored.feed))).await?;
    }
}

/// The second release kept the accents in the feeds' search texts.
async fn drop_accents(db: &mut Connection) -> Result<()> {
    let mut after = String::new();
    loop {
        let select = sql!("SELECT id, text FROM search WHERE id > ? ORDER BY id LIMIT 4096");
        let rows = db.all(select.bind(after.as_str())).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.get("id")?;
        let mut folded = Vec::new();
        for row in &rows {
            let (id, text): (&str, &str) = (row.get("id")?, row.get("text")?);
            folded.extend((!text.is_ascii()).then(|| tuple![id, search::fold(text)]));
        }
        search::store(db, folded).await?;
    }
}

/// Gives the first release's outbox rows the id by which feeds take turns.
async fn name_feeds_in_outbox(db: &mut Connection) -> Result<()> {
    #[derive(Deserialize)]
    struct About {
        feed: Option<String>,
    }

    let mut after = 0_i64;
    loop {
        let select = sql!(
            "SELECT no, feed, message FROM outbox WHERE no > ? AND feed_id || '' = '' ORDER BY no LIMIT 1024"
        );
        let rows = db.all(select.bind(after)).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.get("no")?;
        let named = rows.iter().map(|row| {
            let id = row.json::<About>("message").ok().and_then(|about| about.feed);
            Ok(tuple![row.get::<i64>("no")?, row.get::<Option<i64>>("feed")?.and(id)])
        });
        let update = sql!("UPDATE outbox SET feed_id = v.id FROM {rows key:int id:text} WHERE no = v.key");
        db.run_batched(update, named.collect::<Result<_>>()?).await?;
    }
}
