//! Gives outbox rows their sequence numbers, which fixes the order of delivery.
//!
//! Only as many rows are numbered as can be pushed next. When more are waiting, feeds take turns, so that one feed's
//! backlog does not hold back the others. Each feed's own rows stay in order, and a row that is about no feed, such
//! as `window.finished`, follows every earlier row.

use std::collections::VecDeque;

use super::rows::{MAX_BYTES, MAX_ROWS, Outbox, message_count};
use super::sequence;
use crate::db::{Connection, Row, Statement, sql, tuple};
use crate::error::Result;

/// How many rows are read at once while feeds take turns, and so the most that one feed gets in a call.
const PAGE_ROWS: u64 = 64;

/// An unnumbered row.
struct Waiting {
    no: i64,
    feed_id: Option<String>,
    messages: u64,
    bytes: u64,
}

impl Outbox<'_> {
    /// Whether any row that is `routed_to` this queue has no sequence number yet. Without routes, that name is empty.
    pub async fn has_unnumbered(self, routed_to: &str) -> Result<bool> {
        Ok(self.0.read().await?.optional(oldest(routed_to, 1)).await?.is_some())
    }

    /// Numbers rows that are `routed_to` a queue from the counter of `queue`, until they hold `messages` messages or
    /// fill a push. `last_served` is the id of the feed that had the last turn, which the caller keeps between calls.
    ///
    /// The write is durable, so Redis never receives a message that a power cut could undo in the database.
    pub async fn number(
        self,
        routed_to: &str,
        queue: &str,
        messages: u64,
        last_served: &mut String,
    ) -> Result<()> {
        let mut db = self.0.write_durably().await?;
        db.one(sql!("SELECT one FROM meta {lock}")).await?;
        let mut seq = sequence::raise(&mut db, queue, 0).await?;
        let mut rows = waiting_rows(&db.all(oldest(routed_to, MAX_ROWS)).await?)?;
        let all_fit = (rows.len() as u64) < MAX_ROWS && fitting(&rows, messages) == rows.len();
        let mut first_round = 0..0;
        if !all_fit {
            rows.truncate(rows.iter().take_while(|row| row.feed_id.is_none()).count());
            let queues = queues_after(&mut db, routed_to, last_served).await?;
            first_round = rows.len()..rows.len() + queues.len();
            rows.extend(in_turns(queues));
        }
        rows.truncate(fitting(&rows, messages));
        if let Some(feed_id) = first_round.filter_map(|index| rows.get(index)?.feed_id.as_ref()).next_back() {
            last_served.clone_from(feed_id);
        }
        let numbers = rows.iter().map(|row| {
            seq += row.messages;
            tuple![row.no, seq, queue]
        });
        let update = sql!(
            "WITH v AS (SELECT * FROM {rows key:int seq:int queue:text})
             UPDATE outbox SET (seq, queue) = (SELECT seq, queue FROM v WHERE key = no) WHERE no {in v.key}"
        );
        db.run_batched(update, numbers.collect()).await?;
        sequence::raise(&mut db, queue, seq).await?;
        db.commit().await
    }
}

fn oldest(routed_to: &str, limit: u64) -> Statement {
    sql!("SELECT no, feed_id, messages, bytes FROM outbox
         WHERE sent_at IS NULL AND sink = 'redis' AND queue = ? AND seq IS NULL ORDER BY sink, queue, no LIMIT ?")
    .bind(routed_to)
    .bind(limit)
}

fn waiting_rows(rows: &[Row]) -> Result<Vec<Waiting>> {
    let waiting = |row: &Row| {
        Ok(Waiting {
            no: row.get("no")?,
            feed_id: row.get("feed_id")?,
            messages: message_count(row)?,
            bytes: row.count("bytes")?,
        })
    };
    rows.iter().map(waiting).collect()
}

/// How many of the first rows it takes to reach `messages` messages or a full push.
fn fitting(rows: &[Waiting], mut messages: u64) -> usize {
    let mut bytes = MAX_BYTES;
    let has_room = |row: &&Waiting| {
        let has_room = messages > 0 && bytes > 0;
        (messages, bytes) = (messages.saturating_sub(row.messages), bytes.saturating_sub(row.bytes));
        has_room
    };
    rows.iter().take_while(has_room).count()
}

/// The oldest rows of the feeds after `last_served`, in a queue for each feed. It skips from each page to the next
/// feed, however long the backlogs are.
async fn queues_after(
    db: &mut Connection,
    routed_to: &str,
    last_served: &str,
) -> Result<Vec<VecDeque<Waiting>>> {
    let (mut queues, mut count) = (Vec::<VecDeque<Waiting>>::new(), 0);
    let mut after = last_served.to_owned();
    let mut has_wrapped = false;
    while count < MAX_ROWS {
        // The conditions are written so that only the index by feed can serve them.
        let select = sql!(
            "SELECT no, feed_id, messages, bytes FROM outbox
                          WHERE feed_id > ? AND sent_at IS NULL AND sink <> 'stdout' AND COALESCE(seq, 0) < 1
                            AND queue || '' = ?
                          ORDER BY feed_id, no LIMIT ?"
        );
        let page = waiting_rows(&db.all(select.bind(after.as_str()).bind(routed_to).bind(PAGE_ROWS)).await?)?;
        match page.last().and_then(|row| row.feed_id.clone()) {
            Some(last) => after = last,
            None if has_wrapped => break,
            None => (after, has_wrapped) = (String::new(), true),
        }
        for row in page {
            // The ids are compared only for equality, since the database has its own idea of their order.
            let is_same_feed = |queue: &VecDeque<Waiting>| queue[0].feed_id == row.feed_id;
            match queues.iter().rposition(is_same_feed) {
                None => queues.push(VecDeque::from([row])),
                Some(index) if queues[index].back().is_some_and(|last| last.no >= row.no) => {
                    return Ok(queues);
                }
                Some(index) => queues[index].push_back(row),
            }
            count += 1;
        }
    }
    Ok(queues)
}

/// The first row of each feed, then the second of each, and so on.
fn in_turns(mut queues: Vec<VecDeque<Waiting>>) -> Vec<Waiting> {
    let mut turns = Vec::new();
    while !queues.is_empty() {
        turns.extend(queues.iter_mut().filter_map(VecDeque::pop_front));
        queues.retain(|queue| !queue.is_empty());
    }
    turns
}
