//! Delivers messages to Redis, once each for as long as Redis keeps its data.
//!
//! The caller numbers its messages, and Redis keeps a marker: the highest number it has taken.
//! [`Queue::push`] adds messages and moves the marker in one step, and only if the marker is where the caller
//! thinks. So after any error it is safe to push the same messages again, and a marker that has fallen back
//! shows that Redis lost data.

mod config;
mod format;
mod keys;
mod link;
mod push;
mod stats;

use feedmill_model::{Failure, Time};

pub use config::{SinkConfig, SinkKind};
use format::Format;
use keys::Keys;
use link::Link;
pub use stats::FeedStats;

/// Keeps each round trip well within the timeout, however many feeds report at once.
const STATS_PER_TRIP: usize = 1000;

/// One message on its way to the app.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// A UUID that stays the same on redelivery.
    pub id: String,
    pub at: Time,
    /// The whole message, compact.
    pub json: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushed {
    Done,
    /// The marker was at this number instead, so nothing was pushed.
    Marker(u64),
}

/// One connection, made when first needed and again after any error. Every method times out, none retries,
/// and each may be dropped part-way.
pub struct Queue {
    link: Link,
    format: Box<dyn Format>,
    keys: Keys,
    marker: String,
}

impl Queue {
    /// Does no I/O. `database_id` names the marker, since each database numbers its own messages.
    pub fn new(config: &SinkConfig, database_id: &str) -> Result<Self, Failure> {
        if let Some(mistake) = config.check().into_iter().next() {
            return Err(mistake);
        }
        let keys = Keys::new(config.namespace.as_deref());
        let format = format::for_sink(config, &keys)?;
        let marker = keys.marker(format.queue_key(), database_id);
        Ok(Self { link: Link::new(config)?, format, keys, marker })
    }

    /// The highest number that Redis has taken, or 0.
    pub async fn marker(&mut self) -> Result<u64, Failure> {
        let marker: Option<u64> = self.link.command(redis::cmd("GET").arg(&self.marker)).await?;
        Ok(marker.unwrap_or(0))
    }

    /// Pushes `messages` as the numbers from `after + 1`, if the marker is `after`. After an error, some or
    /// all of them may have been taken, and the marker says exactly which.
    pub async fn push(&mut self, after: u64, messages: &[Outgoing]) -> Result<Pushed, Failure> {
        let command = push::command(&self.marker, after, &*self.format, messages);
        let elsewhere: Option<u64> = self.link.command(&command).await?;
        Ok(elsewhere.map_or(Pushed::Done, Pushed::Marker))
    }

    pub async fn set_marker(&mut self, to: u64) -> Result<(), Failure> {
        self.link.command(redis::cmd("SET").arg(&self.marker).arg(to)).await
    }

    /// Writes each feed's hash `feedmill:feed:<id>`.
    pub async fn write_stats(&mut self, feeds: &[FeedStats]) -> Result<(), Failure> {
        for feeds in feeds.chunks(STATS_PER_TRIP) {
            self.link.pipeline(&stats::pipeline(&self.keys, feeds)).await?;
        }
        Ok(())
    }

    pub async fn forget_stats(&mut self, feed: &str) -> Result<(), Failure> {
        self.link.command(redis::cmd("DEL").arg(self.keys.stats(feed))).await
    }
}
