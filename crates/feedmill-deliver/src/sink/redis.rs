//! The Redis sink. Messages are numbered in the database, and Redis keeps a marker: the last number that it took.
//!
//! All recovery comes from comparing the two. After a crash or a lost reply, the marker says which messages
//! arrived. A marker that has gone back means that Redis lost data, so the messages are replayed. A marker that is
//! ahead of the database means that the database was restored from a backup.

use feedmill_model::{Clock, Code, EncodedMessage, Error, Time};
use feedmill_queue::{Pushed, Queue, SinkConfig};
use feedmill_store::{LeaderRole, Node, OutboxRow, Store};

use super::step::Step;
use crate::blocking;

/// While Redis takes a push of at least this many bytes, the next push is read and decoded.
const READ_AHEAD_FROM_BYTES: usize = 1 << 20;
/// No further row joins a push of this size. The store limits a read by the size of the changes only, and with a
/// small `batch` those are the least part of each message.
const FULL_PUSH_BYTES: usize = 4 << 20;

pub struct RedisSink {
    pub queue: Queue,
    max_queued: u64,
    /// The last sequence number that Redis confirmed, with any messages read ahead. `None` means that Redis must be
    /// asked again.
    next: Option<(u64, Vec<EncodedMessage>)>,
    /// The marker as Redis last reported it.
    seen_marker: u64,
    /// The marker up to which the outbox's rows have been marked as sent.
    stored_marker: u64,
}

impl RedisSink {
    pub fn new(config: &SinkConfig, store: &Store, clock: Clock) -> Result<RedisSink, Error> {
        let queue = Queue::new(config, store.database_id(), clock)?;
        Ok(RedisSink { queue, max_queued: config.max_queued, next: None, seen_marker: 0, stored_marker: 0 })
    }

    /// Delivers the next few megabytes. It is safe to repeat after any error, and to drop part-way.
    pub async fn step(&mut self, node: &Node, now: Time) -> Result<Step, Error> {
        let (marker, ahead) = match self.next.take() {
            Some(next) => next,
            None if node.take(LeaderRole::Relay).await? => {
                (self.read_marker(node.store(), now).await?, Vec::new())
            }
            None => return Ok(Step::NotLeader),
        };
        let store = node.store();
        let mut rows = Vec::new();
        if ahead.is_empty() {
            rows = store.numbered_after(marker).await?;
            if rows.is_empty() && store.number().await? {
                rows = store.numbered_after(marker).await?;
            }
            let Some(first) = rows.first() else { return Ok(Step::Idle) };
            let retained_from = first.seq - first.messages;
            if retained_from > marker {
                if self.queue.skip(marker, retained_from).await? {
                    tracing::warn!(
                        messages = retained_from - marker,
                        "Redis does not know of messages that are too old to replay; if they never ran, \
                         resync the feeds"
                    );
                }
                return Ok(Step::Sent(0));
            }
        }

        let room = self.max_queued.saturating_sub(self.queue.queued().await?);
        if room == 0 {
            return Ok(Step::Full);
        }
        let mut messages = if ahead.is_empty() { decode(marker, rows, room).await? } else { ahead };
        messages.truncate(usize::try_from(room).unwrap_or(usize::MAX));
        let (count, bytes) = (messages.len() as u64, messages.iter().map(|it| it.json.len()).sum::<usize>());
        let (pushed_to, room) = (marker + count, room - count);
        let read_ahead = async {
            match bytes >= READ_AHEAD_FROM_BYTES && room > 0 {
                true => decode(pushed_to, store.numbered_after(pushed_to).await?, room).await,
                false => Ok(Vec::new()),
            }
        };
        let (ahead, pushed) = tokio::join!(read_ahead, self.queue.push(marker, &messages));
        if pushed? != Pushed::Done {
            return Ok(Step::Sent(0));
        }
        self.seen_marker = pushed_to;
        store.mark_sent_through(pushed_to, now).await?;
        // What could not be read ahead is read again by the next step, which reports it.
        (self.next, self.stored_marker) = (Some((pushed_to, ahead.unwrap_or_default())), pushed_to);
        Ok(Step::Sent(count))
    }

    async fn read_marker(&mut self, store: &Store, now: Time) -> Result<u64, Error> {
        // The marker is read first, so that another relay's progress between the two reads cannot look like a restore.
        let marker = self.queue.marker().await?;
        let numbered = store.last_seq().await?;
        if marker > numbered {
            let cause = format!(
                "Redis has taken {marker} messages, but the database knows of only {numbered}, as after \
                 restoring a backup; delivery is stopped"
            );
            return Err(Error::new(Code::DatabaseRestored, cause)
                .hint("run `feedmill recover` with the same config, which sends every feed whole again"));
        }
        if marker < self.seen_marker {
            tracing::warn!(
                lost = self.seen_marker - marker,
                "Redis has lost messages; replaying the retained ones"
            );
        }
        if marker != self.stored_marker {
            store.mark_sent_through(marker, now).await?;
        }
        (self.seen_marker, self.stored_marker) = (marker, marker);
        Ok(marker)
    }
}

async fn decode(marker: u64, rows: Vec<OutboxRow>, room: u64) -> Result<Vec<EncodedMessage>, Error> {
    blocking::run(move || messages_after(marker, &rows, room)).await
}

/// Up to `room` messages that follow `marker` without a gap. The first row may be partly sent.
fn messages_after(marker: u64, rows: &[OutboxRow], room: u64) -> Result<Vec<EncodedMessage>, Error> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    for row in rows {
        let (taken, is_full) = (messages.len() as u64, bytes >= FULL_PUSH_BYTES);
        let Some(sent) =
            (marker + taken).checked_sub(row.seq - row.messages).filter(|_| taken < room && !is_full)
        else {
            break;
        };
        let unsent = row.decode()?.messages()?.into_iter().skip(sent as usize);
        messages.extend(unsent.take(usize::try_from(room - taken).unwrap_or(usize::MAX)));
        bytes += messages[taken as usize..].iter().map(|message| message.json.len()).sum::<usize>();
    }
    Ok(messages)
}
