//! The Redis sink. Messages are numbered in the database, and Redis keeps a marker: the last number it took.
//!
//! Comparing the two is all the recovery there is. After a crash or a lost reply the marker says what
//! landed. A marker that has fallen back calls for a replay, and one that is ahead shows a restored database.

use std::time::Duration;

use feedmill_model::{Code, EncodedMessage, Error, Time};
use feedmill_queue::{Pushed, Queue, SinkConfig};
use feedmill_store::{LeaderRole, Node, OutboxRow, Sink};
use tokio::time::{Instant, sleep};

use super::body::Unpacked;
use crate::threads::off_thread;

/// How long a one-shot delivery waits without any progress.
const PATIENCE: Duration = Duration::from_secs(30);
/// While Redis takes a push of this many bytes, the next is made ready.
const READ_AHEAD_FROM: usize = 1 << 20;
/// No further row joins a push of this size. Rows are read by the size of their changes, which with a small
/// `batch` is the least part of a message.
const FULL_PUSH: usize = 4 << 20;

pub struct Relay {
    node: Node,
    pub queue: Queue,
    max_queued: u64,
    /// Where the marker is, if nothing has happened since that could have moved it, and perhaps the messages
    /// that follow it.
    next: Option<(u64, Vec<EncodedMessage>)>,
    /// The marker as Redis last had it, and as the outbox last heard of it.
    highest: u64,
    noted: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// This many messages went out, and there may be more.
    Sent(u64),
    Idle,
    /// `max_queued` messages wait in Redis.
    Full,
    /// Another process delivers.
    OffDuty,
}

impl Relay {
    pub fn new(node: Node, config: &SinkConfig) -> Result<Relay, Error> {
        let queue = Queue::new(config, node.store().database_id())?;
        Ok(Relay { node, queue, max_queued: config.max_queued, next: None, highest: 0, noted: 0 })
    }

    /// Delivers the next few megabytes. It is safe to repeat after any failure, and to drop part-way.
    pub async fn step(&mut self) -> Result<Step, Error> {
        let (marker, ahead) = match self.next.take() {
            Some(next) => next,
            None if self.node.take(LeaderRole::Relay).await? => (self.read_marker().await?, Vec::new()),
            None => return Ok(Step::OffDuty),
        };
        let store = self.node.store();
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
        let mut messages = if ahead.is_empty() { unpack(marker, rows, room).await? } else { ahead };
        messages.truncate(usize::try_from(room).unwrap_or(usize::MAX));
        let (count, bytes) = (messages.len() as u64, messages.iter().map(|it| it.json.len()).sum::<usize>());
        let (pushed_to, room) = (marker + count, room - count);
        let read_ahead = async {
            match bytes >= READ_AHEAD_FROM && room > 0 {
                true => unpack(pushed_to, store.numbered_after(pushed_to).await?, room).await,
                false => Ok(Vec::new()),
            }
        };
        let (ahead, pushed) = tokio::join!(read_ahead, self.queue.push(marker, &messages));
        if pushed? != Pushed::Done {
            return Ok(Step::Sent(0));
        }
        self.highest = pushed_to;
        store.mark_sent_through(pushed_to, Time::now()).await?;
        // What could not be read ahead is read again by the next step, which reports it.
        (self.next, self.noted) = (Some((pushed_to, ahead.unwrap_or_default())), pushed_to);
        Ok(Step::Sent(count))
    }

    /// Returns once all that is committed now has reached Redis, through this process or another.
    pub async fn flush(&mut self) -> Result<(), Error> {
        let (started, mut progress_at, mut waiting) = (Time::now(), Instant::now(), u64::MAX);
        loop {
            let step = self.step().await?;
            let backlog = match step {
                Step::Idle => return Ok(()),
                Step::Sent(_) => continue,
                Step::Full | Step::OffDuty => self.node.store().backlog(Sink::Redis).await?,
            };
            if backlog.oldest.is_none_or(|oldest| oldest > started) {
                return Ok(());
            }
            if std::mem::replace(&mut waiting, backlog.messages) > backlog.messages {
                progress_at = Instant::now();
            } else if progress_at.elapsed() > PATIENCE {
                let (cause, hint) = match step {
                    Step::Full => {
                        ("the queue is at `max_queued`", "start the app's workers, or raise `max_queued`")
                    }
                    _ => ("the process that delivers is not getting through", "see the daemon's log"),
                };
                let cause = format!("{waiting} messages wait in the outbox, because {cause}");
                return Err(Error::new(Code::Redis, cause).hint(hint));
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn read_marker(&mut self) -> Result<u64, Error> {
        let store = self.node.store();
        // In this order, so that another relay's progress between the two cannot look like a restore.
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
        if marker < self.highest {
            tracing::warn!(
                lost = self.highest - marker,
                "Redis has lost messages; replaying the retained ones"
            );
        }
        if marker != self.noted {
            store.mark_sent_through(marker, Time::now()).await?;
        }
        (self.highest, self.noted) = (marker, marker);
        Ok(marker)
    }
}

async fn unpack(marker: u64, rows: Vec<OutboxRow>, room: u64) -> Result<Vec<EncodedMessage>, Error> {
    off_thread(move || messages_after(marker, &rows, room)).await
}

/// Up to `room` messages that follow `marker` without a gap. The first row may be partly sent.
fn messages_after(marker: u64, rows: &[OutboxRow], room: u64) -> Result<Vec<EncodedMessage>, Error> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    for row in rows {
        let (taken, is_full) = (messages.len() as u64, bytes >= FULL_PUSH);
        let Some(sent) =
            (marker + taken).checked_sub(row.seq - row.messages).filter(|_| taken < room && !is_full)
        else {
            break;
        };
        let unsent = Unpacked::new(row)?.messages()?.into_iter().skip(sent as usize);
        messages.extend(unsent.take(usize::try_from(room - taken).unwrap_or(usize::MAX)));
        bytes += messages[taken as usize..].iter().map(|message| message.json.len()).sum::<usize>();
    }
    Ok(messages)
}
