//! Scan windows, which request a scan of many feeds and report totals once each is done or deferred.

use std::collections::HashSet;
use std::time::Duration;

use feedmill_model::{Outcome, Stats, Time, WindowTotals};
use serde_json::Value;

use super::transaction::Transaction;
use crate::db::{Connection, Row, json, sql, tuple};
use crate::error::Result;
use crate::requests::Task;
use crate::state::{FeedNo, Scan};
use crate::store::Store;

/// How long a finished window's id is remembered, so that a repeat of its command is ignored.
const WINDOW_ID_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// A scan window to open.
pub struct Window<'a> {
    /// The id that the command gave the window. Opening a window with a known id does nothing.
    pub id: &'a str,
    /// The ids of the feeds to scan. `None` means every listed feed that is not paused.
    pub feeds: Option<&'a [String]>,
    /// The time after which scans that have not started are deferred.
    pub deadline: Option<Time>,
    /// The command's `request` field, which is returned with the window's totals.
    pub request: Option<&'a Value>,
}

impl Store {
    /// Whether [`Transaction::close_windows`] has something to do.
    pub async fn has_window_to_close(&self, now: Time) -> Result<bool> {
        // Unlike NOT EXISTS, a LIMIT stops at the first pending request however few the planner expects.
        let select = sql!(
            "SELECT no FROM windows WHERE finished_at IS NULL AND (
                            (SELECT 1 FROM requests WHERE COALESCE(window_no, 0) = windows.no
                               AND result IS NULL LIMIT 1) IS NULL
                            OR (deadline IS NOT NULL AND deadline <= ? AND EXISTS (
                              SELECT 1 FROM requests WHERE window_no = windows.no AND result IS NULL
                                AND NOT EXISTS (SELECT 1 FROM claims WHERE claims.feed = requests.feed))))
                          LIMIT 1"
        );
        Ok(self.read().await?.optional(select.bind(now)).await?.is_some())
    }
}

impl Transaction {
    /// Requests a scan of each of the window's feeds, least recently scanned first. An unknown feed id counts
    /// as a failed scan.
    pub async fn open_window(&mut self, window: Window<'_>, now: Time) -> Result<()> {
        self.db
            .run(sql!("DELETE FROM windows WHERE finished_at < ?").bind(now - WINDOW_ID_RETENTION))
            .await?;
        let open = sql!(
            "INSERT INTO windows (id, request, deadline) VALUES (?, ?, ?)
                        ON CONFLICT DO NOTHING RETURNING no"
        );
        let open = open.bind(window.id).bind(window.request.map(json)).bind(window.deadline);
        let Some(opened) = self.db.optional(open).await? else { return Ok(()) };
        let no: i64 = opened.get("no")?;
        let task = json(&Task::Scan);
        let trace = self.traceparent.as_deref();
        let Some(ids) = window.feeds else {
            let all = sql!("/* whole */ INSERT INTO requests (feed, feed_id, task, window_no, traceparent)
                           SELECT no, id, ?, ?, ? FROM feeds JOIN checks ON feed = no WHERE paused = 0 AND origin <> 'unlisted'
                           ORDER BY scanned_at, no");
            return self.db.run(all.bind(task).bind(no).bind(trace)).await;
        };

        let mut unknown: HashSet<&str> = ids.iter().map(String::as_str).collect();
        let select =
            sql!("SELECT no, id, scanned_at FROM feeds JOIN checks ON feed = no WHERE id {in texts}");
        let found = self.db.all(select.bind(ids.to_vec())).await?;
        let feed = |row: &Row| Ok((row.get("scanned_at")?, row.get("no")?, row.get("id")?));
        let mut found: Vec<(i64, FeedNo, String)> = found.iter().map(feed).collect::<Result<_>>()?;
        found.sort_unstable();
        let mut rows = Vec::with_capacity(unknown.len());
        for (_, feed, id) in found {
            unknown.remove(id.as_str());
            rows.push(tuple![feed, id, task.as_str(), no, None::<String>, trace]);
        }
        let failed =
            Scan { at: now, outcome: Outcome::Failed, stats: Stats::default(), version: None, error: None };
        for id in ids.iter().filter(|id| unknown.remove(id.as_str())) {
            rows.push(tuple![0_i64, id.as_str(), task.as_str(), no, json(&failed), trace]);
        }
        let insert = sql!(
            "INSERT INTO requests (feed, feed_id, task, window_no, result, traceparent)
             SELECT * FROM {rows feed:int feed_id:text task:text window_no:int result:text traceparent:text}"
        );
        self.db.run_batched(insert, rows).await.map(drop)
    }

    /// Defers the scans that have not started by their window's deadline, and closes the windows that have no
    /// scans left. Returns each closed window's totals with its command's `request` field.
    pub async fn close_windows(&mut self, now: Time) -> Result<Vec<(WindowTotals, Option<Value>)>> {
        let defer = sql!("UPDATE requests SET result = 'null' WHERE result IS NULL
                           AND window_no IN (SELECT no FROM windows WHERE finished_at IS NULL AND deadline <= ?)
                           AND NOT EXISTS (SELECT 1 FROM claims WHERE claims.feed = requests.feed)");
        self.db.run(defer.bind(now)).await?;
        let finish = sql!("UPDATE windows SET finished_at = ? WHERE finished_at IS NULL
                            AND NOT EXISTS (SELECT 1 FROM requests WHERE window_no = windows.no AND result IS NULL)
                          RETURNING no, id, request");
        let mut closed = Vec::new();
        for window in self.db.all(finish.bind(now)).await? {
            let totals = take_totals(&mut self.db, window.get("no")?, window.get("id")?).await?;
            closed.push((totals, window.json("request").unwrap_or_default()));
        }
        Ok(closed)
    }
}

async fn take_totals(db: &mut Connection, window: i64, id: String) -> Result<WindowTotals> {
    let mut totals = WindowTotals::new(id);
    let mut after = 0_i64;
    loop {
        let select = sql!(
            "SELECT no, feed_id, result FROM requests WHERE window_no = ? AND no > ?
                          ORDER BY no LIMIT 1024"
        );
        let rows = db.all(select.bind(window).bind(after)).await?;
        let Some(last) = rows.last() else { break };
        after = last.get("no")?;
        for row in &rows {
            match row.json::<Option<Scan>>("result") {
                Ok(Some(scan)) => totals.count(row.get("feed_id")?, scan.outcome, scan.stats),
                Ok(None) => totals.deferred.push(row.get("feed_id")?),
                // A result that cannot be read must not keep the window open.
                Err(_) => totals.count(row.get("feed_id")?, Outcome::Failed, Stats::default()),
            }
        }
    }
    db.run(sql!("DELETE FROM requests WHERE window_no = ?").bind(window)).await?;
    Ok(totals)
}
