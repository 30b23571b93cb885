//! The queue that messages are pushed to, and its sequence marker.

use std::collections::HashMap;

use feedmill_model::{Clock, EncodedMessage, Error, FeedStats};

use crate::connection::RedisClient;
use crate::eviction::{Eviction, PolicyReader};
use crate::format::{self, Format};
use crate::keys::Keys;
use crate::{SinkConfig, SinkKind, backlog, push, stats};

/// The most stats hashes written in one pipeline, which keeps each round trip well within the timeout.
const STATS_PER_PIPELINE: usize = 1000;

/// Sets the marker `KEYS[1]` to `ARGV[2]` if it is `ARGV[1]`, and returns whether it did.
const SKIP_SCRIPT: &str = "if (redis.call('GET', KEYS[1]) or '0') ~= ARGV[1] then return 0 end
                    redis.call('SET', KEYS[1], ARGV[2])
                    return 1";

/// Sums the length of the list `KEYS[1]` and the counts that the commands in `ARGV` give for the other keys, in order.
const COUNT_SCRIPT: &str = "local jobs = redis.call('LLEN', KEYS[1])
                    for at, command in ipairs(ARGV) do jobs = jobs + redis.call(command, KEYS[at + 1]) end
                    return jobs";

/// The result of [`Queue::push`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// Every message was pushed, and the marker has moved past them.
    Done,
    /// Nothing was pushed, because the marker had this value instead of the expected one.
    Marker(u64),
}

/// The Redis stream or job queue that messages are delivered to.
///
/// It connects on first use, and reconnects after an error. Every method has a timeout and is safe to cancel,
/// and none repeats a push that may already have been made.
pub struct Queue {
    client: RedisClient,
    format: Box<dyn Format>,
    /// The formats for the jobs of routes, by their JSON.
    job_formats: HashMap<String, Box<dyn Format>>,
    config: SinkConfig,
    keys: Keys,
    marker: String,
    policy: PolicyReader,
    clock: Clock,
}

impl Queue {
    /// Checks `config` without connecting. `database_id` is part of the marker's key, because each database
    /// numbers its own messages.
    pub fn new(config: &SinkConfig, database_id: &str, clock: Clock) -> Result<Self, Error> {
        let client = RedisClient::new(config)?;
        let keys = Keys::new(config);
        let format = format::for_sink(config, &keys)?;
        let marker = keys.marker(format.queue_key(), database_id);
        let job_formats = HashMap::new();
        let config = config.clone();
        Ok(Self { client, format, job_formats, config, keys, marker, policy: PolicyReader::default(), clock })
    }

    /// The same for the queue of a route. Its marker has a key of its own even if the queue has once been the sink's,
    /// since their messages are numbered apart.
    pub fn of_route(config: &SinkConfig, database_id: &str, clock: Clock) -> Result<Self, Error> {
        Self::new(config, &format!("{database_id}:route"), clock)
    }

    /// Reads the marker: the highest sequence number that Redis has accepted, or 0 if there is none.
    pub async fn marker(&mut self) -> Result<u64, Error> {
        let marker: Option<u64> =
            self.client.repeatable_command(&self.marker, redis::cmd("GET").arg(&self.marker)).await?;
        Ok(marker.unwrap_or(0))
    }

    /// Pushes `messages`, numbered from `after + 1`, if the marker is `after`.
    ///
    /// After an error, Redis may have accepted some or all of them. The marker says exactly how many.
    pub async fn push(&mut self, after: u64, messages: &[EncodedMessage]) -> Result<Pushed, Error> {
        self.check_eviction().await?;
        // The queue is registered outside the script, because in a cluster the set is in a different slot.
        if let Some((set, name)) = self.format.queue_registry().filter(|_| !messages.is_empty()) {
            self.client.repeatable_command::<()>(set, redis::cmd("SADD").arg(set).arg(name)).await?;
        }
        for job in messages.iter().filter_map(|message| message.job.as_ref()) {
            if !self.job_formats.contains_key(job) {
                self.job_formats
                    .insert(job.clone(), format::for_sink(&self.config.for_job(job), &self.keys)?);
            }
        }
        let command = {
            let format = |message: &EncodedMessage| {
                message.job.as_ref().map_or(&self.format, |job| &self.job_formats[job])
            };
            let writes: Vec<_> = messages.iter().map(|it| format(it).writes(it, self.clock.now())).collect();
            push::command(&self.marker, after, &*self.format, &writes)
        };
        let actual_marker: Option<u64> = self.client.command(&self.marker, &command).await?;
        Ok(actual_marker.map_or(Pushed::Done, Pushed::Marker))
    }

