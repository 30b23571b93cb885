//! The app's commands, which stay in Redis until they have been applied.

mod job;
mod watch;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use feedmill_model::Error;
use tokio::time::{Instant, timeout};

use crate::keys::Keys;
use crate::link::Link;
use crate::{SinkConfig, SinkKind};
use watch::Watch;

/// The Sidekiq or Resque queue whose jobs are commands.
pub const JOB_QUEUE: &str = "feedmill";

const READ: &str = include_str!("read.lua");
const ACK: &str = include_str!("ack.lua");
/// The most that one wait takes from each list. A larger command comes alone or last.
const MAX_COMMANDS: usize = 256;
const MAX_BYTES: usize = 4 << 20;
/// How long a job queue is left alone once the Redis user turns out to have no access to it.
const DENIED_FOR: Duration = Duration::from_secs(60);

/// Reads commands on connections of its own. Each method may be dropped part-way.
pub struct Inbox {
    link: Link,
    lists: Vec<List>,
}

struct List {
    key: String,
    /// The key that holds the place of the oldest command.
    place: String,
    /// The end where the oldest command is: `LEFT` or `RIGHT`.
    oldest: &'static str,
    holds_jobs: bool,
    denied_at: Option<Instant>,
    watch: Watch,
}

/// A command that is still in Redis.
#[derive(Clone, Debug)]
pub struct Received {
    list: usize,
    place: u64,
    item: Vec<u8>,
    unwrapped: Option<Vec<u8>>,
}

impl Received {
    /// The command's own JSON, or the whole item if it is a job that holds none.
    pub fn json(&self) -> &[u8] {
        self.unwrapped.as_ref().unwrap_or(&self.item)
    }
}

impl Inbox {
    /// Does not connect.
    pub fn new(config: &SinkConfig) -> Result<Self, Error> {
        let keys = Keys::new(config.namespace.as_deref());
        let queue = format!("queue:{JOB_QUEUE}");
        let sidekiq = keys.named(&queue);
        let resque = match config.kind() {
            SinkKind::Resque => keys.named_or("resque", &queue),
            _ => keys.named(&format!("resque:{queue}")),
        };
        // With a namespace that replaces Resque's, the two are one key, and the app's jobs are Resque's.
        let sidekiq = (sidekiq != resque).then_some((sidekiq, "RIGHT", true));
        let lists = [(keys.named("feedmill:commands"), "LEFT", false), (resque, "LEFT", true)];
        let lists = lists.into_iter().chain(sidekiq).map(|(key, oldest, holds_jobs)| {
            let watch = Watch::new(Link::new(config)?, &key);
            Ok(List { place: keys.place(&key), key, oldest, holds_jobs, denied_at: None, watch })
        });
        Ok(Self { lists: lists.collect::<Result<_, Error>>()?, link: Link::new(config)? })
    }

    /// The oldest commands, in the order of each list, as soon as there are any. After `block` there may be
    /// none. They come again until they are acknowledged.
    pub async fn wait(&mut self, block: Duration) -> Result<Vec<Received>, Error> {
        let started = Instant::now();
        loop {
            let received = self.read().await?;
            let left = block.saturating_sub(started.elapsed());
            if !received.is_empty() || left.is_zero() || timeout(left, self.woken()).await.is_err() {
                return Ok(received);
            }
        }
    }

    /// Removes commands that one wait returned: all of them, or any number from the start. A repeat removes
    /// nothing more. If Redis has lost data since, what cannot be told for certain stays and comes again.
    pub async fn ack(&mut self, received: &[Received]) -> Result<(), Error> {
        for received in received.chunk_by(|a, b| a.list == b.list) {
            let Some(list) = self.lists.get(received[0].list) else { continue };
            let mut command = list.script(ACK);
            for one in received {
                command.arg(one.place).arg(one.item.as_slice());
            }
            self.link.command::<()>(&list.key, &command).await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Vec<Received>, Error> {
        let mut received = Vec::new();
        for (index, list) in self.lists.iter_mut().enumerate().filter(|(_, list)| list.is_open()) {
            let mut command = list.script(READ);
            // Places start at random, so that none comes round again after Redis has lost its data.
            command.arg(MAX_COMMANDS).arg(MAX_BYTES).arg(fastrand::u64(..1 << 62));
            let (first, items): (u64, Vec<Vec<u8>>) = match self.link.command(&list.key, &command).await {
                Err(error) if list.holds_jobs && error.is("NOPERM") => {
                    list.denied_at = Some(Instant::now());
                    continue;
                }
                reply => reply?,
            };
            received.extend(items.into_iter().zip(first..).map(|(item, place)| {
                let unwrapped = if list.holds_jobs { job::command(&item) } else { None };
                Received { list: index, place, item, unwrapped }
            }));
        }
        Ok(received)
    }

    async fn woken(&mut self) {
        poll_fn(|context| {
            let mut open = self.lists.iter_mut().filter(|list| list.is_open());
            if open.any(|list| list.watch.poll(context).is_ready()) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl List {
    fn is_open(&self) -> bool {
        self.denied_at.is_none_or(|at| at.elapsed() > DENIED_FOR)
    }

    fn script(&self, script: &str) -> redis::Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(2).arg(&self.key).arg(&self.place).arg(self.oldest);
        command
    }
}
