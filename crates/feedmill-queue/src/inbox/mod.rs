//! The app's commands, which stay in Redis until they have been applied.

mod job;
mod watch;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use feedmill_model::Error;
use tokio::time::{Instant, timeout};

use crate::connection::RedisClient;
use crate::keys::{COMMAND_LIST, COMMAND_QUEUE, Keys};
use crate::{SinkConfig, SinkKind};
use watch::ListWatcher;

const READ_SCRIPT: &str = include_str!("read.lua");
const ACK_SCRIPT: &str = include_str!("ack.lua");
/// The most commands that one read takes from each list.
const MAX_COMMANDS: usize = 256;
/// A read of a list stops after the command that takes it past this many bytes.
const MAX_BYTES: usize = 4 << 20;
/// How long a job queue is skipped after Redis has denied access to it.
const DENIED_RETRY_DELAY: Duration = Duration::from_secs(60);
/// How often a wait reads the lists although no watcher has woken it. These reads keep their connection alive,
/// and find the commands that a watcher with a dead connection misses. They are rare because hosted Redis
/// services charge for each command.
const IDLE_READ_INTERVAL: Duration = Duration::from_secs(30);

/// Reads the app's commands from `feedmill:commands` and from the Sidekiq and Resque queues named `feedmill`.
/// It has its own connections, and every method is safe to cancel.
pub struct Inbox {
    client: RedisClient,
    lists: Vec<List>,
}

struct List {
    key: String,
    /// The key that holds the position of the oldest command. Positions tell apart commands with the same
    /// text.
    position_key: String,
    /// The end where the oldest command is: `LEFT` or `RIGHT`.
    oldest: &'static str,
    holds_jobs: bool,
    denied_at: Option<Instant>,
    watch: ListWatcher,
}

/// A command that is still in Redis.
#[derive(Clone, Debug)]
pub struct Received {
    list: usize,
    position: u64,
    item: Vec<u8>,
    unwrapped: Option<Vec<u8>>,
}

impl Received {
    /// The command's JSON. For a job that contains no command, this is the whole job.
    pub fn json(&self) -> &[u8] {
        self.unwrapped.as_ref().unwrap_or(&self.item)
    }
}

impl Inbox {
    /// Checks `config` without connecting.
    pub fn new(config: &SinkConfig) -> Result<Self, Error> {
        let keys = Keys::new(config);
        let queue = format!("queue:{COMMAND_QUEUE}");
        let sidekiq = keys.named(&queue);
        let resque = match config.kind() {
            SinkKind::Resque => keys.named_or("resque", &queue),
            _ => keys.named(&format!("resque:{queue}")),
        };
        // With a namespace that replaces Resque's, the two are one key, and the app's jobs are Resque's.
        let sidekiq = (sidekiq != resque).then_some((sidekiq, "RIGHT", true));
        let lists = [(keys.named(COMMAND_LIST), "LEFT", false), (resque, "LEFT", true)];
        let lists = lists.into_iter().chain(sidekiq).map(|(key, oldest, holds_jobs)| {
            let watch = ListWatcher::new(RedisClient::new(config)?, &key);
            Ok(List { position_key: keys.position(&key), key, oldest, holds_jobs, denied_at: None, watch })
        });
        Ok(Self { lists: lists.collect::<Result<_, Error>>()?, client: RedisClient::new(config)? })
    }

    /// Returns the oldest commands of each list, in order, as soon as there are any. Returns none if `block`
    /// passes first. Each call reads every list, so one long wait costs Redis less than many short ones.
    ///
    /// The same commands are returned again until they are acknowledged with [`ack`](Self::ack).
    pub async fn wait(&mut self, block: Duration) -> Result<Vec<Received>, Error> {
        let started = Instant::now();
        loop {
            let received = self.read().await.inspect_err(|_| self.restart_watchers())?;
            let left = block.saturating_sub(started.elapsed());
            if !received.is_empty() || left.is_zero() {
                return Ok(received);
            }
            let woken = timeout(left.min(IDLE_READ_INTERVAL), self.wait_for_item()).await;
            if woken.is_err() && left <= IDLE_READ_INTERVAL {
                return Ok(received);
            }
        }
    }

    /// Removes commands from Redis. `received` must be the result of one [`wait`](Self::wait), or a prefix of
    /// it.
    ///
    /// Repeating the call removes nothing more. If Redis has lost data in the meantime, a command that cannot
    /// be identified for certain stays, and is returned again.
    pub async fn ack(&mut self, received: &[Received]) -> Result<(), Error> {
        for received in received.chunk_by(|a, b| a.list == b.list) {
            let Some(list) = self.lists.get(received[0].list) else { continue };
            let mut command = list.script(ACK_SCRIPT);
            for one in received {
                command.arg(one.position).arg(one.item.as_slice());
            }
            self.client.repeatable_command::<()>(&list.key, &command).await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Vec<Received>, Error> {
        let mut received = Vec::new();
        for (index, list) in self.lists.iter_mut().enumerate().filter(|(_, list)| list.is_accessible()) {
            let mut command = list.script(READ_SCRIPT);
            // Positions start at a random number, so that none is reused after Redis has lost its data.
            command.arg(MAX_COMMANDS).arg(MAX_BYTES).arg(fastrand::u64(..1 << 62));
            let (first, items): (u64, Vec<Vec<u8>>) =
                match self.client.repeatable_command(&list.key, &command).await {
                    Err(error) if list.holds_jobs && error.is("NOPERM") => {
                        list.denied_at = Some(Instant::now());
                        continue;
                    }
                    reply => reply?,
                };
            received.extend(items.into_iter().zip(first..).map(|(item, position)| {
                let unwrapped = if list.holds_jobs { job::command(&item) } else { None };
                Received { list: index, position, item, unwrapped }
            }));
        }
        Ok(received)
    }

    /// Gives every watcher a new connection. When a read fails, the watchers may be blocked on a server that is
    /// gone, and would not notice until their own time is up.
    fn restart_watchers(&mut self) {
        for list in &mut self.lists {
            list.watch.restart(self.client.unconnected());
        }
    }

    async fn wait_for_item(&mut self) {
        poll_fn(|context| {
            let mut open = self.lists.iter_mut().filter(|list| list.is_accessible());
            if open.any(|list| list.watch.poll(context).is_ready()) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl List {
    fn is_accessible(&self) -> bool {
        self.denied_at.is_none_or(|at| at.elapsed() > DENIED_RETRY_DELAY)
    }

    fn script(&self, script: &str) -> redis::Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(2).arg(&self.key).arg(&self.position_key).arg(self.oldest);
        command
    }
}
