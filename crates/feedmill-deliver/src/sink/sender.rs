//! Delivery to one Redis queue. Messages are numbered in the database, and Redis keeps a marker: the last number that it took.
//!
//! All recovery comes from comparing the two. After a crash or a lost reply, the marker says which messages
//! arrived. A marker that has gone back means that Redis lost data, so the messages are replayed. A marker that is
//! ahead of the database means that the database was restored from a backup.

use std::time::Duration;

use feedmill_model::{Code, EncodedMessage, Error, Time};
use feedmill_queue::{Pushed, Queue};
use feedmill_store::{OutboxRow, Store};
use tokio::time::Instant;

use super::step::{Step, quarantine};
use crate::blocking;

/// While Redis takes a push of at least this many bytes, the next push is read and decoded.
const READ_AHEAD_FROM_BYTES: usize = 1 << 20;
/// No further row joins a push of this size. The store limits a read by the size of the changes only, and with a
/// small `batch` those are the least part of each message.
const FULL_PUSH_BYTES: usize = 4 << 20;
/// Decoding this little takes less time than passing it to another thread.
const INLINE_DECODE_BYTES: u64 = 16 << 10;
/// How often an idle relay reads the marker, to find out whether Redis has lost messages.
const IDLE_MARKER_INTERVAL: Duration = Duration::from_secs(10);

pub struct QueueSender {
    pub queue: Queue,
    /// The name under which its messages are numbered.
    pub name: String,
    /// The name that its unnumbered rows have. It is `None` for the queue of a route that is gone, which only
    /// finishes and replays what has been numbered.
    routed_to: Option<String>,
    max_queued: u64,
    /// The last sequence number that Redis confirmed, with any messages read ahead. `None` means that Redis must be
    /// asked again.
    next: Option<(u64, Vec<EncodedMessage>)>,
    /// The marker as Redis last reported it.
    seen_marker: u64,
    /// The marker up to which the outbox's rows have been marked as sent.
    stored_marker: u64,
    /// When Redis last reported the marker.
    seen_at: Option<Instant>,
    /// Whether every message since `stored_marker` was handed over, so that only the queue's counter has to follow.
    has_only_handed: bool,
    /// How many messages the queue last had room for. It is `None` while a whole step must run before any handover.
    room: Option<u64>,
    /// The feed that had the last turn at being numbered.
    last_served: String,
}

/// The next messages, or the row that comes next and cannot be decoded.
type Decoded = Result<Vec<EncodedMessage>, (i64, Error)>;

impl QueueSender {
    pub fn new(queue: Queue, name: &str, routed_to: Option<&str>, max_queued: u64) -> QueueSender {
        QueueSender {
            queue,
            name: name.to_owned(),
            routed_to: routed_to.map(str::to_owned),
            max_queued,
            next: None,
            seen_marker: 0,
            stored_marker: 0,
            seen_at: None,
            has_only_handed: false,
            room: None,
            last_served: String::new(),
        }
    }

    /// Whether its last step pushed messages.
    pub fn is_sending(&self) -> bool {
        self.next.is_some()
    }

    /// Makes the next step start from Redis's marker, since another process may deliver meanwhile.
    pub fn step_down(&mut self) {
        self.next = None;
        self.room = None;
    }

    /// How many messages may be handed over. It is `None` unless Redis has all that was numbered before.
    pub fn room(&self) -> Option<u64> {
        self.room
    }

