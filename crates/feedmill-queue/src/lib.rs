//! Delivers messages to Redis, once each for as long as Redis keeps its data.
//!
//! The caller numbers its messages, and Redis keeps a marker: the highest number it has taken.
//! [`Queue::push`] adds messages and moves the marker in one step, and only if the marker is where the caller
//! thinks. So after any error it is safe to push the same messages again, and a marker that has fallen back
//! shows that Redis lost data.
//!
//! The [`Inbox`] is the way back: it reads the app's commands, and removes them once they are applied.

mod backlog;
mod config;
mod format;
mod inbox;
mod keys;
mod link;
mod push;
mod stats;
mod warnings;

use feedmill_model::{EncodedMessage, Error, FeedStats};

pub use config::{Serializer, SinkConfig, SinkKind};
use format::Format;
pub use inbox::{Inbox, Received};
use keys::Keys;
use link::Link;

/// Keeps each round trip well within the timeout, however many feeds report at once.
const STATS_PER_TRIP: usize = 1000;

const SKIP: &str = "if (redis.call('GET', KEYS[1]) or '0') ~= ARGV[1] then return 0 end
                    redis.call('SET', KEYS[1], ARGV[2])
                    return 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushed {
    Done,
    /// The marker was at this number instead, so nothing was pushed.
    Marker(u64),
}

/// Connects when first needed, and again after an error. Every method times out, none repeats a write that
/// may have been made, and each may be dropped part-way.
pub struct Queue {
    link: Link,
    format: Box<dyn Format>,
    keys: Keys,
    marker: String,
    is_stream: bool,
    max_queued: u64,
}

impl Queue {
    /// Does not connect. `database_id` names the marker, since each database numbers its own messages.
    pub fn new(config: &SinkConfig, database_id: &str) -> Result<Self, Error> {
        let link = Link::new(config)?;
        let keys = Keys::new(config.namespace.as_deref());
        let format = format::for_sink(config, &keys)?;
        let marker = keys.marker(format.queue_key(), database_id);
        let is_stream = config.kind() == SinkKind::Stream;
        Ok(Self { link, format, keys, marker, is_stream, max_queued: config.max_queued })
    }

    /// The highest number that Redis has taken, or 0.
    pub async fn marker(&mut self) -> Result<u64, Error> {
        let marker: Option<u64> =
            self.link.command(&self.marker, redis::cmd("GET").arg(&self.marker)).await?;
        Ok(marker.unwrap_or(0))
    }

    /// Pushes `messages` as the numbers from `after + 1`, if the marker is `after`. After an error, some or
    /// all of them may have been taken, and the marker says exactly which.
    pub async fn push(&mut self, after: u64, messages: &[EncodedMessage]) -> Result<Pushed, Error> {
        // Apart from the script, because in a cluster the set is in another slot than the queue.
        if let Some((set, name)) = self.format.listing().filter(|_| !messages.is_empty()) {
            self.link.command::<()>(set, redis::cmd("SADD").arg(set).arg(name)).await?;
        }
        let command = push::command(&self.marker, after, &*self.format, messages);
        let elsewhere: Option<u64> = self.link.command(&self.marker, &command).await?;
        Ok(elsewhere.map_or(Pushed::Done, Pushed::Marker))
    }

    /// Moves the marker without pushing, if it is still at `from`. Says whether it was.
    pub async fn skip(&mut self, from: u64, to: u64) -> Result<bool, Error> {
        let mut command = redis::cmd("EVAL");
        command.arg(SKIP).arg(1).arg(&self.marker).arg(from).arg(to);
        Ok(self.link.command(&self.marker, &command).await?)
    }

    /// How many messages wait in Redis: the jobs on the queue, or the entries that a stream's slowest consumer
    /// group has not acknowledged. A stream without a group gives 0, since Redis cannot tell what has been read.
    pub async fn queued(&mut self) -> Result<u64, Error> {
        let key = self.format.queue_key();
        if self.is_stream {
            return Ok(backlog::measure(&mut self.link, key).await?.waiting);
        }
        Ok(self.link.command(key, redis::cmd("LLEN").arg(key)).await?)
    }

    /// Removes the oldest entries of a stream, as far as every consumer group has acknowledged them. A stream
    /// without a group is left whole, and so is a job queue.
    pub async fn trim(&mut self) -> Result<(), Error> {
        if self.is_stream { backlog::trim(&mut self.link, self.format.queue_key()).await } else { Ok(()) }
    }

    /// What about this Redis puts messages at risk. A warning keeps its wording for as long as it applies.
    pub async fn warnings(&mut self) -> Result<Vec<String>, Error> {
        let key = self.format.queue_key();
        let mut found = Vec::from_iter(warnings::eviction(&mut self.link, key).await?);
        if self.is_stream {
            found.extend(warnings::growth(&mut self.link, key, self.max_queued).await?);
        }
        Ok(found)
    }

    /// Writes each feed's hash `feedmill:feed:<id>`.
    pub async fn write_stats(&mut self, feeds: &[FeedStats]) -> Result<(), Error> {
        for feeds in feeds.chunks(STATS_PER_TRIP) {
            self.link.pipeline(feeds.iter().map(|feed| stats::command(&self.keys, feed))).await?;
        }
        Ok(())
    }

    pub async fn forget_stats(&mut self, feed: &str) -> Result<(), Error> {
        let key = self.keys.stats(feed);
        Ok(self.link.command(&key, redis::cmd("DEL").arg(&key)).await?)
    }
}
