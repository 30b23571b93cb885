//! Passes the rows of a commit to the relay of the same process, so that it need not number them and read them back.
//!
//! The rows are stored all the same. Whatever the relay does not get this way, or drops, it finds in the outbox.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_model::{FeedStats, Message};
use tokio::sync::Notify;

use super::routing::Destination;
use super::rows::{Insert, MAX_BYTES, OutboxRow};
use crate::cluster::{LeaderRole, Node};
use crate::db::{Connection, sql, tuple};
use crate::error::Result;
use crate::feeds::Sink;

/// What a commit needs to know of the relay.
pub trait Courier: Send + Sync {
    /// The text of the routes, as [`adopt_routes`](crate::Outbox::adopt_routes) got it.
    fn routes(&self) -> &str;
    /// Where a message goes. The queue is named as its messages are numbered.
    fn destination(&self, message: &Message) -> Destination<'_>;
    /// Takes the result of a scan, before its messages are handed over.
    fn scanned(&self, stats: FeedStats);
}

/// The place where commits leave their rows for the relay.
#[derive(Default)]
pub struct Handover {
    state: Mutex<HandoverState>,
    arrival: Notify,
}

#[derive(Default)]
struct HandoverState {
    /// `None` while the relay takes nothing.
    courier: Option<Arc<dyn Courier>>,
    /// How many more messages each queue has room for.
    room: BTreeMap<String, u64>,
    rows: Vec<(String, OutboxRow)>,
    bytes: u64,
}

/// The rows of a group of commits that the relay has room for.
pub struct Shipment {
    courier: Arc<dyn Courier>,
    /// The queue and the job of each row, or `None` if a route drops it.
    destinations: Vec<Option<(String, Option<String>)>>,
}

impl Handover {
    /// Lets commits number their rows, as long as those fit the `room` of their queues.
    pub fn open(&self, courier: Arc<dyn Courier>, room: BTreeMap<String, u64>) {
        let mut state = self.lock();
        state.courier = Some(courier);
        state.room = room;
    }

    /// Leaves further rows to be numbered in turns.
    pub fn close(&self) {
        self.lock().courier = None;
    }

    /// The rows that have arrived, in order, each with the name under which it was numbered.
    pub fn take(&self) -> Vec<(String, OutboxRow)> {
        let mut state = self.lock();
        state.bytes = 0;
        std::mem::take(&mut state.rows)
    }

    /// Completes when rows may have arrived.
    pub async fn arrived(&self) {
        self.arrival.notified().await;
    }

    /// Routes `rows`, if the relay can take them all.
    pub(crate) fn reserve(&self, rows: &[Insert]) -> Option<Shipment> {
        let mut state = self.lock();
        let courier = Arc::clone(state.courier.as_ref().filter(|_| !rows.is_empty())?);
        let bytes: u64 = rows.iter().map(|insert| insert.row.bytes + insert.message.len() as u64).sum();
        if state.bytes + bytes > MAX_BYTES || rows.iter().any(|insert| insert.sink != Sink::Redis) {
            return None;
        }
        let mut room = state.room.clone();
        let mut destinations = Vec::with_capacity(rows.len());
        for Insert { row, .. } in rows {
            destinations.push(match courier.destination(&row.message) {
                Destination::Dropped => None,
                Destination::Queue(queue, job) => {
                    let room = room.get_mut(queue)?;
                    *room = room.checked_sub(row.messages)?;
                    Some((queue.to_owned(), job.map(str::to_owned)))
                }
            });
        }
        state.room = room;
        Some(Shipment { courier, destinations })
    }

    /// Passes on numbered rows that have been committed durably, each with its payload.
    pub(crate) fn deliver<'a>(&self, rows: impl Iterator<Item = (Insert<'a>, Option<&'a [u8]>)>) {
        let mut state = self.lock();
        for (Insert { row, message, numbered, .. }, payload) in rows {
            let Some((queue, seq, job)) = numbered else { continue };
            state.bytes += row.bytes + message.len() as u64;
            let payload = payload.map(<[u8]>::to_vec);
            let row = OutboxRow {
                no: 0,
                seq,
                messages: row.messages,
                bytes: row.bytes,
                message,
                payload,
                skipped: 0,
                job,
            };
            state.rows.push((queue, row));
        }
        self.arrival.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, HandoverState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shipment {
    /// Numbers the rows that `is_kept` chooses among those that were reserved.
    ///
    /// It numbers none, and returns `None`, unless `node` is the relay, its routes are in force, and no earlier row
    /// waits for a number. These rows could otherwise overtake one of the same feed.
    pub async fn number(
        self,
        db: &mut Connection,
        node: &Node,
        rows: &mut [Insert<'_>],
        is_kept: impl Fn(&Insert) -> bool,
    ) -> Result<Option<Arc<dyn Courier>>> {
        let mut rows = Vec::from_iter(rows.iter_mut().zip(self.destinations).filter(|(row, _)| is_kept(row)));
        let mut messages: BTreeMap<String, u64> = BTreeMap::new();
        for (insert, destination) in &rows {
            if let Some((queue, _)) = destination {
                *messages.entry(queue.clone()).or_default() += insert.row.messages;
            }
        }
        let advance = sql!(
            "UPDATE queues SET last_seq = last_seq + v.messages FROM {rows queue:text messages:int}
             WHERE name = v.queue AND (SELECT node FROM roles WHERE roles.name = ?) = ? AND (SELECT routes FROM meta) = ?
               AND (SELECT COUNT(*) FROM queues AS known WHERE known.name {in texts}) = ?
               AND NOT EXISTS (SELECT 1 FROM outbox WHERE sent_at IS NULL AND sink = 'redis' AND COALESCE(seq, 0) < 1)
             RETURNING name, last_seq"
        );
        let advance = advance.bind(LeaderRole::Relay.as_str()).bind(node.no).bind(self.courier.routes());
        let advance = advance.bind(Vec::from_iter(messages.keys().cloned())).bind(messages.len() as u64);
        let counts = messages.iter().map(|(queue, messages)| tuple![queue.as_str(), *messages]).collect();
        let advanced = db.run_batched(advance, counts).await?;
        if advanced.is_empty() {
            return Ok(None);
        }
        let mut last_seq = BTreeMap::new();
        for row in &advanced {
            let queue: &str = row.get("name")?;
            last_seq.insert(queue, row.count("last_seq")? - messages[queue]);
        }
        for (insert, destination) in &mut rows {
            insert.is_dropped = destination.is_none();
            insert.numbered = destination.take().and_then(|(queue, job)| {
                let seq = last_seq.get_mut(queue.as_str())?;
                *seq += insert.row.messages;
                Some((queue, *seq, job))
            });
        }
        Ok(Some(self.courier))
    }
}