    /// Pushes rows that a commit has handed over, without a look at the database. Returns how many messages it sent.
    ///
    /// If anything is unusual, it leaves the rows to the next [`step`](Self::step), which finds them in the outbox.
    pub async fn push_handed(&mut self, mut rows: Vec<OutboxRow>) -> Result<u64, Error> {
        let marker = self.seen_marker;
        rows.retain(|row| row.seq > marker);
        let Some(last) = rows.last().map(|row| row.seq) else { return Ok(0) };
        if self.room.take().is_none() {
            return Ok(0);
        }
        let room = self.max_queued.saturating_sub(self.queue.queued().await?);
        let messages = decode(marker, rows, room).await?.unwrap_or_default();
        let count = messages.len() as u64;
        if marker + count < last {
            return Ok(0);
        }
        // Until Redis has answered, only its marker can say what it has.
        let seen_at = self.seen_at.take();
        self.next = None;
        if self.queue.push(marker, &messages).await? != Pushed::Done {
            return Ok(0);
        }
        self.seen_at = seen_at;
        self.seen_marker = last;
        self.has_only_handed = true;
        self.room = Some(room - count);
        Ok(count)
    }

    /// Stores how far the rows that were handed over have been sent.
    pub async fn store_marker(&mut self, store: &Store) -> Result<(), Error> {
        if self.has_only_handed {
            store.outbox().mark_handed_sent_through(&self.name, self.seen_marker).await?;
            self.stored_marker = self.seen_marker;
            self.has_only_handed = false;
        }
        Ok(())
    }

    /// Delivers the next few megabytes. It is safe to repeat after any error, and to drop part-way.
    pub async fn step(&mut self, store: &Store, now: Time) -> Result<Step, Error> {
        let room = self.room.take();
        self.store_marker(store).await?;
        let step = self.send_stored(store, now).await?;
        self.room = match step {
            Step::Idle => self.room.or(room).or(Some(self.max_queued)),
            Step::Sent(_) => self.room,
            Step::Full | Step::NotLeader => None,
        };
        Ok(step)
    }

    async fn send_stored(&mut self, store: &Store, now: Time) -> Result<Step, Error> {
        let name = self.name.clone();
        let routed_to = self.routed_to.clone();
        let routed_to = routed_to.as_deref();
        let (marker, ahead) = match self.next.take() {
            Some(next) => next,
            // Hosted Redis is billed by the command, so an idle relay polls only the database.
            None if self.is_idle(store).await? => return Ok(Step::Idle),
            None => (self.read_marker(store, now).await?, Vec::new()),
        };
        let mut rows = Vec::new();
        if ahead.is_empty() {
            rows = store.outbox().numbered_after(&name, marker).await?;
            if rows.is_empty() && !has_unnumbered(store, routed_to).await? {
                return Ok(Step::Idle);
            }
        }
        let room = self.max_queued.saturating_sub(self.queue.queued().await?);
        if room == 0 {
            return Ok(Step::Full);
        }
        let mut messages = ahead;
        if messages.is_empty() {
            if rows.is_empty()
                && let Some(routed_to) = routed_to
            {
                store.outbox().number(routed_to, &name, room, &mut self.last_served).await?;
                rows = store.outbox().numbered_after(&name, marker).await?;
            }
            let Some(first) = rows.first() else { return Ok(Step::Idle) };
            if first_marker(first) > marker {
                return self.skip_to(first, marker).await;
            }
            messages = match decode(marker, rows, room).await? {
                Ok(messages) => messages,
                Err((row, cause)) => return quarantine(store, row, cause, now).await,
            };
        }
        messages.truncate(usize::try_from(room).unwrap_or(usize::MAX));
        let (count, bytes) = (messages.len() as u64, messages.iter().map(|it| it.json.len()).sum::<usize>());
        let pushed_to = marker + count;
        let room = room - count;
        let read_ahead = async {
            if bytes < READ_AHEAD_FROM_BYTES || room == 0 {
                return Ok(Vec::new());
            }
            let mut rows = store.outbox().numbered_after(&name, pushed_to).await?;
            if rows.is_empty()
                && let Some(routed_to) = routed_to
                && store.outbox().has_unnumbered(routed_to).await?
            {
                store.outbox().number(routed_to, &name, room, &mut self.last_served).await?;
                rows = store.outbox().numbered_after(&name, pushed_to).await?;
            }
            Ok::<_, Error>(decode(pushed_to, rows, room).await?.unwrap_or_default())
        };
        store.check_schema().await?;
        let (ahead, pushed) = tokio::join!(read_ahead, self.queue.push(marker, &messages));
        if pushed? != Pushed::Done {
            return Ok(Step::Sent(0));
        }
        self.seen_marker = pushed_to;
        store.outbox().mark_sent_through(&self.name, pushed_to, now).await?;
        // What could not be read ahead is read again by the next step, which reports it.
        self.next = Some((pushed_to, ahead.unwrap_or_default()));
        self.stored_marker = pushed_to;
        self.room = Some(room);
        Ok(Step::Sent(count))
    }