    /// Fails if Redis would drop waiting messages when it is full, unless `allow_eviction` is set. Every push
    /// checks this first.
    pub async fn check_eviction(&mut self) -> Result<(), Error> {
        self.eviction().await?.error().map_or(Ok(()), |error| Err(error.at(self.client.masked_url())))
    }

    async fn eviction(&mut self) -> Result<Eviction, Error> {
        if self.config.allow_eviction {
            return Ok(Eviction::Never);
        }
        self.policy.read(&mut self.client, self.format.queue_key()).await
    }

    /// Moves the marker from `from` to `to` without pushing. Returns `false` if the marker was not at `from`.
    pub async fn skip(&mut self, from: u64, to: u64) -> Result<bool, Error> {
        let mut command = redis::cmd("EVAL");
        command.arg(SKIP_SCRIPT).arg(1).arg(&self.marker).arg(from).arg(to);
        Ok(self.client.command(&self.marker, &command).await?)
    }

    /// How many messages wait in Redis: the jobs on the queue, or the entries that a stream's slowest consumer
    /// group has not acknowledged. A stream without a group gives 0, since Redis cannot tell what has been read.
    pub async fn queued(&mut self) -> Result<u64, Error> {
        let key = self.format.queue_key();
        if self.is_stream() {
            return Ok(backlog::measure(&mut self.client, key).await?.waiting);
        }
        let (commands, keys): (Vec<_>, Vec<_>) = self.format.other_backlogs().into_iter().unzip();
        let mut count = redis::cmd(if keys.is_empty() { "LLEN" } else { "EVAL" });
        if !keys.is_empty() {
            count.arg(COUNT_SCRIPT).arg(keys.len() + 1);
        }
        Ok(self.client.repeatable_command(key, count.arg(key).arg(keys).arg(commands)).await?)
    }

    /// Removes the oldest entries of a stream that every consumer group has acknowledged. It does nothing to
    /// a job queue, or to a stream without a group.
    pub async fn trim(&mut self) -> Result<(), Error> {
        if self.is_stream() { backlog::trim(&mut self.client, self.format.queue_key()).await } else { Ok(()) }
    }

    /// Describes the conditions in Redis that put messages at risk. A warning's text does not change while it
    /// applies, so the caller can compare texts to log each one once. It counts a stream's length, so call
    /// [`trim`](Self::trim) first.
    pub async fn warnings(&mut self) -> Result<Vec<String>, Error> {
        let mut found = Vec::from_iter(self.eviction().await?.warning());
        let key = self.format.queue_key();
        if self.is_stream() {
            found.extend(backlog::growth_warning(&mut self.client, key, self.config.max_queued).await?);
        }
        Ok(found)
    }

    /// Writes each feed's hash `feedmill:feed:<id>`.
    pub async fn write_stats(&mut self, feeds: &[FeedStats]) -> Result<(), Error> {
        for feeds in feeds.chunks(STATS_PER_PIPELINE) {
            self.client.pipeline(feeds.iter().map(|feed| stats::command(&self.keys, feed))).await?;
        }
        Ok(())
    }

    /// Deletes a feed's stats hash.
    pub async fn forget_stats(&mut self, feed: &str) -> Result<(), Error> {
        let key = self.keys.stats(feed);
        Ok(self.client.repeatable_command(&key, redis::cmd("DEL").arg(&key)).await?)
    }

    fn is_stream(&self) -> bool {
        self.config.kind() == SinkKind::Stream
    }
}