    /// Whether Redis has recently confirmed every numbered message, and no other waits.
    async fn is_idle(&self, store: &Store) -> Result<bool, Error> {
        Ok(self.seen_at.is_some_and(|at| at.elapsed() < IDLE_MARKER_INTERVAL)
            && self.stored_marker == self.seen_marker
            && store.outbox().last_seq(&self.name).await? == self.seen_marker
            && !has_unnumbered(store, self.routed_to.as_deref()).await?)
    }

    /// Moves the marker over the numbers before `first`, whose messages are no longer in the outbox.
    async fn skip_to(&mut self, first: &OutboxRow, marker: u64) -> Result<Step, Error> {
        let messages = (first_marker(first) - marker).saturating_sub(first.skipped);
        if self.queue.skip(marker, first_marker(first)).await? && messages > 0 {
            tracing::warn!(
                messages,
                "Redis does not know of messages that are too old to replay; if they never ran, \
                 resync the feeds"
            );
        }
        Ok(Step::Sent(0))
    }

    async fn read_marker(&mut self, store: &Store, now: Time) -> Result<u64, Error> {
        // The marker is read first, so that another relay's progress between the two reads cannot look like a restore.
        self.seen_at = None;
        let marker = self.queue.marker().await?;
        let numbered = store.outbox().last_seq(&self.name).await?;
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
            store.outbox().mark_sent_through(&self.name, marker, now).await?;
        }
        (self.seen_marker, self.stored_marker, self.seen_at) = (marker, marker, Some(Instant::now()));
        Ok(marker)
    }
}

async fn has_unnumbered(store: &Store, routed_to: Option<&str>) -> Result<bool, Error> {
    let Some(routed_to) = routed_to else { return Ok(false) };
    store.outbox().has_unnumbered(routed_to).await
}

/// The marker that Redis has just before the row's first message.
fn first_marker(row: &OutboxRow) -> u64 {
    row.seq.saturating_sub(row.messages)
}

async fn decode(marker: u64, rows: Vec<OutboxRow>, room: u64) -> Result<Decoded, Error> {
    if rows.iter().map(|row| row.bytes + row.message.len() as u64).sum::<u64>() <= INLINE_DECODE_BYTES {
        return Ok(messages_after(marker, &rows, room));
    }
    blocking::run(move || Ok(messages_after(marker, &rows, room))).await
}

/// Up to `room` messages that follow `marker` without a gap. The first row may be partly sent.
fn messages_after(marker: u64, rows: &[OutboxRow], room: u64) -> Decoded {
    let mut messages = Vec::new();
    let mut bytes = 0;
    for row in rows {
        let taken = messages.len() as u64;
        let is_full = bytes >= FULL_PUSH_BYTES;
        let Some(sent) = (marker + taken).checked_sub(first_marker(row)).filter(|_| taken < room && !is_full)
        else {
            break;
        };
        let unsent = match row.decode().and_then(|row| row.messages()) {
            Ok(decoded) => decoded.into_iter().skip(sent as usize),
            Err(cause) if taken == 0 => return Err((row.no, cause)),
            // The rows before a damaged one go out first.
            Err(_) => break,
        };
        messages.extend(unsent.take(usize::try_from(room - taken).unwrap_or(usize::MAX)));
        bytes += messages[taken as usize..].iter().map(|message| message.json.len()).sum::<usize>();
    }
    Ok(messages)
}
